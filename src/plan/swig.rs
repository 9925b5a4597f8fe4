//! SWIG interfaces.

use std::path::PathBuf;

use anyhow::Result;

use super::target::{Scope, module_name};
use super::{Cost, Discovery, Planner, Role, Step};
use crate::detect::Program;
use crate::manifest::{Source, WrapperLanguage};

impl Planner<'_> {
    /// Returns the wrapper's source. The proxy module, whose name only the interface knows, ships beside the extension.
    pub(super) fn swig(&mut self, scope: &Scope, source: &Source) -> Result<PathBuf> {
        let target = scope.target;
        let swig = self.program(Program::Swig, &target.place)?;
        let dir = self.intermediate("swig", &target.name, &source.path);
        let (code, proxy, depfile) = (dir.join("code"), dir.join("proxy"), dir.join("read.d"));
        let is_cxx = target.language == WrapperLanguage::Cxx;
        let stem = source
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let wrapper = code.join(format!("{stem}_wrap.{}", if is_cxx { "cc" } else { "c" }));
        let mut words = self.words(&swig);
        words
            .arg("-python")
            .args(is_cxx.then_some("-c++"))
            .args(["-interface", &module_name(target)]);
        for dir in scope
            .include_dirs
            .iter()
            .filter(|dir| !self.inputs.python.include_dirs.contains(dir))
            .chain(&swig.include_dirs)
        {
            words
                .unkeyed(format!("-I{}", self.roots.spell(dir)))
                .step
                .search
                .push(dir.clone());
        }
        words.args(
            self.defines(scope, source)
                .iter()
                .map(|define| format!("-D{define}")),
        );
        words
            .flags(&target.flags.swigflags)
            .flags(&source.flags.swigflags);
        words
            .unkeyed("-MD")
            .unkeyed_path("-MF", &depfile)
            .arg("-outdir")
            .path("", &proxy)
            .arg("-o")
            .path("", &wrapper);
        // Even a file that is included from elsewhere looks beside the interface, and then in the working directory.
        let unasked = source
            .path
            .parent()
            .into_iter()
            .chain([self.roots.source.as_path()]);
        words
            .input(&source.path)
            .step
            .search
            .splice(0..0, unasked.map(PathBuf::from));
        words
            .step
            .env
            .extend(self.variables(&["SWIG_LIB", "SWIG_FEATURES"]));
        let quoted = words
            .step
            .search
            .iter()
            .map(|dir| self.roots.spell(dir))
            .find(|dir| dir.contains('"'));
        let step = Step {
            label: self.roots.spell(&source.path),
            owner: target.name.to_string(),
            after: scope.after.clone(),
            trees: vec![code, proxy.clone()],
            discovery: Discovery::Depfile(depfile),
            cost: Cost::guess(1.0, 300),
            ..words.step
        };
        self.add(step);
        if let Some(dir) = quoted {
            self.warn(format!(
                "SWIG reports a syntax error for any file in {dir}, because of the double quote"
            ));
        }
        self.ship(
            &proxy,
            target.dest.iter().map(|dest| dest.as_str()).collect(),
            Role::Tree,
            &target.place,
        );
        Ok(wrapper)
    }
}
