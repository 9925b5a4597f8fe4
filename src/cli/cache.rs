use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use walkdir::WalkDir;

use crate::detect::{entries, file_name};
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::ui::{Ui, size};

/// Show or empty the per-user cache
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild cache size
  xbuild cache clean --keep-tools

XBUILD_CACHE_DIR moves the cache, and XBUILD_CACHE_SIZE (such as 20G) bounds its results.")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the cache's directory
    Dir,
    /// Print how much the cache holds
    Size,
    /// Remove cached results and fetched tools
    Clean {
        /// Keep what --fetch installed
        #[arg(long)]
        keep_tools: bool,
    },
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let cache = Cache::open(env)?;
    match args.action {
        Action::Dir if ui.json => return ui.result_json(&json!({ "dir": cache.root() })),
        Action::Dir => ui.result(cache.root().display()),
        Action::Size => {
            let (results, tools, limit) = (
                size_of(&cache.results_dir()),
                size_of(&cache.tools_dir()),
                cache.limit(),
            );
            if ui.json {
                let bytes = results + tools;
                return ui.result_json(
                    &json!({ "bytes": bytes, "results": results, "tools": tools, "limit": limit }),
                );
            }
            ui.result(size(results + tools));
            ui.note(format!(
                "results: {} of at most {}; fetched tools: {}",
                size(results),
                size(limit),
                size(tools)
            ));
        }
        Action::Clean { keep_tools } => {
            let mut removed = 0;
            for directory in removable(&cache, keep_tools, ui) {
                removed += size_of(&directory);
                fs_err::remove_dir_all(directory)?;
            }
            if ui.json {
                return ui.result_json(&json!({ "removed": removed }));
            }
            ui.note(format!(
                "Removed {} from {}",
                size(removed),
                cache.root().display()
            ));
        }
    }
    Ok(())
}

/// XBUILD_CACHE_DIR may name a directory that holds the user's own files too, even a `tools` of theirs.
fn removable(cache: &Cache, keep_tools: bool, ui: &Ui) -> Vec<PathBuf> {
    let (results, tools) = (cache.results_dir(), cache.tools_dir());
    let is_format = |path: &PathBuf| {
        file_name(path)
            .strip_prefix('v')
            .is_some_and(|rest| rest.parse::<u32>().is_ok())
    };
    let mut directories: Vec<_> = entries(&results).into_iter().filter(is_format).collect();
    if !keep_tools && tools.exists() {
        match entries(cache.root())
            .into_iter()
            .find(|child| ![&results, &tools].contains(&child))
        {
            Some(other) => ui.warn(format!(
                "kept {}: it may not be xbuild's, as it stands beside {}",
                tools.display(),
                other.display()
            )),
            None => directories.push(tools),
        }
    }
    directories
}

fn size_of(directory: &Path) -> u64 {
    let files = WalkDir::new(directory)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .filter_map(|entry| entry.metadata().ok())
        .map(|found| found.len())
        .sum()
}
