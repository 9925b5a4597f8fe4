//! The flags that choose a toolchain, shared by `detect`, `configure`, `build` and `wheel`.

use std::sync::Arc;

use crate::detect::CudaRequest;
use crate::fetch::{FetchOptions, Toolbox};
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::target::Manylinux;
use crate::ui::Ui;

#[derive(clap::Args, Debug, Clone, Default)]
#[command(next_help_heading = "Toolchain")]
pub struct ToolchainFlags {
    /// A path, command or version (3.12), or `all`. Repeatable [default: the active environment's, else python3]
    #[arg(long, value_name = "PY")]
    pub python: Vec<String>,
    /// Turn CUDA on, optionally choosing the toolkit. Repeatable
    #[arg(long, value_name = "VERSION|PATH", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub cuda: Vec<String>,
    /// Turn CUDA off. Beside --cuda, both are built
    #[arg(long)]
    pub cpu: bool,
    /// GPU architectures, such as "8.0;9.0a;12.0+PTX", Ampere, native, all-major or all
    #[arg(long, value_name = "LIST")]
    pub cuda_archs: Option<String>,
    /// Install missing toolkits, NVIDIA libraries, build requirements and manylinux compilers into xbuild's cache
    #[arg(long)]
    pub fetch: bool,
    /// Compile for this glibc, without Docker, and repair
    #[arg(long, value_name = "GLIBC")]
    pub manylinux: Option<Manylinux>,
}

impl ToolchainFlags {
    pub fn cuda_requests(&self) -> Vec<CudaRequest> {
        self.cuda
            .iter()
            .map(|text| CudaRequest::parse(text))
            .collect()
    }

    pub fn toolbox<'a>(&self, env: &Env, cache: Arc<Cache>, ui: &'a Ui) -> Toolbox<'a> {
        Toolbox::new(
            env,
            cache,
            FetchOptions {
                fetch: self.fetch,
                manylinux: self.manylinux,
            },
            |text| ui.note(text),
        )
    }
}
