use proptest::prelude::*;

use super::*;

#[test]
fn an_unknown_key_shows_its_line_and_the_nearest_key() {
    let error = extension("include_dirs = []\n").resolve().unwrap_err();
    let expected = format!(
        "unknown key `include_dirs` in the extension table\n --> {ROOT}/pyproject.toml:7:1\n  |\n\
         7 | include_dirs = []\n  | ^^^^^^^^^^^^"
    );
    assert_eq!(error.to_string(), expected);
    assert_eq!(
        Problem::of(&error).unwrap().hint,
        "did you mean `include-dirs`?"
    );
}

#[test]
fn unknown_keys_are_found_wherever_they_are() {
    extension("when = 'false'\nsorces = []").refused(&[":8:1", "`sources`?"]);
    extension("if.cuda.if.debug.cxflags = []").refused(&[":7:18", "`cxxflags`?"]);
    extension("files.'a.c'.arch = '8.0'").refused(&["per-file", "`archs`?"]);
    extension("packages = []").refused(&["directly under [tool.xbuild]"]);
    sample("dependancies = []").refused(&["project table", "`dependencies`?"]);
    sample("authors = [{ mail = 'a@example.org' }]").refused(&["`email`?"]);
    sample("if.cuda.dependencies = []").refused(&["see [tool.xbuild.metadata]"]);
    sample("[build-system]\nrequire = []").refused(&["`requires`?"]);
    sample("[[tool.xbuild.extensions]]").refused(&["`extension`?"]);
    sample("[tool.xbuild.sdist]\nzzz = 1")
        .refused(&["the keys are: include, exclude, allow-missing"]);
    sample("[[tool.xbiuld.extension]]").refused(&["[tool.xbuild]?"]);
    sample("[tools.xbuild]").refused(&["[tool.xbuild]?"]);
}

#[test]
fn other_tools_tables_are_left_alone() {
    sample("[tool.build]\nwhen = 1979-05-27\n[tool.ruff]\nx = '{{'\n[dependency-groups]\ndev = []")
        .settings();
}

#[test]
fn a_wrong_type_says_what_to_write() {
    sample("[tool.xbuild]\nabi3 = 3.10").refused(&[":5:8", "the number 3.10", "quotes"]);
    sample("[tool.xbuild.extension]\nname = 'a'").refused(&["double brackets"]);
    sample("[tool.xbuild.cuda]\narchs = [8.0]").refused(&["each item of `archs`", "quotes"]);
    sample("[tool.xbuild.cuda]\nruntime = 'dynamic'")
        .refused(&["must be \"static\" or \"shared\""]);
    sample("[tool.xbuild.features]\nmpi = true").refused(&["{ default = true }"]);
    extension("cflags = '-O3 -g'").refused(&["one string per item"]);
    extension("defines = ['A=1']").refused(&["NAME = value"]);
    extension("if = 'cuda'").refused(&["when = "]);
    extension("rdc = '{{ env.RDC }}'")
        .var("RDC", "ON")
        .refused(&[":7:7", "`| bool`"]);
}

#[test]
fn invalid_toml_shows_its_line() {
    sample("description = “hi”").refused(&["invalid TOML", ":4:", "plain quotes"]);
    sample("keywords\u{a0}= []").refused(&["no-break space"]);
    sample("keywords = []\rclassifiers = []").refused(&["not CR alone"]);
    sample("```").refused(&["Markdown fence"]);
    sample("name = 'again'").refused(&["duplicate key", ":4:1"]);
    sample("description = \"C:\\dir\"").refused(&["single quotes"]);
    sample(&format!("x = {}", "[".repeat(100_000))).refused(&["invalid TOML"]);
    whole("").refused(&["no [project] table", "xbuild init"]);
    whole("[project]\nversion = '1'").refused(&["no `name`"]);
}

#[test]
fn what_the_first_stage_needs_is_known_without_resolving() {
    let manifest = sample("requires-python = '>=3.9'\n[build-system]\nrequires = ['numpy']")
        .manifest()
        .unwrap();
    assert_eq!(
        (manifest.name(), manifest.requires_python()),
        ("demo", Some(">=3.9"))
    );
    assert_eq!(manifest.build_requires(), ["numpy"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default()
    })]

    #[test]
    fn no_text_in_any_place_causes_a_panic(
        pieces in prop::collection::vec(prop::sample::select(&[
            "{{", "}}", "{%", "%}", "{#", " ", "cuda", "deps.", "env.X", "project", ".", "..", "/", "*", "**", "[", "]",
            "!", "é", "名", "\n", "\\", "'", "(", ")", "|", "-", "1", "if", "a.c", "/*", "+", ";", "\0",
        ][..]), 0..7),
        place in prop::sample::select(&[
            "cflags = [@]", "when = @", "if.@.rdc = true", "if.true.sources = [@]", "std = @", "defines.@ = 1",
            "files.@.cflags = []", "[[tool.xbuild.header]]\npath = @\ndefines.A = @", "[tool.xbuild]\nexclude = [@]",
            "[[tool.xbuild.files]]\nfrom = @\ndest = @", "[tool.xbuild.features]\n@ = { requires = [@] }",
            "[tool.xbuild]\npackages = [@]", "[[tool.xbuild.command]]\nrun = [@]\noutputs = [@]", "[project.urls]\n@ = @",
        ][..]),
    ) {
        let quoted = serde_json::to_string(&pieces.concat()).unwrap();
        for text in [quoted, pieces.concat()] {
            if let Err(error) = extension(&place.replace('@', &text)).resolve() {
                prop_assert!(Problem::of(&error).is_some(), "{error:#}");
            }
        }
    }
}
