//! Builds a command and its cache key side by side, so that neither can forget a word.

use std::path::{Path, PathBuf};

use super::launcher::Launcher;
use super::{Discovery, Planner, Step};
use crate::detect::Tool;
use crate::sys::paths::normalize;

/// Options whose value is a directory that is searched for headers or libraries.
const SEARCH_OPTIONS: [&str; 5] = ["-I", "-isystem", "-iquote", "-idirafter", "-L"];

/// Options whose value is a file that no depfile or link trace lists. Each may have two dashes.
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

/// A step under construction. Other fields are set with `Step { .., ..builder.finish() }`.
pub struct CommandBuilder<'a> {
    planner: &'a Planner<'a>,
    step: Step,
}

impl Planner<'_> {
    /// Starts a command that runs `tool`.
    pub(super) fn command_for(&self, tool: &Tool) -> CommandBuilder<'_> {
        let mut builder = self.extend_command(Step::default());
        // The tool's content is in the key, not its directory. Its name stays, since gcc and g++
        // can be one file.
        let name = tool.path.file_name().unwrap_or_default();
        builder.keyed_as(tool.path.display().to_string(), name.display().to_string());
        // A wrapper script can stay the same while the program behind it changes.
        builder.key_only(tool.version.to_string());
        builder.tool_files(&tool.files).env(&tool.env);
        builder.flags(&tool.args);
        builder
    }

    /// Continues the command of `step`.
    pub(super) fn extend_command(&self, step: Step) -> CommandBuilder<'_> {
        CommandBuilder {
            planner: self,
            step,
        }
    }
}

/// Words of the command.
impl CommandBuilder<'_> {
    /// Adds a word to both the command and the key.
    pub fn arg(&mut self, word: impl Into<String>) -> &mut Self {
        let word = word.into();
        self.keyed_as(word.clone(), word)
    }

    pub fn args<S: Into<String>>(&mut self, words: impl IntoIterator<Item = S>) -> &mut Self {
        for word in words {
            self.arg(word);
        }
        self
    }

    /// Adds `word` to the command, and `key` to the key in its place.
    pub fn keyed_as(&mut self, word: String, key: String) -> &mut Self {
        self.unkeyed(word).key_only(key)
    }

    /// Adds a word that does not change the result, or whose effect `exec` learns from the files
    /// that the command reads.
    pub fn unkeyed(&mut self, word: impl Into<String>) -> &mut Self {
        self.step.command.push(word.into());
        self
    }

    /// Adds to the key something that decides the result and is not on the command line.
    pub fn key_only(&mut self, key: impl Into<String>) -> &mut Self {
        self.step.key.push(key.into());
        self
    }

    /// Adds `<prefix><path>` as one word, with the path made portable in the key.
    pub fn path(&mut self, prefix: &str, path: &Path) -> &mut Self {
        let roots = &self.planner.roots;
        self.keyed_as(
            format!("{prefix}{}", roots.spell(path)),
            format!("{prefix}{}", roots.portable(path)),
        )
    }

    /// Adds `<option> <path>` as two words, with the path made portable in the key.
    pub fn path_option(&mut self, option: &str, path: &Path) -> &mut Self {
        self.arg(option).path("", path)
    }

    /// Adds a path that does not change the result.
    pub fn unkeyed_path(&mut self, path: &Path) -> &mut Self {
        self.unkeyed(self.planner.roots.spell(path))
    }

    /// Adds the path of a file that the command reads.
    pub fn input(&mut self, path: &Path) -> &mut Self {
        self.implicit_input(path).path("", path)
    }

    pub fn inputs(&mut self, paths: &[PathBuf]) -> &mut Self {
        for path in paths {
            self.input(path);
        }
        self
    }

    /// Adds `<option><dir>` for a directory that the command searches, and keys it.
    pub fn search_dir(&mut self, option: &str, dir: &Path) -> &mut Self {
        self.implicit_search_dirs([dir]).path(option, dir)
    }

    /// Adds `-I<dir>` and leaves it out of the key. `exec` checks what the search finds instead, so
    /// that one object serves every Python if it includes none of Python's headers.
    pub fn include_dir(&mut self, dir: &Path) -> &mut Self {
        self.include_dir_quoted(dir, str::to_owned)
    }

    /// Like [`Self::include_dir`], for a command that needs the flag passed through `quote`.
    pub fn include_dir_quoted(&mut self, dir: &Path, quote: fn(&str) -> String) -> &mut Self {
        let flag = format!("-I{}", self.planner.roots.spell(dir));
        self.implicit_search_dirs([dir]).unkeyed(quote(&flag))
    }

    /// Adds `-MD -MF <path>`, and has `exec` read that depfile.
    pub fn depfile(&mut self, path: PathBuf) -> &mut Self {
        // This flag of the user's would win, and leave the system's headers out.
        self.step.command.retain(|word| word != "-MMD");
        self.unkeyed("-MD").unkeyed("-MF").unkeyed_path(&path);
        self.discovery(Discovery::Depfile(path))
    }

    /// Adds flags that someone else wrote, and tracks the directories and files that they name.
    pub fn flags(&mut self, flags: &[String]) -> &mut Self {
        self.flags_quoted(flags, str::to_owned)
    }

    /// Like [`Self::flags`], for a command that needs each flag passed through `quote`.
    pub fn flags_quoted(&mut self, flags: &[String], quote: fn(&str) -> String) -> &mut Self {
        let roots = &self.planner.roots;
        let mut previous = "";
        for flag in flags {
            let key = if let Some((option, dir)) = search_dir_in(flag, previous) {
                let dir = self.absolute(dir.trim_start_matches('='));
                self.implicit_search_dirs([&dir]);
                format!("{option}{}", roots.portable(&dir))
            } else if flag.starts_with('/') {
                roots.portable(Path::new(flag))
            } else {
                flag.clone()
            };
            self.keyed_as(quote(flag), key);
            previous = flag;
        }

        for name in files_named_in(flags) {
            let path = self.absolute(name);
            if self.planner.is_in_build_dir(&path) || self.planner.is_file(&path) {
                self.tool_files([path]);
            }
        }
        self
    }

    fn absolute(&self, path: &str) -> PathBuf {
        normalize(&self.planner.roots.source.join(path))
    }
}

