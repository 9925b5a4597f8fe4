//! Generators and build tools.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::origin::with_passed_over;
use super::prefix::{entries, library_candidates, prefix_of, real, shared_library};
use super::search_path::is_executable;
use super::{Detector, LooseVersion, Origin, PassedOver, Python, Tool, not_found, this_machine};
use crate::sys::error::failure;
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;

const GRPCIO_TOOLS_MODULE: &str = "grpc_tools.protoc";

/// A generator or build tool. It runs on this machine, whatever the platform.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Program {
    Swig,
    Protoc,
    /// protoc's plug-in for gRPC's services in C++.
    GrpcCppPlugin,
    /// The same for Python, or else the protoc of grpcio-tools, which has it built in.
    GrpcPythonPlugin,
    Cython,
    CMake,
    Ninja,
    PkgConfig,
}

/// What a program is called in each place that it can come from.
struct ProgramNames {
    command: &'static str,
    /// The variable that overrides the search.
    variable: &'static str,
    /// The real program in a distribution from PyPI, below site-packages.
    paths_in_wheel: &'static [&'static str],
    debian_package: &'static str,
    pypi_distribution: &'static str,
}

impl Program {
    pub const ALL: [Self; 8] = [
        Self::Cython,
        Self::Swig,
        Self::Protoc,
        Self::GrpcCppPlugin,
        Self::GrpcPythonPlugin,
        Self::CMake,
        Self::Ninja,
        Self::PkgConfig,
    ];

    /// Whether a distribution on PyPI, by its normalised name, supplies one of these programs.
    pub fn is_supplied_by(distribution: &str) -> bool {
        Self::ALL
            .iter()
            .any(|program| program.names().pypi_distribution == distribution)
    }

    pub fn name(self) -> &'static str {
        self.names().command
    }

    fn names(self) -> ProgramNames {
        match self {
            Self::Swig => ProgramNames {
                command: "swig",
                variable: "SWIG",
                paths_in_wheel: &["swig/data/bin/swig"],
                debian_package: "swig",
                pypi_distribution: "swig",
            },
            Self::Protoc => ProgramNames {
                command: "protoc",
                variable: "PROTOC",
                paths_in_wheel: &[],
                debian_package: "protobuf-compiler",
                pypi_distribution: "grpcio-tools",
            },
            Self::GrpcCppPlugin => ProgramNames {
                command: "grpc_cpp_plugin",
                variable: "GRPC_CPP_PLUGIN",
                paths_in_wheel: &[],
                debian_package: "protobuf-compiler-grpc",
                pypi_distribution: "",
            },
            Self::GrpcPythonPlugin => ProgramNames {
                command: "grpc_python_plugin",
                variable: "GRPC_PYTHON_PLUGIN",
                paths_in_wheel: &[],
                debian_package: "protobuf-compiler-grpc",
                pypi_distribution: "grpcio-tools",
            },
            // Cython is only ever run as a module of the interpreter.
            Self::Cython => ProgramNames {
                command: "cython",
                variable: "",
                paths_in_wheel: &[],
                debian_package: "",
                pypi_distribution: "cython",
            },
            Self::CMake => ProgramNames {
                command: "cmake",
                variable: "CMAKE",
                paths_in_wheel: &["cmake/data/bin/cmake"],
                debian_package: "cmake",
                pypi_distribution: "cmake",
            },
            Self::Ninja => ProgramNames {
                command: "ninja",
                variable: "NINJA",
                paths_in_wheel: &["ninja/data/bin/ninja", "bin/ninja"],
                debian_package: "ninja-build",
                pypi_distribution: "ninja",
            },
            Self::PkgConfig => ProgramNames {
                command: "pkg-config",
                variable: "PKG_CONFIG",
                paths_in_wheel: &["pkgconf/.bin/pkgconf"],
                debian_package: "pkg-config",
                pypi_distribution: "pkgconf",
            },
        }
    }

    fn version_flag(self) -> &'static str {
        match self {
            Self::Swig => "-version",
            _ => "--version",
        }
    }
}

