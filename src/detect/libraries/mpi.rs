//! MPI, through the flags of its compiler wrapper.

use std::path::PathBuf;

use anyhow::Result;

use crate::detect::compiler::describe::include_path;
use crate::detect::prefix::{macro_value, prefix_of, text_of, version_from_macros};
use crate::detect::remember::{Watched, is_script};
use crate::detect::search_path::is_executable;
use crate::detect::{
    CompilerKind, Dependency, Detector, Origin, Python, Tool, Version, is_foreign, not_found,
    system_include_dirs,
};
use crate::sys::error::failure;
use crate::sys::process::{output_of, stdout_of};

const VARIABLES: [&str; 5] = ["OMPI_", "OPAL_", "MPICH_", "MPICC_", "I_MPI_"];
const EXPLICIT: &str = "give the flags in MPI_CFLAGS and MPI_LDFLAGS";

impl Detector {
    pub(super) fn mpi(&self, python: &Python) -> Result<Dependency> {
        let (compile, link) = (
            self.env.words(&self.variable_in_effect("MPI_CFLAGS"))?,
            self.env.words(&self.variable_in_effect("MPI_LDFLAGS"))?,
        );
        let mut mpi = if compile.is_empty() && link.is_empty() {
            let wrapper = self.mpi_wrapper(python)?;
            let found = self.remembered(("mpi", wrapper.argv()), &VARIABLES, |watched| {
                self.query_wrapper(&wrapper, watched)
            })?;
            Dependency {
                root: prefix_of(&wrapper.path),
                origin: wrapper.origin,
                ..found
            }
        } else {
            Dependency {
                origin: Origin::new("MPI_CFLAGS and MPI_LDFLAGS"),
                ..from_flags(&compile, &link)
            }
        };
        let dirs = mpi
            .include_dirs
            .iter()
            .cloned()
            .chain(self.env.paths("CPATH"))
            .chain(system_include_dirs(self.platform));
        let header = dirs.map(|dir| dir.join("mpi.h")).find(|file| file.is_file()).ok_or_else(|| {
            not_found(
                format!("mpi.h ({})", mpi.origin.reason),
                "install MPI's development package (libopenmpi-dev or libmpich-dev on Debian and Ubuntu)",
            )
        })?;
        let header = text_of(&header);
        let open_mpi = version_from_macros(
            &header,
            [
                "OMPI_MAJOR_VERSION",
                "OMPI_MINOR_VERSION",
                "OMPI_RELEASE_VERSION",
            ],
        );
        let other = || {
            ["I_MPI_VERSION", "MPICH_VERSION", "MPI_VERSION"]
                .iter()
                .find_map(|name| macro_value(&header, name))
        };
        mpi.version = open_mpi
            .or_else(|| other().map(Version::new))
            .unwrap_or_default();
        // The C++ bindings left the standard with MPI 3. Their headers would need a library that the C wrapper omits.
        mpi.compile_flags
            .extend(["-DOMPI_SKIP_MPICXX=1", "-DMPICH_SKIP_MPICXX=1"].map(String::from));
        mpi.add_runtime_dirs_of_libraries(self.platform);
        Ok(mpi)
    }

    fn mpi_wrapper(&self, python: &Python) -> Result<Tool> {
        if let Some((path, args)) = self.command_in(&self.variable_in_effect("MPICC"))? {
            return Ok(Tool {
                args,
                origin: Origin::new("MPICC"),
                ..Tool::at(path)
            });
        }
        if is_foreign(self.platform) {
            return Err(not_found(
                self.qualified("MPI"),
                format!(
                    "this machine's mpicc is for its own processor: give that platform's flags in {} and {}",
                    self.platform_variable("MPI_CFLAGS"),
                    self.platform_variable("MPI_LDFLAGS")
                ),
            ));
        }
        // mpi4py 3 records the wrapper that built it. Another MPI could not share a process with that one.
        let settings = python
            .site_dirs
            .find("mpi4py/mpi.cfg")
            .map(|file| text_of(&file))
            .unwrap_or_default();
        let recorded = settings
            .lines()
            .find_map(|line| line.strip_prefix("mpicc")?.trim_start().strip_prefix('='));
        let prefixes = [
            vec![python.prefix.clone()],
            self.env.paths("CMAKE_PREFIX_PATH"),
        ]
        .concat();
        let candidates = [
            (
                recorded.and_then(|path| self.locate(path.trim())),
                "which built mpi4py",
            ),
            (self.locate("mpicc"), "on PATH"),
            (
                prefixes
                    .iter()
                    .map(|prefix| prefix.join("bin/mpicc"))
                    .find(|path| is_executable(path)),
                "in a prefix",
            ),
            (
                self.env
                    .get("CRAYPE_VERSION")
                    .and_then(|_| self.locate("cc")),
                "Cray's compiler",
            ),
        ];
        let (path, reason) = candidates
            .into_iter()
            .find_map(|(path, reason)| Some((path?, reason)))
            .ok_or_else(|| {
                let install = "install it (libopenmpi-dev or libmpich-dev on Debian and Ubuntu)";
                not_found(
                    "MPI",
                    format!("{install}, set MPICC to its compiler wrapper, or {EXPLICIT}"),
                )
            })?;
        Ok(Tool {
            origin: Origin::new(format!("{}, {reason}", path.display())),
            ..Tool::at(path)
        })
    }