/// What the command line does not show.
impl CommandBuilder<'_> {
    /// Records a file that the command reads without being told to.
    pub fn implicit_input(&mut self, path: &Path) -> &mut Self {
        self.step.inputs.push(path.to_owned());
        self
    }

    /// Records directories that the command searches without being told to, after those so far.
    pub fn implicit_search_dirs(
        &mut self,
        dirs: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> &mut Self {
        self.step.search.extend(dirs.into_iter().map(Into::into));
        self
    }

    /// Records directories that the command searches without being told to, before all others.
    pub fn implicit_search_dirs_first(&mut self, dirs: Vec<PathBuf>) -> &mut Self {
        self.step.search.splice(0..0, dirs);
        self
    }

    /// Records files whose content is keyed as the tool's is: by file name, wherever they are.
    pub fn tool_files(&mut self, files: impl IntoIterator<Item = impl Into<PathBuf>>) -> &mut Self {
        self.step.tools.extend(files.into_iter().map(Into::into));
        self
    }

    /// Sets variables for the command, and keys them.
    pub fn env(&mut self, variables: &[(String, String)]) -> &mut Self {
        self.step.env.extend_from_slice(variables);
        self
    }

    /// Keys the values that the variables in `names` have in xbuild's own environment.
    pub fn inherited_env(&mut self, names: &[&str]) -> &mut Self {
        self.env(&self.planner.variables(names))
    }

    /// Runs the command through `launcher`.
    pub fn launcher(&mut self, launcher: Launcher) -> &mut Self {
        self.step.launcher = launcher.words;
        self.env(&launcher.env)
    }

    /// Says how the command reports the files that it read.
    pub fn discovery(&mut self, discovery: Discovery) -> &mut Self {
        self.step.discovery = discovery;
        self
    }

    /// The step as far as it has been built.
    pub fn step(&self) -> &Step {
        &self.step
    }

    pub fn finish(self) -> Step {
        self.step
    }
}

/// The option and the directory in `-Idir`. For the second word of `-I dir` the option is empty.
fn search_dir_in<'f>(flag: &'f str, previous: &str) -> Option<(&'static str, &'f str)> {
    let joined = SEARCH_OPTIONS
        .into_iter()
        .find_map(|option| Some((option, flag.strip_prefix(option)?)));
    let (option, dir) = match joined {
        Some(joined) => joined,
        None if SEARCH_OPTIONS.contains(&previous) => ("", flag),
        None => return None,
    };
    (!dir.is_empty()).then_some((option, dir))
}

/// The response files in `flags`, and the values of [`FILE_OPTIONS`], also inside `-Wl,`.
fn files_named_in(flags: &[String]) -> Vec<&str> {
    let pieces = flags
        .iter()
        .flat_map(|flag| flag.split([',', '=']))
        .filter(|piece| !["-Wl", "-Xlinker"].contains(piece));

    let mut names = Vec::new();
    let mut previous = "";
    for piece in pieces {
        if let Some(response_file) = piece.strip_prefix('@') {
            names.push(response_file);
        } else if is_file_option(previous) {
            names.push(piece);
        }
        previous = piece;
    }
    names
}

fn is_file_option(word: &str) -> bool {
    let with_one_dash = if word.starts_with("--") {
        &word[1..]
    } else {
        word
    };
    FILE_OPTIONS.contains(&with_one_dash)
}
