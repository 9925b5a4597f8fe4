//! One cacheable command: its key, and restoring its outputs from the cache.

use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::command::{CommandLine, Program, RecordedPaths, is_plain_path};
use super::prefix_maps::{PrefixMap, Use};
use super::search_path::{self, DirKind, SearchDir};
use super::store::{CompileResult, Results};
use super::toolchain::{Prober, Toolchain};
use super::{Finished, Outcome, process};
use crate::detect::CompilerFamily;
use crate::exec::DirListings;
use crate::plan::{Roots, compiler_cache};
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;

pub struct Compile<'a> {
    /// The whole command, with its launchers.
    pub words: Vec<String>,
    /// The position of the compiler among `words`.
    pub compiler_position: usize,
    pub program: Program,
    pub line: CommandLine,
    pub env: Env,
    /// The working directory as compilers spell it, which is as `PWD` does if that is right.
    pub cwd: String,
    pub real_cwd: String,
    pub toolchain: Toolchain,
    pub search: Vec<SearchDir>,
    pub key: Digest,
    pub cache: &'a Arc<Cache>,
    pub fingerprints: Fingerprints,
    pub listings: Arc<DirListings>,
    /// When this process began to look at the command's files.
    pub began: SystemTime,
}

impl<'a> Compile<'a> {
    /// Fails if the command cannot go through the cache.
    pub fn prepare(words: &[String], env: &Env, cache: &'a Arc<Cache>) -> Result<Self> {
        let began = SystemTime::now();
        let (program, env, compiler_position) = Program::at_start_of(words, env)?;
        let line = CommandLine::parse(program.driver, &words[compiler_position + 1..], &env)?;
        check_files(&line)?;

        let fingerprints = Fingerprints::new(cache.clone());
        let prober = Prober {
            line: &line,
            env: &env,
            cache,
            fingerprints: &fingerprints,
        };
        let toolchain = prober.toolchain(&program)?;
        ensure!(
            toolchain.family == CompilerFamily::Gcc || !line.has_flag("-grecord-gcc-switches"),
            "-grecord-gcc-switches makes clang record the whole command"
        );
        let search = search_path::of(&line, &toolchain, &env)?;
        let roots = compiler_cache::roots_in(&env)?;
        let source = fingerprints.digest(Path::new(&line.source))?;

        let mut compile = Self {
            cwd: spelled_cwd(&env).context("the directory's name is not UTF-8")?,
            real_cwd: env.cwd().display().to_string(),
            listings: Arc::new(listings_for(roots.as_ref(), &search)),
            key: source,
            words: words.to_vec(),
            compiler_position,
            program,
            line,
            env,
            toolchain,
            search,
            cache,
            fingerprints,
            began,
        };
        compile.key = compile.key_with(source, roots.as_ref());
        compile.refuse_precompiled_includes()?;
        Ok(compile)
    }

    /// The compiler's arguments.
    pub fn args(&self) -> &[String] {
        &self.words[self.compiler_position + 1..]
    }

    /// The cache key, given the digest of the `source`. It holds no directory that may move.
    fn key_with(&self, source: Digest, roots: Option<&Roots>) -> Digest {
        let line = &self.line;
        let source_name = match line.source.rsplit_once('/') {
            Some((_, name)) if line.source.starts_with('/') => format!("/{name}"),
            _ => line.source.clone(),
        };
        let cwd = match line.recorded_paths {
            RecordedPaths::OnRequest => Vec::new(),
            RecordedPaths::Mapped => line.prefix_maps.apply(&self.cwd, Use::DebugInfo),
            RecordedPaths::Real => vec![self.cwd.clone(), self.real_cwd.clone()],
        };

        // The evidence shows what a map does to the files that were read. One for another directory
        // may still act on a name in a `#line` directive.
        let dirs = self.search.iter().map(|dir| &dir.prefix);
        let paths: Vec<_> = dirs.chain([&self.cwd, &line.source]).collect();
        let is_in_evidence = |map: &&PrefixMap| {
            let mut roots = roots.iter().flat_map(|it| it.iter());
            map.old.starts_with('/')
                && (paths.iter().any(|path| path.starts_with(&map.old))
                    || roots.any(|(_, root)| root == Path::new(&map.old)))
        };
        let maps: Vec<_> = line
            .prefix_maps
            .iter()
            .filter(|map| !is_in_evidence(map))
            .collect();

        Digest::of_value(&(
            env!("CARGO_PKG_VERSION"),
            (self.toolchain.identity, &self.program.launchers),
            (source_name, source, &line.language),
            (&line.key, maps, cwd),
            line.depfile.as_ref().map(|request| request.shape()),
        ))
    }

