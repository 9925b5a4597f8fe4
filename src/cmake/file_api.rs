//! What CMake's file API says of a configured project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::exec::remove;
use crate::sys::paths::normalize;

const API: &str = ".cmake/api/v1";

/// Every path is absolute, but for a destination below the install prefix.
#[derive(Default)]
pub struct Model {
    /// The CMake code and templates that configuring read.
    pub scripts: BTreeSet<PathBuf>,
    /// What is linked by path, or by `-l` in one of `library_dirs` or `standard_dirs`.
    pub libraries: BTreeSet<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    /// Where the linker looks without being told.
    pub standard_dirs: Vec<PathBuf>,
    /// Files and directories that are installed as they are.
    pub copied: BTreeSet<PathBuf>,
    pub destinations: BTreeSet<PathBuf>,
}

/// Asks the next configure run for its answers.
pub fn request(tree: &Path) -> Result<()> {
    let query = tree.join(API).join("query/client-xbuild");
    remove(&tree.join(API).join("reply"))?;
    fs_err::create_dir_all(&query)?;
    for kind in ["cmakeFiles-v1", "codemodel-v2", "toolchains-v1"] {
        fs_err::write(query.join(kind), "")?;
    }
    Ok(())
}

impl Model {
    pub fn read(tree: &Path) -> Result<Self> {
        let mut replies = Vec::new();
        for path in super::files_below(&tree.join(API).join("reply")) {
            let reply = serde_json::from_slice::<Value>(&fs_err::read(&path)?);
            replies.push(reply.with_context(|| format!("cannot read {}", path.display()))?);
        }
        let cmake_files = replies.iter().find(|reply| reply["kind"] == "cmakeFiles");
        let cmake_files = cmake_files
            .context("CMake did not describe the project: xbuild needs CMake 3.15 or later")?;
        let source = path(&cmake_files["paths"]["source"]).unwrap_or_default();
        let in_source = |value: &Value| Some(normalize(&source.join(path(value)?)));

        let mut model = Self::default();
        model
            .scripts
            .extend(list(&cmake_files["inputs"]).filter_map(|input| in_source(&input["path"])));
        let mut words = Vec::new();
        for reply in &replies {
            for toolchain in
                list(&reply["toolchains"]).filter(|toolchain| toolchain["language"] != "CUDA")
            {
                model.standard_dirs.extend(
                    list(&toolchain["compiler"]["implicit"]["linkDirectories"]).filter_map(path),
                );
            }
            let fragments = list(&reply["link"]["commandFragments"])
                .filter_map(|part| part["fragment"].as_str());
            words.extend(fragments.filter_map(shlex::split).flatten());
            for installer in
                list(&reply["installers"]).filter(|installer| installer["isExcludeFromAll"] != true)
            {
                model.destinations.extend(path(&installer["destination"]));
                if installer["type"] != "target" {
                    let copied =
                        list(&installer["paths"]).map(|entry| entry.get("from").unwrap_or(entry));
                    model.copied.extend(copied.filter_map(in_source));
                }
            }
        }
        model.add_libraries(&words);
        Ok(model)
    }

    fn add_libraries(&mut self, words: &[String]) {
        for word in words {
            let dir = match word.strip_prefix("-L") {
                Some(dir) => Some(normalize(Path::new(dir))),
                None if word.starts_with('/') => {
                    self.libraries.insert(normalize(Path::new(word)));
                    Path::new(word).parent().map(normalize)
                }
                None => None,
            };
            if let Some(dir) =
                dir.filter(|dir| dir.is_absolute() && !self.library_dirs.contains(dir))
            {
                self.library_dirs.push(dir);
            }
        }
        for name in words
            .iter()
            .filter_map(|word| word.strip_prefix("-l"))
            .collect::<BTreeSet<_>>()
        {
            let files = match name.strip_prefix(':') {
                Some(file) => vec![file.to_owned()],
                None => ["so", "dylib", "a"]
                    .map(|end| format!("lib{name}.{end}"))
                    .to_vec(),
            };
            let dirs = self.library_dirs.iter().chain(&self.standard_dirs);
            self.libraries
                .extend(dirs.flat_map(|dir| files.iter().map(|file| dir.join(file))));
        }
        self.libraries.retain(|path| path.is_file());
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn path(value: &Value) -> Option<PathBuf> {
    value.as_str().map(PathBuf::from)
}
