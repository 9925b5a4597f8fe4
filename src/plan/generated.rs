//! Files whose text is known at planning: headers, templates and launchers.

use std::path::PathBuf;

use anyhow::Result;

use super::DATA_DIR;
use super::build_target::BuildTargetContext;
use super::languages::{self, GENERATORS};
use super::{Planner, Role, unique};
use crate::manifest::{BuildTarget, SourceKind};

impl Planner<'_> {
    pub(super) fn generated_files(&mut self) {
        for file in &self.inputs.settings.generated {
            if let Some(path) = &file.path {
                self.plan.texts.push((
                    self.inputs.dirs.generated.join(path.as_str()),
                    file.text.clone(),
                ));
            }
            if let Some(output) = &file.output {
                let path = self.roots.build.join("rendered").join(output.as_str());
                self.ship(&path, output.to_string(), Role::File, &file.place);
                self.plan.texts.push((path, file.text.clone()));
            }
        }
    }

    /// A leftover from an earlier build system, such as a `config.h` in the source tree, would be included in
    /// place of the generated one by some sources and not by others.
    pub(super) fn refuse_shadowed_headers(&self, context: &BuildTargetContext) -> Result<()> {
        let settings = self.inputs.settings;
        let generated = &self.inputs.dirs.generated;
        let written = settings
            .generated
            .iter()
            .filter_map(|file| Some((generated.join(file.path.as_ref()?.as_str()), &file.place)));
        let made = GENERATORS
            .iter()
            .flat_map(|generator| generator.headers(self));
        let headers: Vec<_> = written.chain(made).collect();
        let beside = context
            .build_target
            .sources
            .iter()
            .filter_map(|source| source.path.parent())
            .filter(|_| !headers.is_empty());
        let searches_root = languages::among(&context.build_target.sources)
            .any(|language| language.searches_project_root());
        let dirs = context
            .include_dirs
            .iter()
            .chain(searches_root.then_some(&self.roots.source));
        let dirs = unique(dirs.map(PathBuf::as_path).chain(beside));
        let own = dirs
            .iter()
            .filter(|dir| self.roots.portable(dir).starts_with(super::roots::SOURCE));
        for (dir, (header, place)) in
            own.flat_map(|dir| headers.iter().map(move |header| (dir, header)))
        {
            let Ok(name) = header.strip_prefix(generated) else {
                continue;
            };
            if self.inputs.files.kind(&dir.join(name)).is_some()
                && SourceKind::of(name).is_none_or(|kind| languages::of(kind).is_includable())
            {
                let message = format!(
                    "{} would shadow the generated {}",
                    self.roots.spell(&dir.join(name)),
                    name.display()
                );
                return Err(place.error(
                    message,
                    "delete that file, or give the generated one another path",
                ));
            }
        }
        Ok(())
    }

    /// Puts an executable on `PATH`. The binary itself stays in the package, where its relative search path holds.
    pub(super) fn script_for(&mut self, build_target: &BuildTarget, member: &str) {
        let path = self
            .roots
            .build
            .join("scripts")
            .join(build_target.name.as_str());
        self.plan
            .texts
            .push((path.clone(), crate::spec::launcher::launcher_script(member)));
        self.ship(
            &path,
            format!("{DATA_DIR}/scripts/{}", build_target.name),
            Role::Script,
            &build_target.place,
        );
    }
}
