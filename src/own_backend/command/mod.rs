//! `xbuild __compiler`: makes the real command out of one that a backend gave to a wrapper.
//!
//! It adds what the toolchain needs and what keeps the copy's path out of the binaries. `nvcc` has
//! the additions for that compiler.

mod nvcc;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::wrappers::{Event, WrapperSettings};
use crate::manifest::SourceKind;
use crate::plan::backend_job::WrappedCompiler;
use crate::plan::compiler_cache::roots_variable;
use crate::recording::Recorder;
use crate::sys::env::Env;

/// With one of these, a compiler stops before linking.
const STOPS_EARLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];
const STRIPS: [&str; 5] = [
    "-s",
    "-Wl,-s",
    "-Wl,-S",
    "-Wl,--strip-all",
    "-Wl,--strip-debug",
];
const LINKS_SHARED: [&str; 4] = ["-shared", "--shared", "-bundle", "-dynamiclib"];
/// The options in which a directory follows without a blank.
const DIRECTORY_OPTIONS: [&str; 5] = ["-isystem=", "-isystem", "-I", "-L", ""];

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// `--version` and the like.
    Query,
    Compile,
    Link,
}

/// A command that is ready to run.
pub struct WrappedCommand {
    pub words: Vec<String>,
    pub env: Env,
    /// The backend's own arguments.
    args: Vec<String>,
    purpose: Purpose,
    settings: WrapperSettings,
}

impl WrappedCommand {
    /// The command for the wrapper called `name`, whose settings are in `settings_file`.
    pub fn new(settings_file: &Path, name: &str, args: Vec<String>, env: &Env) -> Result<Self> {
        let settings: WrapperSettings = serde_json::from_slice(&fs_err::read(settings_file)?)?;
        let mut args = Vec::from_iter(args.into_iter().map(|arg| for_target(arg, &settings)));
        args.retain(|arg| !(settings.keeps_debug_info && STRIPS.contains(&arg.as_str())));

        let compilers = &settings.compilers;
        let (words, purpose) = match &compilers.nvcc {
            Some(nvcc) if name == "nvcc" => nvcc::command(nvcc, &args, &settings, env),
            _ => {
                let mut known = compilers.c.iter().chain(&compilers.cxx);
                let compiler = known.find(|it| it.names.iter().any(|own| own == name));
                host_command(
                    compiler.context("there is no such compiler")?,
                    &args,
                    &settings,
                )
            }
        };

        // The real compiler may itself be a script that runs `gcc`.
        let mut path = env.paths("PATH");
        path.retain(|dir| !settings.wrapper_dirs.contains(dir));
        let (variable, roots) = roots_variable(&settings.roots)?;
        let env = env.clone().with("PATH", std::env::join_paths(path)?);
        Ok(Self {
            words,
            env: env.with(&variable, roots).without("CCACHE_DISABLE"),
            args,
            purpose,
            settings,
        })
    }

    /// Whether the cache may have its result.
    pub fn compiles(&self) -> bool {
        self.purpose == Purpose::Compile
    }

