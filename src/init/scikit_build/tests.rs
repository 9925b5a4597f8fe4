//! What single settings become. `tests/init/test_scikit_build.py` holds whole projects against
//! scikit-build-core itself.

use serde_json::{Value, json};

use super::Conversion;
use super::override_tests::TestReader;
use crate::init::{Note, Severity};
use crate::sys::atomic;

struct Converted {
    tool: Value,
    project: Value,
    requires: Vec<String>,
    notes: Vec<Note>,
    computed_fields: Vec<String>,
}

/// `text` goes on from the keys of `[project]`.
fn convert(text: &str, files: &[(&str, &str)]) -> Converted {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in [("src/demo/__init__.py", "__version__: str = 'v1.2'")]
        .iter()
        .chain(files)
    {
        atomic::write(&dir.path().join(path), text).unwrap();
    }
    let document = toml::from_str(&format!("[project]\nname = 'demo'\n{text}")).unwrap();
    let conversion = Conversion::of(dir.path(), &document).unwrap();
    Converted {
        tool: conversion.proposal.tool.into(),
        project: conversion.proposal.project.into(),
        requires: conversion.proposal.requires,
        notes: conversion.proposal.notes,
        computed_fields: conversion.computed_fields,
    }
}

fn settings(text: &str) -> Converted {
    convert(&format!("[tool.scikit-build]\n{text}"), &[])
}

#[test]
fn the_tests_of_an_override_become_conditions() {
    let rows = r#"
        python-version = '<=3.12'                  => python.minor < 13
        python-version = '>=3.10,!=3.11'           => python.minor >= 10 and python.minor != 11
        python-version = '>=3'                     => true
        platform-system = 'darwin|win'             => platform.os == 'macos'
        platform-system = '^win'                   => false
        platform-machine = 'aarch64|arm64'         => platform.arch == 'aarch64'
        platform-machine = 'arm'                   => platform.os == 'macos' and platform.arch == 'aarch64'
        not.state = 'editable'                     => not editable
        abi-flags = '^$'                           => 't-' not in python.ext_suffix
        from-sdist = false                         => not exists('PKG-INFO')
        implementation-name = 'pypy'               => false
        env.A = false                              => not env.A | default('') | bool
        env.A = '.*'                               => env.A is defined
        env.A = '^(x|y)$'                          => env.A | default('') == 'x' or env.A | default('') == 'y'
        env.A-B = '(?i)^On'                        => env['A-B'] | default('') | lower is startingwith('on')
        not = { state = 'editable', env.A = 'x' }  => not editable and 'x' not in env.A | default('')
        any = { cmake-wheel = true, env.A = 'x' }  => true
    "#;
    for (test, condition) in rows.lines().filter_map(|row| row.split_once("=> ")) {
        let mut reader = TestReader {
            declared: &Value::Null,
            notes: Vec::new(),
        };
        let read = reader.condition(&toml::from_str(test).unwrap());
        assert_eq!(read.to_string(), condition, "{test}");
    }
}

#[test]
fn what_an_override_replaces_gets_the_opposite_condition() {
    let converted = settings(
        "cmake = { args = ['-Wdev'], define.A = 'a', targets = ['one'] }\n\
         [[tool.scikit-build.overrides]]\nif.state = 'editable'\n\
         cmake = { args = ['-Wno-dev'], define = { A = 'a', B = 'b' } }\nbuild.targets = ['two']\n\
         inherit.build.targets = 'append'",
    );
    let branches = json!({
        "not editable": {"args": ["-Wdev"]},
        "editable": {"args": ["-Wno-dev"], "defines": {"B": "b"}, "targets": ["two"]},
    });
    let table = json!({"defines": {"A": "a"}, "targets": ["one"], "dest": ".", "if": branches});
    assert_eq!(converted.tool["cmake"], json!([table]));
    assert_eq!(converted.notes, []);
}

#[test]
fn only_a_setting_that_needs_action_gets_a_note() {
    let harmless = "build-dir = 'b'\nlogging.level = 'INFO'\nninja.version = '>=1.5'\n\
                    cmake = { verbose = true, build-type = 'Release', minimum-version = '3.18' }\n\
                    install.strip = true\nwheel.py-api = 'py3'\n\
                    overrides = [{ if.platform-node = 'x', build.verbose = true }]";
    let converted = settings(harmless);
    let plain = json!({"packages": ["src/demo"], "cmake": [{"dest": "."}]});
    assert_eq!((converted.tool, converted.notes), (plain, vec![]));
    assert!(converted.requires.is_empty());

    for (text, severity) in [
        ("install.targets = ['x']", Severity::Wrong),
        (
            "cmake.build-type = ['Release', 'MinSizeRel']",
            Severity::Wrong,
        ),
        ("env.CC = 'clang'", Severity::Wrong),
        (
            "wheel.force-include = { 'a.txt' = 'demo/b.txt' }",
            Severity::Wrong,
        ),
        (
            "generate = [{ path = 'v.h', template = 'x', location = 'source' }]",
            Severity::Wrong,
        ),
        ("sdist.cmake = true", Severity::Stale),
        (
            "overrides = [{ if.env.A = 'a+b', cmake.args = ['x'] }]",
            Severity::Stale,
        ),
        (
            "overrides = [{ if.failed = true, wheel.cmake = false }]",
            Severity::Check,
        ),
        ("wheel.novelty = 1", Severity::Check),
    ] {
        let severities = Vec::from_iter(settings(text).notes.iter().map(|it| it.severity));
        assert_eq!(severities, [severity], "{text}");
    }
}

