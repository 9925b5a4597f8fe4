//! From `CC` and `CXX` to a compiler for the platform, its launcher and its binary utilities.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Compiler, CompilerKind};
use crate::detect::prefix::{file_name, real};
use crate::detect::search_path::is_executable;
use crate::detect::{Detector, Origin, Tool, is_foreign, not_found, this_machine};
use crate::sys::error::failure;
use crate::sys::lists::unique;

const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "buildcache"];

impl Detector {
    /// The compiler for the platform. One that builds for another is an error.
    pub fn compiler(&self, kind: CompilerKind) -> Result<Arc<Compiler>> {
        let variable = self.variable_in_effect(kind.variable());
        let compiler = if self.seeks_cross_compiler && self.env.get(&variable).is_none() {
            self.cached_for_run(("cross", kind), || self.cross_compiler(kind))?
        } else {
            self.users_compiler(kind)?
        };
        self.check_platform(&compiler, kind.variable())?;
        Ok(compiler)
    }

    /// The compiler that a variable names, or else the usual one on `PATH`, whatever it builds for.
    pub fn users_compiler(&self, kind: CompilerKind) -> Result<Arc<Compiler>> {
        self.cached_for_run(kind, || {
            if let Some(compiler) =
                self.compiler_in(&self.variable_in_effect(kind.variable()), kind)?
            {
                return Ok(compiler);
            }
            let names = match kind {
                CompilerKind::C => ["cc", "gcc", "clang"],
                CompilerKind::Cxx => ["c++", "g++", "clang++"],
            };
            let found = names
                .into_iter()
                .find_map(|name| Some((self.locate(name)?, name)));
            let Some((path, name)) = found else {
                return Err(not_found(
                    format!("a {} compiler", kind.name().to_uppercase()),
                    format!(
                        "install {} (build-essential on Debian), or set {}",
                        names[1],
                        kind.variable()
                    ),
                ));
            };
            self.compiler_at(&path, &[], kind, &format!("{name} on PATH"))
        })
    }

    /// Whether the environment names compilers for the platform, so that none should be fetched.
    pub fn user_names_compiler(&self) -> bool {
        let kind = CompilerKind::C;
        let variable = self.variable_in_effect(kind.variable());
        let agrees = || {
            self.users_compiler(kind)
                .is_ok_and(|found| found.platform == self.platform)
        };
        variable != kind.variable()
            || self.env.get("CROSS_COMPILE").is_some()
            || (self.env.get(&variable).is_some() && agrees())
    }

    /// The cross compiler that distributions install for the platform.
    fn cross_compiler(&self, kind: CompilerKind) -> Result<Compiler> {
        let name = self.cross_compiler_name(kind)?;
        let Some(path) = self.locate(&name) else {
            // Nothing is fetched while that variable chooses the compiler.
            let fetch = match self.env.get("CROSS_COMPILE") {
                Some(_) => "unset CROSS_COMPILE and pass --fetch",
                None => "pass --fetch",
            };
            return Err(not_found(
                self.qualified(&format!("a {} compiler", kind.name().to_uppercase())),
                format!(
                    "{fetch}, put {name} on PATH, or set {}",
                    self.platform_variable(kind.variable())
                ),
            ));
        };
        self.compiler_at(&path, &[], kind, &format!("{name} on PATH"))
    }

    /// Fails unless a compiler builds for the platform. `variable` is the one that chooses it.
    pub(in crate::detect) fn check_platform(
        &self,
        compiler: &Compiler,
        variable: &str,
    ) -> Result<()> {
        if compiler.platform == self.platform {
            return Ok(());
        }
        let remedy = if self.seeks_cross_compiler {
            let own = self.platform_variable(variable);
            let plain = unique(["CC", variable]).join(" and ");
            format!(
                "name a compiler for {} in {own}, or unset {plain} and pass --fetch",
                self.platform
            )
        } else {
            format!(
                "set {variable} to a compiler for {}. \
                 CC and --python choose the platform, unless --arch does",
                self.platform
            )
        };
        Err(failure(
            format!(
                "{} ({}) builds for {}, but the wheel is for {}",
                compiler.tool.path.display(),
                compiler.tool.origin.reason,
                compiler.platform,
                self.platform
            ),
            remedy,
        ))
    }

