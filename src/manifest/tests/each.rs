use super::*;

fn each(keys: &str, files: &[&str]) -> Sample {
    sample(&format!("[[tool.xbuild.extension]]\n{keys}")).files(files)
}

/// Each extension, as its name followed by its sources.
#[track_caller]
fn extensions(sample: &Sample) -> Vec<String> {
    let summary = |target: &BuildTarget| {
        let sources = relative(target.sources.iter().map(|it| &it.path));
        format!("{} {}", target.name, sources.join(" "))
    };
    sample.settings().targets.iter().map(summary).collect()
}

#[test]
fn a_file_is_named_by_its_place_in_its_package() {
    let files = ["demo/b.pyx", "demo/b.pxd", "demo/plain/c.pyx"];
    let sample = each("each = ['demo/**/*.p??']\nsources = ['a.c']", &files);
    assert_eq!(
        extensions(&sample),
        ["demo.b demo/b.pyx a.c", "demo.plain.c demo/plain/c.pyx a.c"]
    );
    assert_eq!(sample.settings().targets[1].dest_dir(), "demo/plain");
}

#[test]
fn the_package_of_a_file_ships_by_default() {
    let files = ["src/acme/__init__.py", "src/acme/io/x.pyx"];
    let sample = each("each = 'src/**/*.pyx'", &files);
    assert_eq!(extensions(&sample), ["acme.io.x src/acme/io/x.pyx"]);
    assert_eq!(relative(&sample.settings().packages), ["demo", "src/acme"]);
    assert_eq!(sample.sdist().named.packages().count(), 2);
}

#[test]
fn no_other_package_than_a_files_own_ships_by_default() {
    let files = ["src/__init__.py", "src/acme/__init__.py", "src/acme/x.c"];
    let stray_marker = each("each = 'src/**/*.c'", &files);
    let files = ["acme/__init__.py", "acme/a/b/__init__.py", "acme/a/b/x.c"];
    let gap = each("each = 'acme/**/*.c'", &files);
    let files = ["b/__init__.py", "demo/a/b/__init__.py", "demo/a/b/x.c"];
    let namesake = each("each = 'demo/**/*.c'", &files);
    let files = ["acme/__init__.py", "n/acme.c"];
    let by_stem = each("each = 'n/*.c'\nname = '*.core'", &files);
    for (sample, name, packages) in [
        (stray_marker, "acme.x", "demo src/acme"),
        (gap, "acme.a.b.x", "demo acme"),
        (namesake, "demo.a.b.x", "demo"),
        (by_stem, "acme.core", "demo acme"),
    ] {
        let settings = sample.settings();
        assert_eq!(settings.targets[0].name.as_str(), name);
        assert_eq!(relative(&settings.packages).join(" "), packages);
        let in_sdist = sample.sdist().named.packages().count();
        assert_eq!(in_sdist, settings.packages.len(), "{name}");
    }
}

#[test]
fn an_extension_does_not_ship_without_its_package() {
    let in_lib = |files: &[&str]| each("each = 'lib/**/*.c'", files);
    in_lib(&["lib/acme/__init__.py", "lib/acme/x.c"]).refused(&["lib/acme, which", "`packages`"]);
    let mirror = in_lib(&["lib/demo/__init__.py", "lib/demo/x.c"]);
    assert_eq!(extensions(&mirror), ["demo.x lib/demo/x.c"]);
}

#[test]
fn a_listed_package_needs_no_init() {
    let keys = "each = 'lib/**/*.c'\n[tool.xbuild]\npackages = ['lib/ns']";
    let files = ["lib/ns/one/__init__.py", "lib/ns/one/x.c"];
    assert_eq!(extensions(&each(keys, &files)), ["ns.one.x lib/ns/one/x.c"]);
}

#[test]
fn each_file_has_its_own_language_and_flags() {
    let keys = "each = 'n/*'\nname = 'demo._*_op'\nfiles.'b.cc'.defines.B = 1";
    let targets = each(keys, &["n/a.c", "n/b.cc"]).settings().targets;
    let summary = |it: &BuildTarget| {
        let defines = it.sources[0].flags.defines.len();
        format!("{} {:?} {defines}", it.name, it.language)
    };
    assert_eq!(
        Vec::from_iter(targets.iter().map(summary)),
        ["demo._a_op C 0", "demo._b_op Cxx 1"]
    );
}

#[test]
fn a_file_that_the_variant_does_not_compile_gives_no_extension() {
    let keys = "each = 'n/*'\nname = '*'\nsources = ['a.c']\nfiles.'new.cu'.only-archs = '9.0'\n\
                [tool.xbuild.cuda]\narchs = '8.0'";
    let sample = || each(keys, &["n/cpu.c", "n/gpu.cu", "n/new.cu"]);
    assert_eq!(extensions(&sample().off("cuda")), ["cpu n/cpu.c a.c"]);
    assert_eq!(
        extensions(&sample().on("cuda")),
        ["cpu n/cpu.c a.c", "gpu n/gpu.cu a.c"]
    );
    each("each = 'k.cu'\nname = '*'\nsources = ['a.c']", &["k.cu"])
        .off("cuda")
        .refused(&["when = \"cuda\""]);
}

#[test]
fn names_that_clash_or_cannot_be_imported_are_refused() {
    each("each = 'demo/x.*[cx]'", &["demo/x.c", "demo/x.pyx"]).refused(&[
        "demo/x.c and demo/x.pyx",
        "`demo.x`",
        ":5:8",
    ]);
    each("each = '*/x.c'\nname = 'demo.*'", &["p/x.c", "q/x.c"]).refused(&["p/x.c and q/x.c"]);
    let beside = "each = 'demo/x.c'\n[[tool.xbuild.extension]]\nname = 'demo.x'\nsources = ['a.c']";
    each(beside, &["demo/x.c"]).refused(&["names two tables"]);

    for file in ["demo/my-x.c", "demo/x.y.c", "demo/v1.x/z.c"] {
        each("each = 'demo/**/*.c'", &[file]).refused(&[&format!("\"!{file}\"")]);
    }
    each("each = 'a.c'", &[]).refused(&["lies in no package", "name = \"*\""]);
    each("each = 'a.c'\nname = 'demo.a'", &[]).refused(&["`*` for each file's stem", ":6:8"]);
    each("each = ['a.c', '!a.c']", &[]).refused(&["selects no source"]);
    each("each = 'demo/*.pyx'", &[]).refused(&["matches no file"]);
}

#[test]
fn a_compiled_python_file_hides_only_itself() {
    let files = ["demo/x.py", "demo/y.py", "demo/y.pyx", "demo/__main__.py"];
    let sample = each("each = ['demo/*.py', '!demo/y.py', 'demo/y.pyx']", &files);
    assert_eq!(extensions(&sample)[0], "demo.__init__ demo/__init__.py");
    let warnings = sample.settings().warnings;
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert!(warnings[0].contains("`python -m demo` cannot run"));
    assert!(warnings[1].contains("`demo.y` hides demo/y.py"));
}
