//! How a command starts: which program, under which emulator, and with which search paths.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::UsedTables;
use crate::detect::{CompilerKind, Tool, system_library_dirs, this_machine};
use crate::manifest::{BuildTargetKind, CustomCommand};
use crate::plan::{JOBS_DIR, Planner, unique};
use crate::sys::error::failure;
use crate::target::Os;

/// `sitecustomize.py` learns of the staged tree from this variable.
const STAGED_VARIABLE: &str = "XBUILD_STAGED_DIR";
const IMPORT_HOOK: &str = include_str!("sitecustomize.py");

pub struct Launch {
    /// The emulator and its options, if the program is for another processor.
    pub emulator: Vec<String>,
    pub program: Tool,
    /// Variables that lead to what the command uses.
    pub search_paths: Vec<(String, String)>,
}

/// The file that makes Python import from a staged tree, with its text.
pub fn import_hook(planner: &Planner) -> (PathBuf, String) {
    let file = hook_dir(planner).join("sitecustomize.py");
    (file, IMPORT_HOOK.to_owned())
}

fn hook_dir(planner: &Planner) -> PathBuf {
    planner.roots.build.join(JOBS_DIR).join("python")
}

impl Launch {
    pub fn of(planner: &Planner, command: &CustomCommand, used: &UsedTables) -> Result<Self> {
        let mut executables = used.executables();
        let built = executables.find(|it| *it.name == command.run[0]);
        let mut launch = Self {
            emulator: Vec::new(),
            program: match built {
                Some(executable) => Tool::at(planner.binary_path(executable)),
                None => find_program(planner, command)?,
            },
            search_paths: Vec::new(),
        };
        if command.uses.is_empty() {
            return Ok(launch);
        }

        let mut paths = SearchPaths::of(planner, command, used);
        let platform = planner.inputs.target.platform;
        if platform.os == Os::Linux && platform.arch != this_machine().arch {
            launch
                .emulate(planner, command, used, built.is_some(), &mut paths)
                .map_err(|error| command.place.annotate_error(error))?;
        }
        launch.search_paths = paths.variables(planner, &launch.program)?;
        if used.is_staged {
            let tree = command.staged_dir.display().to_string();
            launch.search_paths.push((STAGED_VARIABLE.to_owned(), tree));
        }
        Ok(launch)
    }

    /// Has qemu run a program that was built for another processor, or a Python that can import
    /// such modules. It cannot reach what another program starts.
    fn emulate(
        &mut self,
        planner: &Planner,
        command: &CustomCommand,
        used: &UsedTables,
        runs_built_program: bool,
        paths: &mut SearchPaths,
    ) -> Result<()> {
        let inputs = planner.inputs;
        let python = inputs.python;
        if self.program.path == python.interpreter.executable && used.is_staged {
            let prefix = inputs.toolchain.emulated_python()?;
            self.program = Tool::at(prefix.join("bin/python3"));
            paths.libraries.push(prefix.join("lib"));
            // The interpreter's packages serve too, as far as they are pure Python.
            let sites = [&python.site_dirs, &python.interpreter.site_dirs];
            let sites = sites.into_iter().flat_map(|it| it.paths());
            paths.modules.extend(sites.map(Path::to_owned));
        } else if !runs_built_program {
            // This machine's programs can still read a library.
            let mut targets = used.build_targets.iter();
            return match targets.find(|it| !matches!(it.kind, BuildTargetKind::Library(_))) {
                None => Ok(()),
                Some(target) => Err(failure(
                    format!(
                        "`{}` is built for {}, and `{}` is a program of this machine",
                        target.name, inputs.target.platform, command.run[0]
                    ),
                    "start `run` with the executable, or for an extension with \
                     `{{ python.executable }}`, which xbuild can emulate; \
                     or leave the command out with `when`",
                )),
            };
        }
        self.emulator = inputs.toolchain.emulator()?;
        // The compiler has its own runtime, which the emulator's root may lack.
        let compiler = inputs.toolchain.compiler(CompilerKind::C)?;
        paths.libraries.extend_from_slice(&compiler.library_dirs);
        Ok(())
    }
}

/// The directories to put before those that the environment has.
struct SearchPaths {
    programs: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
    modules: Vec<PathBuf>,
}

impl SearchPaths {
    fn of(planner: &Planner, command: &CustomCommand, used: &UsedTables) -> Self {
        let executables = used.executables().map(|it| planner.binary_path(it));
        let programs = executables.filter_map(|it| it.parent().map(Path::to_owned));
        let mut modules = Vec::new();
        if used.is_staged {
            modules = vec![hook_dir(planner), command.staged_dir.clone()];
        }
        Self {
            programs: programs.collect(),
            // A binary's own run path reaches these only once the wheel is installed or repaired.
            libraries: planner.plan.library_dirs.clone(),
            modules,
        }
    }

    fn variables(mut self, planner: &Planner, program: &Tool) -> Result<Vec<(String, String)>> {
        let platform = planner.inputs.target.platform;
        // Naming these would put them before a program's own run path.
        let system_dirs = [platform, this_machine()].map(system_library_dirs).concat();
        self.libraries.retain(|dir| !system_dirs.contains(dir));
        let for_libraries = match platform.os {
            Os::Linux => "LD_LIBRARY_PATH",
            Os::Macos => "DYLD_LIBRARY_PATH",
        };

        let mut variables = Vec::new();
        for (name, dirs) in [
            ("PATH", self.programs),
            (for_libraries, self.libraries),
            ("PYTHONPATH", self.modules),
        ] {
            if dirs.is_empty() {
                continue;
            }
            let first = std::env::join_paths(unique(dirs)).map_err(|_| {
                failure(
                    format!("{name} cannot hold a directory that has `:` in its path"),
                    "choose a --build-dir without one",
                )
            })?;
            let of_program = program.env.iter().find(|(known, _)| known == name);
            let rest = of_program.map(|(_, value)| value.as_str());
            let rest = rest.or(planner.inputs.env.get(name));
            let first = first.to_string_lossy();
            let parts = Vec::from_iter([&*first].into_iter().chain(rest));
            variables.push((name.to_owned(), parts.join(":")));
        }
        Ok(variables)
    }
}

/// The program that `command` runs. One in the build directory need not exist yet.
fn find_program(planner: &Planner, command: &CustomCommand) -> Result<Tool> {
    let toolchain = planner.inputs.toolchain;
    let name = &command.run[0];
    let found = if name.contains('/') {
        let path = planner.roots.source.join(name);
        (planner.is_in_build_dir(&path) || planner.is_file(&path)).then(|| Tool::at(path))
    } else {
        let on_path = toolchain.which(name).map(Tool::at);
        on_path.or_else(|| toolchain.named_program(name).ok())
    };
    let Some(mut program) = found else {
        let mut targets = planner.inputs.settings.targets.iter();
        let remedy = if targets.any(|it| *it.name == *name) {
            format!("to run the project's own, add `uses = [\"{name}\"]`")
        } else {
            "install it, or give its path".to_owned()
        };
        let message = format!("cannot find the program `{name}`");
        return Err(failure(command.place.annotate(message), remedy));
    };

    let interpreter = &planner.inputs.python.interpreter;
    if program.path == interpreter.executable && program.env.is_empty() {
        program.env.clone_from(&interpreter.env);
    }
    Ok(program)
}
