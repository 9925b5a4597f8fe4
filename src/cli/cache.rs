//! `xbuild cache`.

use std::io::{self, ErrorKind};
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
        Action::Dir => print_dir(&cache, ui),
        Action::Size => print_size(&cache, ui),
        Action::Clean { keep_tools } => clean(&cache, keep_tools, ui),
    }
}

fn print_dir(cache: &Cache, ui: &Ui) -> Result<()> {
    if ui.json {
        return ui.result_json(&json!({ "dir": cache.root() }));
    }
    ui.result(cache.root().display());
    Ok(())
}

fn print_size(cache: &Cache, ui: &Ui) -> Result<()> {
    let results = bytes_below(&cache.results_dir());
    let tools = bytes_below(&cache.tools_dir());
    let limit = cache.limit();

    if ui.json {
        return ui.result_json(&json!({
            "bytes": results + tools,
            "results": results,
            "tools": tools,
            "limit": limit,
        }));
    }
    ui.result(size(results + tools));
    ui.note(format!(
        "results: {} of at most {}; fetched tools: {}",
        size(results),
        size(limit),
        size(tools)
    ));
    Ok(())
}

/// Removes only what is surely xbuild's, since `XBUILD_CACHE_DIR` may name a directory that holds
/// the user's own files too, even a `tools` of theirs.
fn clean(cache: &Cache, keep_tools: bool, ui: &Ui) -> Result<()> {
    let mut dirs = entries(&cache.results_dir());
    dirs.retain(|dir| is_format_dir(dir));
    let mut removed = 0;
    for dir in dirs {
        removed += remove_results(&dir)?;
    }

    let tools = cache.tools_dir();
    if !keep_tools && tools.exists() {
        match unknown_entry(cache) {
            Some(other) => ui.warn(format!(
                "kept {}: it may not be xbuild's, as it stands beside {}",
                tools.display(),
                other.display()
            )),
            None => {
                removed += bytes_below(&tools);
                fs_err::remove_dir_all(tools)?;
            }
        }
    }

    if ui.json {
        return ui.result_json(&json!({ "removed": removed }));
    }
    let root = cache.root().display();
    ui.note(format!("Removed {} from {root}", size(removed)));
    Ok(())
}

/// Removes `dir`, and returns the size of what was in it. Builds may be writing and evicting there,
/// and what they add meanwhile stays.
fn remove_results(dir: &Path) -> io::Result<u64> {
    let mut removed = 0;
    let walk = WalkDir::new(dir).follow_root_links(false);
    for entry in walk.contents_first(true).into_iter().flatten() {
        let outcome = if entry.file_type().is_dir() {
            fs_err::remove_dir(entry.path())
        } else {
            let size = entry.metadata().map_or(0, |it| it.len());
            fs_err::remove_file(entry.path()).map(|()| removed += size)
        };
        match outcome.as_ref().map_err(io::Error::kind) {
            Err(ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => {}
            _ => outcome?,
        }
    }
    Ok(removed)
}

/// Whether `path` is named like the directory for one version of the cache's format, as `v3`.
fn is_format_dir(path: &Path) -> bool {
    file_name(path)
        .strip_prefix('v')
        .is_some_and(|version| version.parse::<u32>().is_ok())
}

/// A file or directory at the top of the cache that xbuild did not put there, if there is one.
fn unknown_entry(cache: &Cache) -> Option<PathBuf> {
    let known = [cache.results_dir(), cache.tools_dir()];
    entries(cache.root())
        .into_iter()
        .find(|entry| !known.contains(entry))
}

/// The total size of the files below `dir`.
fn bytes_below(dir: &Path) -> u64 {
    WalkDir::new(dir)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| entry.metadata().ok())
        .map(|metadata| metadata.len())
        .sum()
}
