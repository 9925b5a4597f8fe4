//! Gathers the evidence of a compile that has just run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::files::ReadFiles;
use super::mentions::{Mentions, PATH_BUILTINS, TIME_MACROS, TIMESTAMP_MACRO, contains};
use super::pins::Pins;
use super::{Evidence, ReadFile, anchor_prefixes};
use crate::cc::command::{Driver, RecordedPaths, is_plain_path};
use crate::cc::compile::Compile;
use crate::cc::prefix_maps::Use;
use crate::cc::preprocess::{Preprocessed, marker_for};
use crate::cc::search_path::{DirKind, below, dir_prefix};
use crate::exec::{DepsTracker, NameSet};
use crate::plan::{InputScanner, PreprocessorScanner, Roots, ScanRequest, Step};
use crate::sys::fingerprints::{FileClock, Signature};
use crate::sys::observe;

/// The suffixes under which gcc and clang look for the precompiled form of a header.
const PRECOMPILED_SUFFIXES: [&str; 2] = [".gch", ".pch"];

/// What a compile that succeeded has left.
pub struct Ran<'a> {
    pub started: FileClock,
    pub object: &'a [u8],
    /// Every file that the preprocessor read.
    pub reported: &'a [String],
    /// The preprocessor's output, if it has been run by itself already.
    pub preprocessed: Option<Preprocessed>,
}

/// The evidence so far.
struct Collector<'a> {
    compile: &'a Compile<'a>,
    files: ReadFiles<'a>,
    /// What each of `files` mentions, and then the flags.
    mentions: Vec<Mentions>,
    names: BTreeSet<String>,
    pins: Pins<'a>,
    preprocessed: Option<Preprocessed>,
}

impl Compile<'_> {
    /// Fails if the result cannot be trusted, or depends on something that cannot be tracked.
    pub fn collect_evidence(&self, ran: Ran) -> Result<Evidence> {
        let tracker = DepsTracker::with_listings(&self.fingerprints, self.listings.clone());
        let prefixes = anchor_prefixes(&self.line, &self.search);
        let mut collector = Collector {
            compile: self,
            files: ReadFiles::new(&self.line, &prefixes, ran.reported, &tracker)?,
            mentions: Vec::new(),
            names: BTreeSet::new(),
            pins: Pins::new(&prefixes, [&self.real_cwd, &self.cwd]),
            preprocessed: ran.preprocessed,
        };
        collector.scan(&tracker)?;
        collector.read_texts()?;
        collector.look_for_precompiled_headers()?;
        collector.pin_what_the_object_records(ran.object)?;
        let source_date_epoch = collector.date_in_object()?;
        collector.finish(ran.started, source_date_epoch)
    }

    /// Fails if a header that the command includes by its absolute path has a precompiled form.
    pub fn refuse_precompiled_includes(&self) -> Result<()> {
        let absolute = self
            .line
            .forced_includes
            .iter()
            .filter(|it| it.starts_with('/'));
        match absolute
            .flat_map(|it| precompiled_names(it))
            .find(|it| Path::new(it).exists())
        {
            Some(path) => bail!("it may use the precompiled header {path}"),
            None => Ok(()),
        }
    }
}

fn precompiled_names(header: &str) -> [String; 2] {
    PRECOMPILED_SUFFIXES.map(|suffix| format!("{header}{suffix}"))
}