impl Detector {
    pub fn program(&self, program: Program, python: &Python) -> Result<Arc<Tool>> {
        self.cached_for_run((program, python.interpreter.identity()), || match program {
            Program::Cython => self.cython(python),
            _ => self.native_program(program, python),
        })
    }

    /// The program that its variable names, else the first candidate that runs.
    fn native_program(&self, program: Program, python: &Python) -> Result<Tool> {
        let names = program.names();
        if let Some(tool) = self.command_in(names.variable)? {
            return self.describe_program(program, tool, names.variable);
        }
        let site_dirs = &python.interpreter.site_dirs;
        let has_grpcio_tools = || site_dirs.find("grpc_tools/protoc.py").is_some();
        if program == Program::GrpcPythonPlugin && has_grpcio_tools() {
            return self.grpcio_tools(python);
        }

        let mut passed_over = Vec::new();
        for (path, reason) in self.program_candidates(&names, python) {
            match self.describe_program(program, Tool::at(&path), reason) {
                Ok(mut tool) => {
                    tool.origin.passed_over = passed_over;
                    return Ok(tool);
                }
                Err(error) => passed_over.push(PassedOver {
                    path,
                    why: format!("{error:#}"),
                }),
            }
        }

        if program == Program::Protoc && has_grpcio_tools() {
            return self.grpc_protoc(python);
        }
        Err(no_program(program, &passed_over))
    }

    /// The files that may be a program, best first, each with what led to it. The list is lazy,
    /// since a shim on `PATH` costs a process.
    fn program_candidates(
        &self,
        names: &ProgramNames,
        python: &Python,
    ) -> impl Iterator<Item = (PathBuf, &'static str)> {
        let interpreter = &python.interpreter;
        let installed = names
            .paths_in_wheel
            .iter()
            .filter_map(|file| interpreter.site_dirs.find(file))
            .map(|path| (path, "installed for this Python"));
        let on_path = self.all_on_path(names.command).map(|path| (path, "PATH"));
        let beside_python = Some(interpreter.executable.with_file_name(names.command))
            .filter(|path| is_executable(path))
            .map(|path| (path, "beside this Python"));
        installed.chain(on_path).chain(beside_python)
    }

    /// Completes `tool` with its version, and the variables and files that go with it.
    fn describe_program(&self, program: Program, mut tool: Tool, reason: &str) -> Result<Tool> {
        let prefix = prefix_of(&tool.path);
        if program == Program::Swig
            && let Some(dir) = self.swig_library(&prefix)
        {
            tool.env.push(("SWIG_LIB".into(), dir));
        }
        if program == Program::Protoc {
            tool.files.extend(libraries_in(&prefix, "protoc"));
        }
        if matches!(program, Program::GrpcCppPlugin | Program::GrpcPythonPlugin) {
            return describe_plugin(tool, &prefix, reason);
        }

        tool.version = self.cached_on_disk(("version", tool.argv()), &[], |watched| {
            watched.watch_program(&tool.path);
            watched.watch_all(&tool.files);
            // With arguments, the program may only be a launcher for the real one.
            if !tool.args.is_empty() {
                watched.do_not_cache();
            }
            self.ask_version(&tool, program.version_flag())
        })?;
        tool.origin = Origin::new(reason);
        Ok(tool)
    }

    /// The value of `SWIG_LIB` for the SWIG that is installed in `prefix`, if it needs one.
    fn swig_library(&self, prefix: &Path) -> Option<String> {
        if prefix.ends_with("swig/data") {
            // The wheel's program has the wrong place for its library compiled in.
            let dir = entries(&prefix.join("share/swig"))
                .pop()
                .unwrap_or_default();
            Some(dir.to_string_lossy().into_owned())
        } else {
            self.env.get("SWIG_LIB").map(str::to_owned)
        }
    }

    fn ask_version(&self, tool: &Tool, flag: &str) -> Result<LooseVersion> {
        let printed = stdout_of(tool.command(&self.env).arg(flag))?;
        LooseVersion::find(&printed)
            .with_context(|| format!("`{} {flag}` prints no version", tool.path.display()))
    }

