//! Asks a compiler what it is, what it builds for and where it looks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::platform::platform_of;
use super::{Compiler, CompilerFamily, CompilerKind};
use crate::detect::prefix::{macro_value, real, real_dirs, version_from_macros};
use crate::detect::{Detector, LooseVersion, Tool};
use crate::sys::error::failure;
use crate::sys::lists::unique;
use crate::sys::process::{output_of, stdout_of};
use crate::sys::watched::Watched;

/// The variables that change where a compiler looks.
pub(in crate::detect) const VARIABLES: [&str; 8] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SDKROOT",
    "DEVELOPER_DIR",
];

/// The binary utilities that a compiler names. Each is a path, or a name to look up on `PATH`.
#[derive(Serialize, Deserialize)]
pub(super) struct Utilities {
    /// The assembler and the linker.
    pub run_by_driver: Vec<String>,
    pub ar: String,
    pub strip: String,
}

/// What one verbose run of the preprocessor on an empty file shows.
struct Preprocessed {
    family: CompilerFamily,
    version: LooseVersion,
    /// The predefined macros, as `#define` lines.
    macros: String,
    /// What `-v` prints: the triple, the include path and the programs behind the driver.
    log: String,
}

impl Detector {
    pub(super) fn describe_compiler(
        &self,
        path: &Path,
        args: &[String],
        kind: CompilerKind,
    ) -> Result<(Compiler, Utilities)> {
        self.cached_on_disk((path, args, kind), &VARIABLES, |watched| {
            let tool = Tool {
                args: args.to_vec(),
                ..Tool::at(path)
            };
            let compiler = self.probe_compiler(tool, kind, watched)?;
            let utilities = self.utilities_of(&compiler);
            watched.watch_program(path);
            watched.watch_all(&compiler.tool.files);
            // Apple's /usr/bin/cc runs whatever xcode-select has chosen.
            watched.watch("/var/db/xcode_select_link");
            Ok((compiler, utilities))
        })
    }

    fn probe_compiler(
        &self,
        mut tool: Tool,
        kind: CompilerKind,
        watched: &mut Watched,
    ) -> Result<Compiler> {
        let Preprocessed {
            family,
            version,
            macros,
            log,
        } = self.preprocess_nothing(&tool, kind).map_err(|error| {
            failure(
                format!(
                    "{} does not work as a {} compiler: {error:#}",
                    tool.path.display(),
                    kind.name()
                ),
                format!("set {} to gcc or clang", kind.variable()),
            )
        })?;
        let include_dirs = include_path(&log);
        let absent = log
            .lines()
            .filter_map(|line| line.strip_prefix("ignoring nonexistent directory "));
        watched.watch_all(absent.map(|dir| dir.trim_matches('"')));

        let triple = log
            .lines()
            .find_map(|line| line.strip_prefix("Target: "))
            .unwrap_or("an unknown system");
        let Some(platform) = platform_of(&macros, triple, &include_dirs) else {
            return Err(failure(
                format!(
                    "`{}` builds for {triple}, which xbuild makes no wheels for",
                    tool.argv().join(" ")
                ),
                format!(
                    "set {} to a compiler for Linux or macOS, or unset it",
                    kind.variable()
                ),
            ));
        };

        let parts = log.lines().filter_map(part_named_in);
        tool.files = unique(
            tool.files
                .iter()
                .cloned()
                .chain(parts)
                .map(|file| real(&file)),
        );
        tool.version = version;
        Ok(Compiler {
            maps_file_names: self.maps_file_names(&tool, family, kind)?,
            library_dirs: self.library_path(&tool, watched),
            tool,
            launcher: Vec::new(),
            family,
            platform,
            include_dirs,
            compile_flags: Vec::new(),
            link_flags: Vec::new(),
            shared_cxx_runtime: None,
            ar: None,
            strip: None,
        })
    }