    fn query_wrapper(&self, wrapper: &Tool, watched: &mut Watched) -> Result<Dependency> {
        let ask = |question: &str| {
            shlex::split(&stdout_of(wrapper.command(&self.env).arg(question)).ok()?)
        };
        // Some wrappers pass what they do not know to the compiler, or ignore it.
        let links = |words: &Vec<String>| {
            words
                .iter()
                .any(|word| word.starts_with("-l") || word.contains("/libmpi"))
        };
        // MPICH's script holds all its settings. Open MPI's program reads them from a file.
        match is_script(&wrapper.path) && text_of(&wrapper.path).contains("MPICH_CC") {
            true => watched.watch(&wrapper.path),
            false => watched.watch_program(&wrapper.path),
        }
        if let Some(link) = ask("--showme:link").filter(links) {
            match prefix_of(&wrapper.path).join("share/openmpi/mpicc-wrapper-data.txt") {
                settings if settings.is_file() => watched.watch(settings),
                _ => watched.give_up(),
            }
            return Ok(from_flags(
                &ask("--showme:compile").unwrap_or_default(),
                &link,
            ));
        }
        if let Some(line) = ["-show", "-link-info"]
            .into_iter()
            .find_map(|question| ask(question).filter(links))
        {
            let mut found = Dependency::default();
            found.add_mixed_flags(
                &line[line
                    .iter()
                    .take_while(|word| !word.starts_with('-'))
                    .count()..],
            );
            return Ok(found);
        }
        // From here on, the answer depends on which environment modules are loaded.
        watched.give_up();
        if let Some(link) = ask("--cray-print-opts=libs").filter(links) {
            return Ok(from_flags(
                &ask("--cray-print-opts=cflags").unwrap_or_default(),
                &link,
            ));
        }
        self.watch_wrapper_work(wrapper).map_err(|error| {
            failure(
                format!(
                    "{} does not reveal MPI's flags: {error:#}",
                    wrapper.path.display()
                ),
                EXPLICIT,
            )
        })
    }

    /// Builds a program with the wrapper itself, and takes what it adds to what a plain compiler does.
    fn watch_wrapper_work(&self, wrapper: &Tool) -> Result<Dependency> {
        let scratch = tempfile::tempdir()?;
        fs_err::write(
            scratch.path().join("probe.c"),
            "int main(void) { return 0; }\n",
        )?;
        let observe = |tool: &Tool| -> Result<(Vec<PathBuf>, Vec<String>)> {
            let mut command = tool.command(&self.env);
            let output = output_of(
                command
                    .env("LC_ALL", "C")
                    .current_dir(scratch.path())
                    .args(["-v", "probe.c"]),
            )?;
            let log = String::from_utf8_lossy(&output.stderr);
            let line = |marker: &str| {
                log.lines()
                    .rfind(|line| line.starts_with(' ') && line.contains(marker))
            };
            let words = |marker| line(marker).and_then(shlex::split).unwrap_or_default();
            Ok((
                include_path(&log),
                [defines(&words("cc1 ")), libraries(&words(" -l"))].concat(),
            ))
        };
        let (plain_includes, plain_flags) = observe(&self.compiler(CompilerKind::C)?.tool)?;
        let (includes, flags) = observe(wrapper)?;
        let mut found = Dependency::default();
        found.include_dirs.extend(
            includes
                .into_iter()
                .filter(|dir| !plain_includes.contains(dir)),
        );
        found.add_mixed_flags(
            &flags
                .into_iter()
                .filter(|flag| !plain_flags.contains(flag))
                .collect::<Vec<_>>(),
        );
        anyhow::ensure!(
            !found.link_args.is_empty(),
            "it links no more than a plain compiler does"
        );
        Ok(found)
    }
}

fn from_flags(compile: &[String], link: &[String]) -> Dependency {
    let mut found = Dependency::default();
    found.add_compile_flags(compile);
    found.add_link_flags(link);
    found
}

/// The macros on the command line of the compiler proper.
fn defines(words: &[String]) -> Vec<String> {
    words
        .windows(2)
        .filter(|pair| pair[0] == "-D")
        .map(|pair| format!("-D{}", pair[1]))
        .collect()
}

/// The libraries and their directories on the linker's command line.
fn libraries(words: &[String]) -> Vec<String> {
    let keep = |pair: &[String]| match (pair[0].as_str(), pair[1].as_str()) {
        ("-rpath", dir) => Some(format!("-Wl,-rpath,{dir}")),
        (_, word) if word.starts_with("-rpath=") => Some(format!("-Wl,{word}")),
        (_, word) => (word.starts_with("-l") || word.starts_with("-L")).then(|| word.to_owned()),
    };
    words.windows(2).filter_map(keep).collect()
}
