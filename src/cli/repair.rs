use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::package::WriteOptions;
use crate::repair::{self, Destination, Host, PlatformTag, RepairOptions};
use crate::spec::version::Label;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::fingerprints::Fingerprints;
use crate::ui::Ui;

const EXAMPLES: &str = "Examples:
  xbuild repair dist/*.whl                              Write portable wheels into wheelhouse/
  xbuild repair dist/*.whl --plat manylinux_2_28        Fail unless that tag is true
  xbuild repair dist/*.whl --nvidia depend              Require NVIDIA's wheels instead of copying
  xbuild repair $SP_DIR/torch --prefix $PREFIX --lib-dir torch/lib --only 'libnvrtc*'";

/// Make any tool's wheel, or an installed package, portable
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Wheels, or package directories to repair in place
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where to write the wheels
    #[arg(short, long, value_name = "DIR", default_value = "wheelhouse")]
    wheel_dir: PathBuf,
    /// The tag to reach, such as manylinux_2_28_x86_64 [env: AUDITWHEEL_PLAT] [default: auto]
    #[arg(long, value_name = "PLATFORM")]
    plat: Option<String>,
    /// Do not add a better tag than --plat
    #[arg(long)]
    only_plat: bool,
    /// Keep the tags that the wheel has
    #[arg(long)]
    no_update_tags: bool,
    /// Leave these libraries outside, and trust users to have them
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Also copy this library, by path or name, where it can be opened by that name
    #[arg(long, value_name = "LIB")]
    include: Vec<String>,
    /// Copy just these libraries
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Copy NVIDIA's libraries, or require the wheels that hold them
    #[arg(long, value_name = "HOW", default_value = "bundle")]
    nvidia: Nvidia,
    /// The CUDA whose wheels to require, where the libraries do not tell
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(11..=13))]
    cuda_major: Option<u32>,
    /// Where copies go, from the wheel's root [default: <name>.libs]
    #[arg(long, value_name = "DIR", conflicts_with = "lib_sdir")]
    lib_dir: Option<String>,
    /// What follows the name in the directory of copies [default: .libs]
    #[arg(short = 'L', long, value_name = "SUFFIX")]
    lib_sdir: Option<String>,
    /// Add this to the search path of every binary
    #[arg(long, value_name = "ENTRY")]
    add_rpath: Vec<String>,
    /// Leave the libraries of this conda prefix there, and reach them through $ORIGIN
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Search these instead of LD_LIBRARY_PATH and the system's directories
    #[arg(long, value_name = "DIR:DIR")]
    ldpaths: Option<String>,
    /// Add a label to the version, such as cu130
    #[arg(long, value_name = "LABEL")]
    local_version: Option<String>,
    /// Remove symbol tables and debugging data
    #[arg(long)]
    strip: bool,
    /// Compress every member again, at a level from 0 to 9 [env: AUDITWHEEL_ZIP_COMPRESSION_LEVEL]
    #[arg(short, long, value_name = "LEVEL")]
    zip_compression_level: Option<String>,
    /// Accept files that need x86-64-v2 or later
    #[arg(long)]
    disable_isa_ext_check: bool,
    /// Let a wheel without native code through
    #[arg(long)]
    allow_pure_python_wheel: bool,
    /// `none` fails if a file needs an edit; auditwheel's other values change nothing [env: AUDITWHEEL_PATCHER]
    #[arg(long, value_name = "NAME")]
    patcher: Option<String>,
    /// How many threads unpack and compress [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Nvidia {
    Bundle,
    Depend,
}

/// A flag's value, or else its variable's.
fn setting<T>(
    flag: &Option<String>,
    variable: &str,
    env: &Env,
    parse: fn(&str) -> Result<T>,
) -> Result<Option<T>> {
    match flag {
        Some(text) => parse(text).map(Some),
        None => env
            .get(variable)
            .map(parse)
            .transpose()
            .with_context(|| variable.to_owned()),
    }
}

fn parse_level(text: &str) -> Result<u8> {
    let level = text.trim().parse().ok().filter(|level| *level <= 9);
    level.ok_or_else(|| {
        usage(
            format!("`{text}` is not a compression level"),
            "give a number from 0 to 9",
        )
    })
}

fn forbids_patching(patcher: &str) -> Result<bool> {
    match patcher {
        "none" | "patchelf" | "lief-patchelf" => Ok(patcher == "none"),
        _ => Err(usage(
            format!("`{patcher}` is not a known patcher"),
            "give none, patchelf or lief-patchelf",
        )),
    }
}

impl Args {
    fn options(&self, env: &Env) -> Result<RepairOptions> {
        let path_or_name = |library: &String| match library.contains('/') {
            true => env.absolute(library).to_string_lossy().into_owned(),
            false => library.clone(),
        };
        Ok(RepairOptions {
            plat: setting(&self.plat, "AUDITWHEEL_PLAT", env, PlatformTag::requested)?.flatten(),
            only_plat: self.only_plat,
            exclude: self.exclude.clone(),
            include: self.include.iter().map(path_or_name).collect(),
            only: self.only.clone(),
            lib_dir: self.lib_dir.clone(),
            lib_sdir: self.lib_sdir.clone(),
            depend_on_nvidia: self.nvidia == Nvidia::Depend,
            cuda_major: self.cuda_major,
            add_rpath: self.add_rpath.clone(),
            prefix: self.prefix.as_ref().map(|prefix| env.absolute(prefix)),
            ldpaths: self.ldpaths.as_ref().map(|list| directories(list, env)),
            local_version: self
                .local_version
                .as_deref()
                .map(Label::parse)
                .transpose()?,
            strip: self.strip,
            no_update_tags: self.no_update_tags,
            disable_isa_ext_check: self.disable_isa_ext_check,
            forbid_patching: setting(&self.patcher, "AUDITWHEEL_PATCHER", env, forbids_patching)?
                .unwrap_or(false),
        })
    }
}

pub fn directories(list: &str, env: &Env) -> Vec<PathBuf> {
    list.split(':')
        .filter(|dir| !dir.is_empty())
        .map(|dir| env.absolute(dir))
        .collect()
}

/// Runs `work` outside any build: with no cache, so that nothing is written but the output.
pub fn on_this_machine<T>(env: &Env, work: impl FnOnce(&Host) -> T) -> T {
    let cache = Arc::new(Cache::at(env.cwd()).without_results());
    let (fingerprints, site_packages) = (
        &Fingerprints::new(cache.clone()),
        &repair::active_site_packages(env),
    );
    work(&Host {
        env,
        cache: &cache,
        fingerprints,
        library_dirs: &[],
        site_packages,
    })
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let options = args.options(env)?;
    let write = WriteOptions {
        threads: args
            .jobs
            .map_or_else(rayon::current_num_threads, usize::from),
        timestamp: env.source_date_epoch()?,
        level: setting(
            &args.zip_compression_level,
            "AUDITWHEEL_ZIP_COMPRESSION_LEVEL",
            env,
            parse_level,
        )?,
        reuse: None,
    };
    let mut destination = Destination {
        directory: &env.absolute(&args.wheel_dir),
        write,
        allows_pure_wheels: args.allow_pure_python_wheel,
        protected: args.paths.clone(),
    };
    let mut results = Vec::new();
    for path in &args.paths {
        let repaired = on_this_machine(env, |host| match path.is_dir() {
            true => repair::repair_in_place(path, &options, host),
            false => repair::repair_file(path, &mut destination, &options, host),
        })?;
        ui.repaired(&repaired);
        results.push(repaired);
    }
    if ui.json {
        ui.result_json(&results)
    } else {
        Ok(())
    }
}
