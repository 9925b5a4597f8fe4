//! The user's part of CMake's command line: `defines`, `pass-env`, `args`, `CMAKE_ARGS` and flags.
//!
//! It comes last, and so replaces what xbuild sets. The settings that must be merged with xbuild's,
//! or that cannot be obeyed, are taken out of it first.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;

use crate::manifest::{CmakeProject, Flags};
use crate::plan::Planner;
use crate::plan::env_flags::EnvFlags;
use crate::sys::env::Env;
use crate::sys::paths::normalize;

/// The variables that say where `install()` writes.
const PREFIX_VARIABLES: [&str; 2] = ["CMAKE_INSTALL_PREFIX", "CMAKE_STAGING_PREFIX"];

pub(super) struct Overrides {
    pub defines: Vec<(String, String)>,
    /// `args` and then `CMAKE_ARGS`, with each `-D` and its value as one word.
    pub args: Vec<String>,
    /// The environment, with the table's `env`.
    pub env: Env,
    /// For each language, by CMake's name: the table's flags, and then the environment's.
    pub compile_flags: IndexMap<&'static str, Vec<String>>,
    /// Whether `-G` asks for Makefiles.
    pub wants_make: bool,
    pub warnings: Vec<String>,
}

impl Overrides {
    /// Removes every setting of the variable `name`, and returns the value that CMake would take.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let in_defines = self.defines.extract_if(.., |it| bare_name(&it.0) == name);
        let in_defines = in_defines.last().map(|(_, value)| value);
        let in_args = self.args.extract_if(.., |it| value_in(it, name).is_some());
        let in_args = in_args.last();
        let in_args = in_args.as_deref().and_then(|arg| value_in(arg, name));
        in_args.map(str::to_owned).or(in_defines)
    }

    /// Drops an install prefix outside `build_dir`. A relative one starts at CMake's `build_tree`.
    fn confine_prefix(&mut self, build_tree: &Path, build_dir: &Path) {
        for name in PREFIX_VARIABLES {
            let Some(prefix) = self.take(name) else {
                continue;
            };
            let path = normalize(&build_tree.join(&prefix));
            if path.starts_with(build_dir) {
                self.args.push(format!("-D{name}={}", path.display()));
            } else {
                self.warnings.push(format!(
                    "{name}={prefix} is ignored, because CMake installs into the wheel; \
                     `dest` and `scheme` say where"
                ));
            }
        }
    }

    fn read_compile_flags(&mut self, table: &Flags) -> Result<()> {
        let sources = [
            ("C", &table.cflags, ["CPPFLAGS", "CFLAGS"]),
            ("CXX", &table.cxxflags, ["CPPFLAGS", "CXXFLAGS"]),
            ("CUDA", &table.nvccflags, ["CUDAFLAGS", "TORCH_NVCC_FLAGS"]),
        ];
        for (language, in_table, variables) in sources {
            let mut env = EnvFlags::beside(&self.env, in_table);
            let mut flags = in_table.clone();
            for variable in variables {
                flags.extend(env.read(variable)?);
            }
            self.warnings.extend(env.warnings);
            self.compile_flags.insert(language, flags);
        }
        Ok(())
    }

    /// Takes out `-G`, since xbuild has to know the build tool that it drives.
    fn take_generator(&mut self) {
        let chosen = self.args.extract_if(.., |arg| arg.starts_with("-G")).last();
        match chosen.as_deref().map(|arg| &arg["-G".len()..]) {
            None | Some("Ninja") => {}
            Some("Unix Makefiles") => self.wants_make = true,
            Some(other) => self.warnings.push(format!(
                "the CMake generator `{other}` is ignored; xbuild drives `Ninja` and `Unix Makefiles`"
            )),
        }
    }
}

impl Planner<'_> {
    pub(super) fn cmake_overrides(&self, project: &CmakeProject) -> Result<Overrides> {
        let mut env = self.inputs.env.clone();
        for (name, value) in &project.env {
            env = env.with(name, value);
        }
        let mut from_env = with_values_joined(env.words("CMAKE_ARGS")?);
        if self.inputs.debug {
            // conda's variable always asks for Release, and a flag outranks a variable.
            from_env.retain(|arg| value_in(arg, "CMAKE_BUILD_TYPE").is_none());
        }

        let mut overrides = Overrides {
            defines: project.defines.clone().into_iter().collect(),
            args: [with_values_joined(project.args.clone()), from_env].concat(),
            env,
            compile_flags: IndexMap::new(),
            wants_make: false,
            warnings: Vec::new(),
        };
        overrides.confine_prefix(&project.build_dir, &self.roots.build);
        overrides.take_generator();
        overrides.read_compile_flags(&project.flags)?;
        Ok(overrides)
    }
}

/// `args` with `-D`, `-G` and `--install-prefix` each in a single spelling of one word.
fn with_values_joined(args: Vec<String>) -> Vec<String> {
    const SET_PREFIX: &str = "-DCMAKE_INSTALL_PREFIX=";
    let mut joined = Vec::new();
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        joined.push(match arg.as_str() {
            "-D" | "-G" => format!("{arg}{}", args.next().unwrap_or_default()),
            "--install-prefix" => format!("{SET_PREFIX}{}", args.next().unwrap_or_default()),
            _ => match arg.strip_prefix("--install-prefix=") {
                Some(prefix) => format!("{SET_PREFIX}{prefix}"),
                None => arg,
            },
        });
    }
    joined
}

/// The value that the argument `arg` gives to the variable `name`, if it sets that.
fn value_in<'a>(arg: &'a str, name: &str) -> Option<&'a str> {
    let (written, value) = arg.strip_prefix("-D")?.split_once('=')?;
    (bare_name(written) == name).then_some(value)
}

/// A variable's name without its type, as in `NAME:PATH`.
fn bare_name(written: &str) -> &str {
    written.split_once(':').map_or(written, |(name, _)| name)
}