    /// What runs the command, if the build is being recorded.
    pub fn recorder(&self) -> Result<Option<Recorder<'_>>> {
        let Some(dir) = &self.settings.recording else {
            return Ok(None);
        };
        let recorder = Recorder::open(dir, &self.env)?;
        Ok(Some(recorder.with_roots(self.settings.roots.clone())))
    }

    /// Notes how the command has ended, for the report on the wheel.
    pub fn report(&self, has_succeeded: bool) -> Result<()> {
        let is_shared = self
            .args
            .iter()
            .any(|it| LINKS_SHARED.contains(&it.as_str()));
        let event = match (self.purpose, has_succeeded) {
            (Purpose::Link, true) => Some(Event::Linked {
                is_shared,
                library_dirs: self.library_dirs(),
            }),
            (Purpose::Link, false) if is_shared => {
                value_of("-o", &self.args).map(|it| Event::LinkFailed(self.env.absolute(it)))
            }
            (Purpose::Compile, false) => sources(&self.args)
                .next()
                .map(|it| Event::CompileFailed(self.env.absolute(it))),
            _ => None,
        };
        event.map_or(Ok(()), |it| it.append_to(&self.settings.events_file))
    }

    /// The directories that a link names for libraries, in which repair has to look as well.
    fn library_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = Vec::new();
        let mut previous = "";
        for arg in &self.args {
            match arg.strip_prefix("-L") {
                Some("") => {}
                Some(dir) => dirs.push(self.env.absolute(dir)),
                None if previous == "-L" => dirs.push(self.env.absolute(arg)),
                None if previous != "-o" && !arg.starts_with('-') && arg.contains(".so") => {
                    dirs.extend(self.env.absolute(arg).parent().map(Path::to_owned));
                }
                None => {}
            }
            previous = arg;
        }
        dirs
    }
}

fn host_command(
    compiler: &WrappedCompiler,
    args: &[String],
    settings: &WrapperSettings,
) -> (Vec<String>, Purpose) {
    let purpose = purpose_of(args, &STOPS_EARLY);
    let words = match purpose {
        Purpose::Query => [&compiler.command, args].concat(),
        Purpose::Compile => [
            &compiler.launcher,
            &compiler.command,
            args,
            &prefix_maps(compiler, settings),
            &compiler.compile_flags,
        ]
        .concat(),
        Purpose::Link => [
            &compiler.command,
            &compiler.link_flags,
            args,
            &cuda_search_flags(settings),
            &prefix_maps(compiler, settings),
            &compiler.compile_flags,
        ]
        .concat(),
    };
    (words, purpose)
}

fn purpose_of(args: &[String], stops_early: &[&str]) -> Purpose {
    let has_input = |arg: &String| !arg.starts_with('-') || arg == "-" || arg.starts_with("-Wl,");
    if args.iter().any(|arg| stops_early.contains(&arg.as_str())) {
        Purpose::Compile
    } else if args.iter().any(has_input) {
        Purpose::Link
    } else {
        Purpose::Query
    }
}

fn prefix_maps(compiler: &WrappedCompiler, settings: &WrapperSettings) -> Vec<String> {
    let option = if compiler.maps_file_names {
        "-ffile-prefix-map"
    } else {
        "-fdebug-prefix-map"
    };
    let maps = settings.prefix_maps.iter();
    maps.map(|(dir, shown)| format!("{option}={}={shown}", dir.display()))
        .collect()
}

/// Scripts count on `-lcudart` being found, as it is beside a toolkit of the system's.
fn cuda_search_flags(settings: &WrapperSettings) -> Vec<String> {
    settings
        .cuda_library_dirs
        .iter()
        .map(|dir| format!("-L{}", dir.display()))
        .collect()
}

/// `arg` with a directory of this machine's Python replaced by the target's, where that has it.
fn for_target(arg: String, settings: &WrapperSettings) -> String {
    let replaced = DIRECTORY_OPTIONS.iter().find_map(|option| {
        let path = Path::new(arg.strip_prefix(option)?);
        let mut candidates =
            settings
                .compilers
                .replaced_dirs
                .iter()
                .filter_map(|(own, targets)| {
                    Some(PathBuf::from_iter(
                        targets.iter().chain(path.strip_prefix(own).ok()?),
                    ))
                });
        Some(format!(
            "{option}{}",
            candidates.find(|it| it.exists())?.display()
        ))
    });
    replaced.unwrap_or(arg)
}

fn value_of<'a>(option: &str, args: &'a [String]) -> Option<&'a String> {
    args.iter().skip_while(|arg| *arg != option).nth(1)
}

fn sources(args: &[String]) -> impl Iterator<Item = &String> {
    args.iter()
        .filter(|arg| !arg.starts_with('-') && SourceKind::of(Path::new(arg)).is_some())
}
