//! The CUDA toolkit of a backend's job, and the variables through which backends learn of it.

use anyhow::Result;

use super::JobDraft;
use super::job::{CudaFiles, WrappedCompiler, WrappedNvcc};
use crate::plan::Planner;
use crate::plan::languages::cuda::for_host_compiler;
use crate::sys::lists::unique;

/// The variables that lead a backend to some toolkit, or make it want one.
const TOOLKIT_VARIABLES: [&str; 7] = [
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDACXX",
    "CUDAToolkit_ROOT",
    "FORCE_CUDA",
    "PYTORCH_NVCC",
];

impl Planner<'_> {
    pub(super) fn add_backend_cuda(&mut self, draft: &mut JobDraft) -> Result<()> {
        let inputs = self.inputs;
        let toolchain = inputs.toolchain;
        let Some((toolkit, nvcc)) = toolchain
            .toolkit()
            .and_then(|it| Some((it, it.nvcc.as_ref()?)))
        else {
            if toolchain.is_cuda_refused() {
                draft.unset(&TOOLKIT_VARIABLES);
                draft.set("CUDA_VISIBLE_DEVICES", "");
            }
            return Ok(());
        };
        let archs = toolchain.cuda_archs(&[])?;
        let host = toolchain.cuda_host_compiler(&inputs.env.words("CUDAFLAGS")?)?;
        draft
            .tools
            .extend(nvcc.files.iter().chain(&host.tool.files).cloned());

        draft.unset(&TOOLKIT_VARIABLES);
        draft.unset(&["CUDAHOSTCXX", "NVCC_CCBIN"]);
        // torchvision began this way to ask for kernels where there is no GPU, and many follow it.
        draft.set("FORCE_CUDA", 1);
        draft.set("TORCH_CUDA_ARCH_LIST", &archs);
        // CMake before 4.1 refuses `90a` or `100f`. With OFF it names none, and the wrapper adds them.
        let has_suffixes = archs
            .iter()
            .any(|(arch, _)| arch.nvcc_name().ends_with(char::is_alphabetic));
        draft.set(
            "CUDAARCHS",
            if has_suffixes {
                "OFF".to_owned()
            } else {
                archs.cmake()
            },
        );

        let for_host =
            |flags: &[String]| Vec::from_iter(flags.iter().map(|it| for_host_compiler(it)));
        draft.job.compilers.nvcc = Some(WrappedNvcc {
            compiler: WrappedCompiler {
                names: vec!["nvcc".to_owned()],
                launcher: self.nvcc_launcher(&host).words,
                command: [
                    nvcc.argv(),
                    for_host(&host.compile_flags),
                    self.stable_abi_flags(),
                ]
                .concat(),
                link_flags: for_host(&self.backend_link_flags(&host)),
                compile_flags: for_host(&self.backend_compile_flags(&host)),
                maps_file_names: host.maps_file_names,
            },
            host_compiler: host.tool.path.clone(),
            arch_flags: archs.gencode_flags(),
            takes_random_seed: toolkit.version.pair() >= (12, 9),
        });

        let mut files = CudaFiles {
            root: toolkit.root.clone(),
            include_dirs: toolkit.include_dirs.clone(),
            library_dirs: toolkit.library_dirs.clone(),
            stub_dirs: toolkit.stub_dirs.clone(),
            libraries: Vec::new(),
        };
        for (name, library) in toolchain.installed_cuda_libraries() {
            files.libraries.push(format!("{name} {}", library.version));
            files
                .include_dirs
                .extend(library.include_dirs.iter().cloned());
            let dirs = match name {
                "cuda-driver" => &mut files.stub_dirs,
                _ => &mut files.library_dirs,
            };
            dirs.extend(library.library_dirs.iter().cloned());
        }
        for dirs in [
            &mut files.include_dirs,
            &mut files.library_dirs,
            &mut files.stub_dirs,
        ] {
            *dirs = unique(std::mem::take(dirs));
        }
        self.plan
            .library_dirs
            .extend(files.library_dirs.iter().cloned());
        draft.job.cuda = Some(files);
        Ok(())
    }
}
