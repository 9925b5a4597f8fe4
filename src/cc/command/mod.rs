//! Reads a compiler's command line.
//!
//! `program` tells the launchers from the compiler, and `response_files` expands the arguments.
//! `gcc` and `nvcc` sort them into a [`CommandLine`], and refuse each flag that `plan::safe_flags` does
//! not list: an unknown flag may read or write a file that nothing else would show.

mod gcc;
mod nvcc;
mod program;
mod response_files;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub use program::{Driver, Program};

use self::response_files::ResponseFiles;
use super::depfile::DepfileRequest;
use super::prefix_maps::PrefixMaps;
use super::search_path::DirKind;
use crate::sys::env::Env;

/// Variables with which a compiler writes other files, or takes flags in ways that are not followed.
const UNSAFE_VARIABLES: [&str; 11] = [
    "CCC_OVERRIDE_OPTIONS",
    "CC_LOG_DIAGNOSTICS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_PROC_STAT",
    "DEPENDENCIES_OUTPUT",
    "EXPERIMENTAL_SARIF_SOCKET",
    "GCC_COMPARE_DEBUG",
    "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
    "QA_OVERRIDE_GCC3_OPTIONS",
    "SUNPRO_DEPENDENCIES",
];

/// How much an object says of where its files were.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordedPaths {
    /// Only what the code asks for, as with `__FILE__`.
    #[default]
    OnRequest,
    /// Every file and the working directory, after prefix maps, as in debug information.
    Mapped,
    /// Every file and the working directory as they are, or in ways that are not known.
    Real,
}

/// A command that compiles one source to one object.
#[derive(Debug, Default)]
pub struct CommandLine {
    pub source: String,
    pub output: String,
    /// The value of `-x` that holds for the source.
    pub language: Option<String>,
    /// The flags that decide the result, apart from those that the fields below stand for.
    pub key: Vec<String>,
    /// The flags that may change which programs and directories the compiler uses.
    pub toolchain_flags: Vec<String>,
    /// The arguments without those that name the action and the outputs. nvcc has none.
    pub preprocessor_args: Vec<String>,
    pub include_dirs: Vec<(DirKind, String)>,
    /// The values of `-include` and `-imacros`.
    pub forced_includes: Vec<String>,
    pub prefix_maps: PrefixMaps,
    pub recorded_paths: RecordedPaths,
    /// Whether the last of gcc's `-g` flags asks for debug information.
    has_debug_info: bool,
    pub depfile: Option<DepfileRequest>,
    pub nvcc: NvccOptions,
    /// The files that arguments were read from.
    pub response_files: Vec<String>,
}

/// What only nvcc is told.
#[derive(Debug, Default)]
pub struct NvccOptions {
    /// The value of `-ccbin`.
    pub host_compiler: Option<String>,
    /// nvcc's own `-I` and `-isystem`. The host compiler gets them after those of `-Xcompiler`.
    pub include_dirs: Vec<(DirKind, String)>,
    /// How many architectures it may compile at once, where 0 means one for each core.
    pub threads: Option<u64>,
    pub arch_count: u64,
    /// `--objdir-as-tempdir`.
    pub has_temporaries_beside_object: bool,
}

impl CommandLine {
    pub fn parse(driver: Driver, args: &[String], env: &Env) -> Result<Self> {
        refuse_variables(&UNSAFE_VARIABLES, env)?;
        let mut response_files = ResponseFiles::new(env);
        let mut line = match driver {
            Driver::Gcc => gcc::parse(&response_files.expand_for_gcc(args)?)?,
            Driver::Nvcc => nvcc::parse(args, env, &mut response_files)?,
        };
        line.response_files = response_files.into_names();
        if line.has_debug_info {
            line.record_paths(RecordedPaths::Mapped);
        }

        let dirs = line.include_dirs.iter().chain(&line.nvcc.include_dirs);
        let paths = [&line.source, &line.output].into_iter();
        for path in paths.chain(dirs.map(|(_, dir)| dir)) {
            ensure!(is_plain_path(path), "compilers escape the path {path:?}");
        }
        Ok(line)
    }

    /// Whether the command asks for code that suits this machine's processor.
    pub fn is_native(&self) -> bool {
        self.key.iter().any(|flag| flag.contains("=native"))
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.key.iter().any(|other| other == flag)
    }

    fn record_paths(&mut self, level: RecordedPaths) {
        self.recorded_paths = self.recorded_paths.max(level);
    }

    fn set_source(&mut self, source: &str) -> Result<()> {
        ensure!(self.source.is_empty(), "it has several inputs");
        source.clone_into(&mut self.source);
        Ok(())
    }

    /// Checks that there is a source, and names the object after it if `-o` did not.
    fn complete_paths(&mut self, compiles: bool) -> Result<()> {
        ensure!(compiles, "it does not compile with -c");
        ensure!(!self.source.is_empty(), "it has no source");
        ensure!(self.output != "-", "it writes to standard output");
        if self.output.is_empty() {
            self.output = self.default_output();
        }
        Ok(())
    }

    fn default_output(&self) -> String {
        let name = Path::new(&self.source).file_name().unwrap_or_default();
        Path::new(name).with_extension("o").display().to_string()
    }

    pub fn source_suffix(&self) -> &str {
        let suffix = Path::new(&self.source).extension();
        suffix.and_then(|it| it.to_str()).unwrap_or_default()
    }
}

/// Whether every compiler spells `path` as it is in `__FILE__`, and as `depfile` does in depfiles.
pub fn is_plain_path(path: &str) -> bool {
    !path.contains(|c: char| c.is_control() || "\\\":".contains(c))
}

fn refuse_variables(names: &[&str], env: &Env) -> Result<()> {
    match env.iter().find(|(name, _)| names.contains(name)) {
        Some((name, _)) => bail!("{name} is set"),
        None => Ok(()),
    }
}

/// The word after `option`.
fn value_after<'a>(option: &str, words: &mut impl Iterator<Item = &'a String>) -> Result<&'a str> {
    let value = words.next().filter(|value| !value.is_empty());
    Ok(value.with_context(|| format!("{option} has no value"))?)
}
