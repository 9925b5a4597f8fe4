//! Finds the sources of a new manifest that `python-free` can list.
//!
//! A source qualifies if its text leads to Python only through torch's headers, and if the compiler
//! then accepts it without Python. The text is read with no condition evaluated, so that the answer
//! holds for the other variants too. The compiler is stopped before it would make an object.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::python_free::names_python;
use crate::manifest::{SourceFile, SourceKind};
use crate::pipeline::Variant;
use crate::pipeline::sdist::references::{self, Reference};
use crate::plan::{Graph, Kind, Step, TORCH_PYTHON_HEADER, Threads, is_of_project};
use crate::sys::lists::unique;
use crate::sys::paths::normalize;

/// The headers through which torch brings in Python.
const HEADERS_WITH_PYTHON: [&str; 3] = ["torch/extension.h", "torch/torch.h", TORCH_PYTHON_HEADER];

/// What a file of the project says, apart from the files that it includes.
struct FileText {
    /// It names something of Python's, or includes a header that a macro names.
    may_use_python: bool,
    includes: Vec<PathBuf>,
}

impl FileText {
    fn read(file: &Path) -> Result<Self> {
        let mut text = Self {
            may_use_python: names_python(&String::from_utf8_lossy(&fs_err::read(file)?)),
            includes: Vec::new(),
        };
        for reference in references::in_file(file, true)? {
            match reference {
                Reference::Included(name) | Reference::IncludedIf(name) => text.includes.push(name),
                _ => text.may_use_python = true,
            }
        }
        Ok(text)
    }
}

impl Variant {
    /// The sources that would gain by being listed, and whose text allows it. Their paths are from
    /// the project's directory.
    pub(in crate::pipeline) fn candidates_for_python_free(&self) -> Result<Vec<String>> {
        let mut texts = HashMap::new();
        let mut accepted = Vec::new();
        let mut refused = HashSet::new();
        for step in &self.plan.graph.steps {
            let Some(source) = self.source_compiled_by(step) else {
                continue;
            };
            let is_plain = matches!(source.kind, SourceKind::Cxx | SourceKind::Cuda)
                && !source.path.starts_with(&self.dirs.build);
            if is_plain && self.has_python_only_from_torch(step, &source.path, &mut texts)? {
                accepted.push(step.description.clone());
            } else {
                // The key cannot list a source for one of its build targets alone.
                refused.insert(&step.description);
            }
        }
        accepted.retain(|source| !refused.contains(source));
        Ok(unique(accepted))
    }

    fn has_python_only_from_torch(
        &self,
        step: &Step,
        source: &Path,
        texts: &mut HashMap<PathBuf, FileText>,
    ) -> Result<bool> {
        let mut has_torch_header = false;
        let mut seen = HashSet::new();
        let mut pending = vec![source.to_owned()];
        while let Some(file) = pending.pop() {
            if !texts.contains_key(&file) {
                texts.insert(file.clone(), FileText::read(&file)?);
            }
            let text = &texts[&file];
            if text.may_use_python {
                return Ok(false);
            }
            for name in &text.includes {
                has_torch_header |= HEADERS_WITH_PYTHON.iter().any(|it| name == Path::new(it));
                let dirs = file
                    .parent()
                    .into_iter()
                    .chain(step.search.iter().map(|it| &**it));
                let found = dirs
                    .map(|dir| normalize(&dir.join(name)))
                    .find(|it| it.is_file());
                let own = found.filter(|it| is_of_project(it, &self.plan.graph.roots));
                pending.extend(own.filter(|it| seen.insert(it.clone())));
            }
        }
        Ok(has_torch_header)
    }

    /// The steps that check each source of `python-free`, with those that generate what they read.
    pub(in crate::pipeline) fn python_free_checks(&self) -> Graph {
        let mut graph = self.plan.graph.clone();
        graph
            .steps
            .retain_mut(|step| match self.source_compiled_by(step) {
                Some(source) if source.is_python_free => {
                    stop_before_object(step, source.kind);
                    true
                }
                _ => step.kind == Kind::Generate,
            });
        graph
    }

    fn source_compiled_by(&self, step: &Step) -> Option<&SourceFile> {
        self.compiled_source(step.kind, &step.owner, &step.description)
    }
}

/// Makes a compile end once the compiler has understood its source.
fn stop_before_object(step: &mut Step, kind: SourceKind) {
    const CHECK: &str = "-fsyntax-only";
    if kind == SourceKind::Cuda {
        // nvcc has no such flag in every release. PTX for one architecture is the least that it makes.
        let mut is_first = true;
        let is_architecture = |word: &String| word.starts_with("-gencode");
        step.command
            .retain(|it| !is_architecture(it) || std::mem::take(&mut is_first));
        for word in step.command.iter_mut().filter(|it| *it == "-c") {
            *word = "-ptx".to_owned();
        }
    } else {
        step.command.push(CHECK.to_owned());
        step.outputs.clear();
    }
    // No build has this key, so none can take the result for an object.
    step.key.push(CHECK.to_owned());
    step.launcher.clear();
    step.optional_input = None;
    step.rewrite_output = None;
    step.phases = None;
    step.threads = Threads::One;
}
