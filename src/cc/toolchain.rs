//! The programs and directories behind a command. Each compiler is asked once for each set of
//! flags, and the answer is kept for as long as its files stay the same.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::command::{CommandLine, Driver, Program};
use super::search_path::{DirKind, SEARCH_VARIABLES};
use super::store::scratch_dir;
use crate::detect::{
    CompilerFamily, DryRunLog, compiler_part_named_in, file_name, macro_value, processor_traits,
};
use crate::plan::{COMPILER_VARIABLES, GENERATED_CODE_HEADERS};
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::process::{output_of, stdout_of};
use crate::sys::watched::{Watched, is_script};

/// The section of the cache that holds the answers.
const CACHE_KIND: &str = "cc-toolchains";

/// Variables that choose a compiler's files or its target, besides [`COMPILER_VARIABLES`].
const MORE_VARIABLES: [&str; 3] = ["DEVELOPER_DIR", "IPHONEOS_DEPLOYMENT_TARGET", "NVCC_CCBIN"];

/// What decides a compile besides its command and the files that it reads.
#[derive(Serialize, Deserialize)]
pub struct Toolchain {
    /// A hash of the programs' content, and of what they say of themselves.
    pub identity: Digest,
    /// The family of the compiler that preprocesses, which for nvcc is its host compiler.
    pub family: CompilerFamily,
    pub is_cxx: bool,
    /// Whether `__DATE__` and `__TIME__` come from `SOURCE_DATE_EPOCH` where that is set.
    pub obeys_source_date_epoch: bool,
    /// The directories that are searched unasked.
    pub include_dirs: Vec<(DirKind, String)>,
    /// The assembler's name, if gcc looks for it on `PATH`.
    assembler_on_path: Option<String>,
}

/// What nvcc adds to its host compiler.
#[derive(Serialize, Deserialize)]
struct Nvcc {
    identity: Digest,
    /// A path, or a name to look for in `program_dirs` and then on `PATH`.
    host_compiler: String,
    program_dirs: Vec<PathBuf>,
    include_dirs: Vec<(DirKind, String)>,
}

/// Finds the toolchain of one command.
pub struct Prober<'a> {
    pub line: &'a CommandLine,
    pub env: &'a Env,
    pub cache: &'a Cache,
    pub fingerprints: &'a Fingerprints,
}