    fn preprocess_nothing(&self, tool: &Tool, kind: CompilerKind) -> Result<Preprocessed> {
        let scratch = tempfile::tempdir()?;
        let source = scratch.path().join(match kind {
            CompilerKind::C => "empty.c",
            CompilerKind::Cxx => "empty.cc",
        });
        fs_err::write(&source, "")?;
        let output = output_of(
            tool.command(&self.env)
                .env("LC_ALL", "C")
                .args(["-E", "-dM", "-v"])
                .arg(source),
        )?;
        let macros = String::from_utf8_lossy(&output.stdout).into_owned();

        let defines = |name: &str| macro_value(&macros, name).is_some();
        let family = match (defines("__clang__"), defines("__apple_build_version__")) {
            (false, _) => CompilerFamily::Gcc,
            (true, false) => CompilerFamily::Clang,
            (true, true) => CompilerFamily::AppleClang,
        };
        let version_macros = match family {
            CompilerFamily::Gcc => ["__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"],
            _ => ["__clang_major__", "__clang_minor__", "__clang_patchlevel__"],
        };
        Ok(Preprocessed {
            family,
            version: version_from_macros(&macros, version_macros).context("it has no version")?,
            macros,
            log: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// Whether the compiler takes `-ffile-prefix-map`. Vendors add it to older releases than the
    /// first official ones, so those are probed.
    fn maps_file_names(
        &self,
        tool: &Tool,
        family: CompilerFamily,
        kind: CompilerKind,
    ) -> Result<bool> {
        let first_official = match family {
            CompilerFamily::Gcc => 8,
            CompilerFamily::Clang => 10,
            CompilerFamily::AppleClang => 12,
        };
        if tool.version.major() >= first_official {
            return Ok(true);
        }
        self.accepts_flag(&tool.path, kind, "-ffile-prefix-map=a=b")
    }

    /// The directories in which the compiler has the linker look for `-l`, in order.
    fn library_path(&self, tool: &Tool, watched: &mut Watched) -> Vec<PathBuf> {
        let listing = self
            .ask_driver(tool, "-print-search-dirs")
            .unwrap_or_default();
        let dirs_after = |label: &str| -> Vec<PathBuf> {
            let list = listing
                .lines()
                .find_map(|line| line.strip_prefix(label))
                .unwrap_or_default();
            list.split(':')
                .filter(|dir| !dir.is_empty())
                .map(PathBuf::from)
                .collect()
        };
        let libraries = dirs_after("libraries: =");
        watched.watch_all(libraries.iter().filter(|dir| !dir.exists()));
        watched.watch_all(libraries.first().map(|dir| dir.join("specs")));
        for dir in dirs_after("programs: =") {
            watched.watch_all(["as", "ld"].map(|name| dir.join(name)));
        }

        // The linker adds `/usr/local` of its own accord.
        let sysroot = PathBuf::from(
            self.ask_driver(tool, "-print-sysroot")
                .unwrap_or("/".to_owned()),
        );
        let local = ["usr/local/lib64", "usr/local/lib"].map(|dir| sysroot.join(dir));
        real_dirs(libraries.into_iter().chain(local))
    }

    fn utilities_of(&self, compiler: &Compiler) -> Utilities {
        let utility = |name: &str| match self
            .ask_driver(&compiler.tool, &format!("-print-prog-name={name}"))
        {
            Some(path) if path.contains('/') => {
                real(Path::new(&path)).to_string_lossy().into_owned()
            }
            Some(command) => command,
            None => name.to_owned(),
        };
        // clang has its assembler built in.
        let run_by_driver = match compiler.family {
            CompilerFamily::Gcc => vec![utility("as"), utility("ld")],
            _ => vec![utility("ld")],
        };
        Utilities {
            run_by_driver,
            ar: utility("ar"),
            strip: utility("strip"),
        }
    }

    /// What a compiler prints for one `-print-` option, if it knows the option.
    fn ask_driver(&self, tool: &Tool, option: &str) -> Option<String> {
        let answer = stdout_of(tool.command(&self.env).env("LC_ALL", "C").arg(option)).ok()?;
        Some(answer.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// The directories that `-v` lists for `#include <...>`.
pub(in crate::detect) fn include_path(log: &str) -> Vec<PathBuf> {
    let lines = log
        .lines()
        .skip_while(|line| !line.starts_with("#include <"))
        .skip(1);
    real_dirs(
        lines
            .map_while(|line| line.strip_prefix(' '))
            .map(PathBuf::from),
    )
}

/// The compiler proper, or a file of settings, if this line of `-v` names one.
pub fn part_named_in(line: &str) -> Option<PathBuf> {
    let settings = line
        .strip_prefix("Reading specs from ")
        .or(line.strip_prefix("Configuration file: "));
    let program = || {
        line.split_once(" -cc1 ")
            .or(line.split_once(" -E "))
            .map(|(program, _)| program)
    };
    let path = PathBuf::from(settings.or_else(program)?.trim().trim_matches('"'));
    (path.is_absolute() && path.is_file()).then_some(path)
}
