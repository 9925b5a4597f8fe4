//! Cython modules.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::target::Scope;
use super::{Cost, Discovery, Planner, Step, unique, with_suffix};
use crate::detect::Program;
use crate::manifest::{Language, Source};

impl Planner<'_> {
    /// Returns the generated source. Headers of `cdef public` declarations land beside it, for the other sources.
    pub(super) fn cython(&mut self, scope: &mut Scope, source: &Source) -> Result<PathBuf> {
        let (target, python) = (scope.target, self.brief.python);
        let cython = self.program(Program::Cython, &target.place)?;
        let dir = self.intermediate("cython", &target.name, &source.path);
        let is_cxx = target.language == Language::Cxx
            || self.brief.files.read_text(&source.path).is_ok_and(|text| asks_for_cxx(&text));
        let generated =
            with_suffix(&dir.join(source.path.file_stem().unwrap_or_default()), if is_cxx { ".cc" } else { ".c" });
        let mut words = self.words(&cython);
        words.args(is_cxx.then_some("--cplus")).args(["--module-name", &target.name]);
        let import_roots =
            self.brief.settings.packages.iter().filter_map(|package| package.parent()).map(Path::to_owned);
        let includes = scope.include_dirs.iter().filter(|dir| !python.include_dirs.contains(dir)).cloned();
        for dir in unique(import_roots.clone().chain(includes).chain(cython.include_dirs.clone())) {
            words.unkeyed(format!("-I{}", self.roots.spell(&dir))).step.search.push(dir);
        }
        words.flags(&target.flags.cythonflags).flags(&source.flags.cythonflags);
        words.arg("-M").arg("-o").path("", &generated).input(&source.path);
        words.step.search.extend(python.site_dirs.iter().map(|site| site.path.clone()));
        // Cython reads the module's own `.pxd` unasked, so one that appears must count as a change.
        let by_name = import_roots.map(|dir| dir.join(target.name.replace('.', "/")));
        let own = by_name.chain([source.path.clone()]);
        let declarations = unique(own.map(|path| path.with_extension("pxd")));
        words.step.inputs.extend(declarations.into_iter().filter(|path| self.brief.files.kind(path).is_some()));
        let step = Step {
            label: self.roots.spell(&source.path),
            owner: target.name.to_string(),
            after: scope.after.clone(),
            trees: vec![dir.clone()],
            discovery: Discovery::Depfile(with_suffix(&generated, ".dep")),
            cost: Cost::guess(2.0, 400),
            ..words.step
        };
        self.add(step);
        scope.after.push(dir.clone());
        scope.include_dirs.push(dir);
        Ok(generated)
    }
}

/// Whether the comments at the top hold `# distutils: language = c++`, which Cython leaves to the build system.
fn asks_for_cxx(text: &str) -> bool {
    let comments = text.lines().map(str::trim).take_while(|line| line.is_empty() || line.starts_with('#'));
    comments.map(|line| line.replace([' ', '\t'], "")).any(|line| line == "#distutils:language=c++")
}
