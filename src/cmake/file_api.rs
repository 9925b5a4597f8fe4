//! What CMake's file API says of a configured project. See `cmake-file-api(7)`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::build_tree::files_below;
use crate::sys::paths::normalize;

/// The directory of the build tree that holds queries and replies.
const API_DIR: &str = ".cmake/api/v1";

/// What a configured project builds, links and installs. Every path is absolute, but for a
/// destination below the install prefix.
#[derive(Default)]
pub struct Model {
    /// The directories of `-L` flags and of the libraries that are linked by path, in order.
    pub library_dirs: Vec<PathBuf>,
    /// The directories that the linker searches without being told.
    pub standard_dirs: Vec<PathBuf>,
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
    let query_dir = tree.join(API_DIR).join("query/client-xbuild");
    fs_err::create_dir_all(&query_dir)?;
    for kind in ["codemodel-v2", "toolchains-v1"] {
        fs_err::write(query_dir.join(kind), "")?;
    }
    Ok(())
}

impl Model {
    pub fn read(tree: &Path) -> Result<Self> {
        let replies = read_replies(tree)?;
        ensure!(
            replies.iter().any(|reply| reply["kind"] == "codemodel"),
            "CMake did not describe the project: xbuild needs CMake 3.15 or later"
        );
        let mut model = Self::default();

        // A reply of another kind lacks the field that is asked for, and so adds nothing.
        for reply in &replies {
            model.add_standard_dirs(reply);
            model.add_install_rules(reply);
            model.add_outputs(reply, tree);
        }

        let link_args: Vec<_> = replies.iter().flat_map(link_arguments).collect();
        model.add_link_paths(&link_args);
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

    fn add_install_rules(&mut self, reply: &Value) {
        for rule in items(&reply["installers"]) {
            self.install_rules.push(InstallRule {
                component: rule["component"].as_str().unwrap_or_default().to_owned(),
                destination: as_path(&rule["destination"]),
                is_excluded_from_all: rule["isExcludeFromAll"] == true,
            });
        }
    }

    /// Adds the directories of `-L` flags, and of the libraries that are linked by path.
    fn add_link_paths(&mut self, link_args: &[String]) {
        for arg in link_args {
            if let Some(dir) = arg.strip_prefix("-L") {
                self.add_library_dir(Path::new(dir));
            } else if arg.starts_with('/') {
                let library = Path::new(arg);
                self.add_library_dir(library.parent().unwrap_or(library));
            }
        }
    }

    fn add_library_dir(&mut self, dir: &Path) {
        let dir = normalize(dir);
        if dir.is_absolute() && !self.library_dirs.contains(&dir) {
            self.library_dirs.push(dir);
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
