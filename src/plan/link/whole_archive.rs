//! Names the libraries of a link, and links those in `whole-archive` with all their objects.
//!
//! A linker takes from an archive only the objects that define a wanted symbol. That drops code which
//! registers itself as it loads, and functions that only ctypes or another binary calls.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::{Link, library_dirs};
use super::positional::{Enclosure, WHOLE_ARCHIVE};
use crate::manifest::{BuildTarget, Located};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;
use crate::target::Os;

/// The archives that one link takes whole.
pub struct WholeArchives<'l> {
    link: &'l Link<'l>,
    /// Static libraries of the project.
    own: Vec<&'l Located>,
    /// Entries of `libraries`.
    named: Vec<&'l Located>,
    /// The entries that the command has already. A second mention would define each symbol twice.
    added: HashSet<&'l str>,
    /// The user's flags make the linker take every archive whole.
    is_enclosed: bool,
}

impl<'l> WholeArchives<'l> {
    pub fn of(link: &'l Link<'l>, enclosure: &Enclosure) -> Result<Self> {
        let context = link.context;
        let mut own = Vec::new();
        let mut named = Vec::new();
        for name in askers(context).into_iter().flat_map(|it| &it.whole_archive) {
            if context.usage.static_libraries().any(|it| it.name == *name) {
                own.push(name);
            } else if context.linked_in().any(|it| it.libraries.contains(name)) {
                named.push(name);
            } else {
                return Err(not_an_archive(name, context));
            }
        }
        Ok(Self {
            link,
            own,
            named,
            added: HashSet::new(),
            is_enclosed: enclosure.before.iter().any(|it| it == WHOLE_ARCHIVE[0]),
        })
    }

    /// Adds one of the project's libraries.
    pub fn add_own(&self, builder: &mut CommandBuilder, library: &BuildTarget) {
        let path = self.link.planner.binary_path(library);
        if !self.own.contains(&&library.name) {
            builder.input(&path);
        } else if self.is_for_macos() {
            force_load(builder.implicit_input(&path), &path);
        } else {
            self.bracket(builder, |builder| builder.input(&path));
        }
    }

    /// Adds the entries of a build target's `libraries`.
    pub fn add_named(&mut self, builder: &mut CommandBuilder, libraries: &[String]) -> Result<()> {
        for library in libraries {
            let Some(&name) = self.named.iter().find(|it| it.value == *library) else {
                builder.arg(format!("-l{library}"));
                continue;
            };
            if !self.added.insert(name) {
                continue;
            }
            // A plain `-l` would take a shared library of that name, if there is one.
            let file_name = match name.strip_prefix(':') {
                Some(exact) => exact.to_owned(),
                None => format!("lib{name}.a"),
            };
            if self.is_for_macos() {
                force_load(builder, &self.find(&file_name, name)?);
            } else {
                self.bracket(builder, |builder| builder.arg(format!("-l:{file_name}")));
            }
        }
        Ok(())
    }

    fn is_for_macos(&self) -> bool {
        self.link.planner.inputs.target.platform.os == Os::Macos
    }

    fn bracket<'b, 'p>(
        &self,
        builder: &'b mut CommandBuilder<'p>,
        add_archive: impl FnOnce(&'b mut CommandBuilder<'p>) -> &'b mut CommandBuilder<'p>,
    ) {
        let [open, close] = WHOLE_ARCHIVE;
        if self.is_enclosed {
            add_archive(builder);
        } else {
            add_archive(builder.arg(open)).arg(close);
        }
    }

    /// The path of an archive, which Apple's linker does not search for. One in the build directory
    /// is yet to be written.
    fn find(&self, file_name: &str, name: &Located) -> Result<PathBuf> {
        let planner = self.link.planner;
        let dirs = library_dirs(self.link.context).into_iter();
        dirs.map(|dir| dir.join(file_name))
            .find(|path| planner.is_in_build_dir(path) || planner.is_file(path))
            .ok_or_else(|| {
                name.error(
                    format!("there is no {file_name} to link whole"),
                    "add its directory to `library-dirs`",
                )
            })
    }
}

fn force_load(builder: &mut CommandBuilder, archive: &Path) {
    // `-Wl,` would split the path at a comma.
    builder.args(["-Xlinker", "-force_load"]);
    builder.path_option("-Xlinker", archive);
}

/// The build targets whose `whole-archive` counts in a link: its own, and the static libraries that
/// it reaches through no shared one. A shared library holds its archives already.
fn askers<'a>(context: &BuildTargetContext<'a>) -> Vec<&'a BuildTarget> {
    let mut askers = vec![context.build_target];
    // Each library comes after all that use it.
    for library in context.usage.static_libraries() {
        if askers.iter().any(|user| user.uses.contains(&library.name)) {
            askers.push(library);
        }
    }
    askers
}

fn not_an_archive(name: &Located, context: &BuildTargetContext) -> anyhow::Error {
    if context.usage.libraries().any(|it| it.name == *name) {
        return name.error(
            format!("`{name}` is a shared library, so it cannot be linked whole"),
            "give it `kind = \"static\"`, or keep it loaded with `-Wl,--no-as-needed` in `ldflags`",
        );
    }
    name.error(
        format!(
            "`{name}` is not a static library that `{}` links",
            context.build_target.name
        ),
        "name it in `uses` too if it is a [[tool.xbuild.library]], and otherwise in `libraries`",
    )
}
