use super::*;

const COMMAND: &str = "[[tool.xbuild.command]]\nrun = ['gen', '']\ninputs = ['demo', '{{ dirs.generated }}/**/*']\n\
    outputs = ['{{ dirs.generated }}/t/table.c']\n[[tool.xbuild.header]]\npath = 'c.h'\n";

fn header(keys: &str) -> Sample {
    sample(&format!("[[tool.xbuild.header]]\npath = 'c.h'\n{keys}"))
}

#[track_caller]
fn body(sample: &Sample) -> String {
    sample.settings().generated[0]
        .text
        .split_once('\n')
        .unwrap()
        .1
        .to_owned()
}

fn template(text: &str) -> Sample {
    sample("[[tool.xbuild.template]]\ninput = 'v.in'\noutput = 'demo/v.py'").file("v.in", text)
}

fn entries(sample: Sample) -> Vec<String> {
    let describe =
        |entry: &FileMapping| format!("{} > {}", relative([&entry.from.value])[0], entry.dest);
    sample
        .settings()
        .files
        .iter()
        .flat_map(|files| &files.entries)
        .map(describe)
        .collect()
}

#[test]
fn a_header_writes_what_is_off_as_asked() {
    let defines = "defines = { A = true, B = '{{ cuda }}', C = 1.10, D = '{{ project.version | quote }}', 'F(x)' = 'x', E = '' }";
    let rest = "#define C 1.10\n#define D \"1.2\"\n#define F(x) x\n#define E\n";
    assert_eq!(
        body(&header(defines)),
        format!("#define A 1\n/* #undef B */\n{rest}")
    );
    assert_eq!(
        body(&header(&format!("off = 'zero'\n{defines}"))),
        format!("#define A 1\n#define B 0\n{rest}")
    );
}

#[test]
fn a_value_cannot_leave_its_define() {
    let with = |filter: &str, value: &str| {
        header(&format!("defines.A = '{{{{ env.V {filter} }}}}'")).var("V", value)
    };
    assert_eq!(
        body(&with("| quote", "a\"\\\n/*??/é\x01")),
        "#define A \"a\\\"\\\\\\n/*?\\077/é\\001\"\n"
    );
    assert_eq!(body(&with("", "1\r\n#error\n")), "#define A 1 \\\n#error\n");
    assert_eq!(body(&with("", "'\"' /* a */")), "#define A '\"' /* a */\n");
    with("", "C:\\ ").refused(&["ends with a backslash", "quote"]);
    with("", "lib/*.so").refused(&["opens a comment"]);
    header("defines.\"A\\nB\" = 1").refused(&["cannot name a macro"]);
    extension("defines.A = \"1\\n2\"").refused(&["more than one line"]);
}

#[test]
fn a_template_is_rendered_exactly() {
    let text = "# é <&>\nCUDA = {{ cuda }}\n{% if cuda %}V = {{ deps.cuda.version | quote }}\n{% endif %}\n";
    assert_eq!(
        template(text).settings().generated[0].text,
        "# é <&>\nCUDA = False\n\n"
    );
    assert_eq!(
        template(text).on("cuda").settings().generated[0].text,
        "# é <&>\nCUDA = True\nV = \"13.0.88\"\n\n"
    );
}

#[test]
fn a_templates_errors_point_into_it() {
    template("é\n{{ project.verison }}").refused(&["v.in:2:", "`version`?"]);
    template("\n\nint a[2][2] = {{1, 2}, {3, 4}};").refused(&["v.in:3:", "{% raw %}"]);
    template("{{ env.A | default('') }}\n{{ env.B }}").refused(&["v.in:2:", "`env.B`"]);
}

#[test]
fn nothing_is_written_outside_the_build_directory_or_the_wheel() {
    for table in [
        "header]]\npath = '../c.h'",
        "header]]\npath = '/tmp/c.h'",
        "template]]\ninput = 'a.c'\noutput = 'a/../../b'",
        "files]]\nfrom = 'a.c'\ndest = '..'",
        "library]]\nname = 'l'\nsources = ['a.c']\ndest = '/usr/lib'",
        "proto]]\nsources = ['a.proto']\ncpp = '../x'",
        "cmake]]\ndest = '../x'",
        "cmake]]\ncollect = { '*.so' = '../x' }",
        "cmake]]\ncollect = { '../*.so' = 'x' }",
    ] {
        sample(&format!("[[tool.xbuild.{table}"))
            .files(&["a.proto", "CMakeLists.txt"])
            .refused(&["leads outside"]);
    }
    sample("[tool.xbuild.repair]\nlib-dir = '../x'").refused(&["leads outside"]);
    for (output, reason) in [
        ("table.c", "build directory"),
        ("{{ dirs.generated }}/../../a.c", "build directory"),
        ("{{ dirs.generated }}", "shared with other steps"),
    ] {
        sample(&format!(
            "[[tool.xbuild.command]]\nrun = ['a']\noutputs = ['{output}']"
        ))
        .refused(&[reason]);
    }
    header("[[tool.xbuild.header]]\npath = './c.h'").refused(&["written twice"]);
}

