//! From `CC` and `CXX` to a compiler, its launcher and its binary utilities.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Compiler, CompilerKind};
use crate::detect::prefix::{file_name, real};
use crate::detect::search_path::is_executable;
use crate::detect::{Detector, Origin, Tool, not_found};
use crate::target::Platform;

const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "buildcache"];

impl Detector {
    pub fn compiler(&self, language: CompilerKind) -> Result<Arc<Compiler>> {
        self.once(language, || {
            if let Some(compiler) = self.compiler_in(language.variable(), language)? {
                return Ok(compiler);
            }
            let names = match language {
                CompilerKind::C => ["cc", "gcc", "clang"],
                CompilerKind::Cxx => ["c++", "g++", "clang++"],
            };
            let (path, name) = names
                .into_iter()
                .find_map(|name| Some((self.locate(name)?, name)))
                .ok_or_else(|| {
                    not_found(
                        format!("a {} compiler", language.name().to_uppercase()),
                        format!(
                            "install {} (build-essential on Debian), or set {}",
                            names[1],
                            language.variable()
                        ),
                    )
                })?;
            self.compiler_at(&path, &[], language, &format!("{name} on PATH"))
        })
    }

    /// The compiler that a variable names, if it is set.
    pub(in crate::detect) fn compiler_in(
        &self,
        variable: &str,
        language: CompilerKind,
    ) -> Result<Option<Compiler>> {
        let words = self.command_words(variable)?;
        let launcher = self.launcher_in(variable)?;
        let Some((command, args)) = words[launcher.len()..].split_first() else {
            return Ok(None);
        };
        let mut compiler = self.compiler_at(
            &self.locate_for(variable, command)?,
            args,
            language,
            variable,
        )?;
        if !launcher.is_empty() {
            compiler.launcher = launcher;
        }
        Ok(Some(compiler))
    }

    /// The launchers that come before the compiler in a variable such as `CC`.
    pub fn launcher_in(&self, variable: &str) -> Result<Vec<String>> {
        let words = self.command_words(variable)?;
        let count = words
            .iter()
            .take_while(|word| LAUNCHERS.contains(&file_name(Path::new(word))))
            .count();
        let located = words[..count.min(words.len().saturating_sub(1))].iter();
        located
            .map(|word| {
                Ok(self
                    .locate_for(variable, word)?
                    .to_string_lossy()
                    .into_owned())
            })
            .collect()
    }

    pub fn compiler_at(
        &self,
        path: &Path,
        args: &[String],
        language: CompilerKind,
        reason: &str,
    ) -> Result<Compiler> {
        let (launcher, path) = self.unmask(path);
        let (mut compiler, utilities) = self.describe_compiler(&path, args, language)?;
        // A bare name is left to `PATH`, which is searched anew each time so that it need not be part of the key.
        compiler.tool.files.extend(
            utilities
                .for_compiling
                .iter()
                .filter_map(|name| self.locate(name)),
        );
        compiler.tool.origin = Origin::new(reason);
        compiler
            .launcher
            .extend(launcher.map(|path| path.to_string_lossy().into_owned()));
        compiler.ar = self.utility(&compiler, "ar", &utilities.ar)?;
        compiler.strip = self.utility(&compiler, "strip", &utilities.strip)?;
        Ok(compiler)
    }

    /// A link named `gcc` that leads to ccache stands for the next `gcc` on `PATH`.
    fn unmask(&self, path: &Path) -> (Option<PathBuf>, PathBuf) {
        let is_masked = |path: &Path| LAUNCHERS.contains(&file_name(&real(path)));
        let behind = is_masked(path).then(|| {
            self.all_on_path(file_name(path))
                .find(|other| !is_masked(other))
        });
        match behind.flatten() {
            Some(compiler) => (Some(real(path)), compiler),
            None => (None, path.to_owned()),
        }
    }

    /// `reported` is what the compiler calls it. The system's own serves only for the system's own target.
    fn utility(&self, compiler: &Compiler, name: &str, reported: &str) -> Result<Option<Tool>> {
        if let Some((path, args)) = self.command_in(&name.to_uppercase())? {
            return Ok(Some(Tool {
                args,
                ..Tool::at(path)
            }));
        }
        let args = &compiler.tool.args;
        let zig_command = args.iter().position(|word| word == "cc" || word == "c++");
        if let (Some(index), "ar") = (zig_command, name) {
            return Ok(Some(Tool {
                args: [&args[..index], &["ar".into()]].concat(),
                ..compiler.tool.clone()
            }));
        }
        let (target, host) = (&compiler.platform, Platform::HOST);
        let is_usable =
            *target == host || (target.os == host.os && reported.contains(target.arch.name()));
        let own = self.locate(reported).filter(|_| is_usable);
        let llvm = format!("llvm-{name}");
        let beside = || {
            Some(real(&compiler.tool.path).with_file_name(&llvm)).filter(|path| is_executable(path))
        };
        Ok(own
            .or_else(beside)
            .or_else(|| self.locate(&llvm))
            .map(Tool::at))
    }
}
