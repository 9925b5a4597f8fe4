//! Installs what `[build-system].requires` names and a Python lacks.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;

use super::Toolbox;
use super::store::is_finished;
use crate::detect::Python;
use crate::spec::requirement::Requirement;
use crate::sys::digest::Digest;

impl Toolbox<'_> {
    /// The same Python, also seeing those of `requires` that had to be fetched, now or earlier.
    pub fn with_build_requirements(
        &self,
        python: &Arc<Python>,
        requires: &[String],
    ) -> Result<Arc<Python>> {
        let (mut missing, mut constraints, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
        for text in requires {
            let requirement = Requirement::parse(text)?;
            let name = requirement.name.normalized();
            if name == env!("CARGO_PKG_NAME") {
                continue;
            }
            let fits = |version: &str| {
                version
                    .parse()
                    .is_ok_and(|version| requirement.specifiers.contains(&version))
            };
            match python.interpreter.site_dirs.installed_version(&name) {
                Some(version) if fits(&version) => {
                    // The installer judges markers, so one that is met here may still not apply.
                    let marker = requirement
                        .marker
                        .as_ref()
                        .map(|marker| format!("; {marker}"))
                        .unwrap_or_default();
                    constraints.push(format!("{name}{}{marker}\n", requirement.specifiers));
                }
                installed => {
                    let conflict = installed.filter(|_| requirement.marker.is_none());
                    conflicts.extend(conflict.map(|version| {
                        format!("`{requirement}`, but {name} {version} is installed")
                    }));
                    missing.push(requirement.to_string());
                }
            }
        }
        if missing.is_empty() {
            return Ok(python.clone());
        }
        missing.sort();
        constraints.sort();
        let recipe = Digest::of(format!(
            "{}\n\n{}",
            missing.join("\n"),
            constraints.concat()
        ))
        .to_string();
        let dir = self.tools.join("python").join(format!(
            "{}-{}-{}",
            python.abi.tag(),
            python.platform_tag,
            &recipe[..12]
        ));
        if self.options.fetch {
            let (major, minor) = python.version.pair();
            self.provide(
                &dir,
                &format!("{} for Python {major}.{minor}", missing.join(", ")),
                |slot| {
                    // What they depend on is fetched too, and comes first, so it must respect the other requirements.
                    let mut file = tempfile::NamedTempFile::new()?;
                    file.write_all(constraints.concat().as_bytes())?;
                    slot.run(
                        self.pip_install(python, slot.dir)
                            .arg("--constraint")
                            .arg(file.path())
                            .args(&missing),
                    )
                },
            )?;
        } else if !is_finished(&dir) {
            for conflict in conflicts {
                self.detector.warn(format!(
                    "[build-system].requires has {conflict}; --fetch would supply it"
                ));
            }
            return Ok(python.clone());
        }

        let dir = fs_err::canonicalize(dir)?;
        let search_path = std::env::join_paths(
            [dir.clone()]
                .into_iter()
                .chain(self.detector.env().paths("PYTHONPATH")),
        )?;
        let mut python = Python::clone(python);
        python.interpreter.env.push((
            "PYTHONPATH".into(),
            search_path.to_string_lossy().into_owned(),
        ));
        python.interpreter.site_dirs.prepend(dir.clone());
        python.site_dirs.prepend(dir);
        Ok(Arc::new(python))
    }
}
