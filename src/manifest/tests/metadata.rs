use super::*;

const VARIABLE: &str = "dependencies = ['numpy']\nscripts = { a = 'demo:a' }\n\
    dynamic = ['dependencies', 'classifiers', 'scripts', 'keywords']\n\
    [tool.xbuild.metadata]\nkeywords = ['k']\nif.cuda.dependencies = ['cupy-cuda{{ deps.cuda.major }}x']\n\
    if.cuda.classifiers = ['Environment :: GPU']\nif.editable.scripts = { b = 'demo:b' }\n";

fn requirements(text: &str) -> Sample {
    sample("dynamic = ['dependencies']\n[tool.xbuild.metadata]\ndependencies-file = 'r/a.txt'")
        .file("r/a.txt", text)
}

#[test]
fn dynamic_fields_are_appended_to_static_ones() {
    let settings = Sample {
        editable: true,
        ..sample(VARIABLE).on("cuda")
    }
    .settings();
    assert_eq!(
        texts(&settings.metadata.dependencies),
        ["numpy", "cupy-cuda13x"]
    );
    assert_eq!(settings.metadata.classifiers, ["Environment :: GPU"]);
    assert_eq!(
        settings.entry_points.render(),
        "[console_scripts]\na = demo:a\nb = demo:b\n"
    );
}

#[test]
fn an_sdist_marks_what_varies_and_asks_for_no_toolkit() {
    let sample = sample(VARIABLE);
    let metadata = sample.sdist().metadata;
    assert_eq!(metadata.dynamic, ["Classifier", "Requires-Dist"]);
    assert_eq!(
        (texts(&metadata.dependencies), metadata.keywords),
        (vec!["numpy".to_owned()], vec!["k".to_owned()])
    );
    assert!(sample.asked.borrow().is_empty());
    let fixed = requirements("-r b.txt").file("r/b.txt", "six").sdist();
    assert!(fixed.metadata.dynamic.is_empty());
    assert_eq!(relative(&fixed.required), ["r/a.txt", "r/b.txt"]);
}

#[test]
fn the_two_tables_must_agree_on_what_is_dynamic() {
    sample("[tool.xbuild.metadata]\nif.cuda.keywords = []")
        .refused(&["add \"keywords\" to `dynamic`"]);
    sample("dynamic = ['dependencies']").refused(&["nothing gives it"]);
    sample("dynamic = ['name']").refused(&["cannot be dynamic"]);
    sample("description = 'a'\ndynamic = ['description']").refused(&["only lists and tables"]);
    sample(&format!("{VARIABLE}scripts.a = 'demo:other'"))
        .refused(&["`a` is already given at", "pyproject.toml:5"]);
}

#[test]
fn requirements_files_are_read_as_pip_reads_them() {
    let text = "# é\n\n--index-url https://example.org/simple\n--pre\n-c c.txt\nnumpy>=1.2,\\\n<3 # why \\\n\
                six==1.16 \\\n    --hash=sha256:aa \\\n    --hash=sha256:bb\n    # via x\n-rb.txt\n\
                \tt @ https://example.org/t.zip#sha1=a ; os_name == 'posix'\t\n--requirement=../r/b.txt\nsix==1.16\\";
    let settings = requirements(text)
        .file("r/b.txt", "-r a.txt\rjax[cuda]")
        .settings();
    let url = "t @ https://example.org/t.zip#sha1=a ; os_name == 'posix'";
    assert_eq!(
        texts(&settings.metadata.dependencies),
        ["numpy>=1.2,<3", "six==1.16", "jax[cuda]", url]
    );
    assert!(settings.warnings[0].contains("r/a.txt:3: a wheel cannot say where"));
}

#[test]
fn a_line_that_metadata_cannot_hold_is_shown() {
    requirements("six\n-e .").refused(&["r/a.txt:2:1", "`-e`"]);
    requirements("git+https://example.org/a@v1").refused(&["<name> @ <URL>"]);
    requirements("\n\nsix=1").refused(&["r/a.txt:3:1", "not a valid requirement"]);
    requirements("-r none.txt").refused(&["r/a.txt:1:1", "none.txt` does not exist"]);
}

#[test]
fn licences_are_normalised_and_their_files_found() {
    let sample = |keys: &str| sample(keys).files(&["LICENSE.txt", "NOTICE", "l/a.md", "Lib.py"]);
    let text = sample("license = 'mit or (apache-2.0 with llvm-exception)'")
        .settings()
        .metadata
        .render();
    assert!(
        text.contains("License-Expression: MIT OR (Apache-2.0 WITH LLVM-exception)\n"),
        "{text}"
    );
    assert_eq!(
        sample("license = 'GPL-2.0+ AND LicenseRef-Own'")
            .settings()
            .metadata
            .license_files,
        ["LICENSE.txt", "NOTICE"]
    );
    assert_eq!(
        sample("license-files = ['l/**/*.md']")
            .settings()
            .metadata
            .license_files,
        ["l/a.md"]
    );
    assert!(
        sample("license-files = []")
            .settings()
            .metadata
            .license_files
            .is_empty()
    );
    sample("license = 'BSD licence'").refused(&["not an SPDX"]);
    sample("license-files = ['COPYING']").refused(&["matches no file"]);
    sample("license-files = ['../LICENSE']").refused(&["leads outside the project"]);
    sample("license = { text = 'MIT' }\nlicense-files = []").refused(&["cannot be a table"]);
    let dynamic = "license = { text = 'Mine' }\ndynamic = ['license-files']\n\
                   [tool.xbuild.metadata]\nlicense-files = ['l/*.md']";
    assert_eq!(
        sample(dynamic).settings().metadata.license_files,
        ["l/a.md"]
    );
}

#[test]
fn text_in_the_project_table_is_never_an_expression() {
    let metadata = sample("description = '{{ x }}'\nreadme = 'R.MD'")
        .file("R.MD", "{{ y }}")
        .settings()
        .metadata;
    assert!(
        metadata
            .render()
            .ends_with("Summary: {{ x }}\nDescription-Content-Type: text/markdown\n\n{{ y }}")
    );
}

#[test]
fn invalid_fields_show_their_line() {
    for (line, expected) in [
        ("description = \"a\\nName: b\"", "one line"),
        ("classifiers = [\"a\\rb\"]", "one line"),
        ("readme = 'none.md'", "does not exist"),
        ("readme = 'a.c'", "content-type"),
        ("readme = { text = 'a' }", "content-type"),
        (
            "readme = { text = 'a', content-type = 'text/html' }",
            "text/x-rst",
        ),
        ("requires-python = '3.9'", "version range"),
        ("dependencies = ['a=1']", "not a valid requirement"),
        (
            "optional-dependencies = { a-b = [], A_B = [] }",
            "one extra",
        ),
        (
            "authors = [{ email = 'A <a@example.org>' }]",
            "not an email",
        ),
        ("authors = [{}]", "nobody"),
        ("scripts = { a = 'demo' }", "module:function"),
        (
            "entry-points.console_scripts = { a = 'demo:a' }",
            "use `scripts`",
        ),
        ("urls = { 'a, b' = 'https://example.org' }", "comma"),
        ("import-names = ['a-b']", "not an import name"),
        ("import-names = ['a', 'a;private']", "listed twice"),
    ] {
        sample(line).refused(&[expected, "pyproject.toml:4:"]);
    }
}
