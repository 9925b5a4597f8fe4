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
