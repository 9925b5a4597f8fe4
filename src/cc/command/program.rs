//! The programs at the start of a command: any launchers, and then the compiler.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::detect::{callable_nvcc, file_name};
use crate::plan::Launcher;
use crate::sys::env::Env;
use crate::sys::watched::is_script;

const LAUNCHERS: [&str; 4] = ["ccache", "sccache", "distcc", "icecc"];

/// The words that mark a file name as gcc's or clang's, as in `aarch64-linux-gnu-g++-12`.
const GCC_NAMES: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];

/// Whose command line a compiler takes. clang takes gcc's.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub enum Driver {
    Gcc,
    Nvcc,
}

/// A compiler, and what it is run through.
pub struct Program {
    pub driver: Driver,
    /// The compiler itself, absolute.
    pub path: PathBuf,
    /// The file names of the launchers.
    pub launchers: Vec<String>,
}

impl Program {
    /// Reads the start of a command. Returns the program, `env` with the variables that a leading
    /// `env NAME=value` sets, and the position of the compiler's word.
    pub fn at_start_of(words: &[String], env: &Env) -> Result<(Self, Env, usize)> {
        let mut env = env.clone();
        let mut launchers = Vec::new();
        let mut takes_variables = false;
        for (position, word) in words.iter().enumerate() {
            if takes_variables && let Some((name, value)) = word.split_once('=') {
                env = env.with(name, value);
                continue;
            }
            let name = file_name(Path::new(word)).to_string();
            takes_variables = name == "env";
            if LAUNCHERS.contains(&name.as_str()) {
                launchers.push(name);
            } else if !takes_variables {
                let mut program = Self::named(word, &env)?;
                program.launchers.splice(0..0, launchers);
                return Ok((program, env, position));
            }
        }
        bail!("it names no compiler")
    }

    /// The compiler that `word` starts. A launcher may stand in for it under its name, as in
    /// `/usr/lib/ccache`, and then runs the next program of that name on `PATH`.
    pub fn named(word: &str, env: &Env) -> Result<Self> {
        let name = file_name(Path::new(word)).to_string();
        let given = word.contains('/').then(|| env.cwd().join(word));
        let on_path = env.paths("PATH").into_iter().map(|dir| dir.join(&name));

        let mut launchers = Vec::new();
        for path in given.into_iter().chain(on_path) {
            if !is_executable(&path) {
                ensure!(
                    !word.contains('/') || !launchers.is_empty(),
                    "{word} was not found"
                );
                continue;
            }
            let real_name = file_name(&path.canonicalize()?).to_string();
            if LAUNCHERS.contains(&real_name.as_str()) {
                launchers.push(real_name);
                continue;
            }

            // A wrapper, such as mpicc, may add any flag.
            let driver = driver_of(&real_name)
                .with_context(|| format!("{word} is not gcc, clang or nvcc"))?;
            let path = match driver {
                Driver::Gcc => path,
                Driver::Nvcc if is_script(&path) => callable_nvcc(&path),
                Driver::Nvcc => path,
            };
            ensure!(
                !is_script(&path),
                "{word} is a script, which may do anything"
            );
            return Ok(Self {
                driver,
                path,
                launchers,
            });
        }
        bail!("{word} was not found")
    }

    /// The variables without which a launcher could answer with a stale object.
    pub fn launcher_variables(&self) -> Vec<(String, String)> {
        let words = self.launchers.clone();
        match self.driver {
            Driver::Gcc => Launcher::for_compiler(words).env,
            Driver::Nvcc => Launcher::for_nvcc(words).env,
        }
    }

    /// Whether a launcher may hand the work to another machine.
    pub fn may_compile_elsewhere(&self) -> bool {
        self.launchers
            .iter()
            .any(|name| name == "distcc" || name == "icecc")
    }

    /// Whether a launcher may miss a header that starts to hide another, whatever it is told.
    pub fn launcher_goes_by_depfile(&self) -> bool {
        self.driver == Driver::Nvcc && self.launchers.iter().any(|name| name == "ccache")
    }
}

fn driver_of(file_name: &str) -> Option<Driver> {
    if file_name == "nvcc" {
        return Some(Driver::Nvcc);
    }
    let is_version = |part: &&str| part.starts_with(|c: char| c.is_ascii_digit());
    let last_word = file_name.rsplit('-').find(|part| !is_version(part))?;
    GCC_NAMES.contains(&last_word).then_some(Driver::Gcc)
}

fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata()
        .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compilers_are_known_by_their_last_word() {
        for name in ["cc", "x86_64-linux-gnu-g++-12", "clang-14", "clang++-18.1"] {
            assert_eq!(driver_of(name), Some(Driver::Gcc), "{name}");
        }
        for name in ["opal_wrapper", "clang-cl", "gcc-ar-12", "zig", "mpicc"] {
            assert_eq!(driver_of(name), None, "{name}");
        }
    }
}
