//! The optional step that precompiles one group's headers, and how the group's sources use it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::absolute_path;
use super::precheck::{self, Precheck};
use crate::manifest::SourceFile;
use crate::plan::build_target::BuildTargetContext;
use crate::plan::compile::KEEP_HEADER_PATHS;
use crate::plan::languages::c::invocation::Invocation;
use crate::plan::prefix_maps::MapsFor;
use crate::plan::{Discovery, Kind, OptionalInput, Planner, Roots, Step};
use crate::sys::digest::Digest;

/// The directory, within the build directory, that holds all precompiled headers.
pub const PRECOMPILED_DIR: &str = "precompiled";

/// Headers that one step precompiles for a group of sources.
#[derive(Clone)]
pub struct PrecompiledHeaders {
    /// The directory that the step fills, or leaves empty.
    dir: PathBuf,
    /// The flags that make a compile use the headers.
    flags: Vec<String>,
    /// The word that stands for the headers in the key of each compile.
    pub key: String,
    /// The prefix maps that a compile with the headers needs.
    pub maps_for: MapsFor,
}

impl PrecompiledHeaders {
    /// The headers, as the step that compiles `source` uses them.
    pub fn input_for(&self, source: &Path) -> OptionalInput {
        OptionalInput {
            dir: self.dir.clone(),
            args: self.flags.clone(),
            // `leading_headers` read the source, and looked for its headers beside it.
            planned_from: source.parent().unwrap_or(source).to_owned(),
            remark_if_failed: "compiled again without its precompiled headers, \
                               since it failed with them",
            remark_if_unsound: "compiled again without its precompiled headers, \
                                since they may have misled the compiler",
        }
    }
}

/// Adds the step that precompiles `headers` with the flags of `sample`, a source of their group.
pub fn add(
    planner: &mut Planner,
    context: &BuildTargetContext,
    sample: &SourceFile,
    headers: &[String],
) -> Result<PrecompiledHeaders> {
    let Invocation { compiler, step, .. } = Invocation::of(planner, context, sample)?;
    let is_requested = context.build_target.precompile == Some(true);
    let identity = identity(&planner.roots, headers, is_requested);
    let owner = context.build_target.name.as_str();
    let dir_name = Digest::of_value(&(owner, &step.key, &identity, sample.is_python_free));
    let files = GroupFiles::new(&planner.roots, dir_name);
    planner.plan.texts.extend(files.texts(headers));

    let roots = &planner.roots;
    let maps_for = if headers.iter().any(|it| absolute_path(it).is_some()) {
        MapsFor::AbsoluteHeaders
    } else {
        MapsFor::Compiler
    };
    let mut with_flags = step.command.clone();
    with_flags.retain(|word| word != "-MMD");
    with_flags.push(KEEP_HEADER_PATHS.to_owned());
    with_flags.extend(planner.prefix_maps(&step, &compiler, &sample.path, maps_for));
    let command = files.precompile_command(roots, &with_flags);
    let precheck = Precheck {
        command: files.precheck_command(roots, &with_flags),
        is_requested,
        has_warning_flags: step.command.iter().any(|word| turns_warnings_on(word)),
    };

    // The result names real directories, so its key does too.
    let mut key = command.clone();
    key.extend_from_slice(&step.key);
    key.push(roots.source.display().to_string());

    let description = describe(roots, headers);
    let precompiled = PrecompiledHeaders {
        dir: files.output_dir.clone(),
        flags: files.flags_to_use(roots),
        key: format!("precompiled {description} ({identity:.16})"),
        maps_for,
    };
    planner.add(Step {
        kind: Kind::Precompile,
        description,
        command,
        key,
        inputs: vec![files.included_once],
        trees: vec![files.output_dir],
        discovery: Discovery::Depfile(files.depfile),
        optional: Some(Arc::new(precheck)),
        ..planner.with_common_settings(context, &compiler, step)
    });
    Ok(precompiled)
}

