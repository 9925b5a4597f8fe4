//! Any library that has a `.pc` file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::built_in_names;
use crate::detect::prefix::{entries, file_name, find_file, library_candidates, text_of};
use crate::detect::{
    Dependency, Detector, LooseVersion, Origin, Program, Python, Tool, is_foreign, not_found,
    replaced_pkg_config_dirs, system_library_dirs,
};
use crate::spec::library_request::LibraryRequest;
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;
use crate::sys::watched::Watched;

/// The start of the names of variables that change what pkg-config answers.
const VARIABLES: [&str; 1] = ["PKG_CONFIG"];

/// How alike two names must be, from 0 to 1, for one to be suggested in place of the other.
const MIN_LIKENESS: f64 = 0.88;

/// What pkg-config prints about one library.
#[derive(Serialize, Deserialize)]
struct PkgConfigOutput {
    version: String,
    prefix: String,
    cflags: String,
    libs: String,
    /// The flags for linking archives, or `None` if pkg-config cannot work them out.
    static_libs: Option<String>,
}

impl Detector {
    /// The library that `request` names, perhaps with a version as in `glog >= 0.5`. The
    /// `preferred` prefixes are searched after the user's and before the rest.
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

        // A blank ends the name too, since pkg-config takes several.
        let name_end = request
            .find([' ', '<', '>', '=', '!'])
            .unwrap_or(request.len());
        let (name, versions) = request.split_at(name_end);
        // A condition in the manifest has to spell `-` as `_`.
        let spellings = [name.to_owned(), name.replace('_', "-")];
        let (name, file) = spellings
            .iter()
            .find_map(|spelling| Some((spelling, pc_file(&dirs, spelling)?)))
            .ok_or_else(|| self.unknown_library(name, &dirs))?;
        let request = LibraryRequest { name, versions }.for_pkg_config()?;
        let output = self.pkg_config_output(&tool, &request, &file, &dirs)?;

        let words = |text: &str| {
            shlex::split(text).with_context(|| format!("{} has an unclosed quote", file.display()))
        };
        let cflags = words(&output.cflags)?;
        let mut flags = Dependency::from_flags(&cflags, &words(&output.libs)?);
        // An archive cannot record what it needs, so `Libs.private` and `Requires.private` count.
        if let Some(static_libs) = &output.static_libs
            && flags.links_an_archive(&self.default_library_dirs())
        {
            flags = Dependency::from_flags(&cflags, &words(static_libs)?);
        }