impl Prober<'_> {
    pub fn toolchain(&self, program: &Program) -> Result<Toolchain> {
        if program.driver == Driver::Gcc {
            let language = self.line.language.as_deref();
            return self.compiler(&program.path, language, self.env);
        }

        let question = (&program.path, &self.line.nvcc.host_compiler);
        let nvcc = self.cached(question, |watched| self.probe_nvcc(&program.path, watched))?;
        let dirs = nvcc.program_dirs.into_iter().chain(self.env.paths("PATH"));
        let env = self.env.clone().with("PATH", std::env::join_paths(dirs)?);
        let host = Program::named(&nvcc.host_compiler, &env)?;
        ensure!(
            host.driver == Driver::Gcc,
            "its host compiler is not gcc or clang"
        );

        let mut toolchain = self.compiler(&host.path, Some("c++"), &env)?;
        toolchain.identity = Digest::of_value(&(nvcc.identity, toolchain.identity));
        toolchain.include_dirs.extend(nvcc.include_dirs);
        Ok(toolchain)
    }

    fn compiler(&self, path: &Path, language: Option<&str>, env: &Env) -> Result<Toolchain> {
        let line = self.line;
        let processor = line.is_native().then(processor_traits);
        let question = (
            path,
            language,
            line.source_suffix(),
            &line.toolchain_flags,
            &processor,
        );
        let mut toolchain = self.cached(question, |watched| {
            self.probe_compiler(path, language, watched)
        })?;

        let assembler = match &toolchain.assembler_on_path {
            Some(name) => {
                let path = env.which(name).context("the assembler was not found")?;
                Some(self.cached(&path, |watched| {
                    self.identify(std::slice::from_ref(&path), watched)
                })?)
            }
            None => None,
        };
        toolchain.identity = Digest::of_value(&(toolchain.identity, assembler, processor));
        Ok(toolchain)
    }

    fn cached<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        question: impl std::hash::Hash,
        probe: impl FnOnce(&mut Watched) -> Result<T>,
    ) -> Result<T> {
        let names = COMPILER_VARIABLES.iter().chain(&MORE_VARIABLES);
        let variables: Vec<_> = names
            .filter(|name| !SEARCH_VARIABLES.contains(name))
            .map(|name| self.env.get(name))
            .collect();
        // A relative path means something else in another directory.
        let mut values = variables.iter().flatten().copied();
        let is_relative = |path: &str| !path.starts_with('/');
        let is_local = values.any(|value| value.split(':').any(is_relative))
            || self
                .line
                .nvcc
                .host_compiler
                .as_deref()
                .is_some_and(is_relative);

        let kind = (env!("CARGO_PKG_VERSION"), std::any::type_name::<T>());
        let key = Digest::of_value(&(
            kind,
            question,
            variables,
            is_local.then_some(self.env.cwd()),
        ));
        self.cache.get_or_probe(CACHE_KIND, key, probe)
    }

    /// A hash of the content of `files`, which it watches.
    fn identify(&self, files: &[PathBuf], watched: &mut Watched) -> Result<Digest> {
        let mut digests = Vec::new();
        for file in files {
            ensure!(
                !is_script(file),
                "{} is a script, which may do anything",
                file.display()
            );
            watched.watch(file);
            digests.push(self.fingerprints.digest(file)?);
        }
        Ok(Digest::of_value(&digests))
    }

    fn probe_compiler(
        &self,
        path: &Path,
        language: Option<&str>,
        watched: &mut Watched,
    ) -> Result<Toolchain> {
        let command = || {
            let mut command = self.env.command(path);
            command.env("LC_ALL", "C").args(&self.line.toolchain_flags);
            for name in SEARCH_VARIABLES {
                command.env_remove(name);
            }
            command
        };
        let scratch = scratch_dir(self.cache)?;
        let source = scratch
            .path()
            .join(format!("empty.{}", self.line.source_suffix()));
        fs_err::write(&source, "")?;
        let output = output_of(
            command()
                .args(["-E", "-dM", "-v"])
                .args(language.into_iter().flat_map(|it| ["-x", it]))
                .arg(source),
        )
        .ok()
        .context("the compiler refuses its flags")?;
        let macros = String::from_utf8_lossy(&output.stdout);
        let log = String::from_utf8_lossy(&output.stderr);

        let major = |name: &str| macro_value(&macros, name)?.parse::<u32>().ok();
        let (family, obeys_source_date_epoch) = match major("__clang_major__") {
            Some(_) if major("__apple_build_version__").is_some() => {
                (CompilerFamily::AppleClang, false)
            }
            Some(major) => (CompilerFamily::Clang, major >= 16),
            None => (CompilerFamily::Gcc, major("__GNUC__") >= Some(7)),
        };

        let mut files = vec![path.to_owned()];
        files.extend(log.lines().filter_map(compiler_part_named_in));
        ensure!(files.len() > 1, "the compiler does not name its parts");
        let mut assembler_on_path = None;
        if family == CompilerFamily::Gcc {
            // A wrapper under gcc's name runs another driver, and may give it other flags each time.
            let driver = log.lines().find_map(|it| it.strip_prefix("COLLECT_GCC="));
            ensure!(
                driver.map(Path::new) == Some(path),
                "{} wraps gcc",
                path.display()
            );
            let assembler = stdout_of(command().arg("-print-prog-name=as"))?;
            match assembler.trim() {
                path if path.contains('/') => files.push(path.into()),
                name => assembler_on_path = Some(name.to_owned()),
            }
            watch_gccs_dirs(&stdout_of(command().arg("-print-search-dirs"))?, watched);
        } else {
            watch_clangs_dirs(&log, &files[1..], watched);
        }
        let absent = log
            .lines()
            .filter_map(|it| it.strip_prefix("ignoring nonexistent directory "));
        watched.watch_all(absent.map(|dir| dir.trim_matches('"')));

        // The macros show the target and the version, which shared libraries and variables may
        // decide. The name tells gcc from g++.
        let mut macros_in_order: Vec<_> = macros.lines().collect();
        macros_in_order.sort_unstable();
        let content = self.identify(&files, watched)?;
        Ok(Toolchain {
            identity: Digest::of_value(&(content, macros_in_order, file_name(path))),
            family,
            is_cxx: macro_value(&macros, "__cplusplus").is_some(),
            obeys_source_date_epoch,
            include_dirs: built_in_dirs(&log),
            assembler_on_path,
        })
    }

    fn probe_nvcc(&self, path: &Path, watched: &mut Watched) -> Result<Nvcc> {
        let mut command = self.env.command(path);
        command
            .env_remove("NVCC_PREPEND_FLAGS")
            .env_remove("NVCC_APPEND_FLAGS");
        if let Some(host) = &self.line.nvcc.host_compiler {
            command.arg("-ccbin").arg(host);
        }
        let scratch = scratch_dir(self.cache)?;
        command.env("TMPDIR", scratch.path());
        let output = output_of(command.args(["--dryrun", "-E", "-x", "cu", "/dev/null"]));
        let output = output
            .ok()
            .context("nvcc does not work with its host compiler")?;
        let log = DryRunLog::new(&output.stderr);

        let bin_dir = log
            .setting("_HERE_")
            .context("nvcc does not say where it is")?;
        let (mut files, program_dirs) = log.parts(path, &Path::new(bin_dir).canonicalize()?);
        let mut include_dirs = Vec::new();
        for (setting, kind) in [
            ("INCLUDES", DirKind::User),
            ("SYSTEM_INCLUDES", DirKind::System),
        ] {
            for dir in log.dirs(&[setting], "-I") {
                let headers = GENERATED_CODE_HEADERS.iter().map(|name| dir.join(name));
                files.extend(headers.filter(|header| header.is_file()));
                include_dirs.push((kind, dir.display().to_string()));
            }
        }

        let preprocess = log.preprocessor_commands().into_iter().next();
        let host_compiler = preprocess.and_then(|words| words.into_iter().next());
        Ok(Nvcc {
            identity: self.identify(&files, watched)?,
            host_compiler: host_compiler.context("nvcc does not name its host compiler")?,
            program_dirs,
            include_dirs,
        })
    }
}

