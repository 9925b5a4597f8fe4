//! Generators and build tools.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::origin::with_passed_over;
use super::prefix::{entries, library_candidates, prefix_of, real, shared_library};
use super::search_path::is_executable;
use super::{Detector, Origin, PassedOver, Python, Tool, Version, not_found};
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Program {
    Swig,
    Protoc,
    Cython,
    CMake,
    Ninja,
    PkgConfig,
}

struct Description {
    command: &'static str,
    variable: &'static str,
    /// The real program in a distribution from PyPI, below site-packages.
    in_wheel: &'static [&'static str],
    debian: &'static str,
    pypi: &'static str,
}

impl Program {
    pub const ALL: [Self; 6] = [
        Self::Cython,
        Self::Swig,
        Self::Protoc,
        Self::CMake,
        Self::Ninja,
        Self::PkgConfig,
    ];

    /// Whether a distribution on PyPI, by its normalised name, supplies one of these programs.
    pub fn is_supplied_by(distribution: &str) -> bool {
        Self::ALL
            .iter()
            .any(|program| program.description().pypi == distribution)
    }

    pub fn name(self) -> &'static str {
        self.description().command
    }

    fn description(self) -> Description {
        let (command, variable, in_wheel, debian, pypi): (_, _, &[&str], _, _) = match self {
            Self::Swig => ("swig", "SWIG", &["swig/data/bin/swig"], "swig", "swig"),
            Self::Protoc => ("protoc", "PROTOC", &[], "protobuf-compiler", "grpcio-tools"),
            Self::Cython => ("cython", "", &[], "", "cython"),
            Self::CMake => (
                "cmake",
                "CMAKE",
                &["cmake/data/bin/cmake"],
                "cmake",
                "cmake",
            ),
            Self::Ninja => (
                "ninja",
                "NINJA",
                &["ninja/data/bin/ninja", "bin/ninja"],
                "ninja-build",
                "ninja",
            ),
            Self::PkgConfig => (
                "pkg-config",
                "PKG_CONFIG",
                &["pkgconf/.bin/pkgconf"],
                "pkg-config",
                "pkgconf",
            ),
        };
        Description {
            command,
            variable,
            in_wheel,
            debian,
            pypi,
        }
    }
}

impl Detector {
    pub fn program(&self, program: Program, python: &Python) -> Result<Arc<Tool>> {
        self.once((program, python.interpreter.identity()), || match program {
            Program::Cython => self.cython(python),
            _ => self.native_program(program, python),
        })
    }

    fn native_program(&self, program: Program, python: &Python) -> Result<Tool> {
        let Description {
            command,
            variable,
            in_wheel,
            debian,
            pypi,
        } = program.description();
        if let Some((path, args)) = self.command_in(variable)? {
            return self.describe_program(
                program,
                Tool {
                    args,
                    ..Tool::at(path)
                },
                variable,
            );
        }
        let installed = in_wheel
            .iter()
            .filter_map(|file| python.interpreter.site_dirs.find(file));
        let beside = Some(python.interpreter.executable.with_file_name(command))
            .filter(|path| is_executable(path));
        let candidates = installed
            .map(|path| (path, "installed for this Python"))
            .chain(self.all_on_path(command).map(|path| (path, "PATH")))
            .chain(beside.map(|path| (path, "beside this Python")));
        let mut passed_over = Vec::new();
        for (path, reason) in candidates {
            match self.describe_program(program, Tool::at(&path), reason) {
                Ok(tool) => {
                    return Ok(Tool {
                        origin: Origin {
                            reason: reason.into(),
                            passed_over,
                        },
                        ..tool
                    });
                }
                Err(error) => passed_over.push(PassedOver {
                    path,
                    why: format!("{error:#}"),
                }),
            }
        }
        if program == Program::Protoc
            && python
                .interpreter
                .site_dirs
                .find("grpc_tools/protoc.py")
                .is_some()
        {
            return self.grpc_protoc(python);
        }
        let limit = if program == Program::Protoc {
            " (for Python code only)"
        } else {
            ""
        };
        let remedy = format!(
            "install it ({debian} on Debian and Ubuntu), set {variable}, or add {pypi}{limit} to \
             [build-system].requires and pass --fetch"
        );
        Err(not_found(command, with_passed_over(&remedy, &passed_over)))
    }

