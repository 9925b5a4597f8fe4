//! Builds a command and its cache key side by side.

use std::path::{Path, PathBuf};

use super::{Planner, Roots, Step};
use crate::detect::Tool;
use crate::manifest::FileKind;
use crate::sys::paths::normalize;

const SEARCH_OPTIONS: [&str; 5] = ["-I", "-isystem", "-iquote", "-idirafter", "-L"];

/// Options whose value is a file that no dependency output lists.
const FILE_OPTIONS: [&str; 12] = [
    "-version-script",
    "-dynamic-list",
    "-script",
    "-T",
    "-retain-symbols-file",
    "-exported_symbols_list",
    "-unexported_symbols_list",
    "-specs",
    "-fplugin",
    "-fprofile-use",
    "-options-file",
    "-optf",
];

/// A step under construction. What is not set here is set with `Step { .., ..builder.step }`.
pub struct CommandBuilder<'a> {
    planner: &'a Planner<'a>,
    roots: &'a Roots,
    pub step: Step,
}

impl Planner<'_> {
    pub(super) fn command_for(&self, tool: &Tool) -> CommandBuilder<'_> {
        let mut builder = self.extend_command(Step::default());
        // Its content is in the key, not its place. Its name stays, since gcc and g++ can be one file.
        builder.step.command.push(tool.path.display().to_string());
        builder.step.key.push(
            tool.path
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
        );
        // A wrapper script can stay the same while the program behind it changes.
        builder.step.key.push(tool.version.to_string());
        builder.step.tools.clone_from(&tool.files);
        builder.step.env.clone_from(&tool.env);
        builder.flags(&tool.args);
        builder
    }

    pub(super) fn extend_command(&self, step: Step) -> CommandBuilder<'_> {
        CommandBuilder {
            planner: self,
            roots: &self.roots,
            step,
        }
    }
}

impl CommandBuilder<'_> {
    pub fn arg(&mut self, word: impl Into<String>) -> &mut Self {
        let word = word.into();
        self.keyed_as(word.clone(), word)
    }

    pub fn args<S: Into<String>>(&mut self, words: impl IntoIterator<Item = S>) -> &mut Self {
        words.into_iter().fold(self, |this, word| this.arg(word))
    }

    pub fn keyed_as(&mut self, word: String, key: String) -> &mut Self {
        self.step.command.push(word);
        self.step.key.push(key);
        self
    }

    /// A word that does not change the result, or whose effect the evidence of the step covers.
    pub fn unkeyed(&mut self, word: impl Into<String>) -> &mut Self {
        self.step.command.push(word.into());
        self
    }

    pub fn path(&mut self, prefix: &str, path: &Path) -> &mut Self {
        self.keyed_as(
            format!("{prefix}{}", self.roots.spell(path)),
            format!("{prefix}{}", self.roots.portable(path)),
        )
    }

    pub fn unkeyed_path(&mut self, option: &str, path: &Path) -> &mut Self {
        let path = self.roots.spell(path);
        self.unkeyed(option).unkeyed(path)
    }

    pub fn input(&mut self, path: &Path) -> &mut Self {
        self.step.inputs.push(path.to_owned());
        self.path("", path)
    }

    pub fn inputs(&mut self, paths: &[PathBuf]) -> &mut Self {
        paths.iter().fold(self, |this, path| this.input(path))
    }

    /// A directory that is searched, and named in the key.
    pub fn search(&mut self, prefix: &str, dir: &Path) -> &mut Self {
        self.step.search.push(dir.to_owned());
        self.path(prefix, dir)
    }

    /// Flags as someone else wrote them. The directories and files that they name are tracked.
    pub fn flags(&mut self, flags: &[String]) -> &mut Self {
        let mut previous = "";
        for flag in flags {
            let joined = SEARCH_OPTIONS
                .iter()
                .find_map(|option| Some((*option, flag.strip_prefix(option)?)));
            match joined.or(SEARCH_OPTIONS.contains(&previous).then_some(("", flag))) {
                Some((option, dir)) if !dir.is_empty() => {
                    let dir = self.absolute(dir.trim_start_matches('='));
                    self.keyed_as(
                        flag.clone(),
                        format!("{option}{}", self.roots.portable(&dir)),
                    );
                    self.step.search.push(dir);
                }
                _ => {
                    let key = if flag.starts_with('/') {
                        self.roots.portable(Path::new(flag))
                    } else {
                        flag.clone()
                    };
                    self.keyed_as(flag.clone(), key);
                }
            }
            previous = flag;
        }
        self.track_named_files(flags)
    }

    fn track_named_files(&mut self, flags: &[String]) -> &mut Self {
        let pieces = flags
            .iter()
            .flat_map(|flag| flag.split([',', '=']))
            .filter(|piece| !["-Wl", "-Xlinker"].contains(piece));
        let mut previous = "";
        for piece in pieces {
            let names_a_file = FILE_OPTIONS.contains(
                &previous
                    .strip_prefix('-')
                    .filter(|rest| rest.starts_with('-'))
                    .unwrap_or(previous),
            );
            if let Some(name) = piece.strip_prefix('@').or(names_a_file.then_some(piece)) {
                let path = self.absolute(name);
                if path.starts_with(&self.roots.build)
                    || self.planner.inputs.files.kind(&path) == Some(FileKind::File)
                {
                    self.step.tools.push(path);
                }
            }
            previous = piece;
        }
        self
    }

    fn absolute(&self, path: &str) -> PathBuf {
        normalize(&self.roots.source.join(path))
    }
}
