//! Any library that has a `.pc` file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::built_in_names;
use crate::detect::prefix::{entries, library_candidates, text_of};
use crate::detect::remember::Watched;
use crate::detect::{
    Dependency, Detector, Origin, Program, Python, Tool, Version, is_foreign, not_found,
    replaced_pkg_config_dirs,
};
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;

const VARIABLES: [&str; 1] = ["PKG_CONFIG"];

impl Detector {
    /// `request` is a name, perhaps with a version as in `glog >= 0.5`. `preferred` prefixes are searched early.
    pub(super) fn pkg_config(
        &self,
        request: &str,
        python: &Python,
        preferred: &[PathBuf],
    ) -> Result<Dependency> {
        let tool = self
            .program(Program::PkgConfig, python)
            .with_context(|| format!("cannot look for `{request}`"))?;
        let dirs = self.pkg_config_dirs(&tool, python, preferred)?;
        let (name, condition) =
            request.split_at(request.find([' ', '<', '>', '=']).unwrap_or(request.len()));
        // An expression spells `-` as `_`.
        let spellings = [name.to_owned(), name.replace('_', "-")];
        let found = spellings
            .iter()
            .find_map(|name| Some((name, pc_file(&dirs, name)?)));
        let (name, file) = found.ok_or_else(|| self.unknown_library(name, &dirs))?;
        let request = format!("{name} {condition}");

        let answers = self.remembered((tool.argv(), &request, &dirs), &VARIABLES, |watched| {
            watched.watch_program(&tool.path);
            watched.watch_all(&dirs);
            watch_with_requirements(&file, &dirs, watched, &mut Vec::new());
            let ask = |question: &str| {
                let mut command = tool.command(&self.env);
                command
                    .env("PKG_CONFIG_PATH", std::env::join_paths(&dirs)?)
                    // What the library requires must not come from pkg-config's own directories.
                    .env("PKG_CONFIG_LIBDIR", std::env::join_paths(&dirs)?)
                    .args([question, "--print-errors", "--", request.trim()]);
                stdout_of(&mut command).map(|text| text.trim().to_owned())
            };
            let answers: Result<Vec<_>> =
                ["--modversion", "--variable=prefix", "--cflags", "--libs"]
                    .into_iter()
                    .map(ask)
                    .collect();
            // The file is there, but a version or something that it requires is not.
            answers.map_err(|error| {
                not_found(
                    format!("a usable `{}`", request.trim()),
                    format!("{error:#}"),
                )
            })
        })?;
        let words = |text: &String| {
            shlex::split(text).with_context(|| format!("{} has an unclosed quote", file.display()))
        };
        let mut library = Dependency {
            version: Version::new(&answers[0]),
            root: answers[1].replace("\\ ", " ").into(),
            origin: Origin::new(format!("pkg-config, {}", file.display())),
            ..Dependency::default()
        };
        library.add_compile_flags(&words(&answers[2])?);
        library.add_link_flags(&words(&answers[3])?);
        library.add_runtime_dirs_of_libraries(self.platform);
        Ok(library)
    }

    /// Every directory to look for `.pc` files in, in order.
    fn pkg_config_dirs(
        &self,
        tool: &Tool,
        python: &Python,
        preferred: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let mut dirs = self.env.paths(&self.variable_in_effect("PKG_CONFIG_PATH"));
        let prefixes = [
            self.env.paths("CMAKE_PREFIX_PATH"),
            preferred.to_vec(),
            self.library_prefixes(python),
        ]
        .concat();
        for prefix in prefixes {
            let parents = library_candidates(&prefix, self.platform)
                .into_iter()
                .chain([prefix.join("share")]);
            dirs.extend(
                parents
                    .map(|dir| dir.join("pkgconfig"))
                    .filter(|dir| dir.is_dir()),
            );
        }
        dirs.extend(match replaced_pkg_config_dirs(self.platform, &self.env) {
            Some(replaced) => replaced,
            None => self.default_pkg_config_dirs(tool)?,
        });
        Ok(unique(dirs))
    }

    fn default_pkg_config_dirs(&self, tool: &Tool) -> Result<Vec<PathBuf>> {
        let list: String = self.remembered(("pc_path", tool.argv()), &VARIABLES, |watched| {
            watched.watch_program(&tool.path);
            stdout_of(
                tool.command(&self.env)
                    .args(["--variable=pc_path", "pkg-config"]),
            )
        })?;
        Ok(std::env::split_paths(list.trim()).collect())
    }

    fn unknown_library(&self, name: &str, dirs: &[PathBuf]) -> anyhow::Error {
        let suggestion = nearest_name(name, dirs)
            .map(|other| format!("did you mean `{other}`? Otherwise "))
            .unwrap_or_default();
        not_found(
            self.qualified(&format!("the library `{name}`")),
            format!(
                "{suggestion}{}",
                self.how_to_install(name, "its development package")
            ),
        )
    }

    /// The remedy for a library that has no `.pc` file here. `package` says what to install.
    pub(super) fn how_to_install(&self, name: &str, package: &str) -> String {
        if is_foreign(self.platform) {
            format!(
                "this machine's libraries cannot be linked for {}: install {package} for that platform, \
                 or put the directory that holds its {name}.pc on {}",
                self.platform,
                self.platform_variable("PKG_CONFIG_PATH")
            )
        } else {
            format!(
                "install {package}, or put the directory that holds {name}.pc on PKG_CONFIG_PATH"
            )
        }
    }
}

fn pc_file(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    dirs.iter()
        .map(|dir| dir.join(format!("{name}.pc")))
        .find(|file| file.is_file())
}

fn watch_with_requirements(
    file: &Path,
    dirs: &[PathBuf],
    watched: &mut Watched,
    seen: &mut Vec<PathBuf>,
) {
    if seen.iter().any(|known| known == file) {
        return;
    }
    seen.push(file.to_owned());
    watched.watch(file);
    let text = text_of(file).replace("\\\n", " ");
    for list in text
        .lines()
        .filter(|line| line.starts_with("Requires"))
        .filter_map(|line| Some(line.split_once(':')?.1))
    {
        if list.contains("${") {
            watched.give_up();
        }
        for required in list
            .split([' ', '\t', ',', '<', '>', '='])
            .filter_map(|name| pc_file(dirs, name))
        {
            watch_with_requirements(&required, dirs, watched, seen);
        }
    }
}

/// The built-in or installed library whose name is most like `name`, if any is close.
fn nearest_name(name: &str, dirs: &[PathBuf]) -> Option<String> {
    let files = dirs.iter().flat_map(|dir| entries(dir));
    let installed =
        files.filter_map(|file| Some(file.file_name()?.to_str()?.strip_suffix(".pc")?.to_owned()));
    let likeness = |other: &str| {
        strsim::jaro_winkler(
            &name.to_lowercase(),
            other.to_lowercase().trim_start_matches("lib"),
        )
    };
    let known = built_in_names()
        .map(str::to_owned)
        .chain(installed)
        .filter(|other| likeness(other) > 0.88);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
