//! Cython modules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glob::Pattern;

use super::{Language, Produces};
use crate::detect::{Program, Tool};
use crate::manifest::{Source, WrapperLanguage};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::{Cost, Discovery, Planner, Step, unique, with_suffix};
use crate::sys::digest::Digest;

const RUNNER: &str = include_str!("run_cython.py");

pub struct Cython;

impl Language for Cython {
    fn produces(&self) -> Produces {
        Produces::Source
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &Source,
    ) -> Result<PathBuf> {
        planner.cython(context, source)
    }
}

impl Planner<'_> {
    /// Returns the generated source. Headers of `cdef public` declarations land beside it, for the other sources.
    fn cython(&mut self, context: &mut BuildTargetContext, source: &Source) -> Result<PathBuf> {
        let (build_target, python) = (context.build_target, self.inputs.python);
        let cython = self.program(Program::Cython, &build_target.place)?;
        let dir = self.intermediate("cython", &build_target.name, &source.path);
        let is_cxx = build_target.language == WrapperLanguage::Cxx
            || self
                .inputs
                .files
                .read_text(&source.path)
                .is_ok_and(|text| asks_for_cxx(&text));
        let generated = with_suffix(
            &dir.join(source.path.file_stem().unwrap_or_default()),
            if is_cxx { ".cc" } else { ".c" },
        );
        let (runner, reads) = (
            self.roots.build.join("run_cython.py"),
            with_suffix(&dir, ".read"),
        );
        if self.plan.texts.iter().all(|(path, _)| *path != runner) {
            self.plan.texts.push((runner.clone(), RUNNER.to_owned()));
        }
        let mut builder = self.command_for(&Tool {
            args: Vec::new(),
            ..Tool::clone(&cython)
        });
        builder
            .keyed_as(self.roots.spell(&runner), Digest::of(RUNNER).to_string())
            .unkeyed(self.roots.spell(&reads));
        builder.step.search.extend(self.package_root(&source.path));
        builder
            .args(is_cxx.then_some("--cplus"))
            .args(["--module-name", &build_target.name]);
        let import_roots = self
            .inputs
            .settings
            .packages
            .iter()
            .filter_map(|package| package.parent())
            .map(Path::to_owned);
        let includes = context
            .include_dirs
            .iter()
            .filter(|dir| !python.include_dirs.contains(dir))
            .cloned();
        for dir in unique(
            import_roots
                .clone()
                .chain(includes)
                .chain(cython.include_dirs.clone()),
        ) {
            builder
                .unkeyed(format!("-I{}", self.roots.spell(&dir)))
                .step
                .search
                .push(dir);
        }
        builder
            .flags(&build_target.flags.cythonflags)
            .flags(&source.flags.cythonflags);
        builder.arg("-o").path("", &generated).input(&source.path);
        // A new `numpy.pxd` hides `numpy/__init__.pxd`, although it has the name of no file that was read.
        for dir in unique(builder.step.search.clone()) {
            let found = self.inputs.files.glob(&dir, &Pattern::new("*.pxd")?)?;
            builder.step.key.extend(
                found
                    .iter()
                    .map(|path| self.roots.portable(path))
                    .collect::<BTreeSet<_>>(),
            );
        }
        let installed = python
            .interpreter
            .site_dirs
            .iter()
            .flat_map(|site| [site.path.clone(), site.path.join("Cython/Includes")]);
        builder.step.search.extend(installed);
        // Cython reads the module's own `.pxd` unasked, so one that appears must count as a change.
        let by_name = import_roots.map(|dir| dir.join(build_target.name.replace('.', "/")));
        let own = by_name.chain([source.path.clone()]);
        let declarations = unique(own.map(|path| path.with_extension("pxd")));
        builder.step.inputs.extend(
            declarations
                .into_iter()
                .filter(|path| self.inputs.files.kind(path).is_some()),
        );
        let step = Step {
            description: self.roots.spell(&source.path),
            owner: build_target.name.to_string(),
            after: context.after.clone(),
            trees: vec![dir.clone()],
            discovery: Discovery::JsonList(reads),
            cost: Cost::guess(2.0, 400),
            ..builder.step
        };
        self.add(step);
        context.after.push(dir.clone());
        context.include_dirs.push(dir);
        Ok(generated)
    }

    /// The directory above the source's outermost package, which Cython searches first.
    fn package_root(&self, source: &Path) -> Option<PathBuf> {
        let holds = |dir: &Path, name| self.inputs.files.kind(&dir.join(name)).is_some();
        let is_package = |dir| {
            ["__init__.py", "__init__.pyx", "__init__.pxd"]
                .into_iter()
                .any(|name| holds(dir, name))
        };
        source
            .ancestors()
            .skip(1)
            .find(|dir| !is_package(dir))
            .map(Path::to_owned)
    }
}

/// Whether the comments at the top hold `# distutils: language = c++`, which Cython leaves to the build system.
fn asks_for_cxx(text: &str) -> bool {
    let comments = text
        .lines()
        .map(str::trim)
        .take_while(|line| line.is_empty() || line.starts_with('#'));
    comments
        .map(|line| line.replace([' ', '\t'], ""))
        .any(|line| line == "#distutils:language=c++")
}
