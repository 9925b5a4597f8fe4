//! The defines that tell a CMakeLists of the CUDA toolkit.

use anyhow::Result;

use super::hints::Hints;
use crate::detect::{Tool, ToolkitLayout, file_name, is_foreign};
use crate::plan::Planner;
use crate::plan::languages::cuda::for_host_compiler;
use crate::sys::process::shell_line;

impl Planner<'_> {
    /// The defines for FindCUDAToolkit and the older FindCUDA.
    pub(super) fn hint_cuda_libraries(&self, hints: &mut Hints) -> Result<()> {
        let Some(toolkit) = self.inputs.toolchain.toolkit() else {
            return Ok(());
        };
        hints.set("CUDAToolkit_ROOT", toolkit.root.display());
        hints.set("CUDA_TOOLKIT_ROOT_DIR", toolkit.root.display());

        // FindCUDAToolkit looks for unversioned names, which NVIDIA's wheels lack. And it looks
        // below the root, where the libraries are this machine's.
        let is_cross_build = is_foreign(self.inputs.target.platform);
        if toolkit.layout != ToolkitLayout::Pip && !is_cross_build {
            return Ok(());
        }
        for dir in &toolkit.library_dirs {
            let mut libraries = self
                .inputs
                .files
                .glob(dir, &glob::Pattern::new("lib*.so.*")?)?;
            libraries.sort();
            for library in libraries {
                let Some((name, _)) = file_name(&library)["lib".len()..].split_once(".so.") else {
                    continue;
                };
                hints.set(format!("CUDA_{name}_LIBRARY"), library.display());
                if name == "cudart" {
                    hints.set("CUDA_CUDART", library.display());
                }
            }
        }
        if let Some(archive) = toolkit.static_cudart.as_ref().filter(|_| is_cross_build) {
            hints.set("CUDA_cudart_static_LIBRARY", archive.display());
        }
        Ok(())
    }

    /// The defines for `enable_language(CUDA)`.
    pub(super) fn hint_nvcc(
        &self,
        hints: &mut Hints,
        cmake: &Tool,
        users_flags: &[String],
        prefix_maps: &[String],
    ) -> Result<()> {
        let toolchain = self.inputs.toolchain;
        let Some((toolkit, nvcc)) = toolchain
            .toolkit()
            .and_then(|it| Some((it, it.nvcc.as_ref()?)))
        else {
            return Ok(());
        };
        let archs = toolchain.cuda_archs(&[])?;
        let host = toolchain.cuda_host_compiler(users_flags)?;
        hints.set("CMAKE_CUDA_COMPILER", nvcc.path.display());
        hints.set("CMAKE_CUDA_HOST_COMPILER", host.tool.path.display());
        hints.set(
            "CMAKE_CUDA_COMPILER_LAUNCHER",
            self.nvcc_launcher(&host).as_cmake_list(),
        );
        hints
            .tools
            .extend(nvcc.files.iter().chain(&host.tool.files).cloned());

        let mut flags = nvcc.args.clone();
        flags.extend(
            host.compile_flags
                .iter()
                .map(|flag| for_host_compiler(flag)),
        );
        // NVIDIA's wheels have `lib` where nvcc looks for `lib64`.
        flags.extend(
            toolkit
                .library_dirs
                .iter()
                .map(|dir| format!("-L{}", dir.display())),
        );
        // Older releases of CMake refuse `90a` or `100f`, so there nvcc is told directly.
        let has_suffixes = archs
            .iter()
            .any(|(arch, _)| arch.nvcc_name().ends_with(char::is_alphabetic));
        if has_suffixes && cmake.version.pair() < (4, 1) {
            hints.set("CMAKE_CUDA_ARCHITECTURES", "OFF");
            flags.extend(archs.gencode_flags());
        } else {
            hints.set("CMAKE_CUDA_ARCHITECTURES", archs.cmake());
        }
        flags.extend(self.debug_info_compile_flags());
        hints.set("TORCH_CUDA_ARCH_LIST", &archs);
        hints.set("CMAKE_CUDA_FLAGS", shell_line(flags));

        // To identify nvcc, CMake splits the general flags at every blank, even in a quoted path.
        let maps = shell_line(prefix_maps.iter().map(|map| for_host_compiler(map)));
        hints.set_prefix_maps("CUDA", &maps);
        Ok(())
    }
}