/// The directories that `-v` lists for `#include <...>`, as the compiler spells them.
fn built_in_dirs(log: &str) -> Vec<(DirKind, String)> {
    let lines = log
        .lines()
        .skip_while(|line| !line.starts_with("#include <"))
        .skip(1);
    lines
        .map_while(|line| line.strip_prefix(' '))
        .map(|dir| (DirKind::BuiltIn, dir.to_owned()))
        .collect()
}

/// Watches the places where gcc would find other programs or specs.
fn watch_gccs_dirs(search_dirs: &str, watched: &mut Watched) {
    let dirs_after = |label: &str| {
        let list = search_dirs
            .lines()
            .find_map(|line| line.strip_prefix(label));
        list.unwrap_or_default().split(':').map(Path::new)
    };
    // A directory's signature covers all of its names, and one that is absent has none.
    watched.watch_all(dirs_after("programs: ="));
    watched.watch_all(
        dirs_after("libraries: =")
            .take(1)
            .map(|dir| dir.join("specs")),
    );
}

/// Watches the places where clang would find a newer gcc, or a configuration file.
fn watch_clangs_dirs(log: &str, parts: &[PathBuf], watched: &mut Watched) {
    let installations = log
        .lines()
        .filter_map(|line| line.strip_prefix("Found candidate GCC installation: "));
    let found = installations
        .map(Path::new)
        .chain(parts.iter().map(PathBuf::as_path));
    watched.watch_all(found.filter_map(Path::parent));
    // Apple's /usr/bin/cc runs whatever xcode-select has chosen.
    watched.watch("/var/db/xcode_select_link");
}