    /// Cython, whose files are its modules. RECORD would not do in their place: it differs between
    /// two installs of one release.
    fn cython(&self, python: &Python) -> Result<Tool> {
        let package = self.importable_package(&python.interpreter, "Cython")?;
        let dirs = ["", "Compiler", "Plex", "Utility"].map(|name| package.dir.join(name));
        Ok(Tool {
            version: package.version,
            files: dirs.iter().flat_map(|dir| module_files(dir)).collect(),
            ..module_tool(python, "cython")
        })
    }

    /// The protoc inside grpcio-tools, with the version of that distribution.
    fn grpcio_tools(&self, python: &Python) -> Result<Tool> {
        let package = self.importable_package(&python.interpreter, "grpc_tools")?;
        let site_dirs = &python.interpreter.site_dirs;
        let version = site_dirs.installed_version("grpcio-tools");
        Ok(Tool {
            files: module_files(&package.dir),
            include_dirs: vec![package.dir.join("_proto")],
            version: LooseVersion::new(&version.unwrap_or_default()),
            ..module_tool(python, GRPCIO_TOOLS_MODULE)
        })
    }

    /// The same as a protoc, with protoc's version. It generates only Python code.
    fn grpc_protoc(&self, python: &Python) -> Result<Tool> {
        let tool = self.grpcio_tools(python)?;
        let version = self.cached_for_interpreter(&python.interpreter, "grpc_tools", |_| {
            self.ask_version(&tool, "--version")
        })?;
        Ok(Tool { version, ..tool })
    }
}

impl Tool {
    /// Whether this is the protoc inside grpcio-tools.
    pub fn is_grpcio_tools(&self) -> bool {
        self.args == ["-m", GRPCIO_TOOLS_MODULE]
    }
}

/// Completes one of protoc's plug-ins, which is installed in `prefix`. It has no version to ask for:
/// it only answers protoc.
fn describe_plugin(mut tool: Tool, prefix: &Path, reason: &str) -> Result<Tool> {
    if !tool.args.is_empty() {
        return Err(failure(
            format!("{reason} has arguments, and protoc cannot pass any to a plug-in"),
            format!("set {reason} to the program alone, or to a script that runs it"),
        ));
    }
    for library in ["grpc_plugin_support", "protoc"] {
        tool.files.extend(libraries_in(prefix, library));
    }
    tool.origin = Origin::new(reason);
    Ok(tool)
}

fn no_program(program: Program, passed_over: &[PassedOver]) -> anyhow::Error {
    let ProgramNames {
        command,
        variable,
        debian_package,
        pypi_distribution,
        ..
    } = program.names();
    let caveat = match program {
        Program::Protoc => " (for Python code only)",
        _ => "",
    };
    let install = format!("install it ({debian_package} on Debian and Ubuntu)");
    let remedy = if pypi_distribution.is_empty() {
        format!("{install}, or set {variable}")
    } else {
        format!(
            "{install}, set {variable}, \
             or add {pypi_distribution}{caveat} to [build-system].requires and pass --fetch"
        )
    };
    not_found(command, with_passed_over(&remedy, passed_over))
}

/// The files in one directory of a Python package, told from subdirectories by their extensions.
fn module_files(dir: &Path) -> Vec<PathBuf> {
    let mut files = entries(dir);
    files.retain(|path| path.extension().is_some());
    files
}

/// The tool that runs `python -m module`.
fn module_tool(python: &Python, module: &str) -> Tool {
    let mut env = python.interpreter.env.clone();
    // The project's own modules must not shadow those that the tool imports.
    env.push(("PYTHONSAFEPATH".into(), "1".into()));
    Tool {
        args: vec!["-m".into(), module.into()],
        env,
        origin: Origin::new("installed for this Python"),
        ..Tool::at(&python.interpreter.executable)
    }
}

/// The shared libraries called `name` in `prefix`. A Linux distribution's protoc and its plug-ins are
/// only a few lines around such libraries.
fn libraries_in(prefix: &Path, name: &str) -> Vec<PathBuf> {
    let dirs = library_candidates(prefix, this_machine());
    unique(
        dirs.iter()
            .filter_map(|dir| shared_library(dir, name))
            .map(|file| real(&file)),
    )
}