#[test]
fn what_the_build_will_write_counts_as_existing() {
    let settings = extension(&format!(
        "if.true.sources = ['{{{{ dirs.generated }}}}/*/*.c']\n{COMMAND}"
    ))
    .settings();
    assert_eq!(
        relative([&settings.targets[0].sources[1].path]),
        ["build/generated/t/table.c"]
    );
    assert_eq!(
        relative(&settings.commands[0].inputs),
        ["demo/__init__.py", "build/generated/c.h"]
    );
    assert_eq!(settings.commands[0].run, ["gen", ""]);
    let files = "[[tool.xbuild.files]]\nfrom = '{{ dirs.generated }}'\ndest = '.'";
    assert_eq!(
        entries(sample(&format!("{COMMAND}{files}"))),
        ["build/generated/c.h > ", "build/generated/t/table.c > t"]
    );
}

#[test]
fn files_keep_their_path_below_the_glob_and_show_the_hint() {
    let from = |from: &str| {
        sample(&format!(
            "[[tool.xbuild.files]]\nfrom = {from}\ndest = 'd'\nhint = 'run make'"
        ))
        .files(&["o/a.so", "o/x/b.so"])
    };
    assert_eq!(entries(from("'o'")), ["o > d"]);
    assert_eq!(entries(from("'o/x/b.so'")), ["o/x/b.so > d"]);
    assert_eq!(
        entries(from("'o/**/*.so'")),
        ["o/a.so > d", "o/x/b.so > d/x"]
    );
    from("'out'").refused(&["`out` does not exist", "hint: run make"]);
    from("['o', '!o/a.so']").refused(&["whole directory"]);
}

#[test]
fn cmake_gets_its_own_spelling() {
    let text = "[[tool.xbuild.cmake]]\nname = 'core'\npass-env = ['SET', 'UNSET']\nenv.E = true\ndest = 'x'\n\
        collect = { '**/*.so' = 'demo' }\n\
        defines = { A = true, B = '{{ cuda }}', C = ['a', 2, '{{ deps.cuda.cxxflags }}'], D = '{{ dirs.cmake }}' }";
    let cmake = sample(text)
        .files(&["CMakeLists.txt"])
        .var("SET", "0")
        .settings()
        .cmake
        .remove(0);
    let build_dir = format!("{ROOT}/build/cmake/core/build");
    assert_eq!(
        Vec::from_iter(cmake.defines.values()),
        ["ON", "OFF", "a;2;-I/cuda;-pthread", &build_dir, "0"]
    );
    assert_eq!(
        (cmake.dest, cmake.collect.len(), cmake.env["E"].as_str()),
        (None, 1, "1")
    );
    sample(text).refused(&["no CMakeLists.txt"]);
}

#[test]
fn proto_sources_lie_below_the_root() {
    let proto = |keys: &str| {
        sample(&format!("[[tool.xbuild.proto]]\nsources = ['p/*']\n{keys}")).files(&["p/a.proto"])
    };
    let table = proto("root = 'p'\npython = ''").settings().protos.remove(0);
    assert_eq!(
        (table.name.as_str(), table.cpp, table.python),
        ("proto1", None, Some(String::new()))
    );
    proto("root = 'demo'\ncpp = ''").refused(&["not below `root`"]);
    proto("python = 'demo/proto'").refused(&["not a module's name"]);
    proto("").refused(&["generates nothing"]);
}

#[test]
fn a_proto_source_is_named_from_the_first_root_that_holds_it() {
    let proto = |keys: &str| {
        sample(&format!(
            "[[tool.xbuild.proto]]\nsources = ['*/a.proto']\ncpp = ''\n{keys}"
        ))
        .files(&["p/a.proto", "q/a.proto"])
    };
    let table = proto("root = ['p', '.']").settings().protos.remove(0);
    let names = table.sources.iter().map(|it| table.below_root(it));
    assert_eq!(
        Vec::from_iter(names),
        ["a.proto", "q/a.proto"].map(Path::new)
    );
    proto("root = ['p', 'q']").refused(&["are both `a.proto`"]);
    proto("root = ['.', 'gone']").refused(&["`gone` does not exist", ":7:14"]);

    let table = proto("grpc = true").settings().protos.remove(0);
    assert!(table.has_cpp_services && !table.has_python_services);
    proto("grpc = 'python'").refused(&["add `python`"]);
}
