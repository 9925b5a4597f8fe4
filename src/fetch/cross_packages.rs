//! The platform's copies of the distributions that a cross build compiles against, such as numpy.
//!
//! Each is the release that the interpreter has, so that generated code and headers agree, and so
//! that every processor of a grid is built against one release.

use std::path::PathBuf;

use anyhow::Result;

use super::Toolbox;
use super::store::LockedDir;
use crate::detect::{Distribution, Program, Python, SiteDirs, packages_behind};
use crate::spec::requirement::Requirement;
use crate::sys::digest::Digest;

impl Toolbox<'_> {
    /// One site directory for each distribution that could be had. Whatever needs one of the
    /// others fails then, since `uses` may name it only under a condition.
    pub(super) fn platform_site_dirs(
        &self,
        native: &Python,
        requires: &[String],
        uses: &[String],
    ) -> Result<SiteDirs> {
        let mut site_dirs = SiteDirs::default();
        for distribution in built_against(&native.interpreter.site_dirs, requires, uses)? {
            let provided = if distribution.is_pure() {
                self.copy_of(&distribution).map(Some)
            } else {
                self.platform_build_of(&distribution, native)
            };
            match provided {
                Ok(Some(dir)) => site_dirs.prepend(fs_err::canonicalize(dir)?),
                Ok(None) => {}
                Err(error) => self.detector.warn(format!("{error:#}")),
            }
        }
        Ok(site_dirs)
    }

    /// Fetches the platform's wheel of a release. `None` if that takes `--fetch`.
    fn platform_build_of(
        &self,
        distribution: &Distribution,
        native: &Python,
    ) -> Result<Option<PathBuf>> {
        let Distribution { name, version, .. } = distribution;
        let arch = self.platform().arch;
        let dir = self.tools_dir.join("python").join(format!(
            "{}-{}-{name}-{version}",
            native.abi.tag(),
            arch.linux_tag()
        ));
        if !self.can_provide(&dir) {
            return Ok(None);
        }
        self.provide(&dir, &format!("{name} {version} for {arch}"), |locked| {
            let mut pip = self.pip_install(&native.interpreter, Some(arch), locked.dir);
            locked.run(pip.args([
                "--no-deps",
                "--only-binary",
                ":all:",
                &format!("{name}=={version}"),
            ]))
        })?;
        Ok(Some(dir))
    }

    /// A distribution that serves every platform, apart from those beside it that do not. It may
    /// be in no index, so it is copied.
    fn copy_of(&self, distribution: &Distribution) -> Result<PathBuf> {
        let Distribution { name, version, .. } = distribution;
        let site = distribution.site_dir();
        let mut files = distribution.files();
        files.retain(|file| {
            file.extension().is_none_or(|end| end != "pyc") && site.join(file).is_file()
        });

        // The name follows the content, since an installed header can be edited in place.
        let digests: Vec<_> = files
            .iter()
            .map(|file| Digest::of_file(&site.join(file)))
            .collect::<Result<_, _>>()?;
        let content = Digest::of_value(&(&files, digests)).to_string();
        let dir = self
            .tools_dir
            .join("python")
            .join(format!("any-{name}-{version}-{content:.12}"));
        LockedDir::lock(&dir, || ())?.fill(|locked| {
            for file in &files {
                let copy = locked.dir.join(file);
                fs_err::create_dir_all(copy.parent().unwrap_or(locked.dir))?;
                fs_err::copy(site.join(file), copy)?;
            }
            Ok(())
        })?;
        Ok(dir)
    }
}

/// The installed distributions that `uses` names, and the build requirements that ship headers.
/// A CMake project can reach the latter with no `uses`.
fn built_against(
    installed: &SiteDirs,
    requires: &[String],
    uses: &[String],
) -> Result<Vec<Distribution>> {
    let packages = uses.iter().flat_map(|name| packages_behind(name));
    let mut found: Vec<_> = packages
        .filter_map(|package| installed.distribution_of_package(package))
        .collect();
    for text in requires {
        let name = Requirement::parse(text)?.name.normalized();
        if !Program::is_supplied_by(&name) {
            found.extend(installed.distribution(&name).filter(ships_headers));
        }
    }
    found.sort_by(|a, b| a.metadata_dir.cmp(&b.metadata_dir));
    found.dedup();
    Ok(found)
}

fn ships_headers(distribution: &Distribution) -> bool {
    let is_header = |file: &PathBuf| {
        file.extension()
            .is_some_and(|end| ["h", "hpp", "cuh"].iter().any(|it| end == *it))
    };
    distribution.files().iter().any(is_header)
}
