//! Precompiles the headers that many C++ sources of a target begin with.
//!
//! Who shares what follows from the sources alone, never from the cores or the cache, so a wheel's bytes do too.

mod opening;
mod precheck;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Invocation;
use crate::detect::Family;
use crate::manifest::{FileKind, Flags, Source, SourceKind};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::compile::MapsFor;
use crate::plan::{Discovery, Kind, OptionalInput, Planner, Step};
use crate::sys::digest::Digest;

/// Within the build directory.
pub const PRECOMPILED_DIR: &str = "precompiled";

/// Precompiling costs about what three sources save. But they wait for it, and with fewer than eight most machines
/// have the cores to read the headers in all of them at once.
const FEWEST_IF_ASKED: usize = 3;
const FEWEST: usize = 8;

/// The starts of flags that put something before a source's first line, change how that is read, or record the
/// paths of headers without regard to prefix maps.
const UNFIT_FLAGS: [&str; 15] = [
    "-include",
    "--include",
    "-imacros",
    "--imacros",
    "-I-",
    "-x",
    "@",
    "-fmodules",
    "-save-temps",
    "-no-integrated-cpp",
    "-finput-charset",
    "-fsanitize",
    "-fprofile",
    "-fauto-profile",
    "--coverage",
];

/// Headers that one step precompiles for a group of sources.
#[derive(Clone)]
pub struct PrecompiledHeaders {
    /// The directory that the step fills, or leaves empty.
    dir: PathBuf,
    /// The flags that make a compile use them.
    flags: Vec<String>,
    /// Stands for them in the key of each compile.
    pub key: String,
    /// Headers of the project are named from the root of the file system.
    pub has_full_paths: bool,
}

impl PrecompiledHeaders {
    pub(super) fn input_for(&self, source: &Path) -> OptionalInput {
        OptionalInput {
            dir: self.dir.clone(),
            args: self.flags.clone(),
            // `opening_of` read the source, and looked for its headers beside it.
            planned_from: source.parent().unwrap_or(source).to_owned(),
            remark_if_failed: "compiled again without its precompiled headers, \
                               since it failed with them",
            remark_if_unsound: "compiled again without its precompiled headers, \
                                since they may have misled the compiler",
        }
    }
}

