use super::*;

const NCCL: &str = "[tool.xbuild.features]\ncuda = { env = 'USE_CUDA' }\nnccl = { env = 'USE_NCCL', requires = ['cuda'] }\n";

#[track_caller]
fn states(sample: &Sample) -> Vec<String> {
    let describe = |it: &Feature| {
        format!(
            "{}{}: {}",
            if it.is_on { "+" } else { "-" },
            it.name,
            it.reason
        )
    };
    sample
        .resolve()
        .unwrap()
        .0
        .all
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_default() {
    let sample = || sample("[tool.xbuild.features]\nfast-math = { env = 'FAST', default = true }");
    assert_eq!(states(&sample()), ["-cuda: default", "+fast-math: default"]);
    assert_eq!(states(&sample().var("FAST", ""))[1], "+fast-math: default");
    for off in ["OFF", "0", "false", "No"] {
        assert_eq!(
            states(&sample().var("FAST", off))[1],
            format!("-fast-math: FAST={off}")
        );
    }
    assert_eq!(
        states(&sample().var("FAST", "0").on("fast_math"))[1],
        "+fast-math: --feature fast_math"
    );
    sample()
        .var("FAST", "2")
        .refused(&["FAST is `2`", "ON or OFF"]);
    sample().on("fastmat").refused(&["`fast-math`?"]);
    sample()
        .on("fast-math")
        .off("fast-math")
        .refused(&["contradicts"]);
}

#[test]
fn a_feature_turns_on_what_it_requires_unless_that_was_turned_off() {
    assert_eq!(
        states(&sample(NCCL).var("USE_NCCL", "ON")),
        ["+cuda: required by nccl", "+nccl: USE_NCCL=ON"]
    );
    sample(NCCL)
        .on("nccl")
        .off("cuda")
        .refused(&["requires `cuda`", "--no-feature cuda"]);
    sample(NCCL)
        .on("nccl")
        .var("USE_CUDA", "OFF")
        .refused(&["USE_CUDA=OFF"]);
    let by_default =
        || sample("[tool.xbuild.features]\nnccl = { default = true, requires = ['cuda'] }");
    assert_eq!(states(&by_default())[0], "+cuda: required by nccl");
    assert_eq!(
        states(&by_default().off("cuda"))[1],
        "-nccl: requires cuda, which is off"
    );
}

#[test]
fn bad_declarations_are_refused() {
    let features = |text: &str| sample(&format!("[tool.xbuild.features]\n{text}"));
    features("a.requires = ['b']\nb.requires = ['a']").refused(&["requires itself"]);
    features("a.requires = ['cdua']").refused(&["`cuda`?"]);
    features("python = {}").refused(&["reserved"]);
    features("editable = {}").refused(&["reserved"]);
    features("debug.default = true").refused(&["only `env`"]);
    features("a-b = {}\na_b = {}").refused(&["same name"]);
    features("a.default = '{{ deps.cuda.major > 1 }}'").refused(&["features settle first"]);
    features("a.default = '{{ project.major > 1 }}'").refused(&["features settle first"]);
}

#[test]
fn debug_may_have_a_variable_and_a_default_may_read_the_platform() {
    let text =
        "[tool.xbuild.features]\ndebug.env = 'DBG'\na.default = \"{{ platform.os == 'linux' }}\"";
    let features = sample(text).var("DBG", "1").resolve().unwrap().0;
    assert!(features.debug && features.all[1].is_on);
}

#[test]
fn cuda_is_on_by_default_only_for_an_unconditional_cu_source() {
    let target = |keys: &str| {
        sample(&format!("[[tool.xbuild.extension]]\nname = 'm'\n{keys}"))
            .files(&["n/k.cu", "n/a.c"])
    };
    let is_on = |keys| target(keys).resolve().unwrap().0.needs_nvcc;
    assert!(is_on("sources = ['a.c', 'n/*.cu']") && is_on("sources = ['n/*']"));
    assert!(!is_on("sources = ['a.c']\nif.cuda.sources = ['n/k.cu']"));
    assert!(
        !is_on("sources = ['n/k.cu']\nwhen = 'cuda'") && !is_on("sources = ['n/*', '!n/*.cu']")
    );
    assert!(
        !target("sources = ['a.c']")
            .on("cuda")
            .resolve()
            .unwrap()
            .0
            .needs_nvcc
    );
}

#[test]
fn an_auto_feature_needs_the_libraries_that_it_switches_on() {
    let sample = || {
        extension(
            "uses = ['zlib']\nif.'mpi and deps.mpi.major > 1'.uses = ['mpi', 'own']\n\
             [[tool.xbuild.library]]\nname = 'own'\nsources = ['a.c']\n[tool.xbuild.features]\nmpi.default = 'auto'",
        )
    };
    assert_eq!(
        states(&sample().has("mpi", "4"))[1],
        "+mpi: auto: found mpi"
    );
    assert_eq!(states(&sample())[1], "-mpi: auto: no mpi");
    assert!(
        sample().resolve().unwrap().0.warnings[0].starts_with("the feature `mpi` is off: no mpi")
    );
    assert!(sample().off("mpi").resolve().unwrap().0.warnings.is_empty());
}

#[test]
fn auto_cuda_needs_nvcc_only_for_cu_sources() {
    let sample = |source: &str| {
        let features = "[tool.xbuild.features]\nextra = { default = 'auto', requires = ['cuda'] }\ncuda.default = 'auto'";
        extension(&format!("if.cuda.sources = ['{source}']\n{features}")).files(&[source])
    };
    assert_eq!(
        states(&sample("b.c")),
        ["+cuda: auto: found cuda", "+extra: auto"]
    );
    assert_eq!(
        states(&sample("k.cu")),
        [
            "-cuda: auto: no nvcc",
            "-extra: auto: it requires cuda, which is off"
        ]
    );
}

/// A project whose extension has these keys, and whose feature `x` is `auto` with `more` keys.
fn with_auto_feature(keys: &str, more: &str) -> Sample {
    extension(&format!(
        "{keys}\n[tool.xbuild.features.x]\ndefault = 'auto'\n{more}"
    ))
}

#[test]
fn an_auto_feature_needs_its_generators_and_what_its_expressions_read() {
    for (keys, need) in [
        ("if.x.sources = ['*.i']", "swig"),
        ("if.x.sources = ['b.pyx']", "cython"),
        ("if.x.sources = ['demo/*.py']", "cython"),
        ("if.x.cflags = ['{{ deps.jax.cxxflags }}']", "jax"),
        ("if.x.cflags = ['{{ run(\"pg_config\") }}']", "pg_config"),
        ("[[tool.xbuild.cmake]]\nwhen = 'x'\ndest = 'demo'", "cmake"),
        (
            "[[tool.xbuild.proto]]\nwhen = 'x'\nsources = ['b.proto']\npython = ''",
            "protoc",
        ),
        (
            "[[tool.xbuild.command]]\nwhen = 'x'\nrun = ['bison']\noutputs = ['{{ dirs.build }}/y']",
            "bison",
        ),
    ] {
        let files = ["b.i", "b.pyx", "b.proto", "CMakeLists.txt"];
        let sample = || with_auto_feature(keys, "").files(&files);
        assert_eq!(states(&sample())[1], format!("-x: auto: no {need}"));
        let found = states(&sample().has(need, "1"));
        assert_eq!(found[1], format!("+x: auto: found {need}"));
    }

    let guarded = "if.x.cflags = ['{{ deps.jax.cxxflags if has_library(\"jax\") }}']";
    assert_eq!(states(&with_auto_feature(guarded, ""))[1], "+x: auto");
}

#[test]
fn an_auto_feature_needs_the_plugin_of_each_language_with_services() {
    let state = |grpc: &str, installed: &[&str]| {
        let table = format!(
            "[[tool.xbuild.proto]]\nwhen = 'x'\nname = 'p'\nsources = ['b.proto']\n\
             python = ''\ncpp = ''\ngrpc = {grpc}"
        );
        let mut sample = with_auto_feature(&table, "").files(&["b.proto"]);
        for name in ["protoc", "protobuf"].iter().chain(installed) {
            sample = sample.has(name, "1");
        }
        states(&sample).remove(1)
    };
    assert!(state("'{{ false }}'", &[]).starts_with("+x"));
    assert_eq!(state("'python'", &[]), "-x: auto: no grpc_python_plugin");
    assert_eq!(state("'cpp'", &["grpc_cpp_plugin"]), "-x: auto: no grpc++");
    assert_eq!(
        state("true", &["grpc_python_plugin", "grpc++"]),
        "-x: auto: no grpc_cpp_plugin"
    );
}

#[test]
fn the_conditions_in_needs_decide_an_auto_feature_and_bind_a_chosen_one() {
    let needs = "needs = [\"exists('vendor')\", \"deps.hdf5.version is version('>=1.12')\"]";
    let sample = || with_auto_feature("", needs).files(&["vendor/a.h"]);
    assert_eq!(states(&sample().has("hdf5", "1.14.3"))[1], "+x: auto");
    assert_eq!(states(&sample())[1], "-x: auto: no hdf5");
    assert_eq!(
        states(&sample().has("hdf5", "1.10.8"))[1],
        "-x: auto: `deps.hdf5.version is version('>=1.12')` is false"
    );
    assert_eq!(
        states(&with_auto_feature("", needs))[1],
        "-x: auto: `exists('vendor')` is false"
    );

    let insisting = sample().has("hdf5", "1.10.8").on("x").resolve();
    let message = insisting.err().unwrap().to_string();
    assert!(message.starts_with("the feature `x` is on (--feature x), and this is false"));
}

#[test]
fn needs_reads_the_toolkit_only_with_cuda_on_and_its_mistakes_are_errors() {
    let toolkit = "needs = 'deps.cuda.major >= 13'";
    let with_cuda = with_auto_feature("", &format!("requires = ['cuda']\n{toolkit}"));
    assert_eq!(states(&with_cuda.on("cuda"))[1], "+x: auto");
    with_auto_feature("", toolkit).refused(&["CUDA is not known to be on"]);
    with_auto_feature("", "needs = 'exist(1)'").refused(&["`exists`?"]);
    with_auto_feature("", "needs = '{{ true }}'").refused(&["needs no braces"]);
    with_auto_feature("", "needs = 'env.UNSET'").refused(&["set UNSET"]);
}

#[test]
fn a_branch_whose_condition_is_not_known_yet_has_no_say_in_an_auto_feature() {
    let keys = "if.x.if.\"project.version is version('>=99')\".cflags = \
                ['{{ deps.jax.cxxflags }}', '{{ run(\"p\") }}']";
    let sample = with_auto_feature(keys, "");
    assert_eq!(states(&sample)[1], "+x: auto");
    assert!(sample.asked.borrow().is_empty());
}