    pub fn results(&self) -> Results<'_> {
        Results {
            cache: self.cache,
            key: self.key,
        }
    }

    pub fn restore_or_run(&self) -> Result<Finished> {
        let results = self.results();
        let tried = results.ids();
        if let Some(finished) = self.restore_one_of(&tried)? {
            return Ok(finished);
        }

        let _claim = results.claim_or_wait()?;
        let mut new = results.ids();
        new.retain(|id| !tried.contains(id));
        match self.restore_one_of(&new)? {
            Some(finished) => Ok(finished),
            None => self.run_and_store(),
        }
    }

    /// Restores the first of these results that serves.
    fn restore_one_of(&self, ids: &[Digest]) -> Result<Option<Finished>> {
        for result in ids.iter().filter_map(|id| self.results().get(*id)) {
            if let Some(stderr) = self.restore(&result)? {
                return Ok(Some(Finished {
                    outcome: Outcome::Restored,
                    split: None,
                    status: Default::default(),
                    stdout: Vec::new(),
                    stderr,
                }));
            }
        }
        Ok(None)
    }

    /// Writes the outputs of `result` if it serves, and returns its diagnostics.
    fn restore(&self, result: &CompileResult) -> io::Result<Option<Vec<u8>>> {
        let found = || {
            let diagnostics = result.diagnostics.as_ref();
            if diagnostics.is_some_and(|it| it.presentation != process::presentation(&self.env)) {
                return None;
            }
            let moves = result.evidence.verify(self)?;
            let stderr = moves.respell_text(diagnostics.map_or(&[], |it| &it.text))?;
            Some((moves, stderr, self.cache.open_blob(result.object)?))
        };
        let Some((moves, stderr, object)) = found() else {
            return Ok(None);
        };

        if let (Some(request), Some(depfile)) = (&self.line.depfile, &result.depfile) {
            let text = depfile.text(request, |name| moves.respell(name));
            replace_file(Path::new(&request.path), text.as_bytes())?;
        }
        replace_file(Path::new(&self.line.output), object)?;
        Ok(Some(stderr))
    }
}

/// Fails unless the source is a plain file, and each output is one or does not exist.
fn check_files(line: &CommandLine) -> Result<()> {
    ensure!(
        Path::new(&line.source).is_file(),
        "{} is not a file",
        line.source
    );
    let depfile = line.depfile.as_ref();
    for output in std::iter::once(&line.output).chain(depfile.map(|it| &it.path)) {
        let is_special = std::fs::symlink_metadata(output).is_ok_and(|it| !it.is_file());
        ensure!(!is_special && output != "-", "{output} is not a plain file");
    }
    ensure!(line.output != line.source, "it would overwrite its source");
    for target in depfile.iter().flat_map(|it| it.names_to_escape()) {
        ensure!(
            is_plain_path(target),
            "compilers escape the target {target:?}"
        );
    }
    Ok(())
}

fn spelled_cwd(env: &Env) -> Option<String> {
    let inode = |dir: &Path| dir.metadata().ok().map(|it| (it.dev(), it.ino()));
    let cwd = env.cwd().to_str()?;
    let is_right = |pwd: &&str| {
        *pwd == cwd || (pwd.starts_with('/') && inode(Path::new(pwd)) == inode(env.cwd()))
    };
    Some(env.get("PWD").filter(is_right).unwrap_or(cwd).to_owned())
}

/// How to find names in directories. `roots` says that xbuild's own build is observing this process,
/// and would take a listing for a dependency on every name in it. So only the directories of the
/// compiler and of installed packages are listed then.
fn listings_for(roots: Option<&Roots>, search: &[SearchDir]) -> DirListings {
    let Some(roots) = roots else {
        return DirListings::default();
    };
    let built_in = search.iter().filter(|dir| dir.kind == DirKind::BuiltIn);
    let installed = roots.iter().map(|(_, root)| root);
    let installed =
        installed.filter(|root| !roots.source.starts_with(root) && *root != roots.build);
    let listed = built_in.map(|dir| Path::new(&dir.prefix)).chain(installed);
    DirListings::only_below(listed.map(Path::to_owned).collect())
}

/// Puts a new file at `path`, so that a hard link to the old one keeps its content. make goes by the
/// time of an output, which must therefore never be there in part.
fn replace_file(path: &Path, mut content: impl Read) -> io::Result<()> {
    let dir = path
        .parent()
        .filter(|dir| *dir != Path::new(""))
        .unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(dir)?;
    io::copy(&mut content, file.as_file_mut())?;
    // ext4 writes a file out at once if it is truncated, or renamed over another.
    let _ = std::fs::remove_file(path);
    file.persist(path)?;
    Ok(())
}
