use super::*;

fn flags(list: &str) -> Sample {
    extension(&format!("cflags = [{list}]"))
}

#[test]
fn when_keeps_or_drops_a_table_without_reading_the_rest_of_it() {
    let sample = extension("when = 'cuda and not debug'\ncflags = ['{{ deps.cuda.major }}']");
    assert!(sample.settings().targets.is_empty());
    assert!(sample.asked.borrow().is_empty());
    assert_eq!(sample.on("cuda").build_target().flags.cflags, ["13"]);
}

#[test]
fn branches_merge_in_file_order() {
    let target = extension(
        "std = 'c99'\ncflags = ['-a']\ndefines = { A = 1, B = 1 }\n\
         if.'not debug' = { cflags = ['-b'], std = 'c11', defines = { B = 2 }, if.'not cuda'.cflags = ['-c'] }\n\
         if.cuda.cflags = ['-never']\n\
         if.\"platform.os == 'linux'\" = { cflags = '{{ [\"-d\"] }}', defines = { A = false, if.true.C = 0x1F } }",
    )
    .build_target();
    assert_eq!(target.flags.cflags, ["-a", "-b", "-c", "-d"]);
    assert_eq!(*target.c_std.unwrap(), "c11");
    assert_eq!(
        format!("{:?}", target.flags.defines),
        r#"{"B": Some("2"), "C": Some("0x1F")}"#
    );
}

#[test]
fn archs_replace_and_are_read_only_with_cuda_on() {
    let sample = sample(
        "[tool.xbuild.cuda]\narchs = ['7.0']\nif.'deps.cuda.major >= 13'.archs = ['8.0', '9.0+PTX']",
    );
    assert!(sample.settings().cuda.archs.is_empty() && sample.asked.borrow().is_empty());
    let sample = sample.on("cuda");
    assert_eq!(texts(&sample.settings().cuda.archs), ["8.0", "9.0+PTX"]);
    assert_eq!(
        texts(&sample.has("cuda", "12.9").settings().cuda.archs),
        ["7.0"]
    );
}

#[test]
fn a_branch_of_the_root_adds_tables() {
    let sample =
        extension("[[tool.xbuild.if.cuda.extension]]\nname = 'demo._gpu'\nsources = ['a.c']");
    assert_eq!(sample.settings().targets.len(), 1);
    assert_eq!(sample.on("cuda").settings().targets.len(), 2);
}

#[test]
fn one_expression_keeps_its_type_and_a_list_is_spliced() {
    let sample = flags(
        r#""-a", "{{ deps.x_y.cxxflags }}", "{{ python.minor }}", "{{ '-g' if debug }}", "v{{ 1 }}.{{ 2 }}""#,
    );
    let sample = Sample {
        text: sample.text + "\nuses = ['x-y']\nrdc = '{{ not cuda }}'",
        ..sample
    }
    .has("x-y", "1");
    let target = sample.build_target();
    assert_eq!(
        target.flags.cflags,
        ["-a", "-I/x-y", "-pthread", "11", "v1.2"]
    );
    assert!(target.rdc);
    assert_eq!(*sample.asked.borrow(), ["x-y"]);
}

#[test]
fn versions_compare_as_versions_and_lose_their_label() {
    let sample = flags(
        r#""{{ deps.torch.version }}", "{{ 'new' if deps.torch.version is version('>=2.9') }}""#,
    );
    assert_eq!(
        sample
            .has("torch", "2.11.0+cu130")
            .build_target()
            .flags
            .cflags,
        ["2.11.0", "new"]
    );
}

#[test]
fn a_variable_is_optional_only_with_a_default() {
    let sample = || {
        flags(
            r#""{{ env.A | default('') }}", "-D{{ env.B }}", "{{ 'c' if env.C | default('') | bool }}""#,
        )
    };
    sample().refused(&["`env.B` is not defined", "default('')", ":7:"]);
    assert_eq!(
        sample()
            .var("B", "{{ x }}")
            .var("C", "OFF")
            .build_target()
            .flags
            .cflags,
        ["-D{{ x }}"]
    );
    assert_eq!(
        sample()
            .var("A", "a")
            .var("B", "")
            .var("C", "yes")
            .build_target()
            .flags
            .cflags,
        ["a", "-D", "c"]
    );
    sample()
        .var("B", "")
        .var("C", "maybe")
        .refused(&["`maybe` is not a switch"]);
    flags("'{{ env.A }}'").refused(&["`env.A` is not defined"]);
    flags("'{{ env.A | quote }}'").refused(&["`env.A` is not defined"]);
    extension("when = 'env.A'").refused(&["`env.A` is not defined"]);
}

#[test]
fn the_text_off_is_not_silently_true() {
    extension("when = 'env.GPU'")
        .var("GPU", "OFF")
        .refused(&["`| bool`"]);
}

#[test]
fn a_misspelt_name_is_an_error_even_in_a_false_branch() {
    extension("if.'cuda and cdua'.rdc = true").refused(&[
        "`cdua` is not defined",
        "`cuda`?",
        ":7:4",
    ]);
    extension("if.cuda.cflags = ['{{ deps.cuda.majr }}']").refused(&["`major`?"]);
    extension("when = 'false'\nstd = '{{ project.verison }}'").refused(&["`version`?"]);
    extension("when = 'HOME'").refused(&["`env.HOME`"]);
    extension("when = 'fast-math'\n[tool.xbuild.features.fast-math]")
        .refused(&["spelled `fast_math`"]);
    extension("when = 'cuda &&'").refused(&["syntax error", ":7:8"]);
    flags("'{{ dirs.cmake }}'").refused(&["only a cmake table"]);
    flags("'{{ deps.cuda.cxx11_abi }}'").refused(&["cuda has no known `cxx11_abi`"]);
}

#[test]
fn a_missing_dependency_keeps_its_remedy_and_gains_the_line() {
    let error = flags("'{{ deps.nccl.root }}'").resolve().unwrap_err();
    let problem = Problem::of(&error).unwrap();
    assert!(
        problem
            .message
            .starts_with("cannot read `deps.nccl`: no nccl\n")
            && problem.message.contains(":7:")
    );
    assert_eq!(
        (problem.hint.as_str(), problem.is_usage),
        ("install it", false)
    );
}

#[test]
fn evaluation_is_bounded() {
    let template =
        |text: &str| sample("[[tool.xbuild.template]]\ninput = 't'\npath = 'p'").file("t", text);
    template("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}")
        .refused(&["steps"]);
    template("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}").refused(&["recursion"]);
    template("{% for a in range(99) %}{{ 'x' * 9999999 }}{% endfor %}").refused(&["64 MiB"]);
    template("{% include '/etc/passwd' %}").refused(&["not found"]);
    flags(&format!("'{{{{ {}1 }}}}'", "(".repeat(5000))).refused(&["syntax error"]);
}
