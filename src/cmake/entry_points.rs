//! Search paths that installed packages offer to CMake, through the entry points that scikit-build-core defined.

use std::path::PathBuf;

use glob::Pattern;

use crate::plan::cmake_job::CmakeJob;

/// Adds them to the job's defines, and returns the files that declare them.
pub fn add_search_paths(job: &mut CmakeJob) -> Vec<PathBuf> {
    let mut declaring = Vec::new();
    for site in &job.site_dirs {
        let pattern = format!(
            "{}/*.dist-info/entry_points.txt",
            Pattern::escape(&site.to_string_lossy())
        );
        for file in glob::glob(&pattern).into_iter().flatten().flatten() {
            for (variable, module) in offers(&std::fs::read_to_string(&file).unwrap_or_default()) {
                let dir = site.join(module.replace('.', "/")).display().to_string();
                match job.defines.iter_mut().rfind(|(name, _)| *name == variable) {
                    Some((_, dirs)) => *dirs = format!("{dirs};{dir}"),
                    None => job.defines.push((variable, dir)),
                }
                declaring.push(file.clone());
            }
        }
    }
    declaring
}

/// Each CMake variable, with the module whose directory belongs in it.
fn offers(entry_points: &str) -> Vec<(String, String)> {
    let (mut group, mut found) = ("", Vec::new());
    for line in entry_points
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with(['#', ';']))
    {
        if line.starts_with('[') {
            group = line;
        } else if let Some((name, module)) = line.split_once('=') {
            let variable = match group {
                "[cmake.prefix]" => "CMAKE_PREFIX_PATH".to_owned(),
                "[cmake.module]" => "CMAKE_MODULE_PATH".to_owned(),
                "[cmake.root]" => format!("{}_ROOT", name.trim()),
                _ => continue,
            };
            found.push((variable, module.trim().to_owned()));
        }
    }
    found
}
