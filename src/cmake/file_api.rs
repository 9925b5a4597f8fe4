//! What CMake's file API says of a configured project. See `cmake-file-api(7)`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::build_tree::files_below;
use crate::exec::remove;
use crate::sys::paths::normalize;

/// The directory of the build tree that holds queries and replies.
const API_DIR: &str = ".cmake/api/v1";

/// The files that a configured project reads, links and installs. Every path is absolute, but for a
/// destination below the install prefix.
#[derive(Default)]
pub struct Model {
    /// The CMake code and templates that configuring read.
    pub scripts: BTreeSet<PathBuf>,
    /// The libraries that are linked by path, or by `-l` in `library_dirs` or `standard_dirs`.
    pub libraries: BTreeSet<PathBuf>,
    /// The directories of `-L` flags and of the libraries that are linked by path, in order.
    pub library_dirs: Vec<PathBuf>,
    /// The directories that the linker searches without being told.
    pub standard_dirs: Vec<PathBuf>,
    /// The files and directories that are installed as they are.
    pub copied: BTreeSet<PathBuf>,
    pub install_rules: Vec<InstallRule>,
    /// The files of the project's targets, each with its kind as CMake's `*_OUTPUT_DIRECTORY`
    /// variables spell it.
    pub outputs: Vec<(&'static str, PathBuf)>,
}

/// One `install()` command, or one part of it.
pub struct InstallRule {
    pub component: String,
    /// `None` for a script.
    pub destination: Option<PathBuf>,
    /// The rule runs only when its component is asked for.
    pub is_excluded_from_all: bool,
}

/// Asks the next configure run to write the replies that [`Model::read`] needs.
pub fn request(tree: &Path) -> Result<()> {
    remove(&reply_dir(tree))?;

    let query_dir = tree.join(API_DIR).join("query/client-xbuild");
    fs_err::create_dir_all(&query_dir)?;
    for kind in ["cmakeFiles-v1", "codemodel-v2", "toolchains-v1"] {
        fs_err::write(query_dir.join(kind), "")?;
    }
    Ok(())
}

impl Model {
    pub fn read(tree: &Path) -> Result<Self> {
        let replies = read_replies(tree)?;
        let cmake_files = replies
            .iter()
            .find(|reply| reply["kind"] == "cmakeFiles")
            .context("CMake did not describe the project: xbuild needs CMake 3.15 or later")?;
        let source = as_path(&cmake_files["paths"]["source"]).unwrap_or_default();

        let scripts =
            items(&cmake_files["inputs"]).filter_map(|input| path_from(&source, &input["path"]));
        let mut model = Self {
            scripts: scripts.collect(),
            ..Self::default()
        };

        // A reply of another kind lacks the field that is asked for, and so adds nothing.
        for reply in &replies {
            model.add_standard_dirs(reply);
            model.add_install_rules(reply, &source);
            model.add_outputs(reply, tree);
        }

        let link_args: Vec<_> = replies.iter().flat_map(link_arguments).collect();
        model.add_link_paths(&link_args);
        model.add_libraries_by_name(&link_args);
        model.libraries.retain(|path| path.is_file());
        Ok(model)
    }

    fn add_standard_dirs(&mut self, reply: &Value) {
        for toolchain in items(&reply["toolchains"]) {
            if toolchain["language"] != "CUDA" {
                let dirs = items(&toolchain["compiler"]["implicit"]["linkDirectories"]);
                self.standard_dirs.extend(dirs.filter_map(as_path));
            }
        }
    }

    fn add_outputs(&mut self, reply: &Value, tree: &Path) {
        let kind = match reply["type"].as_str() {
            _ if reply["imported"] == true => return,
            Some("SHARED_LIBRARY" | "MODULE_LIBRARY") => "LIBRARY",
            Some("STATIC_LIBRARY") => "ARCHIVE",
            Some("EXECUTABLE") => "RUNTIME",
            _ => return,
        };
        let paths = items(&reply["artifacts"]).filter_map(|it| path_from(tree, &it["path"]));
        self.outputs.extend(paths.map(|path| (kind, path)));
    }

    fn add_install_rules(&mut self, reply: &Value, source: &Path) {
        for rule in items(&reply["installers"]) {
            self.install_rules.push(InstallRule {
                component: rule["component"].as_str().unwrap_or_default().to_owned(),
                destination: as_path(&rule["destination"]),
                is_excluded_from_all: rule["isExcludeFromAll"] == true,
            });
            if rule["type"] != "target" {
                // An entry is a path, or an object with `from` and `to`.
                let paths = items(&rule["paths"])
                    .filter_map(|entry| path_from(source, entry.get("from").unwrap_or(entry)));
                self.copied.extend(paths);
            }
        }
    }

    /// Adds the directories of `-L` flags, and the libraries that are linked by path with theirs.
    fn add_link_paths(&mut self, link_args: &[String]) {
        for arg in link_args {
            if let Some(dir) = arg.strip_prefix("-L") {
                self.add_library_dir(Path::new(dir));
            } else if arg.starts_with('/') {
                let library = Path::new(arg);
                self.libraries.insert(normalize(library));
                if let Some(dir) = library.parent() {
                    self.add_library_dir(dir);
                }
            }
        }
    }

    fn add_library_dir(&mut self, dir: &Path) {
        let dir = normalize(dir);
        if dir.is_absolute() && !self.library_dirs.contains(&dir) {
            self.library_dirs.push(dir);
        }
    }

    /// Adds every path that an `-l` flag could mean, whether or not a file is there.
    fn add_libraries_by_name(&mut self, link_args: &[String]) {
        let names: BTreeSet<_> = link_args
            .iter()
            .filter_map(|arg| arg.strip_prefix("-l"))
            .collect();
        for file_name in names.into_iter().flat_map(library_file_names) {
            for dir in self.library_dirs.iter().chain(&self.standard_dirs) {
                self.libraries.insert(dir.join(&file_name));
            }
        }
    }
}

fn reply_dir(tree: &Path) -> PathBuf {
    tree.join(API_DIR).join("reply")
}

fn read_replies(tree: &Path) -> Result<Vec<Value>> {
    let mut replies = Vec::new();
    for path in files_below(&reply_dir(tree)) {
        let reply = serde_json::from_slice(&fs_err::read(&path)?)
            .with_context(|| format!("cannot read {}", path.display()))?;
        replies.push(reply);
    }
    Ok(replies)
}

/// The arguments of the link command of the target that `reply` describes.
fn link_arguments(reply: &Value) -> impl Iterator<Item = String> {
    items(&reply["link"]["commandFragments"])
        .filter_map(|part| part["fragment"].as_str())
        .filter_map(shlex::split)
        .flatten()
}

/// The names of the files that the linker tries for `-l{name}`.
fn library_file_names(name: &str) -> Vec<String> {
    match name.strip_prefix(':') {
        Some(file_name) => vec![file_name.to_owned()],
        None => ["so", "dylib", "a"]
            .map(|extension| format!("lib{name}.{extension}"))
            .to_vec(),
    }
}

/// The items of a JSON array. Any other value has none.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn as_path(value: &Value) -> Option<PathBuf> {
    value.as_str().map(PathBuf::from)
}

/// The path in a JSON string, which starts at `base` if it is relative.
fn path_from(base: &Path, value: &Value) -> Option<PathBuf> {
    Some(normalize(&base.join(value.as_str()?)))
}
