//! `xbuild repair`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::manifest::{RepairFlags, RepairOptions};
use crate::package::WriteOptions;
use crate::repair::{self, RepairContext, WheelOutput};
use crate::sys::cache::Cache;
use crate::sys::env::Env;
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
    #[command(flatten)]
    options: RepairFlags,
    /// How many threads unpack and compress [default: one for each processor]
    #[arg(short, long, display_order = 100, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
}

/// Runs `work` outside any build. No result is cached, so that nothing is written but the output.
pub fn outside_a_build<T>(env: &Env, work: impl FnOnce(&RepairContext) -> T) -> T {
    let cache = Arc::new(Cache::at(env.cwd()).without_results());
    work(&RepairContext {
        env,
        cache: &cache,
        fingerprints: &Fingerprints::new(cache.clone()),
        built_for: None,
        library_dirs: &[],
        site_packages: &repair::active_site_packages(env),
    })
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let options = RepairOptions::from_flags(args.options, env)?;
    options.check()?;
    let threads = args.jobs.map(usize::from);
    let mut output = WheelOutput {
        directory: &env.absolute(&args.wheel_dir),
        write: WriteOptions {
            threads: threads.unwrap_or_else(rayon::current_num_threads),
            timestamp: env.source_date_epoch()?,
            level: options.zip_compression_level,
            reuse: None,
        },
        protected: args.paths.clone(),
    };

    let mut results = Vec::new();
    for path in &args.paths {
        let repaired = outside_a_build(env, |context| {
            if path.is_dir() {
                repair::repair_in_place(path, &options, context)
            } else {
                repair::repair_file(path, &mut output, &options, context)
            }
        })?;
        ui.repaired(&repaired);
        results.push(repaired);
    }
    if ui.json {
        ui.result_json(&results)?;
    }
    Ok(())
}