        let mut library = Dependency {
            version: LooseVersion::new(&output.version),
            root: output.prefix.replace("\\ ", " ").into(),
            origin: Origin::new(format!("pkg-config, {}", file.display())),
            ..flags
        };
        library.add_runtime_dirs_of_libraries(self.platform);
        Ok(library)
    }

    /// The directories in which a link finds libraries without `-L`.
    fn default_library_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = self.env.paths("LIBRARY_PATH");
        dirs.extend(system_library_dirs(self.platform));
        dirs
    }

    /// Asks pkg-config about `request`, which `file` in one of `dirs` describes.
    fn pkg_config_output(
        &self,
        tool: &Tool,
        request: &str,
        file: &Path,
        dirs: &[PathBuf],
    ) -> Result<PkgConfigOutput> {
        let question = ("pkg-config", tool.argv(), request, dirs);
        self.cached_on_disk(question, &VARIABLES, |watched| {
            watched.watch_program(&tool.path);
            watched.watch_all(dirs);
            watch_with_requirements(file, dirs, watched, &mut Vec::new());

            // The file is there, so a failure is about its version or something that it requires.
            let ask = |options: &[&str], subject: &str| {
                self.run_pkg_config(tool, options, subject, dirs)
                    .map_err(|error| {
                        not_found(format!("a usable `{request}`"), format!("{error:#}"))
                    })
            };
            // Some releases of pkg-config answer the last two once for each comparison.
            let name = request.split(' ').next().unwrap_or(request);
            Ok(PkgConfigOutput {
                cflags: ask(&["--cflags"], request)?,
                libs: ask(&["--libs"], request)?,
                static_libs: ask(&["--static", "--libs"], request).ok(),
                version: ask(&["--modversion"], name)?,
                prefix: ask(&["--variable=prefix"], name)?,
            })
        })
    }

    fn run_pkg_config(
        &self,
        tool: &Tool,
        options: &[&str],
        request: &str,
        dirs: &[PathBuf],
    ) -> Result<String> {
        let search_path = std::env::join_paths(dirs)?;
        let mut command = tool.command(&self.env);
        command
            .env("PKG_CONFIG_PATH", &search_path)
            // What the library requires must not come from pkg-config's own directories.
            .env("PKG_CONFIG_LIBDIR", &search_path)
            .args(options)
            .args(["--print-errors", "--", request]);
        Ok(stdout_of(&mut command)?.trim().to_owned())
    }

    /// Every directory to look for `.pc` files in, in order.
    fn pkg_config_dirs(
        &self,
        tool: &Tool,
        python: &Python,
        preferred: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let mut dirs = self.env.paths(&self.variable_in_effect("PKG_CONFIG_PATH"));

        let mut prefixes = self.env.paths("CMAKE_PREFIX_PATH");
        prefixes.extend_from_slice(preferred);
        prefixes.extend(self.linkable_conda_prefixes(python));
        for prefix in prefixes {
            let mut parents = library_candidates(&prefix, self.platform);
            parents.push(prefix.join("share"));
            let candidates = parents.iter().map(|parent| parent.join("pkgconfig"));
            dirs.extend(candidates.filter(|dir| dir.is_dir()));
        }

        match replaced_pkg_config_dirs(self.platform, &self.env) {
            Some(replacements) => dirs.extend(replacements),
            None => dirs.extend(self.default_pkg_config_dirs(tool)?),
        }
        Ok(unique(dirs))
    }

    /// The directories that are compiled into pkg-config.
    fn default_pkg_config_dirs(&self, tool: &Tool) -> Result<Vec<PathBuf>> {
        let list: String =
            self.cached_on_disk(("pc_path", tool.argv()), &VARIABLES, |watched| {
                watched.watch_program(&tool.path);
                stdout_of(
                    tool.command(&self.env)
                        .args(["--variable=pc_path", "pkg-config"]),
                )
            })?;
        Ok(std::env::split_paths(list.trim()).collect())
    }

    fn unknown_library(&self, name: &str, dirs: &[PathBuf]) -> anyhow::Error {
        let mut remedy = self.how_to_install(name, "its development package");
        remedy += "; a library that has no such file needs a [[tool.xbuild.dependency]] table";
        if let Some(other) = nearest_name(name, dirs) {
            remedy = format!("did you mean `{other}`? Otherwise {remedy}");
        }
        not_found(self.qualified(&format!("the library `{name}`")), remedy)
    }

    /// The remedy for a library that has no `.pc` file here. `package` says what to install.
    pub(super) fn how_to_install(&self, name: &str, package: &str) -> String {
        if is_foreign(self.platform) {
            format!(
                "this machine's libraries cannot be linked for {}: \
                 install {package} for that platform, \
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
    find_file(dirs, &format!("{name}.pc"))
}

/// Watches a `.pc` file and all that it requires. `seen` holds the files that are watched already.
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
    let requirement_lists = text
        .lines()
        .filter(|line| line.starts_with("Requires"))
        .filter_map(|line| line.split_once(':'));
    for (_, list) in requirement_lists {
        // Variables are not expanded here, so a file that one names would go unwatched.
        if list.contains("${") {
            watched.do_not_cache();
        }
        for name in list.split([' ', '\t', ',', '<', '>', '=']) {
            if let Some(required) = pc_file(dirs, name) {
                watch_with_requirements(&required, dirs, watched, seen);
            }
        }
    }
}

/// The built-in or installed library whose name is most like `name`, if any is close.
fn nearest_name(name: &str, dirs: &[PathBuf]) -> Option<String> {
    let files: Vec<_> = dirs.iter().flat_map(|dir| entries(dir)).collect();
    let mut known: Vec<&str> = built_in_names().collect();
    known.extend(
        files
            .iter()
            .filter_map(|file| file_name(file).strip_suffix(".pc")),
    );

    let name = name.to_lowercase();
    let likeness =
        |other: &str| strsim::jaro_winkler(&name, other.to_lowercase().trim_start_matches("lib"));
    known
        .into_iter()
        .filter(|other| likeness(other) > MIN_LIKENESS)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .map(str::to_owned)
}
