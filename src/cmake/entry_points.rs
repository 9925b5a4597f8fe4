//! Search paths that installed packages offer to CMake, through the entry points that
//! scikit-build-core defined.

use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::plan::cmake_job::CmakeJob;

/// An entry point that asks for a module's directory to be put into a CMake variable.
struct CmakeEntryPoint {
    variable: String,
    /// The module's dotted name.
    module: String,
}

/// Adds the search paths to the job's defines.
pub fn add_search_paths(job: &mut CmakeJob) {
    for site_dir in &job.site_dirs {
        for file in entry_point_files(site_dir) {
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            for entry_point in parse(&text) {
                let dir = site_dir.join(entry_point.module.replace('.', "/"));
                append_to_list(&mut job.defines, entry_point.variable, &dir);
            }
        }
    }
}

/// The `entry_points.txt` of each package in `site_dir` that has one.
fn entry_point_files(site_dir: &Path) -> Vec<PathBuf> {
    let site_dir = Pattern::escape(&site_dir.to_string_lossy());
    match glob::glob(&format!("{site_dir}/*.dist-info/entry_points.txt")) {
        Ok(files) => files.flatten().collect(),
        Err(_) => Vec::new(),
    }
}

/// Appends `dir` to the last define of `variable`, which is the one that counts, or defines it.
fn append_to_list(defines: &mut Vec<(String, String)>, variable: String, dir: &Path) {
    let dir = dir.display().to_string();
    match defines.iter_mut().rfind(|(name, _)| *name == variable) {
        Some((_, list)) => *list = format!("{list};{dir}"),
        None => defines.push((variable, dir)),
    }
}

/// The entry points for CMake in the text of an `entry_points.txt`.
fn parse(text: &str) -> Vec<CmakeEntryPoint> {
    let mut entry_points = Vec::new();
    let mut group = "";
    for line in text.lines().map(str::trim) {
        if line.starts_with(['#', ';']) {
            continue;
        }
        if line.starts_with('[') {
            group = line;
        } else if let Some((name, module)) = line.split_once('=') {
            let variable = match group {
                "[cmake.prefix]" => "CMAKE_PREFIX_PATH".to_owned(),
                "[cmake.module]" => "CMAKE_MODULE_PATH".to_owned(),
                "[cmake.root]" => format!("{}_ROOT", name.trim()),
                _ => continue,
            };
            let module = module.trim().to_owned();
            entry_points.push(CmakeEntryPoint { variable, module });
        }
    }
    entry_points
}
