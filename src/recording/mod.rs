//! Records a build's compiles and links, so that two builds can be compared without compiling either.
//!
//! A [`Recording`] is a directory. Each command of the build goes through a [`Recorder`], in a process
//! of its own. `command` reads the command line. `compile` asks the preprocessor which headers a source
//! includes, and then writes a `stub` in place of the object, unless the compile may be a test for a
//! feature. `link` lets the real linker join those stubs, and notes what went in. Objects are known by
//! their content, so they can be renamed and put in archives on the way.
//!
//! A stub cannot stand in for code that the build itself runs. The recording tells when that was
//! tried, and the build is then made again with no stubs.

mod command;
mod compile;
mod contents;
mod link;
mod stub;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::command::CompilerCommand;
pub use self::command::Flag;
pub use self::compile::{Compile, Language, SourceText, generator_of};
pub use self::contents::Contents;
pub use self::link::{Library, Link, Object};
use crate::plan::Roots;
use crate::sys::atomic;
use crate::sys::digest::Digest;
use crate::sys::env::Env;

const SETTINGS_FILE: &str = "settings.json";
/// Holds a [`Compile`] under its id, which is a digest of it.
const COMPILES_DIR: &str = "compiles";
/// Holds that id under the digest of the compile's object.
const OBJECTS_DIR: &str = "objects";
/// Holds the sources and headers of the copy under their digests, since builds delete them.
const TEXTS_DIR: &str = "texts";
/// Has a [`Link`] on each line.
const LINKS_FILE: &str = "links.jsonl";
/// Exists once the build has needed the code that a stub stands for.
const NEEDS_CODE_FILE: &str = "needs-code";

#[derive(Serialize, Deserialize)]
pub struct RecordingSettings {
    pub stubs: Stubs,
    /// The directory that holds the project's copy and all that the build writes.
    pub scratch: PathBuf,
    pub roots: Roots,
    /// Where the compilers look unasked. Which of those headers are read varies with `-O` and its like.
    pub system_include_dirs: Vec<PathBuf>,
    pub system_library_dirs: Vec<PathBuf>,
}

/// Which compiles get a stub. A test that CMake makes never does.
#[derive(Serialize, Deserialize)]
pub enum Stubs {
    None,
    /// Those of CMake's targets, of what Cython, SWIG or protoc wrote, and of sources with these
    /// digests. Any other may be a script's test for a feature, which needs a true answer.
    OfKnownSources(BTreeSet<Digest>),
    All,
}

pub struct Recording {
    pub dir: PathBuf,
}

/// Runs one command of a build that is being recorded.
pub struct Recorder<'a> {
    recording: Recording,
    settings: RecordingSettings,
    env: &'a Env,
}

impl Recording {
    /// Makes the directory. `c_compiler` is the command that compiles the stubs.
    pub fn begin(
        &self,
        settings: &RecordingSettings,
        c_compiler: &[String],
        env: &Env,
    ) -> Result<()> {
        atomic::write(&self.dir.join(SETTINGS_FILE), serde_json::to_vec(settings)?)?;
        stub::make_template(self, c_compiler, env)
    }

    /// Whether the build ran or searched a stub, or failed to link for want of a stub's symbols.
    pub fn needs_code(&self) -> bool {
        self.dir.join(NEEDS_CODE_FILE).exists()
    }

    /// Call this while the build's files are still there. A binary that was written anew with the
    /// same bytes may have been searched for something to replace, which a stub does not hold.
    pub fn note_futile_edits(&self) -> Result<()> {
        let links = self.links()?;
        let mut seen = BTreeSet::new();
        for link in links.iter().rev() {
            if seen.insert(&link.output)
                && link.modified != link::modified(&link.output)
                && link.digest == Digest::of_file(&link.output).ok()
                && self.has_stub(&link.objects)?
            {
                fs_err::write(self.dir.join(NEEDS_CODE_FILE), "")?;
            }
        }
        Ok(())
    }

