use super::*;

/// A project with the extension `demo._core`, which has these `keys`, and then the `shared` tables.
fn inheriting(keys: &str, shared: &str) -> Sample {
    extension(&format!("{keys}\n{shared}"))
}

#[test]
fn defaults_come_first_then_presets_in_order_then_the_targets_own_keys() {
    let target = inheriting(
        "presets = ['b', 'a']\ncflags = ['own']\nif.true.cflags = ['own-if']\ndefines.GONE = false",
        "[tool.xbuild.presets]\n\
         a = { cflags = ['a'], std = 'c11', defines.N = 2 }\n\
         b = { cflags = ['b'], if.true.cflags = ['b-if'], if.false.cflags = ['never'] }\n\
         unused.cflags = ['never']\n\
         [tool.xbuild.defaults]\n\
         if.true.cflags = ['default-if']\ncflags = ['default']\nstd = 'c99'\n\
         defines = { N = 1, GONE = 1 }",
    )
    .build_target();
    assert_eq!(
        target.flags.cflags.join(" "),
        "default default-if b b-if a own own-if"
    );
    assert_eq!(target.c_std, Some("c11".into()));
    let defines = Vec::from_iter(target.flags.defines);
    assert_eq!(defines, [("N".to_owned(), Some("2".to_owned()))]);
}

#[test]
fn a_condition_at_any_level_holds_for_what_is_inherited() {
    let flags = |cuda: bool| {
        let mut sample = inheriting(
            "presets = ['in-root', 'in-map', 'with-when']\nif.cuda.presets = ['chosen']\n\
             if.true = { when = 'cuda', presets = ['chosen'] }\ncflags = ['own']",
            "[tool.xbuild]\n\
             if.cuda.defaults.cflags = ['default']\n\
             if.cuda.presets.in-root.cflags = ['in-root']\n\
             presets.if.cuda.in-map.cflags = ['in-map']\n\
             presets.with-when = { when = 'cuda', cflags = ['with-when'] }\n\
             presets.chosen.cflags = ['chosen']",
        );
        sample.flags.cuda = Some(cuda);
        sample.build_target().flags.cflags.join(" ")
    };
    assert_eq!(flags(false), "own");
    assert_eq!(
        flags(true),
        "default in-root in-map with-when chosen chosen own"
    );
}

#[test]
fn every_kind_of_target_inherits_in_any_spelling() {
    let settings = sample(
        "[tool.xbuild]\n\
         defaults = { sources = ['a.c'], uses = ['core'], ctypes = true }\n\
         library = [{ name = 'core' }]\n\
         extension = [{ name = 'demo.a' }, { name = 'demo.b', ctypes = false }, \
                      { name = 'demo.off', when = false }]\n\
         if.true.executable = [{ name = 'tool' }]",
    )
    .settings();
    let summary = |it: &BuildTarget| format!("{} {:?} {}", it.name, it.uses, it.is_for_ctypes);
    assert_eq!(
        Vec::from_iter(settings.targets.iter().map(summary)),
        [
            "core [] false",
            "demo.a [\"core\"] true",
            "demo.b [\"core\"] false",
            "tool [\"core\"] false"
        ]
    );
}

#[test]
fn errors_show_the_line_of_the_shared_table() {
    let defaults = |keys: &str| inheriting("", &format!("[tool.xbuild.defaults]\n{keys}"));
    defaults("if.false.cflag = []").refused(&["preset table", ":9:10", "`cflags`?"]);
    defaults("name = 'x'").refused(&["unknown key `name`", ":9:1"]);
    defaults("presets = []").refused(&["`presets` of an extension"]);
    defaults("sources = ['gone.c']").refused(&["does not exist", ":9:12"]);
    defaults("cflags = ['{{ env.UNSET }}']").refused(&["UNSET", ":9:11"]);
    defaults("if.cdua.cflags = []").refused(&["`cuda`?", ":9:4"]);
}

#[test]
fn a_preset_must_exist_whatever_the_condition() {
    let fast = "[tool.xbuild.presets.fast]";
    inheriting("if.false.presets = ['fsat']", fast).refused(&["no preset", ":7:21", "`fast`?"]);
    inheriting("presets = ['if']", "").refused(&["[tool.xbuild.presets."]);
    inheriting("presets = ['{{ \"fast\" }}']", fast).refused(&["cannot be computed"]);
    inheriting("presets = '{{ [\"fast\"] }}'", fast).refused(&["cannot be computed"]);
}

#[test]
fn what_is_inherited_counts_before_any_variant_is_resolved() {
    let sample = inheriting(
        "presets = ['nn']\nif.mpi.presets = ['mpi']",
        "[tool.xbuild]\n\
         features.mpi.default = 'auto'\n\
         defaults.include-dirs = ['../include']\n\
         presets.nn.uses = ['torch']\n\
         presets.mpi = { uses = ['mpi'], sources = ['mpi.c'] }\n\
         presets.unused = { uses = ['jax'], sources = ['gone.c'] }",
    )
    .files(&["mpi.c"]);

    let manifest = sample.manifest().unwrap();
    assert_eq!(manifest.outside_uses(), ["torch", "mpi"]);
    assert!(manifest.always_uses_torch());

    let named = sample.sdist().named.paths;
    let names = named.iter().filter_map(|it| it.path.file_name()?.to_str());
    assert_eq!(Vec::from_iter(names), ["demo", "mpi.c", "a.c", "include"]);

    assert_eq!(sample.build_target().sources.len(), 1);
    assert_eq!(sample.has("mpi", "4.1").build_target().sources.len(), 2);
}

#[test]
fn cuda_is_on_by_default_for_a_source_for_nvcc_under_no_condition() {
    for (keys, shared, is_on) in [
        ("", "defaults.sources = ['k.cu']", true),
        ("presets = ['p']", "presets.p.sources = ['k.cu']", true),
        (
            "presets = ['p']",
            "presets.p.files.'a.c'.language = 'cuda'",
            true,
        ),
        ("", "presets.p.sources = ['k.cu']", false),
        (
            "if.debug.presets = ['p']",
            "presets.p.sources = ['k.cu']",
            false,
        ),
        ("", "defaults.if.cuda.files.'a.c'.language = 'cuda'", false),
        (
            "if.1.sources = ['!k.cu']",
            "defaults.sources = ['k.cu']",
            false,
        ),
        (
            "[[tool.xbuild.extension]]\neach = '*.cu'\nname = '*'",
            "",
            true,
        ),
    ] {
        let sample = inheriting(keys, &format!("[tool.xbuild]\n{shared}")).files(&["k.cu"]);
        let features = sample.resolve().unwrap().0;
        assert_eq!(
            (features.cuda, features.needs_nvcc),
            (is_on, is_on),
            "{keys} {shared}"
        );
    }
}
