//! How `compile_commands.json` describes a CUDA source. Editors parse with clang, which refuses
//! nvcc's flags.

use super::compile::CudaCompile;
use super::quoting::is_preprocessor_flag;

/// The flags that make clang read a source as nvcc's host pass does.
const IMITATE_NVCC: [&str; 10] = [
    "-xcuda",
    "--cuda-host-only",
    // clang's own CUDA headers work only with the toolkits that it knows.
    "-nocudainc",
    "-nocudalib",
    // clang does not report what it fails to parse in the toolkit's headers, but would count it.
    "-ferror-limit=0",
    "-D__CUDACC__",
    "-include",
    "cuda_runtime.h",
    // The SDK version picks the modern meaning of `<<<>>>`.
    "-Xclang",
    "-target-sdk-version=11.0",
];

/// The command that editors are shown in place of nvcc's.
pub fn editor_command(compile: &CudaCompile) -> Vec<String> {
    let planner = compile.planner;
    let context = compile.context;
    let mut words = compile.host.tool.argv();
    words.extend(IMITATE_NVCC.map(String::from));

    let (major, minor) = compile.nvcc.toolkit.version.pair();
    words.push(format!("-D__CUDACC_VER_MAJOR__={major}"));
    words.push(format!("-D__CUDACC_VER_MINOR__={minor}"));
    let standard = compile.flags.standard.clone().or(context.cxx_standard());
    words.push(format!("-std={}", standard.as_deref().unwrap_or("gnu++17")));

    for dir in planner.compiler_include_dirs(context, compile.source, compile.host) {
        words.push(format!("-I{}", planner.roots.spell(&dir)));
    }
    words.extend(planner.dependency_flags(context, compile.source));
    words.extend(planner.define_flags(context, compile.source));
    words.extend_from_slice(&compile.cppflags);

    let of_dependencies = context.usage.outside().flat_map(|it| &it.nvcc_flags);
    for flag in of_dependencies.chain(compile.flags.all()) {
        if is_preprocessor_flag(flag) {
            words.push(flag.clone());
        }
    }

    words.push("-c".to_owned());
    words.push(planner.roots.spell(&compile.source.path));
    words
}