    fn has_stub<'o>(&self, objects: impl IntoIterator<Item = &'o Object>) -> Result<bool> {
        for id in objects.into_iter().filter_map(|it| it.compile) {
            if self.compile(id)?.is_stub {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn compile(&self, id: Digest) -> Result<Compile> {
        let bytes = fs_err::read(self.entry(COMPILES_DIR, id))?;
        Ok(postcard::from_bytes(&bytes)?)
    }

    /// Every link that succeeded, in order.
    pub fn links(&self) -> Result<Vec<Link>> {
        let file = self.dir.join(LINKS_FILE);
        if !file.exists() {
            return Ok(Vec::new());
        }
        let text = fs_err::read_to_string(file)?;
        let links = text.lines().map(serde_json::from_str);
        Ok(links.collect::<Result<_, _>>()?)
    }

    /// The compiles whose objects went into some link.
    pub fn linked_compiles(&self) -> Result<Vec<Compile>> {
        let objects = self.links()?.into_iter().flat_map(|it| it.objects);
        let ids = BTreeSet::from_iter(objects.filter_map(|it| it.compile));
        ids.into_iter().map(|id| self.compile(id)).collect()
    }

    /// The content of a source or header. `None` for one from outside the copy.
    pub fn text(&self, file: &SourceText) -> Option<Vec<u8>> {
        std::fs::read(self.entry(TEXTS_DIR, file.digest)).ok()
    }

    /// The compile that made the object with this digest.
    fn compile_of(&self, object: Digest) -> Option<Digest> {
        let id = std::fs::read(self.entry(OBJECTS_DIR, object)).ok()?;
        serde_json::from_slice(&id).ok()
    }

    fn add_compile(&self, compile: &Compile) -> Result<Digest> {
        let bytes = postcard::to_stdvec(compile)?;
        let id = Digest::of(&bytes);
        atomic::write(&self.entry(COMPILES_DIR, id), bytes)?;
        Ok(id)
    }

    fn add_object(&self, object: &Path, compile: Digest) -> Result<()> {
        let entry = self.entry(OBJECTS_DIR, Digest::of_file(object)?);
        Ok(atomic::write(&entry, serde_json::to_vec(&compile)?)?)
    }

    fn add_link(&self, link: &Link) -> Result<()> {
        // One write to a file in append mode keeps the lines of concurrent commands apart.
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.dir.join(LINKS_FILE))?;
        Ok(file.write_all(format!("{}\n", serde_json::to_string(link)?).as_bytes())?)
    }

    fn entry(&self, dir: &str, digest: Digest) -> PathBuf {
        self.dir.join(dir).join(digest.to_string())
    }
}

impl<'a> Recorder<'a> {
    /// The recorder for the recording in `dir`.
    pub fn open(dir: &Path, env: &'a Env) -> Result<Self> {
        Ok(Self {
            settings: serde_json::from_slice(&fs_err::read(dir.join(SETTINGS_FILE))?)?,
            recording: Recording { dir: dir.into() },
            env,
        })
    }

    /// The same, for a build that has made a copy of its own.
    pub fn with_roots(mut self, roots: Roots) -> Self {
        self.settings.roots = roots;
        self
    }

    /// Does what the command `words` would, as far as the build can tell.
    pub fn run(&self, words: &[String]) -> Result<Output> {
        let command = CompilerCommand::parse(words, self.env);
        if self.is_test_by_cmake(&command) || command.stops_before_object() {
            self.run_plainly(words)
        } else if command.compiles() {
            self.compile(&command, words)
        } else {
            self.link(&command, words)
        }
    }

    /// CMake builds its tests in directories of their own, below `CMakeFiles`.
    fn is_test_by_cmake(&self, command: &CompilerCommand) -> bool {
        let output = command.output().unwrap_or_default();
        self.env.cwd().iter().any(|part| part == "CMakeFiles") || output.contains("cmTC_")
    }

    fn run_plainly(&self, words: &[String]) -> Result<Output> {
        let (program, args) = words.split_first().context("the command is empty")?;
        let mut command = self.env.command(program);
        let output = command.args(args).stdin(Stdio::inherit()).output();
        output.with_context(|| format!("cannot run {program}"))
    }
}

/// The flags of a command, as a recording holds them.
#[cfg(test)]
pub fn flags_in(line: &str) -> Vec<Flag> {
    CompilerCommand::parse(&shlex::split(line).unwrap(), &Env::default()).flags()
}
