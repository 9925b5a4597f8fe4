//! The flags that are known to read and write no file of their own, and to give the same result
//! each time. A name that ends in `*` stands for every flag that starts so.

/// gcc's and clang's flags that start with `-f`, without that or `-fno-`, and without `=value`.
const GCC_FEATURES: FlagList = FlagList("
    abi-version access-control addrsig aggressive-loop-optimizations align-* aligned-allocation aligned-new
    ansi-escape-codes approx-func asm associative-math asynchronous-unwind-tables blocks
    bracket-depth builtin builtin-* caret-diagnostics cf-protection char8_t check-new
    color-diagnostics common concepts concepts-diagnostics-depth conserve-stack constexpr-*
    coroutines cx-fortran-rules cx-limited-range cxx-exceptions data-sections dce
    debug-default-version debug-types-section declspec delayed-template-parsing delete-null-pointer-checks denormal-fp-math devirtualize
    devirtualize-speculatively diagnostics-color diagnostics-show-caret diagnostics-show-option
    diagnostics-show-template-tree diagnostics-plain-output diagnostics-urls
    direct-access-external-data dollars-in-identifiers dse dwarf2-cfi-asm elide-constructors
    elide-type eliminate-unused-debug-symbols eliminate-unused-debug-types emulated-tls
    enforce-eh-specs error-limit exceptions excess-precision exec-charset expensive-optimizations
    ext-numeric-literals extended-identifiers fast-math fat-lto-objects finite-loops
    finite-math-only float-store forward-propagate fp-contract fp-exception-behavior fp-model
    freestanding function-sections gcse gcse-* gnu-keywords gnu-unique gnu89-inline gnuc-version
    graphite graphite-identity guess-branch-probability honor-infinities honor-nans hosted ident
    if-conversion if-conversion2 implicit-inline-templates implicit-templates inline inline-*
    instrument-functions ipa-* ivopts jump-tables keep-inline-functions keep-static-consts
    lax-vector-conversions lifetime-dse limit-debug-info loop-* lto-compression-level lto-partition
    macro-backtrace-limit math-errno max-errors merge-all-constants merge-constants modulo-sched
    move-loop-invariants ms-extensions new-ttp-matching non-call-exceptions omit-frame-pointer
    openmp-simd openmp-version operator-names optimize-sibling-calls pack-struct partial-inlining
    patchable-function-entry peel-loops peephole peephole2 permissive pic PIC pie PIE plt
    predictive-commoning prefetch-loop-arrays random-seed reciprocal-math rename-registers
    reorder-* rounding-math rtti sanitize-address-use-after-scope sanitize-recover sanitize-trap
    sanitize-undefined-trap-on-error sched-* schedule-insns schedule-insns2 semantic-interposition
    short-enums short-wchar show-column shrink-wrap signaling-nans signed-bitfields signed-char
    signed-zeros single-precision-constant sized-deallocation slp-vectorize split-loops split-paths
    split-stack split-wide-types stack-check stack-clash-protection stack-protector
    stack-protector-* stack-reuse standalone-debug strict-* tabstop template-backtrace-limit
    template-depth template-depth-* thread-jumps threadsafe-statics tls-model toplevel-reorder
    tracer track-macro-expansion trapping-math trapv tree-* trigraphs trivial-auto-var-init
    unique-section-names unit-at-a-time unroll-all-loops unroll-loops unsafe-loop-optimizations
    unsafe-math-optimizations unsigned-bitfields unsigned-char unswitch-loops unwind-tables
    use-cxa-atexit use-init-array use-ld use-linker-plugin var-tracking var-tracking-assignments
    variable-expansion-in-unroller vect-cost-model vectorize visibility visibility-* weak web
    whole-program-vtables wide-exec-charset wrapv wrapv-pointer zero-call-used-regs
    zero-initialized-in-bss");

/// gcc's and clang's other flags of one word. The linker's have no effect on a compile.
const GCC_OTHERS: FlagList = FlagList(
    "
    -L* -O* -Qunused-arguments -Wl,* -ansi -fmessage-length=0 -l* -no-canonical-prefixes -no-pie
    -nostdinc -nostdinc++ -nostdlib -nostdlibinc -p -pedantic -pedantic-errors -pg -pie -pipe
    -pthread -rdynamic -s -shared -static -static-libgcc -static-libstdc++ -std=* -stdlib=*
    -trigraphs -undef -w --param=* --pedantic --std=* --target=* --gcc-toolchain=/*
    --gcc-install-dir=/* --sysroot=/* -fno-canonical-system-headers
    -fno-lto -fno-openmp -fno-sanitize=* -fno-modules
    -fno-profile-arcs -fno-test-coverage -gno-record-gcc-switches -gno-split-dwarf
    -Wa,--noexecstack -Wa,-m* -Wp,-D* -Wp,-U*",
);

/// Flags that ask for debug information, or shape it.
pub const GCC_DEBUG: FlagList = FlagList(
    "
    -g -g1 -g2 -g3 -gcolumn-info -gdwarf -gdwarf-* -gdwarf32 -gdwarf64 -ggdb -ggdb1 -ggdb2 -ggdb3
    -gline-tables-only -glldb -gmlt -gno-column-info -gno-strict-dwarf -grecord-gcc-switches
    -gstrict-dwarf -gz -gz=*",
);

/// nvcc's options that take no value, without their dashes.
pub const NVCC_SWITCHES: FlagList = FlagList(
    "
    allow-unsupported-compiler disable-warnings display-error-number err-no ewp expt-extended-lambda
    expt-relaxed-constexpr extended-lambda extensible-whole-program extra-device-vectorization
    forward-unknown-to-host-linker keep-device-functions m64 no-compress no-display-error-number
    no-err-no no-exceptions no-host-device-initializer-list no-host-device-move-forward noeh
    nohdinitlist nohdmoveforward res-usage resource-usage restrict shared use_fast_math w
    Wdefault-stream-launch Wext-lambda-captures-this Wmissing-launch-bounds
    Wno-deprecated-declarations Wno-deprecated-gpu-targets Wreorder",
);

/// nvcc's options that take a value, without their dashes.
pub const NVCC_OPTIONS: FlagList = FlagList(
    "
    brief-diag brief-diagnostics code compress-mode cudadevrt cudart D default-stream define-macro
    device-entity-has-hidden-visibility device-stack-protector diag-error diag-suppress diag-warn
    dopt fmad frandom-seed ftemplate-backtrace-limit ftemplate-depth ftz gpu-code jtd
    jump-table-density l L library library-path linker-options maxrregcount O Ofast-compile Ofc
    optimize prec-div prec-sqrt rdc relocatable-device-code split-compile
    static-global-template-stub std U undefine-macro Werror Xlinker",
);

/// What nvcc may hand to its front end, to ptxas and to fatbinary, without leading dashes.
pub const NVCC_FORWARDED: FlagList = FlagList(
    "
    allow-expensive-optimizations compress-all compress-mode def-load-cache def-store-cache diag_*
    disable-optimizer-constants disable-warnings display_error_number dlcm dscm fmad maxrregcount
    O O0 O1 O2 O3 opt-level orig_src_path_name promote_warnings register-usage-level
    suppress-stack-size-warning v verbose w warn-* warning-as-error Werror",
);

/// The settings of `nvcc.profile`, which nvcc also takes from the environment.
pub const NVCC_PROFILE_VARIABLES: [&str; 13] = [
    "CICC_PATH",
    "CUDAFE_FLAGS",
    "INCLUDES",
    "LLVMC_FLAGS",
    "LLVMDIS_FLAGS",
    "NVASM_FLAGS",
    "NVLINK_FLAGS",
    "NVVMIR_LIBRARY_DIR",
    "NVVM_FLAGS",
    "NV_NVVM_VERSION",
    "OCG_FLAGS",
    "PTXAS_FLAGS",
    "SYSTEM_INCLUDES",
];

/// Flags that start like a safe one, and read or write files or tell of directories.
const UNSAFE_PREFIXES: [&str; 8] = [
    "-Wa,",
    "-Wp,",
    "-Wmissing-include-dirs",
    "-Werror=missing-include-dirs",
    "-mllvm",
    "-module",
    "-mcpu=help",
    "-mtune=help",
];

/// Whether a flag of one word for gcc or clang is safe, and keeps the object free of paths.
pub fn is_safe_gcc_flag(flag: &str) -> bool {
    let name = flag.split('=').next().unwrap_or(flag);
    let feature = name.strip_prefix("-fno-").or(name.strip_prefix("-f"));
    // `-Wa,-mx,-adhln=list` passes on more than the safe start shows.
    let passes_several = (flag.starts_with("-Wa,") || flag.starts_with("-Wp,"))
        && flag[4..]
            .split(',')
            .skip(1)
            .any(|it| !it.starts_with("-D") && !it.starts_with("-U"));
    let is_warning_or_machine = (flag.starts_with("-W") || flag.starts_with("-m"))
        && !UNSAFE_PREFIXES.iter().any(|it| flag.starts_with(it));
    is_warning_or_machine
        || ["-fopenmp", "-fdebug-compilation-dir"].contains(&name)
        || feature.is_some_and(|it| GCC_FEATURES.has(it))
        || (GCC_OTHERS.has(flag) && !passes_several)
}

/// Names with blanks between them.
pub struct FlagList(&'static str);

impl FlagList {
    pub fn has(&self, flag: &str) -> bool {
        let matches = |name: &str| match name.strip_suffix('*') {
            Some(prefix) => flag.starts_with(prefix),
            None => flag == name,
        };
        self.0.split_ascii_whitespace().any(matches)
    }
}
