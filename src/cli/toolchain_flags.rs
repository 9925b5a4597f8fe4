//! The flags that choose a toolchain, shared by `detect`, `configure`, `build` and `wheel`.

use std::path::Path;
use std::sync::Arc;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::detect::{CudaRequest, TorchRequest};
use crate::fetch::Toolbox;
use crate::pipeline::Axes;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::target::{Arch, Manylinux};
use crate::ui::Ui;

#[derive(clap::Args, Debug, Clone, Default)]
#[command(next_help_heading = "Toolchain")]
pub struct ToolchainFlags {
    /// A path, command or version (3.12), or `all`. Repeatable
    /// [default: the active environment's, else python3]
    #[arg(long, value_name = "PY")]
    pub python: Vec<String>,
    /// The processor to build for. Repeatable [default: this machine's]
    #[arg(long, value_name = "ARCH", value_parser = arch_parser())]
    pub arch: Vec<Arch>,
    /// Turn CUDA on, optionally choosing the toolkit. Repeatable
    #[arg(long, value_name = "VERSION|PATH")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub cuda: Vec<String>,
    /// Turn CUDA off. Beside --cuda, both are built
    #[arg(long)]
    pub cpu: bool,
    /// The release of torch to build against, such as 2.11 or 2.11.0. Repeatable
    #[arg(long, value_name = "VERSION", value_parser = parse_torch)]
    pub torch: Vec<TorchRequest>,
    /// GPU architectures, such as "8.0;9.0a;12.0+PTX", Ampere, native, all-major or all
    #[arg(long, value_name = "LIST")]
    pub cuda_archs: Option<String>,
    /// Install missing Pythons, toolkits, NVIDIA libraries, torches, build requirements, and what
    /// --manylinux and --arch need, into xbuild's cache
    #[arg(long)]
    pub fetch: bool,
    /// Compile for this glibc, without Docker, and repair
    #[arg(long, value_name = "GLIBC")]
    pub manylinux: Option<Manylinux>,
}

impl ToolchainFlags {
    /// The axes of the grid of variants that the flags ask for.
    pub fn axes(&self) -> Axes {
        Axes {
            pythons: self.python.clone(),
            archs: self.arch.clone(),
            cuda: self
                .cuda
                .iter()
                .map(|text| CudaRequest::parse(text))
                .collect(),
            cpu: self.cpu,
            torch: self.torch.clone(),
            selected: None,
            manylinux: self.manylinux,
        }
    }

    /// The toolbox of this machine, which installs what is missing only under `--fetch`.
    pub fn toolbox<'a>(
        &self,
        env: &Env,
        project_dir: &Path,
        cache: Arc<Cache>,
        ui: &'a Ui,
    ) -> Toolbox<'a> {
        Toolbox::new(env, env.absolute(project_dir), cache, self.fetch, |text| {
            ui.note(text)
        })
    }
}

pub fn parse_torch(text: &str) -> Result<TorchRequest, &'static str> {
    TorchRequest::parse(text).map_err(|_| "write it like 2.11 or 2.11.0")
}

/// Accepts the processors for which a compiler, a Python and CUDA can all be fetched.
fn arch_parser() -> impl TypedValueParser<Value = Arch> {
    let values = [
        PossibleValue::new("x86_64"),
        PossibleValue::new("aarch64").alias("arm64"),
    ];
    PossibleValuesParser::new(values)
        .try_map(|name| Arch::parse(&name).ok_or("it is not a processor"))
}