#[test]
fn the_build_gets_the_cmake_and_the_requirements_that_it_needs() {
    let converted = settings(
        "wheel.py-api = 'cp310'\n[[tool.scikit-build.overrides]]\n\
         if = { platform-system = 'darwin', python-version = '>=3.12' }\nbuild.requires = ['a']",
    );
    assert_eq!(converted.tool["abi3"], "3.10");
    let with_marker = "a ; sys_platform == 'darwin' and python_version >= '3.12'";
    assert_eq!(converted.requires, [with_marker, "cmake>=3.26.1"]);

    let script = "cmake_minimum_required(VERSION 3.30...4.0)\nproject(a LANGUAGES CXX CUDA)";
    let converted = convert("", &[("CMakeLists.txt", script)]);
    assert_eq!(converted.requires, ["cmake>=3.30"]);
    assert_eq!(
        converted.tool["features"],
        json!({"cuda": {"default": true}})
    );
}

#[test]
fn an_object_file_ships_unless_git_ignores_it() {
    let files = [
        ("src/demo/bpf/probe.o", ""),
        ("src/demo/old.o", ""),
        (".gitignore", "old.o"),
    ];
    let converted = convert("", &files);
    let table = json!({"from": "src/demo/bpf/probe.o", "dest": "demo/bpf"});
    assert_eq!(converted.tool["files"], json!([table]));
    assert_eq!(converted.notes, []);
}

#[test]
fn cmake_may_run_only_under_a_condition() {
    let converted = settings("wheel.cmake = false");
    assert_eq!(converted.tool, json!({"packages": ["src/demo"]}));
    let converted = settings("overrides = [{ if.env.PURE = true, wheel.cmake = false }]");
    assert_eq!(
        converted.tool["cmake"][0]["when"],
        "not env.PURE | default('') | bool"
    );
}

#[test]
fn a_version_follows_its_file_unless_only_python_reads_the_pattern() {
    let by_regex = |keys: &str| {
        let text = format!(
            "dynamic = ['version']\n[[tool.dynamic-metadata]]\nprovider = 'dynamic_metadata.regex'\n\
             field = 'version'\ninput = 'src/demo/__init__.py'\n{keys}"
        );
        convert(&text, &[])
    };
    assert!(by_regex("").tool["version"]["pattern"].is_string());
    let version = &by_regex(r#"regex = '''(['"])v(?P<value>.+?)\1'''"#).tool["version"];
    assert_eq!(version["pattern"], r#"(['"])v(?P<value>.+?)["']"#);
    assert_eq!(version["format"], "{value}");
    let numbered = by_regex("regex = '(\\d)\\.(\\d)'\nresult = '{1}.{0}'");
    assert_eq!(numbered.tool["version"]["format"], "{2}.{1}");
    assert_eq!(
        by_regex("regex = '(?<=v)(?P<value>1.2)'").computed_fields,
        ["version"]
    );
}

#[test]
fn a_readme_of_one_whole_file_is_that_file() {
    let text = "dynamic = ['readme', 'import-names']\n[tool.scikit-build]\n\
                metadata.readme.provider = 'scikit_build_core.metadata.fancy_pypi_readme'\n\
                [tool.hatch.metadata.hooks.fancy-pypi-readme]\ncontent-type = 'text/x-rst'\n\
                fragments = [{ path = 'R' }]\n";
    let readme = json!({"file": "R", "content-type": "text/x-rst"});
    let fields = json!({"readme": readme, "import-names": ["demo"]});
    assert_eq!(convert(text, &[("R", "text")]).project, fields);
    assert_eq!(
        convert(text, &[("R", "$HFPR_VERSION")]).computed_fields,
        ["readme"]
    );
}

#[test]
fn a_file_that_git_ignores_is_noted_unless_the_sdist_includes_it() {
    let files = [(".gitignore", "*.cxx\n"), ("src/demo/a.cxx", "")];
    let notes = convert("", &files).notes;
    assert!(notes[0].text.starts_with("git ignores demo/a.cxx"));
    let included = convert("[tool.scikit-build]\nsdist.include = ['*.cxx']", &files);
    assert_eq!(included.notes, []);
}

#[test]
fn license_files_beside_the_older_form_of_license_are_dynamic() {
    let text = "license.text = 'Mine'\n[tool.scikit-build]\nwheel.license-files = ['a/*', 'b/*']";
    let converted = convert(text, &[("a/terms", "")]);
    assert_eq!(
        converted.tool["metadata"],
        json!({"license-files": ["a/*"]})
    );
    assert_eq!(converted.project, json!({}));
}
