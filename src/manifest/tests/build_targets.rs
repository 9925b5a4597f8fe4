use super::*;

fn sources(list: &str) -> Sample {
    sample(&format!(
        "[[tool.xbuild.extension]]\nname = 'm'\nsources = [{list}]"
    ))
    .files(&[
        "n/b.cc",
        "n/a.cc",
        "n/k.cu",
        "n/a.h",
        "n/.#a.cc",
        "n/sub/c.cc",
        "x[1]/d.c",
        "notes/a.txt",
    ])
}

#[track_caller]
fn paths(sample: &Sample) -> String {
    relative(
        sample
            .build_target()
            .sources
            .iter()
            .map(|source| &source.path),
    )
    .join(" ")
}

#[test]
fn globs_are_sorted_and_apply_in_order() {
    assert_eq!(paths(&sources("'n/b.cc', './n/*.cc'")), "n/b.cc n/a.cc");
    assert_eq!(
        paths(&sources("'n/**/*.cc', '!n/?.cc', 'n/b.cc'")),
        "n/sub/c.cc n/b.cc"
    );
    assert_eq!(
        paths(&sources("'{{ dirs.source }}/n/**', '!n/sub'")),
        "n/a.cc n/b.cc n/k.cu"
    );
    assert_eq!(paths(&sources("'x[1]/*.c', '!n/a.cc'")), "x[1]/d.c");
}

#[test]
fn a_pattern_that_gives_nothing_to_compile_is_an_error() {
    sources("'a.c', 'n/*.cpp'").refused(&["`n/*.cpp` matches no file", ":6:19"]);
    sources("'a.c', '!n/z*'").refused(&["matches no file"]);
    sources("'b.c'").refused(&["`b.c` does not exist"]);
    sources("'n/*.{cc,cu}'").refused(&["one pattern for each"]);
    sources("'n\\a.cc'").refused(&["with `/`"]);
    sources("'n/**.cc'").refused(&["not a valid glob"]);
    sources("'n/a.h'").refused(&["is a header"]);
    sources("'n'").refused(&["is a directory"]);
    sources("'notes/*'").refused(&["cannot compile `notes/a.txt`"]);
    sources("").refused(&["no sources", ":4:1"]);
}

#[test]
fn cpu_builds_drop_cu_sources_but_keep_the_language() {
    let sample = sources("'a.c', 'n/k.cu'").off("cuda");
    assert_eq!(
        (paths(&sample).as_str(), sample.build_target().language),
        ("a.c", WrapperLanguage::Cxx)
    );
    sources("'n/k.cu'")
        .off("cuda")
        .refused(&["when = \"cuda\""]);
}

#[test]
fn std_applies_to_its_own_language() {
    let target = extension("std = ['gnu11', 'c++2a']").build_target();
    assert_eq!(
        (target.c_std, target.cxx_std, target.language),
        (
            Some("gnu11".into()),
            Some("c++2a".into()),
            WrapperLanguage::Cxx
        )
    );
    assert_eq!(
        extension("std = 'c11'").build_target().language,
        WrapperLanguage::C
    );
    extension("std = '17'").refused(&["\"c++17\""]);
}

#[test]
fn per_file_settings_reach_only_their_files() {
    let with = |keys: &str| Sample {
        text: format!("{}\n{keys}", sources("'n/*'").text),
        ..sources("")
    };
    let target = with(
        "files.'*.cu' = { archs = '9.0a', nvccflags = ['-a'] }\nfiles.'n/k.*'.nvccflags = ['-b']",
    )
    .build_target();
    let settings: Vec<_> = target
        .sources
        .iter()
        .map(|it| [texts(&it.archs), it.flags.nvccflags.clone()].concat())
        .collect();
    assert_eq!(settings, [vec![], vec![], vec!["9.0a", "-a", "-b"]]);
    assert!(
        with("files.'*.cu'.archs = '{{ env.UNSET | default(\"\") }}'")
            .build_target()
            .sources[2]
            .archs
            .is_empty()
    );
    with("files.'n/sub/*'.cflags = []").build_target();
    with("files.'*.cpp'.cflags = []").refused(&["matches no file", ":7:7"]);
}

