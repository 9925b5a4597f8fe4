//! What planning produces: steps that name their inputs and outputs. Edges follow from those paths.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::roots::Roots;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Generate,
    /// Only saves time for other steps, so it runs when one of them has to. Its result stays in the build directory.
    Precompile,
    Compile,
    Link,
    Cmake,
}

/// How a command tells which files it read beyond its declared inputs.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Discovery {
    #[default]
    Nothing,
    /// A rule in make's syntax, written to this file.
    Depfile(PathBuf),
    /// The linker's `-t` listing, on standard output.
    LinkerTrace,
    /// A JSON list of paths, written to this file.
    JsonList(PathBuf),
}

/// How a command is told that it may use more than one core. The count never changes its result.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Threads {
    #[default]
    One,
    Flag {
        name: &'static str,
        most: usize,
    },
    Variable(&'static str),
}

/// What one thread of a step is expected to need.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Cost {
    pub seconds: f64,
    pub bytes: u64,
}

impl Cost {
    pub fn guess(seconds: f64, mebibytes: u64) -> Self {
        Self {
            seconds,
            bytes: mebibytes << 20,
        }
    }
}

/// Rewrites the text of each output after the command has run.
pub type Filter = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// Gives the content of a file that a command named.
pub type Reader<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;
type Objection = Arc<dyn Fn(&str, Reader) -> Option<String> + Send + Sync>;

/// A run beforehand, whose standard output may show that the step is better left out.
#[derive(Clone)]
pub struct Trial {
    pub command: Vec<String>,
    pub objection: Objection,
}

/// How a compile uses precompiled headers. It means the same without them.
#[derive(Clone)]
pub struct Shortcut {
    /// The directory that the precompiling step fills, or leaves empty. `key` stands for the files beside it.
    pub product: PathBuf,
    pub words: Vec<String>,
    pub key: String,
    /// Headers of the project are named from the root of the file system.
    pub has_full_paths: bool,
}

/// One command. It runs in the project's root, and every path here is absolute.
#[derive(Clone, Default)]
pub struct Step {
    pub kind: Kind,
    pub label: String,
    /// The target or table that the step belongs to.
    pub owner: String,
    pub launcher: Vec<String>,
    pub command: Vec<String>,
    /// The command as far as it decides the result, with portable paths.
    pub key: Vec<String>,
    /// Variables that the command is given and that decide the result.
    pub env: Vec<(String, String)>,
    /// Files whose content is the identity of the program.
    pub tools: Vec<PathBuf>,
    pub inputs: Vec<PathBuf>,
    /// Outputs of other steps that the command may turn out to read.
    pub after: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
    /// Directories whose whole content is output.
    pub trees: Vec<PathBuf>,
    pub discovery: Discovery,
    /// Where the command looks names up, in order. A file that appears here can hide one that was read.
    pub search: Vec<PathBuf>,
    pub threads: Threads,
    /// Makes the command colour its diagnostics although it does not print to a terminal.
    pub color_flag: Option<&'static str>,
    pub cost: Cost,
    pub filter: Option<Filter>,
    pub trial: Option<Trial>,
    pub shortcut: Option<Shortcut>,
    /// The manifest asks for precompiled headers, so the user wants to hear if they are passed over.
    pub asks_to_precompile: bool,
}

/// The steps of one wheel.
#[derive(Clone, Default)]
pub struct Graph {
    /// Tells the wheels of one run apart, such as `cp312-cu130`.
    pub name: String,
    pub roots: Roots,
    pub steps: Vec<Step>,
}

impl Step {
    pub fn most_threads(&self) -> usize {
        match self.threads {
            Threads::One => 1,
            Threads::Flag { most, .. } => most.max(1),
            Threads::Variable(_) => usize::MAX,
        }
    }

    /// The words that are run.
    pub fn words(&self, threads: usize) -> Vec<String> {
        let shortcut = self
            .shortcut
            .iter()
            .flat_map(|shortcut| shortcut.words.iter().cloned());
        self.words_without_shortcut(threads)
            .into_iter()
            .chain(shortcut)
            .collect()
    }

    pub fn words_without_shortcut(&self, threads: usize) -> Vec<String> {
        let mut words = [&self.launcher[..], &self.command].concat();
        if let (Threads::Flag { name, .. }, 2..) = (self.threads, threads) {
            words.push(format!("{name}={threads}"));
        }
        words
    }

    pub fn products(&self) -> impl Iterator<Item = &PathBuf> {
        self.outputs.iter().chain(&self.trees)
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Generate => "generate",
            Self::Precompile => "precompile",
            Self::Compile => "compile",
            Self::Link => "link",
            Self::Cmake => "cmake",
        }
    }
}