    fn describe_program(&self, program: Program, mut tool: Tool, reason: &str) -> Result<Tool> {
        let prefix = prefix_of(&tool.path);
        match program {
            // The wheel's program has the wrong place for its library compiled in.
            Program::Swig if prefix.ends_with("swig/data") => {
                let library = entries(&prefix.join("share/swig"))
                    .pop()
                    .unwrap_or_default();
                tool.env
                    .push(("SWIG_LIB".into(), library.to_string_lossy().into_owned()));
            }
            Program::Swig => tool.env.extend(
                self.env
                    .get("SWIG_LIB")
                    .map(|dir| ("SWIG_LIB".into(), dir.into())),
            ),
            Program::Protoc => tool.files.extend(protoc_library(&prefix)),
            _ => {}
        }
        tool.version = self.remembered(("version", tool.argv()), &[], |watched| {
            watched.watch_program(&tool.path);
            watched.watch_all(&tool.files);
            if !tool.args.is_empty() {
                watched.give_up();
            }
            self.ask_version(
                &tool,
                if program == Program::Swig {
                    "-version"
                } else {
                    "--version"
                },
            )
        })?;
        Ok(Tool {
            origin: Origin::new(reason),
            ..tool
        })
    }

    fn ask_version(&self, tool: &Tool, flag: &str) -> Result<Version> {
        let printed = stdout_of(tool.command(&self.env).arg(flag))?;
        Version::find(&printed)
            .with_context(|| format!("`{} {flag}` prints no version", tool.path.display()))
    }

    /// Its identity is its modules. RECORD would not do: it differs between two installs of one release.
    fn cython(&self, python: &Python) -> Result<Tool> {
        let package = self.importable_package(&python.interpreter, "Cython")?;
        let dirs = ["", "Compiler", "Plex", "Utility"].map(|name| package.dir.join(name));
        let files = dirs
            .iter()
            .flat_map(|dir| entries(dir))
            .filter(|path| path.extension().is_some());
        Ok(Tool {
            version: package.version,
            files: files.collect(),
            ..module_tool(python, "cython")
        })
    }

    fn grpc_protoc(&self, python: &Python) -> Result<Tool> {
        let package = self.importable_package(&python.interpreter, "grpc_tools")?;
        let files = entries(&package.dir)
            .into_iter()
            .filter(|path| path.extension().is_some())
            .collect();
        let tool = Tool {
            files,
            include_dirs: vec![package.dir.join("_proto")],
            ..module_tool(python, "grpc_tools.protoc")
        };
        let version = self.remembered_of(&python.interpreter, "grpc_tools", |_| {
            self.ask_version(&tool, "--version")
        })?;
        Ok(Tool { version, ..tool })
    }
}

fn module_tool(python: &Python, module: &str) -> Tool {
    // The project's own modules must not shadow those that the tool imports.
    let env = python
        .interpreter
        .env
        .iter()
        .cloned()
        .chain([("PYTHONSAFEPATH".into(), "1".into())])
        .collect();
    let origin = Origin::new("installed for this Python");
    Tool {
        args: vec!["-m".into(), module.into()],
        env,
        origin,
        ..Tool::at(&python.interpreter.executable)
    }
}

/// A distribution's protoc is a few lines around libprotoc.
fn protoc_library(prefix: &Path) -> Vec<PathBuf> {
    let dirs = library_candidates(prefix, super::this_machine());
    unique(
        dirs.iter()
            .filter_map(|dir| shared_library(dir, "protoc"))
            .map(|file| real(&file)),
    )
}
