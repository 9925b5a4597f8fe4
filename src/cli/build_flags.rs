//! The flags that `detect`, `configure`, `build` and `wheel` share, beside those that choose a toolchain.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::toolchain_flags::ToolchainFlags;
use crate::detect::CudaRequest;
use crate::manifest::{FeatureFlags, LabelChoice, VersionFlags};
use crate::pipeline::{Context, Progress, Request, Timings};
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::error::{failure, usage};
use crate::sys::fingerprints::Fingerprints;
use crate::ui::Ui;

#[derive(clap::Args, Debug, Clone, Default)]
pub struct BuildFlags {
    /// The project's directory
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    #[command(flatten)]
    pub toolchain: ToolchainFlags,

    /// Turn a feature on, with those that it requires. Repeatable
    #[arg(long, value_name = "NAME", help_heading = "Variant")]
    pub feature: Vec<String>,
    /// Turn a feature off. Repeatable
    #[arg(long, value_name = "NAME", help_heading = "Variant")]
    pub no_feature: Vec<String>,
    /// Use this label in place of CUDA's, as in 1.0+LABEL; `auto` is the default label
    #[arg(
        long,
        value_name = "LABEL",
        help_heading = "Variant",
        overrides_with = "no_local_version"
    )]
    pub local_version: Option<String>,
    /// Add no label to the version
    #[arg(long, help_heading = "Variant", overrides_with = "local_version")]
    pub no_local_version: bool,
    /// The wheel's build tag
    #[arg(long, value_name = "N", help_heading = "Variant")]
    pub build_number: Option<String>,
    /// Build with debug information and without optimisation
    #[arg(long, help_heading = "Variant")]
    pub debug: bool,

    /// Jobs to run at once [default: MAX_JOBS, CMAKE_BUILD_PARALLEL_LEVEL, or the cores at hand]
    #[arg(short, long, value_name = "N", help_heading = "Running")]
    pub jobs: Option<NonZeroUsize>,
    /// Where intermediate files go [default: DIR/build/xbuild]
    #[arg(long, value_name = "DIR", help_heading = "Running")]
    pub build_dir: Option<PathBuf>,
    /// Run compilers through this command, such as ccache, sccache or distcc
    #[arg(long, value_name = "CMD", help_heading = "Running")]
    pub launcher: Option<String>,
    /// Run every step, and neither read nor write the cache
    #[arg(long, help_heading = "Running")]
    pub no_cache: bool,
    /// Write a trace for Perfetto into the build directory, and name the critical path
    #[arg(long, help_heading = "Running")]
    pub timings: bool,
}

impl BuildFlags {
    pub fn context<'a>(
        &self,
        env: &'a Env,
        ui: &'a Ui,
        progress: &'a dyn Progress,
        timings: Timings,
    ) -> Result<Context<'a>> {
        let cache = Cache::open(env)?;
        let cache = Arc::new(if self.no_cache {
            cache.without_results()
        } else {
            cache
        });
        let toolbox = self.toolchain.toolbox(env, cache.clone(), ui);
        Ok(Context {
            env,
            fingerprints: Fingerprints::new(cache.clone()),
            cache,
            toolbox,
            progress,
            timings,
        })
    }

    pub fn request(&self, env: &Env) -> Result<Request> {
        self.refuse_toolkit_as_project(env)?;
        let label = match self.local_version.as_deref() {
            _ if self.no_local_version => LabelChoice::None,
            None | Some("auto") => LabelChoice::Auto,
            Some(label) => LabelChoice::Given(label.to_owned()),
        };
        Ok(Request {
            project: env.absolute(&self.dir),
            build_dir: self.build_dir.as_ref().map(|dir| env.absolute(dir)),
            axes: self.toolchain.axes(),
            cuda_archs: self.toolchain.cuda_archs.clone(),

            features: FeatureFlags {
                on: self.feature.clone(),
                off: self.no_feature.clone(),
                cuda: None,
                debug: self.debug,
            },
            version: VersionFlags {
                label,
                build_number: self.build_number.clone(),
            },
            launcher: self.launcher(env)?,
            ..Request::default()
        })
    }

    /// `--cuda 12.9` would be a bare `--cuda` and a project named `12.9`.
    fn refuse_toolkit_as_project(&self, env: &Env) -> Result<()> {
        let (word, dir) = (self.dir.to_string_lossy(), env.absolute(&self.dir));
        let is_toolkit = match CudaRequest::parse(&word) {
            CudaRequest::Version(..) => !dir.exists(),
            _ => {
                word != "." && dir.join("bin/nvcc").exists() && !dir.join("pyproject.toml").exists()
            }
        };
        if is_toolkit && self.toolchain.axes().cuda.contains(&CudaRequest::Any) {
            let message = format!("`{word}` would be taken for the project's directory");
            return Err(usage(
                message,
                format!("write --cuda={word}: the `=` is required"),
            ));
        }
        Ok(())
    }

    fn launcher(&self, env: &Env) -> Result<Vec<String>> {
        let text = self.launcher.as_deref().unwrap_or_default();
        let mut words = shlex::split(text).ok_or_else(|| {
            usage(
                format!("--launcher has an unclosed quote: {text}"),
                "close the quote",
            )
        })?;
        if let Some(program) = words.first_mut() {
            let missing = || {
                failure(
                    format!("cannot find the launcher `{program}`"),
                    "install it, or give --launcher its path",
                )
            };
            *program = env
                .which(&program)
                .ok_or_else(missing)?
                .display()
                .to_string();
        }
        Ok(words)
    }
}
