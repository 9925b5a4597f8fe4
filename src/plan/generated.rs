//! Files whose text is known while planning: headers, templates and launcher scripts.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::build_target::BuildTargetContext;
use super::languages::without_comments;
use super::languages::{self, GENERATORS};
use super::roots::SOURCE;
use super::{DATA_DIR, Planner, Role, unique};
use crate::manifest::{BuildTarget, Place, SourceKind};
use crate::spec::launcher::launcher_script;

impl Planner<'_> {
    /// Adds the manifest's `header` and `template` tables.
    pub(super) fn add_generated_files(&mut self) {
        for file in &self.inputs.settings.generated {
            if let Some(relative) = &file.path {
                let path = self.inputs.dirs.generated.join(relative.as_str());
                self.plan.texts.push((path, file.text.clone()));
            }
            if let Some(member) = &file.output {
                let path = self.roots.build.join("rendered").join(member.as_str());
                self.ship(&path, member.to_string(), Role::File, &file.place);
                self.plan.texts.push((path, file.text.clone()));
            }
        }
    }

    /// Adds a script that puts the executable at `member` on `PATH`. The binary itself stays in
    /// the package, where its relative run path holds.
    pub(super) fn add_launcher_script(&mut self, build_target: &BuildTarget, member: &str) {
        let name = build_target.name.as_str();
        let path = self.roots.build.join("scripts").join(name);
        let script_member = format!("{DATA_DIR}/scripts/{name}");
        self.ship(&path, script_member, Role::Script, &build_target.place);
        self.plan.texts.push((path, launcher_script(member)));
    }

    /// Fails if a file of the project has the name of a generated header, as a `config.h` left by
    /// an earlier build system does. Some sources would include the one, and some the other.
    pub(super) fn refuse_shadowed_headers(&self, context: &BuildTargetContext) -> Result<()> {
        let headers = self.includable_generated_files();
        if headers.is_empty() {
            return Ok(());
        }
        for dir in self.searched_project_dirs(context) {
            for (name, place) in &headers {
                let shadow = dir.join(name);
                if self.exists(&shadow) && !self.means_the_same(&shadow, name) {
                    let message = format!(
                        "{} would shadow the generated {}",
                        self.roots.spell(&shadow),
                        name.display()
                    );
                    let hint = "delete that file, or give the generated one another path";
                    return Err(place.error(message, hint));
                }
            }
        }
        Ok(())
    }

    /// Whether `shadow` has the code of the rendered file `name`, as an sdist's copy of a version
    /// header does until the version is raised. Then it does not matter which one a source includes.
    fn means_the_same(&self, shadow: &Path, name: &Path) -> bool {
        let mut rendered = self.inputs.settings.generated.iter();
        let rendered =
            rendered.find(|it| it.path.iter().any(|path| Path::new(path.as_str()) == name));
        let (Some(rendered), Ok(text)) = (rendered, self.inputs.files.read_text(shadow)) else {
            return false;
        };
        let only_defines = |lines: &[String]| lines.iter().all(|it| it.starts_with("#define "));
        let lines = lines_of_code(&text);
        text == rendered.text || (only_defines(&lines) && lines == lines_of_code(&rendered.text))
    }

    /// Each generated file that a source may include: its name in an `#include`, and its table.
    fn includable_generated_files(&self) -> Vec<(PathBuf, &Place)> {
        let generated_dir = &self.inputs.dirs.generated;
        let mut files = Vec::new();
        for file in &self.inputs.settings.generated {
            if let Some(relative) = &file.path {
                files.push((generated_dir.join(relative.as_str()), &file.place));
            }
        }
        for generator in GENERATORS {
            files.extend(generator.headers(self));
        }

        let mut includable = Vec::new();
        for (path, place) in files {
            if let Ok(name) = path.strip_prefix(generated_dir)
                && SourceKind::of(name).is_none_or(|kind| languages::of(kind).is_includable())
            {
                includable.push((name.to_owned(), place));
            }
        }
        includable
    }

    /// The project's own directories in which the build target's sources look for included files.
    fn searched_project_dirs<'c>(&'c self, context: &'c BuildTargetContext) -> Vec<&'c Path> {
        let sources = &context.build_target.sources;
        let mut dirs: Vec<&Path> = context.include_dirs.iter().map(PathBuf::as_path).collect();
        if languages::among(sources).any(|language| language.searches_project_root()) {
            dirs.push(&self.roots.source);
        }
        dirs.extend(sources.iter().filter_map(|source| source.path.parent()));

        let mut dirs = unique(dirs);
        dirs.retain(|dir| {
            dir.starts_with(&self.roots.source) && self.roots.portable(dir).starts_with(SOURCE)
        });
        dirs
    }
}

/// The lines of a header, without comments, empty lines and `#pragma once`.
fn lines_of_code(header: &str) -> Vec<String> {
    let code = without_comments(header);
    let lines = code.lines().map(str::trim);
    let lines = lines.filter(|line| !matches!(*line, "" | "#pragma once"));
    lines.map(str::to_owned).collect()
}