impl Planner<'_> {
    /// Adds the steps, and returns the precompiled headers of each source that has some.
    pub(super) fn precompile(
        &mut self,
        context: &BuildTargetContext,
        sources: &[Source],
    ) -> Result<HashMap<PathBuf, PrecompiledHeaders>> {
        let fewest = match context.build_target.precompile {
            None => FEWEST,
            Some(true) => FEWEST_IF_ASKED,
            Some(false) => return Ok(HashMap::new()),
        };
        let mut by_flags: Vec<(&Flags, Vec<&Source>)> = Vec::new();
        // A generated source does not exist yet.
        for source in sources
            .iter()
            .filter(|it| it.kind == SourceKind::Cxx && !it.path.starts_with(&self.roots.build))
        {
            match by_flags
                .iter_mut()
                .find(|(flags, _)| **flags == source.flags)
            {
                Some((_, alike)) => alike.push(source),
                None => by_flags.push((&source.flags, vec![source])),
            }
        }
        let mut by_source = HashMap::new();
        for (_, alike) in by_flags
            .into_iter()
            .filter(|(_, alike)| alike.len() >= fewest)
        {
            if !self.can_precompile(&self.invocation(context, alike[0])?) {
                continue;
            }
            let openings: Vec<_> = alike
                .iter()
                .map(|source| self.opening_of(&source.path))
                .collect();
            for (headers, members) in opening::shared(&openings, fewest) {
                if !headers.iter().any(|header| self.looks_past_itself(header)) {
                    let precompiled =
                        self.add_precompile_step(context, alike[members[0]], headers)?;
                    by_source.extend(
                        members
                            .into_iter()
                            .map(|index| (alike[index].path.clone(), precompiled.clone())),
                    );
                }
            }
        }
        Ok(by_source)
    }

    /// A launcher would not see, or not send along, what was precompiled.
    fn can_precompile(&self, invocation: &Invocation) -> bool {
        let Invocation { compiler, step } = invocation;
        let words = step.command.iter().skip(1);
        let mut flags =
            words.flat_map(|word| word.split(if word.starts_with("-Wp,") { ',' } else { '\0' }));
        compiler.family == Family::Gcc
            && self.launcher(compiler).words.is_empty()
            && !flags.any(|flag| UNFIT_FLAGS.iter().any(|start| flag.starts_with(start)))
    }

    /// The headers that a source begins with, named so that another directory's file reaches the same ones.
    fn opening_of(&self, source: &Path) -> Vec<String> {
        let from_anywhere = |header: &str| {
            let Some(name) = quoted(header) else {
                return Some(header.to_owned());
            };
            let beside = source.parent()?.join(name);
            match self.inputs.files.kind(&beside) {
                Some(FileKind::File) => Some(format!(
                    "\"{}\"",
                    beside.to_str().filter(|it| opening::is_name(it))?
                )),
                _ => (!name.contains("..")).then(|| header.to_owned()),
            }
        };
        // The compiler reports a source that cannot be read, and takes more encodings than UTF-8.
        let text = self.inputs.files.read_text(source).unwrap_or_default();
        opening::headers(&text).map_while(from_anywhere).collect()
    }

    /// `#include_next` goes on from where the header was found, which a full path does not say.
    fn looks_past_itself(&self, header: &str) -> bool {
        let text = |path| self.inputs.files.read_text(path);
        full_path(header)
            .is_some_and(|path| text(path).map_or(true, |text| text.contains("include_next")))
    }

    fn add_precompile_step(
        &mut self,
        context: &BuildTargetContext,
        sample: &Source,
        headers: &[String],
    ) -> Result<PrecompiledHeaders> {
        let Invocation { compiler, step } = self.invocation(context, sample)?;
        let spelled = |spell: &dyn Fn(&Path) -> String, header: &String| {
            full_path(header).map_or_else(|| header.clone(), |path| format!("\"{}\"", spell(path)))
        };
        let portable: Vec<_> = headers
            .iter()
            .map(|header| spelled(&|path| self.roots.portable(path), header))
            .collect();
        let first = spelled(&|path| self.roots.spell(path), &headers[0]);
        let description = if headers.len() == 1 {
            first
        } else {
            format!("{first} and {} more", headers.len() - 1)
        };

        let has_warning_flags = step.command.iter().any(|word| turns_warnings_on(word));
        let terms = precheck::Terms {
            is_asked_for: context.build_target.precompile == Some(true),
            has_warning_flags,
        };
        let identity = Digest::of_value(&(portable, terms.is_asked_for)).to_string();
        let name = Digest::of_value(&(context.build_target.name.as_str(), &step.key, &identity))
            .to_string();
        let dir = self.roots.build.join(PRECOMPILED_DIR).join(&name[..16]);
        // gcc takes `<name>.gch` in place of `<name>`. As the latter is empty, a source compiles without the former too.
        let [once, twice, stand_in, tree, depfile] =
            ["once.h", "twice.h", "empty.h", "empty.h.gch", "read.d"]
                .map(|name| dir.join(format!("xbuild-{name}")));
        let includes: String = headers
            .iter()
            .map(|header| format!("#include {header}\n"))
            .collect();
        self.plan
            .texts
            .push((twice.clone(), precheck::text(&includes)));
        self.plan
            .texts
            .extend([(once.clone(), includes), (stand_in.clone(), String::new())]);

        let spell = |path: &Path| self.roots.spell(path);
        let has_full_paths = headers.iter().any(|header| full_path(header).is_some());
        let maps = self.prefix_maps(&step, &sample.path, MapsFor::Compiler { has_full_paths });
        let command = |words: &[&str]| -> Vec<String> {
            let own = ["-MD", "-MF", &spell(&depfile), "-x", "c++-header"].map(String::from);
            step.command
                .iter()
                .chain(&maps)
                .cloned()
                .chain(own)
                .chain(words.iter().map(|it| it.to_string()))
                .collect()
        };
        let precheck = precheck::Precheck {
            command: command(&["-E", "-dD", &spell(&twice)]),
            terms,
        };
        let command = command(&["-c", &spell(&once), "-o", &spell(&tree.join("headers"))]);
        let precompiled = PrecompiledHeaders {
            flags: ["-include", &spell(&stand_in), "-fpch-deps"]
                .map(String::from)
                .to_vec(),
            key: format!("precompiled {description} ({identity:.16})"),
            dir: tree.clone(),
            has_full_paths,
        };
        let step = Step {
            kind: Kind::Precompile,
            description,
            // The result names real directories.
            key: [
                &command[..],
                &step.key,
                &[self.roots.source.display().to_string()],
            ]
            .concat(),
            command,
            optional: Some(Arc::new(precheck)),
            inputs: vec![once],
            trees: vec![tree],
            discovery: Discovery::Depfile(depfile),
            ..step
        };
        self.add(self.with_common_settings(context, &compiler, step));
        Ok(precompiled)
    }
}

fn turns_warnings_on(flag: &str) -> bool {
    flag.starts_with("-pedantic")
        || flag.starts_with("-W") && !flag.starts_with("-Wno-") && !flag.contains(',')
}

fn quoted(header: &str) -> Option<&str> {
    header.strip_prefix('"')?.strip_suffix('"')
}

fn full_path(header: &str) -> Option<&Path> {
    quoted(header)
        .map(Path::new)
        .filter(|path| path.is_absolute())
}