#[test]
fn binaries_default_to_the_first_package() {
    let library = |keys: &str| {
        sample(&format!(
            "[[tool.xbuild.library]]\nname = 'l'\nsources = ['a.c']\n{keys}"
        ))
    };
    assert_eq!(library("").build_target().dest, Some("demo".into()));
    assert_eq!(library("dest = '.'").build_target().dest, Some("".into()));
    assert_eq!(
        library("dest = './a//b/'").build_target().dest,
        Some("a/b".into())
    );
    assert_eq!(library("kind = 'static'").build_target().dest, None);
    library("[tool.xbuild]\npackages = []").refused(&["no package to put it in"]);
}

#[test]
fn names_are_checked_and_unique() {
    let named = |kind: &str, name: &str| {
        extension(&format!(
            "[[tool.xbuild.{kind}]]\nname = '{name}'\nsources = ['a.c']"
        ))
    };
    named("extension", "demo._core").refused(&["names two tables", "pyproject.toml:5"]);
    named("extension", "my-pkg.x").refused(&["not a module's name"]);
    named("library", "../l").refused(&["cannot be used as a name"]);
    extension("uses = ['demo._core']").refused(&["nothing can link to"]);
    extension("defines = { '-DA' = 1 }").refused(&["without -D"]);
    sample("[[tool.xbuild.executable]]\nsources = ['a.c']").refused(&["no `name`", ":4:1"]);
}

#[test]
fn the_default_package_is_the_one_with_python_in_it() {
    let found = |files: &[&str]| {
        let packages = whole("[project]\nname = 'My-Pkg'\nversion = '1'")
            .files(files)
            .settings()
            .packages;
        relative(&packages).join(" ")
    };
    assert_eq!(
        found(&["src/my_pkg/a.cc", "python/my_pkg/__init__.py"]),
        "python/my_pkg"
    );
    assert_eq!(
        found(&["src/My_Pkg/__init__.py", "my_pkg/__init__.py"]),
        "src/My_Pkg"
    );
    assert_eq!(found(&["my_pkg.py"]), "my_pkg.py");
    assert_eq!(found(&["my_pkg/a.py"]), "my_pkg");
    whole("[project]\nname = 'other'\nversion = '1'").refused(&["would be empty", "src/other"]);
    sample("[tool.xbuild]\npackages = ['.']").refused(&["own directory"]);
    sample("[tool.xbuild]\npackages = ['demo.sub']").refused(&["does not exist"]);
}

#[test]
fn abi3_is_a_python_version() {
    assert_eq!(
        *sample("[tool.xbuild]\nabi3 = '3.10'")
            .settings()
            .abi3
            .unwrap(),
        (3, 10)
    );
    sample("[tool.xbuild]\nabi3 = 'cp39'").refused(&["\"3.9\""]);
}

#[test]
fn only_a_pattern_that_ends_in_py_sends_python_to_cython() {
    let with = |list: &str| sources(list).files(&["p/a.py", "p/b.c"]);
    for list in ["'p/a.py'", "'p/*.py'", "'p/*.py', 'p/*'"] {
        let target = with(list).off("cuda").build_target();
        assert_eq!(target.sources[0].kind, SourceKind::Cython, "{list}");
    }
    with("'p/*'").refused(&["the Python file `p/a.py`", "\"!p/a.py\""]);
    assert_eq!(paths(&with("'p/*', '!p/*.py'")), "p/b.c");
}

#[test]
fn a_file_for_nvcc_goes_by_its_suffix_with_cuda_off() {
    let sample = || extension("files.'a.c'.language = 'cuda'");
    let with_cuda = sample().on("cuda").build_target();
    let without = sample().off("cuda").build_target();
    assert_eq!(with_cuda.sources[0].kind, SourceKind::Cuda);
    assert_eq!(without.sources[0].kind, SourceKind::C);
    assert_eq!(without.language, with_cuda.language);

    extension("if.true.sources = ['b.pyx']\nfiles.'*'.language = 'cuda'")
        .files(&["b.pyx"])
        .refused(&["nvcc cannot compile `b.pyx`", ":8:"]);
}
