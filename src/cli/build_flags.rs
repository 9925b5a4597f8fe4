//! The flags that `detect`, `configure`, `build` and `wheel` share. Those that choose a toolchain
//! are in `toolchain_flags`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::toolchain_flags::ToolchainFlags;
use crate::detect::CudaRequest;
use crate::manifest::{DistNameChoice, FeatureFlags, LabelChoice, VersionFlags};
use crate::pipeline::watch::InputLog;
use crate::pipeline::{Context, ManifestFile, Progress, Request, Timings};
use crate::plan::DebugInfo;
use crate::spec::name::Name;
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
    pub manifest: ManifestFlag,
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
    /// The name of the wheel's distribution; `auto` is the manifest's `dist-name`
    #[arg(
        long,
        value_name = "NAME",
        help_heading = "Variant",
        overrides_with = "no_dist_name"
    )]
    pub dist_name: Option<String>,
    /// Name the wheel as [project] does, whatever `dist-name` says
    #[arg(long, help_heading = "Variant", overrides_with = "dist_name")]
    pub no_dist_name: bool,
    /// The wheel's build tag
    #[arg(long, value_name = "N", help_heading = "Variant")]
    pub build_number: Option<String>,
    /// Build with debug information and without optimisation
    #[arg(long, help_heading = "Variant")]
    pub debug: bool,
    /// Build with debug information and with optimisation
    #[arg(long, value_name = "WHERE", help_heading = "Variant")]
    pub debug_info: Option<DebugInfo>,

    #[command(flatten)]
    pub backend: BackendFlags,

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

#[derive(clap::Args, Debug, Clone, Default)]
pub struct ManifestFlag {
    /// Read this file of the project's directory in place of pyproject.toml
    #[arg(long, value_name = "FILE")]
    manifest: Option<String>,
}

impl ManifestFlag {
    pub fn file(&self) -> Result<ManifestFile> {
        self.manifest
            .as_deref()
            .map_or(Ok(ManifestFile::default()), ManifestFile::named)
    }
}

/// The flags for a project that its own backend builds.
#[derive(clap::Args, Debug, Clone, Default)]
pub struct BackendFlags {
    /// Pass a setting to the project's own backend. Repeatable
    #[arg(
        short = 'C',
        long,
        value_name = "KEY=VALUE",
        help_heading = "Variant",
        allow_hyphen_values = true
    )]
    config_setting: Vec<String>,
}

impl BackendFlags {
    /// As other frontends have it, a key without `=` has an empty value.
    pub fn config_settings(&self) -> Vec<(String, String)> {
        let split = self
            .config_setting
            .iter()
            .map(|text| text.split_once('=').unwrap_or((text, "")));
        split
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }
}

impl BuildFlags {
    /// Opens the cache, and sets up the other services that the stages work with.
    pub fn context<'a>(
        &self,
        env: &'a Env,
        ui: &'a Ui,
        progress: &'a dyn Progress,
        timings: Timings,
    ) -> Result<Context<'a>> {
        let mut cache = Cache::open(env)?;
        if self.no_cache {
            cache = cache.without_results();
        }
        let cache = Arc::new(cache);

        let toolbox = self.toolchain.toolbox(env, &self.dir, cache.clone(), ui);
        Ok(Context {
            env,
            fingerprints: Fingerprints::new(cache.clone()),
            cache,
            toolbox,
            progress,
            timings,
            inputs: InputLog::default(),
        })
    }

    /// Checks the flags, and turns them into a request with absolute paths.
    pub fn request(&self, env: &Env) -> Result<Request> {
        self.refuse_toolkit_as(&self.dir, "the project's directory", env)?;
        Ok(Request {
            project: env.absolute(&self.dir),
            manifest: self.manifest.file()?,
            build_dir: self.build_dir.as_ref().map(|dir| env.absolute(dir)),
            axes: self.toolchain.axes(),
            cuda_archs: self.toolchain.cuda_archs.clone(),
            features: FeatureFlags {
                on: self.feature.clone(),
                off: self.no_feature.clone(),
                cuda: None,
                debug: self.debug,
            },
            debug_info: self.debug_info,
            version: VersionFlags {
                label: self.label(),
                build_number: self.build_number.clone(),
                dist_name: self.dist_name()?,
            },
            launcher: self.launcher(env)?,
            config_settings: self.backend.config_settings(),
            ..Request::default()
        })
    }

    fn dist_name(&self) -> Result<DistNameChoice> {
        Ok(match self.dist_name.as_deref() {
            _ if self.no_dist_name => DistNameChoice::Project,
            None | Some("auto") => DistNameChoice::Auto,
            Some(name) => DistNameChoice::Given(Name::parse(name).context("--dist-name")?),
        })
    }

    fn label(&self) -> LabelChoice {
        if self.no_local_version {
            return LabelChoice::None;
        }
        match self.local_version.as_deref() {
            None | Some("auto") => LabelChoice::Auto,
            Some(label) => LabelChoice::Given(label.to_owned()),
        }
    }

    /// Refuses `--cuda 12.9`, which parses as a bare `--cuda` and an `argument` in some other `role`.
    pub fn refuse_toolkit_as(&self, argument: &Path, role: &str, env: &Env) -> Result<()> {
        let word = argument.to_string_lossy();
        let has_bare_cuda_flag = self.toolchain.axes().cuda.contains(&CudaRequest::Any);
        if has_bare_cuda_flag && names_toolkit(&word, &env.absolute(argument)) {
            return Err(usage(
                format!("`{word}` would be taken for {role}"),
                format!("write --cuda={word}: the `=` is required"),
            ));
        }
        Ok(())
    }

    /// The words of `--launcher`, with its program's full path. Empty without the flag.
    fn launcher(&self, env: &Env) -> Result<Vec<String>> {
        let text = self.launcher.as_deref().unwrap_or_default();
        let Some(mut words) = shlex::split(text) else {
            let message = format!("--launcher has an unclosed quote: {text}");
            return Err(usage(message, "close the quote"));
        };

        if let Some(program) = words.first_mut() {
            let Some(path) = env.which(&program) else {
                let message = format!("cannot find the launcher `{program}`");
                return Err(failure(message, "install it, or give --launcher its path"));
            };
            *program = path.display().to_string();
        }
        Ok(words)
    }
}

/// Whether the argument `word`, whose absolute path is `dir`, looks like a CUDA toolkit's version
/// or directory rather than a project.
fn names_toolkit(word: &str, dir: &Path) -> bool {
    match CudaRequest::parse(word) {
        CudaRequest::Version(..) => !dir.exists(),
        _ => word != "." && dir.join("bin/nvcc").exists() && !dir.join("pyproject.toml").exists(),
    }
}