/// The files of one group, which share a directory.
struct GroupFiles {
    /// The file that is precompiled, which includes each header.
    included_once: PathBuf,
    /// The file that the precheck preprocesses.
    included_twice: PathBuf,
    /// The header that sources are made to include. gcc takes `output_dir` in its place if it can.
    /// The header is empty, so a source compiles the same if gcc cannot.
    placeholder: PathBuf,
    /// `<placeholder>.gch`.
    output_dir: PathBuf,
    depfile: PathBuf,
}

impl GroupFiles {
    fn new(roots: &Roots, dir_name: Digest) -> Self {
        let all_groups = roots.build.join(PRECOMPILED_DIR);
        let dir = all_groups.join(&dir_name.to_string()[..16]);
        Self {
            included_once: dir.join("xbuild-once.h"),
            included_twice: dir.join(precheck::FILE_NAME),
            placeholder: dir.join("xbuild-empty.h"),
            output_dir: dir.join("xbuild-empty.h.gch"),
            depfile: dir.join("xbuild-read.d"),
        }
    }

    /// The path and text of each file that `configure` has to write.
    fn texts(&self, headers: &[String]) -> [(PathBuf, String); 3] {
        let includes: String = headers
            .iter()
            .map(|header| format!("#include {header}\n"))
            .collect();
        [
            (self.included_twice.clone(), precheck::file_text(&includes)),
            (self.included_once.clone(), includes),
            (self.placeholder.clone(), String::new()),
        ]
    }

    fn precompile_command(&self, roots: &Roots, compiler_with_flags: &[String]) -> Vec<String> {
        let input = roots.spell(&self.included_once);
        let output = roots.spell(&self.output_dir.join("headers"));
        self.command(roots, compiler_with_flags, &["-c", &input, "-o", &output])
    }

    fn precheck_command(&self, roots: &Roots, compiler_with_flags: &[String]) -> Vec<String> {
        let input = roots.spell(&self.included_twice);
        self.command(roots, compiler_with_flags, &["-E", "-dD", &input])
    }

    /// A command that reads a header, writes the depfile, and ends in the words of `action`.
    fn command(&self, roots: &Roots, start: &[String], action: &[&str]) -> Vec<String> {
        let depfile = roots.spell(&self.depfile);
        let mut command = start.to_vec();
        command.extend(["-MD", "-MF", &depfile, "-x", "c++-header"].map(String::from));
        command.extend(action.iter().map(ToString::to_string));
        command
    }

    /// The flags that make a compile use the result, and still list each header in its depfile.
    fn flags_to_use(&self, roots: &Roots) -> Vec<String> {
        vec![
            "-include".to_owned(),
            roots.spell(&self.placeholder),
            "-fpch-deps".to_owned(),
        ]
    }
}

/// A digest of what is precompiled and on which terms, which is the same in every checkout.
fn identity(roots: &Roots, headers: &[String], is_requested: bool) -> String {
    let portable: Vec<_> = headers
        .iter()
        .map(|header| match absolute_path(header) {
            Some(path) => format!("\"{}\"", roots.portable(path)),
            None => header.clone(),
        })
        .collect();
    Digest::of_value(&(portable, is_requested)).to_string()
}

/// What progress lines call `headers`, such as `<map> and 3 more`.
fn describe(roots: &Roots, headers: &[String]) -> String {
    let first = match absolute_path(&headers[0]) {
        Some(path) => format!("\"{}\"", roots.spell(path)),
        None => headers[0].clone(),
    };
    match headers.len() - 1 {
        0 => first,
        others => format!("{first} and {others} more"),
    }
}

fn turns_warnings_on(flag: &str) -> bool {
    // A comma marks `-Wl,` and its like, which are not about warnings.
    let is_warning_option = flag.starts_with("-W") && !flag.contains(',');
    flag.starts_with("-pedantic") || (is_warning_option && !flag.starts_with("-Wno-"))
}
