//! Installs a wheel's dependencies, and what its tests require, for `wheel --test`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Toolbox;
use super::constraints::Constraints;
use super::installers::ForeignWheels;
use crate::detect::{Python, SiteDirs};
use crate::spec::name::Name;
use crate::spec::requirement::Requirement;
use crate::sys::digest::Digest;
use crate::target::Target;

/// All that has to be installed beside a wheel to test it.
pub struct TestRequirements<'a> {
    pub project: &'a Name,
    /// The wheel's `Requires-Dist`, with those that repair has added and those of its extras.
    pub dependencies: Vec<Requirement>,
    pub requires: &'a [Requirement],
}

impl TestRequirements<'_> {
    /// The requirements that `installed` is known not to meet. Only an installer can judge markers.
    pub fn unmet_in(&self, installed: &SiteDirs) -> impl Iterator<Item = &Requirement> {
        self.all().filter(|requirement| {
            let version = installed.installed_version(requirement.name.as_str());
            requirement.marker.is_none() && !version.is_some_and(|it| requirement.accepts(&it))
        })
    }

    fn all(&self) -> impl Iterator<Item = &Requirement> {
        self.dependencies.iter().chain(self.requires)
    }
}

impl Toolbox<'_> {
    /// The site directories, one or none, that hold the requirements and nothing else. `None` if
    /// that takes `--fetch`.
    ///
    /// `write_stand_in` puts a wheel with the project's metadata into a directory. The installer gets
    /// that for the project, so that `demo[test]` or a plug-in of `demo` fetches no release of it.
    pub fn test_requirements(
        &self,
        requirements: &TestRequirements,
        python: &Python,
        target: &Target,
        write_stand_in: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<Option<Vec<PathBuf>>> {
        if requirements.all().next().is_none() {
            return Ok(self.may_fetch.then(Vec::new));
        }
        // An extension loads only in the release of a framework that it was built against.
        let constraints: String = target
            .frameworks
            .iter()
            .map(|it| format!("{}=={}\n", it.name.package(), it.version))
            .collect();
        let foreign = ForeignWheels::of(target.platform.arch, target.manylinux());

        let project = requirements.project;
        let texts: Vec<_> = requirements.all().map(Requirement::to_string).collect();
        let request = (
            project.normalized(),
            texts,
            &constraints,
            foreign.map(|it| it.glibc_minor),
        );
        let digest = Digest::of_value(&request).to_string();
        let dir = self.tools_dir.join("python").join(format!(
            "{}-{}-test-{digest:.12}",
            target.python.tag(),
            target.platform.multiarch()
        ));
        let constraints =
            Constraints::for_running(self.detector.env(), &self.project_dir, &python.interpreter)
                .and_own(constraints);
        let dir = constraints.dir_for(&dir);
        if !self.can_provide(&dir) {
            return Ok(None);
        }

        let what = format!("what the tests of {project} need");
        self.provide(&dir, &what, |locked| {
            let scratch = tempfile::tempdir()?;
            let mut pip = self.pip_install_for(&python.interpreter, foreign, locked.dir);
            pip.arg(write_stand_in(scratch.path())?)
                .args(requirements.requires.iter().map(Requirement::to_string));
            if foreign.is_some() {
                pip.args(["--only-binary", ":all:"]);
            }
            constraints.install(locked, &mut pip)
        })?;
        Ok(Some(vec![fs_err::canonicalize(dir)?]))
    }
}
