//! Asks a compiler what it is, what it builds for and where it looks.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::{Compiler, CompilerKind, Family};
use crate::detect::prefix::{file_name, macro_value, real, real_dirs, version_from_macros};
use crate::detect::remember::Watched;
use crate::detect::{Detector, Tool};
use crate::sys::error::failure;
use crate::sys::lists::unique;
use crate::sys::process::{output_of, stdout_of};
use crate::target::Platform;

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

/// Each a path, or a name to look up on `PATH`.
#[derive(Serialize, Deserialize)]
pub(super) struct Utilities {
    pub for_compiling: Vec<String>,
    pub ar: String,
    pub strip: String,
}

impl Detector {
    pub(super) fn describe_compiler(
        &self,
        path: &Path,
        args: &[String],
        language: CompilerKind,
    ) -> Result<(Compiler, Utilities)> {
        self.remembered((path, args, language), &VARIABLES, |watched| {
            let tool = Tool {
                args: args.to_vec(),
                ..Tool::at(path)
            };
            let ask = |question: &str| {
                let answer = stdout_of(tool.command(&self.env).env("LC_ALL", "C").arg(question));
                answer
                    .ok()
                    .map(|text| text.trim().to_owned())
                    .filter(|text| !text.is_empty())
            };
            let utility = |name: &str| match ask(&format!("-print-prog-name={name}")) {
                Some(found) if found.contains('/') => {
                    real(Path::new(&found)).to_string_lossy().into_owned()
                }
                found => found.unwrap_or_else(|| name.to_owned()),
            };
            let mut compiler = self
                .preprocess_nothing(tool.clone(), language, watched)
                .map_err(|error| {
                    failure(
                        format!(
                            "{} does not work as a {} compiler: {error:#}",
                            path.display(),
                            language.name()
                        ),
                        format!("set {} to gcc or clang", language.variable()),
                    )
                })?;

            let search_dirs = ask("-print-search-dirs").unwrap_or_default();
            let dirs = |label: &str| {
                let list = search_dirs
                    .lines()
                    .find_map(|line| line.strip_prefix(label))
                    .unwrap_or_default();
                list.split(':')
                    .filter(|dir| !dir.is_empty())
                    .map(PathBuf::from)
                    .collect::<Vec<_>>()
            };
            let (programs, libraries) = (dirs("programs: ="), dirs("libraries: ="));
            watched.watch_all(libraries.iter().filter(|dir| !dir.exists()));
            watched.watch_all(libraries.first().map(|dir| dir.join("specs")));
            watched.watch_all(
                programs
                    .iter()
                    .flat_map(|dir| ["as", "ld"].map(|name| dir.join(name))),
            );
            // The linker adds these of its own accord.
            let sysroot = ask("-print-sysroot").map_or_else(|| PathBuf::from("/"), PathBuf::from);
            let local = ["usr/local/lib64", "usr/local/lib"].map(|dir| sysroot.join(dir));
            compiler.library_dirs = real_dirs(libraries.into_iter().chain(local));

            let names: &[&str] = if compiler.family == Family::Gcc {
                &["as", "ld"]
            } else {
                &["ld"]
            };
            let for_compiling = names.iter().map(|name| utility(name)).collect();
            watched.watch_program(path);
            watched.watch_all(&compiler.tool.files);
            // Apple's /usr/bin/cc runs whatever xcode-select has chosen.
            watched.watch("/var/db/xcode_select_link");
            Ok((
                compiler,
                Utilities {
                    for_compiling,
                    ar: utility("ar"),
                    strip: utility("strip"),
                },
            ))
        })
    }

    /// One verbose run shows the predefined macros, the include path and the programs behind the driver.
    fn preprocess_nothing(
        &self,
        mut tool: Tool,
        language: CompilerKind,
        watched: &mut Watched,
    ) -> Result<Compiler> {
        let scratch = tempfile::tempdir()?;
        let source = scratch.path().join(if language == CompilerKind::C {
            "empty.c"
        } else {
            "empty.cc"
        });
        fs_err::write(&source, "")?;
        let output = output_of(
            tool.command(&self.env)
                .env("LC_ALL", "C")
                .args(["-E", "-dM", "-v"])
                .arg(source),
        )?;
        let (macros, log) = (
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        let defines = |name: &str| macro_value(&macros, name).is_some();

        // `cc` runs only the first word, and so takes `python -m ziglang cc` for gcc.
        let is_clang = self
            .identify(&tool, language, scratch.path())?
            .is_like_clang()
            || defines("__clang__");
        let (family, version_macros) = match is_clang {
            false => (
                Family::Gcc,
                ["__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"],
            ),
            true => (
                if defines("__apple_build_version__") {
                    Family::AppleClang
                } else {
                    Family::Clang
                },
                ["__clang_major__", "__clang_minor__", "__clang_patchlevel__"],
            ),
        };
        tool.version = version_from_macros(&macros, version_macros)
            .ok_or_else(|| anyhow!("it has no version"))?;
        tool.files = unique(
            tool.files
                .into_iter()
                .chain(log.lines().filter_map(part_named_in))
                .map(|file| real(&file)),
        );

        let absent = log
            .lines()
            .filter_map(|line| line.strip_prefix("ignoring nonexistent directory "));
        watched.watch_all(absent.map(|dir| dir.trim_matches('"')));
        let arch = if defines("__aarch64__") {
            crate::target::Arch::Aarch64
        } else {
            crate::target::Arch::HOST
        };
        let platform = if defines("__APPLE__") {
            Platform::macos(arch)
        } else {
            Platform::linux(arch, crate::target::Libc::Glibc)
        };
        Ok(Compiler {
            tool,
            family,
            platform,
            include_dirs: include_path(&log),
            launcher: Vec::new(),
            library_dirs: Vec::new(),
            compile_flags: Vec::new(),
            link_flags: Vec::new(),
            ar: None,
            strip: None,
        })
    }

    /// The `cc` crate tells the families apart. It is given no variable of Cargo's, and none that it prefers to `CC`.
    fn identify(&self, tool: &Tool, language: CompilerKind, scratch: &Path) -> Result<cc::Tool> {
        // It splits the variable at spaces, so the compiler's directory goes on `PATH` instead.
        let dirs = tool
            .path
            .parent()
            .map(Path::to_owned)
            .into_iter()
            .chain(self.env.paths("PATH"));
        let search_path = std::env::join_paths(dirs)?;
        let command = [&[file_name(&tool.path).to_owned()], &tool.args[..]]
            .concat()
            .join(" ");
        let is_foreign = |name: &str| {
            ["HOST_", "TARGET_", "CC_", "CXX_", "CARGO", "RUSTC"]
                .iter()
                .any(|start| name.starts_with(start))
                || name.ends_with("FLAGS")
        };
        let search_path = search_path.to_string_lossy();
        let own = [("PATH", &*search_path), (language.variable(), &command)];
        let triple = Platform::HOST.rust_triple();
        Ok(cc::Build::new()
            .set_envs_snapshot(
                self.env
                    .iter()
                    .filter(|(name, _)| !is_foreign(name))
                    .chain(own),
            )
            .cpp(language == CompilerKind::Cxx)
            .target(&triple)
            .host(&triple)
            .opt_level(0)
            .out_dir(scratch)
            .no_default_flags(true)
            .cargo_metadata(false)
            .cargo_warnings(false)
            .inherit_rustflags(false)
            .try_get_compiler()?)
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
fn part_named_in(line: &str) -> Option<PathBuf> {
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
