use super::*;

/// An extension whose one entry of `cflags` is `expression`.
fn with_cflags(expression: &str) -> Sample {
    extension(&format!("cflags = ['''{{{{ {expression} }}}}''']"))
}

#[test]
fn run_gives_the_output_without_its_last_line_ending() {
    for (printed, expected) in [("a b\n", "a b"), ("a\r\n", "a"), (" a\n\n", " a\n")] {
        let sample = with_cflags("run('p', '--x', 2, ['a b', 'c'])").has("p", printed);
        assert_eq!(sample.build_target().flags.cflags, [expected]);
        assert_eq!(*sample.asked.borrow(), [r#"p ["--x", "2", "a b", "c"]"#]);
    }
}

#[test]
fn split_reads_quotes_only_in_code_that_calls_run() {
    let line = r#"-I"/a b" -DS=\"x\"  -O2"#;
    let split = |expression| {
        let sample = with_cflags(expression).has("p", line).var("P", line);
        sample.build_target().flags.cflags
    };
    assert_eq!(split("run('p') | split"), ["-I/a b", "-DS=\"x\"", "-O2"]);
    assert_eq!(split("run('p') | replace('-O2', '') | split").len(), 2);
    assert_eq!(split("run('p') | split(' ')")[0], "-I\"/a");
    assert_eq!(split("env.P | split")[0], "-I\"/a");
    with_cflags("run('p') | split")
        .has("p", "it's")
        .refused(&["unclosed quote"]);
}

#[test]
fn a_program_runs_only_when_reached_and_only_with_its_final_arguments() {
    let guarded = with_cflags("run('p') if has_program('p')");
    assert!(guarded.build_target().flags.cflags.is_empty());

    let sample = with_cflags("run('p', (deps.z | default({'version': 'unknown'})).version)")
        .has("p", "-g")
        .has("z", "1.3");
    assert_eq!(sample.build_target().flags.cflags, ["-g"]);
    assert_eq!(*sample.asked.borrow(), ["z", r#"p ["1.3"]"#]);
}

#[test]
fn conditions_ask_whether_a_path_a_library_or_a_program_is_there() {
    for (call, expected) in [
        ("exists('demo')", true),
        ("exists(dirs.source ~ '/a.c')", true),
        ("exists('b.c')", false),
        ("exists('')", false),
        ("has_library('zlib')", true),
        ("has_library('zstd')", false),
        ("has_program('zlib')", true),
        ("has_program('bison')", false),
    ] {
        let sample = extension(&format!("if.\"{call}\".rdc = true")).has("zlib", "1");
        assert_eq!(sample.build_target().rdc, expected, "{call}");
    }
}

#[test]
fn read_gives_the_text_of_a_file_that_the_sdist_then_holds() {
    let sample = with_cflags("read('doc/a.txt')").file("doc/a.txt", "{{ a }}\n");
    assert_eq!(sample.build_target().flags.cflags, ["{{ a }}\n"]);
    let named = sample.sdist().named.paths;
    assert!(named.iter().any(|it| it.path.ends_with("doc/a.txt")));
}

#[test]
fn bad_calls_are_refused_at_their_line() {
    for (expression, expected) in [
        ("run()", "needs the name of a program"),
        ("run('p', true)", "takes strings"),
        ("run(env.P)", "set P"),
        ("run('p', shell=true)", "unknown keyword argument"),
        ("read('none')", "`none` does not exist"),
        ("exists('a', 'b')", "takes one string"),
        ("exists(dirs.generated ~ '/a.h')", "nothing has been built"),
        ("run('p', '-o' ~ dirs.build)", "nothing has been built"),
    ] {
        with_cflags(expression).refused(&[expected, "pyproject.toml:7"]);
    }
}

#[test]
fn a_feature_keeps_a_name_that_a_function_has() {
    let sample = || extension("if.run.rdc = true\n[tool.xbuild.features]\nrun = {}");
    assert!(!sample().build_target().rdc && sample().on("run").build_target().rdc);
}

#[test]
fn an_sdist_runs_nothing_for_flags_and_holds_the_scripts_that_do_run() {
    let sample = with_cflags("run(python.executable, 'tools/flags.py')").files(&["tools/flags.py"]);
    let named = sample.sdist().named.paths;
    assert!(named.iter().any(|it| it.path.ends_with("tools/flags.py")));
    assert!(sample.asked.borrow().is_empty());
}
