//! Gets the flags out of an MPI compiler wrapper. Each implementation has its own option for that.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::detect::compiler::describe::include_path;
use crate::detect::prefix::{prefix_of, text_of};
use crate::detect::{CompilerKind, Dependency, Detector, Tool};
use crate::sys::error::failure;
use crate::sys::process::{output_of, stdout_of};
use crate::sys::watched::{Watched, is_script};

/// The starts of the names of variables that change what a wrapper adds.
const VARIABLES: [&str; 5] = ["OMPI_", "OPAL_", "MPICH_", "MPICC_", "I_MPI_"];

/// The remedy that needs no wrapper.
pub(super) const GIVE_FLAGS: &str = "give the flags in MPI_CFLAGS and MPI_LDFLAGS";

/// What `-v` shows of a compiler or wrapper that builds a program.
struct VerboseBuild {
    include_dirs: Vec<PathBuf>,
    /// The macros that were defined, then the libraries that were linked and their directories.
    flags: Vec<String>,
}

impl Detector {
    /// The flags that a wrapper adds to those of the compiler.
    pub(super) fn mpi_wrapper_flags(&self, wrapper: &Tool) -> Result<Dependency> {
        self.cached_on_disk(("mpi", wrapper.argv()), &VARIABLES, |watched| {
            self.probe_wrapper(wrapper, watched)
        })
    }

    fn probe_wrapper(&self, wrapper: &Tool, watched: &mut Watched) -> Result<Dependency> {
        if is_script(&wrapper.path) && text_of(&wrapper.path).contains("MPICH_CC") {
            // Unlike other scripts, MPICH's can be cached: it holds all its settings.
            watched.watch(&wrapper.path);
        } else {
            watched.watch_program(&wrapper.path);
        }

        if let Some(found) = self.ask_separately(wrapper, "--showme:compile", "--showme:link") {
            watch_open_mpi_settings(wrapper, watched);
            return Ok(found);
        }
        if let Some(found) = self.ask_as_mpich(wrapper) {
            return Ok(found);
        }

        // From here on, the answer depends on which environment modules are loaded.
        watched.do_not_cache();
        let cray = self.ask_separately(
            wrapper,
            "--cray-print-opts=cflags",
            "--cray-print-opts=libs",
        );
        if let Some(found) = cray {
            return Ok(found);
        }
        self.compare_with_plain_compiler(wrapper).map_err(|error| {
            let path = wrapper.path.display();
            failure(
                format!("{path} does not reveal MPI's flags: {error:#}"),
                GIVE_FLAGS,
            )
        })
    }

    /// The flags of a wrapper that has one option for those of a compile and one for a link.
    fn ask_separately(
        &self,
        wrapper: &Tool,
        compile_option: &str,
        link_option: &str,
    ) -> Option<Dependency> {
        let link_flags = self.ask_for_link(wrapper, link_option)?;
        let compile_flags = self
            .ask_wrapper(wrapper, compile_option)
            .unwrap_or_default();
        Some(Dependency::from_flags(&compile_flags, &link_flags))
    }

    /// The flags of a wrapper that prints its whole command line.
    fn ask_as_mpich(&self, wrapper: &Tool) -> Option<Dependency> {
        let command_line = ["-show", "-link-info"]
            .into_iter()
            .find_map(|option| self.ask_for_link(wrapper, option))?;
        let flags: Vec<_> = command_line
            .into_iter()
            .skip_while(|word| !word.starts_with('-'))
            .collect();

        let mut found = Dependency::default();
        found.add_mixed_flags(&flags);
        Some(found)
    }

    /// The words that a wrapper prints for `option`, if they link a library. Success alone proves
    /// nothing: some wrappers ignore what they do not know, or pass it to the compiler.
    fn ask_for_link(&self, wrapper: &Tool, option: &str) -> Option<Vec<String>> {
        let is_library = |word: &String| word.starts_with("-l") || word.contains("/libmpi");
        self.ask_wrapper(wrapper, option)
            .filter(|words| words.iter().any(is_library))
    }

    fn ask_wrapper(&self, wrapper: &Tool, option: &str) -> Option<Vec<String>> {
        let printed = stdout_of(wrapper.command(&self.env).arg(option)).ok()?;
        shlex::split(&printed)
    }

    /// Builds a program with the wrapper and with the C compiler, and takes the difference.
    fn compare_with_plain_compiler(&self, wrapper: &Tool) -> Result<Dependency> {
        let scratch = tempfile::tempdir()?;
        fs_err::write(
            scratch.path().join("probe.c"),
            "int main(void) { return 0; }\n",
        )?;
        let compiler = self.compiler(CompilerKind::C)?;
        let plain = self.build_verbosely(&compiler.tool, scratch.path())?;
        let VerboseBuild {
            mut include_dirs,
            mut flags,
        } = self.build_verbosely(wrapper, scratch.path())?;

        include_dirs.retain(|dir| !plain.include_dirs.contains(dir));
        flags.retain(|flag| !plain.flags.contains(flag));
        let mut found = Dependency {
            include_dirs,
            ..Dependency::default()
        };
        found.add_mixed_flags(&flags);
        ensure!(
            !found.link_args.is_empty(),
            "it links no more than a plain compiler does"
        );
        Ok(found)
    }

    /// Builds the `probe.c` in `dir`.
    fn build_verbosely(&self, tool: &Tool, dir: &Path) -> Result<VerboseBuild> {
        let mut command = tool.command(&self.env);
        command
            .env("LC_ALL", "C")
            .current_dir(dir)
            .args(["-v", "probe.c"]);
        let output = output_of(&mut command)?;
        let log = String::from_utf8_lossy(&output.stderr);

        let mut flags = define_flags(&last_command_with(&log, "cc1 "));
        flags.extend(library_flags(&last_command_with(&log, " -l")));
        Ok(VerboseBuild {
            include_dirs: include_path(&log),
            flags,
        })
    }
}

/// Open MPI's wrapper is a program that reads its flags from a file.
fn watch_open_mpi_settings(wrapper: &Tool, watched: &mut Watched) {
    let settings = prefix_of(&wrapper.path).join("share/openmpi/mpicc-wrapper-data.txt");
    if settings.is_file() {
        watched.watch(settings);
    } else {
        watched.do_not_cache();
    }
}

/// The words of the last command that contains `marker`. In a `-v` log, commands are indented.
fn last_command_with(log: &str, marker: &str) -> Vec<String> {
    log.lines()
        .rfind(|line| line.starts_with(' ') && line.contains(marker))
        .and_then(shlex::split)
        .unwrap_or_default()
}

/// The macros on the command line of the compiler proper, as flags for the driver.
fn define_flags(words: &[String]) -> Vec<String> {
    words
        .windows(2)
        .filter(|pair| pair[0] == "-D")
        .map(|pair| format!("-D{}", pair[1]))
        .collect()
}

/// The libraries and their directories on the linker's command line, as flags for the driver.
fn library_flags(words: &[String]) -> Vec<String> {
    let mut flags = Vec::new();
    for (previous, word) in words.iter().zip(words.iter().skip(1)) {
        if previous == "-rpath" {
            flags.push(format!("-Wl,-rpath,{word}"));
        } else if word.starts_with("-rpath=") {
            flags.push(format!("-Wl,{word}"));
        } else if word.starts_with("-l") || word.starts_with("-L") {
            flags.push(word.clone());
        }
    }
    flags
}