impl Collector<'_> {
    /// Adds the files and names that the depfile leaves out, as for xbuild's own compiles.
    fn scan(&mut self, tracker: &DepsTracker) -> Result<()> {
        let preprocessed = self
            .files
            .iter()
            .filter(|(_, file)| file.directives.is_some());
        let reported: Vec<_> = preprocessed.map(|(path, _)| PathBuf::from(path)).collect();
        let dirs = self.compile.search.iter();
        let step = Step {
            search: dirs.map(|dir| PathBuf::from(&dir.prefix)).collect(),
            ..Step::default()
        };
        let implicit = PreprocessorScanner.scan(&ScanRequest {
            step: &step,
            roots: &Roots::default(),
            reported: &reported,
            files: tracker,
        })?;

        ensure!(
            !implicit.is_incomplete,
            "it looks for a file by a name that a macro makes"
        );

        for path in implicit.files.iter().filter(|path| path.is_file()) {
            self.files.add(
                path.to_str()
                    .context("it read a file whose name is not UTF-8")?,
            );
        }
        self.names = implicit.names;
        self.names.extend(self.files.lookup_names());
        Ok(())
    }

    /// Reads each file, and the flags, for what they mention. An anchor that they name is pinned,
    /// since they would go on naming it wherever the command's directory is.
    fn read_texts(&mut self) -> Result<()> {
        for (path, file) in self.files.iter() {
            ensure!(is_plain_path(path), "compilers escape the path {path:?}");
            let text = fs_err::read(path)?;
            self.pins.pin_named_in(&text);
            let mentions = Mentions::in_text(&text);
            if let Some(feature) = mentions.untracked {
                bail!("{path} uses {feature}");
            }

            if let Some(directives) = &file.directives {
                let was_found = |name: &&String| {
                    self.files
                        .iter()
                        .any(|it| it.0.ends_with(name.trim_start_matches("./")))
                };
                let found = directives.embeds.iter().filter(was_found).count();
                ensure!(
                    found >= mentions.assembler_includes,
                    "{path} may have the assembler read a file that it does not name plainly"
                );
            }
            self.mentions.push(mentions);
        }

        let flags = self.compile.line.key.join("\n");
        self.pins.pin_named_in(flags.as_bytes());
        let mentions = Mentions::in_text(flags.as_bytes());
        ensure!(
            mentions.assembler_includes == 0,
            "a macro has the assembler read a file"
        );
        self.mentions.push(mentions);
        Ok(())
    }

    /// A compiler takes a precompiled header in place of a forced include or of the source's first,
    /// and then lists neither it nor what it was made from. So those names are looked up too.
    fn look_for_precompiled_headers(&mut self) -> Result<()> {
        let line = &self.compile.line;
        let source = self.files.iter().take(1);
        let mut headers: Vec<_> = source.flat_map(|(_, it)| it.includes()).cloned().collect();
        headers.extend(
            line.forced_includes
                .iter()
                .filter(|it| !it.starts_with('/'))
                .cloned(),
        );

        if self.mentions[0].computed_name {
            // The preprocessor by itself reads the header that the macro names.
            let read = self.preprocessed()?.files.clone();
            ensure!(
                !read
                    .iter()
                    .flat_map(|it| precompiled_names(it))
                    .any(|it| Path::new(&it).exists()),
                "it may use a precompiled header"
            );
            let beside_source = read
                .iter()
                .filter_map(|it| below(it, dir_prefix(&line.source)));
            headers.extend(beside_source.map(str::to_owned));
            headers.extend(self.files.lookup_names());
        }
        self.names
            .extend(headers.iter().flat_map(|it| precompiled_names(it)));
        Ok(())
    }

    fn pin_what_the_object_records(&mut self, object: &[u8]) -> Result<()> {
        let Compile { line, program, .. } = self.compile;
        if self.files.has_stray_file || line.recorded_paths == RecordedPaths::Real {
            self.pins.pin(0..self.pins.anchors.len());
        }
        match program.driver {
            Driver::Gcc => self.pins.pin_named_in_object(object),
            Driver::Nvcc => self.pins.pin_named_in_cuda_object(object, line),
        }
        // With debug information, `verify` compares what is shown of every path.
        if line.recorded_paths == RecordedPaths::OnRequest
            && self.mentions.iter().any(|it| it.own_path)
        {
            self.pin_expanded_paths()?;
        }
        Ok(())
    }

    /// Pins the anchors of the files whose path the code asks for, unless a prefix map hides it. A
    /// search of the object would miss a path that is measured, hashed or copied in pieces, so the
    /// preprocessor's output has to show it.
    fn pin_expanded_paths(&mut self) -> Result<()> {
        let Compile { line, search, .. } = self.compile;
        let exposed: BTreeSet<usize> = (self.files.iter())
            .filter(|(path, _)| !line.prefix_maps.covers(path, Use::Macro))
            .flat_map(|(_, file)| file.anchors.iter().copied())
            .filter(|&anchor| !self.pins.anchors[anchor].is_pinned)
            .collect();

        // The compiler's own directories seldom move, and are not worth a run of the preprocessor.
        let first_search_dir = self.pins.anchors.len() - search.len();
        let is_built_in = |anchor: &usize| {
            let dir = anchor.checked_sub(first_search_dir);
            dir.is_some_and(|dir| search[dir].kind == DirKind::BuiltIn)
        };
        if !exposed.iter().all(is_built_in) {
            self.preprocessed()?;
        }
        match &self.preprocessed {
            Some(output) if !PATH_BUILTINS.iter().any(|it| contains(&output.text, it)) => {
                self.pins.pin_named_in(&output.text);
            }
            _ => self.pins.pin(exposed),
        }
        Ok(())
    }

    /// The `SOURCE_DATE_EPOCH` that the object depends on. It is an error if it holds another time.
    fn date_in_object(&mut self) -> Result<Option<String>> {
        if !self.mentions.iter().any(|it| it.time) {
            return Ok(None);
        }
        let Compile { env, toolchain, .. } = self.compile;
        let text = &self.preprocessed()?.text;
        let is_used = |name: &&str| contains(text, &marker_for(name));
        if is_used(&TIMESTAMP_MACRO) {
            observe::report_use_of_file_times();
            bail!("it uses {TIMESTAMP_MACRO}");
        }
        let Some(name) = TIME_MACROS.into_iter().find(is_used) else {
            return Ok(None);
        };
        match env.get("SOURCE_DATE_EPOCH") {
            Some(epoch) if toolchain.obeys_source_date_epoch => Ok(Some(epoch.to_owned())),
            _ => bail!("it uses {name}"),
        }
    }

    fn preprocessed(&mut self) -> Result<&Preprocessed> {
        let output = match self.preprocessed.take() {
            Some(output) => output,
            None => self.compile.preprocess()?,
        };
        Ok(self.preprocessed.insert(output))
    }

    /// Searches for the names and hashes the files, and makes sure that none of that has changed
    /// since the compile `started`.
    fn finish(self, started: FileClock, source_date_epoch: Option<String>) -> Result<Evidence> {
        let compile = self.compile;
        let names = NameSet::new(self.names);
        let hits = compile.search_hits(&names, &Default::default());

        // Of the search directories, only those with a hit remain anchors.
        let first_search_dir = self.pins.anchors.len() - compile.search.len();
        let has_hit = |dir| hits.iter().any(|hit| std::ptr::eq(hit.dir, dir));
        let searched = compile.search.iter().zip(first_search_dir..);
        let kept: Vec<_> = (0..first_search_dir)
            .chain(
                searched
                    .filter(|(dir, _)| has_hit(*dir))
                    .map(|(_, anchor)| anchor),
            )
            .collect();

        let mut files = Vec::new();
        for ((path, file), mentions) in self.files.iter().zip(&self.mentions) {
            let now = std::time::SystemTime::now();
            let (signature, digest) = compile.fingerprints.observe(Path::new(path))?;
            let anchors: Option<_> = file
                .anchors
                .iter()
                .map(|it| kept.binary_search(it).ok())
                .collect();
            files.push(ReadFile {
                path: path.to_owned(),
                digest,
                signature: signature.is_reliable_at(now).then_some(signature),
                anchors: anchors.with_context(|| format!("{path} is not where it was found"))?,
                searches_beside: mentions.quoted_name || mentions.computed_name,
            });
        }

        let embeds = self.mentions.iter().any(|it| it.assembler_includes > 0);
        let searches_cwd = embeds
            || compile
                .line
                .forced_includes
                .iter()
                .any(|it| !it.starts_with('/'));
        let paths = files.iter().map(|file| file.path.as_str());
        let beside = compile.hits_beside(&files, paths, searches_cwd, &names);

        let in_search = hits.iter().map(|hit| (hit.dir.prefix.as_str(), &hit.names));
        let in_dirs = in_search.chain(beside.iter().map(|(prefix, names)| (*prefix, names)));
        let found = in_dirs
            .flat_map(|(prefix, names)| names.iter().map(move |it| Path::new(prefix).join(it)));
        let mut consulted = BTreeSet::new();
        for path in found {
            let is_precompiled = PRECOMPILED_SUFFIXES
                .iter()
                .any(|it| path.to_string_lossy().ends_with(it));
            ensure!(
                !is_precompiled,
                "it may use the precompiled header {}",
                path.display()
            );
            consulted.extend(path.is_file().then_some(path));
        }
        consulted.extend(files.iter().map(|file| PathBuf::from(&file.path)));
        for path in consulted {
            let has_changed = started.may_precede_change_of(Signature::of(&path)?);
            ensure!(
                !has_changed,
                "{} changed while it was being compiled",
                path.display()
            );
        }

        let anchors = self.pins.anchors.into_iter().enumerate();
        Ok(Evidence {
            search_hits: hits.iter().map(|hit| hit.summary()).collect(),
            searches_cwd,
            hits_beside_files: super::summarize(&beside),
            anchors: anchors
                .filter(|(index, _)| kept.contains(index))
                .map(|(_, it)| it)
                .collect(),
            prefix_maps: compile.line.prefix_maps.clone(),
            cwd: self.pins.is_cwd_pinned.then(|| compile.cwd.clone()),
            source_date_epoch,
            files,
            names,
        })
    }
}