    /// The compiler that a variable names, if it is set.
    pub(in crate::detect) fn compiler_in(
        &self,
        variable: &str,
        kind: CompilerKind,
    ) -> Result<Option<Compiler>> {
        let words = self.command_words(variable)?;
        let launcher = self.launcher_in(variable)?;
        let Some((command, args)) = words[launcher.len()..].split_first() else {
            return Ok(None);
        };
        let mut compiler =
            self.compiler_at(&self.locate_for(variable, command)?, args, kind, variable)?;
        if !launcher.is_empty() {
            compiler.launcher = launcher;
        }
        Ok(Some(compiler))
    }

    /// The paths of the launchers that come before the compiler in a variable such as `CC`.
    pub fn launcher_in(&self, variable: &str) -> Result<Vec<String>> {
        let mut words = self.command_words(variable)?;
        // The last word is the compiler, whatever its name.
        words.pop();
        words
            .iter()
            .take_while(|word| LAUNCHERS.contains(&file_name(Path::new(word))))
            .map(|word| {
                Ok(self
                    .locate_for(variable, word)?
                    .to_string_lossy()
                    .into_owned())
            })
            .collect()
    }

    /// The compiler that `path` runs when it is given `args`. `reason` says what led to it.
    pub fn compiler_at(
        &self,
        path: &Path,
        args: &[String],
        kind: CompilerKind,
        reason: &str,
    ) -> Result<Compiler> {
        let masked = self.compiler_behind_launcher(path);
        let (mut compiler, utilities) =
            self.describe_compiler(masked.as_deref().unwrap_or(path), args, kind)?;
        if masked.is_some() {
            compiler
                .launcher
                .push(real(path).to_string_lossy().into_owned());
        }

        // `PATH` is searched anew on each run, so that it need not be part of the cache key.
        let run_by_driver = utilities
            .run_by_driver
            .iter()
            .filter_map(|name| self.locate(name));
        compiler.tool.files.extend(run_by_driver);
        compiler.tool.origin = Origin::new(reason);
        compiler.ar = self.utility(&compiler, "ar", &utilities.ar)?;
        compiler.strip = self.utility(&compiler, "strip", &utilities.strip)?;
        Ok(compiler)
    }

    /// The compiler that `path` stands for if it is a link to a launcher. A `gcc` that leads to
    /// ccache stands for the next `gcc` on `PATH`.
    fn compiler_behind_launcher(&self, path: &Path) -> Option<PathBuf> {
        let is_launcher = |path: &Path| LAUNCHERS.contains(&file_name(&real(path)));
        if !is_launcher(path) {
            return None;
        }
        self.all_on_path(file_name(path))
            .find(|other| !is_launcher(other))
    }

    /// The `ar` or `strip` for a compiler's output. `reported` is what the compiler calls it.
    fn utility(&self, compiler: &Compiler, name: &str, reported: &str) -> Result<Option<Tool>> {
        // Beside --arch, plain `AR` and `STRIP` are for this machine, as conda sets them.
        let variable = if self.seeks_cross_compiler {
            self.platform_variable(&name.to_uppercase())
        } else {
            name.to_uppercase()
        };
        if let Some(tool) = self.command_in(&variable)? {
            return Ok(Some(tool));
        }

        let args = &compiler.tool.args;
        let zig_command = args.iter().position(|word| word == "cc" || word == "c++");
        if let (Some(index), "ar") = (zig_command, name) {
            let args = [&args[..index], &["ar".into()]].concat();
            return Ok(Some(Tool {
                args,
                ..compiler.tool.clone()
            }));
        }

        // The system's binutils read only the objects of its own processor. LLVM's read all.
        let platform = compiler.platform;
        let is_for_platform = !is_foreign(platform)
            || platform.os == this_machine().os
                && (platform.arch == this_machine().arch
                    || reported.contains(platform.arch.name()));
        let llvm = format!("llvm-{name}");
        let beside_compiler = real(&compiler.tool.path).with_file_name(&llvm);
        let path = self
            .locate(reported)
            .filter(|_| is_for_platform)
            .or_else(|| is_executable(&beside_compiler).then_some(beside_compiler))
            .or_else(|| self.locate(&llvm));
        Ok(path.map(Tool::at))
    }
}
