//! Editable installs: the wheel that `pip install -e` gets, and how `xbuild build` keeps it
//! current.
//!
//! The wheel holds an import hook in place of the packages. The hook leads to the sources, and to a
//! *tree* in the build directory that holds what was built. Beside the tree lies a `record` of the
//! variant that was installed, so that a plain `xbuild build` builds the same one again and
//! refreshes the tree. `python` finds the environment that has the install, for `--watch`.

mod python;
mod record;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::record::InstalledVariant;
pub(super) use self::record::is_install_record;
use super::MANIFESTS_DIR;
use super::configure::BUILD_DIR;
use super::members::built_members;
use super::project::MANIFEST_FILE;
use super::{Context, Grid, Request, Variant};
use crate::detect::{entries, file_name};
use crate::package::{Editable, Member, Members, Wheel};
use crate::sys::atomic;

/// The directory, in the build directory, that holds a tree and a record for each Python ABI.
const EDITABLE_DIR: &str = "editable";

impl Request {
    /// If the Python of this request has an editable install of the project, turns the request into
    /// one for that install. Its variant is kept, except for what a flag or a variable sets now.
    pub fn resume_editable(&mut self, context: &Context) -> Result<()> {
        self.note_installs_of_other_manifests(context);
        let editable_dir = self.editable_dir();
        if !editable_dir.exists() {
            return Ok(());
        }

        let progress = context.progress;
        let Some(installed) = self.find_install(&editable_dir, context)? else {
            progress.note(
                "No editable install is refreshed: that takes a build of one variant, \
                 for the Python that has it",
            );
            return Ok(());
        };
        progress.note("Building the variant of the editable install");
        self.editable = true;
        installed.apply_to(self, context.env);
        Ok(())
    }

    pub(super) fn editable_dir(&self) -> PathBuf {
        self.manifest_dir_in(&self.whole_build_dir())
            .join(EDITABLE_DIR)
    }

    /// The build directory that all of the project's manifests share.
    pub(super) fn whole_build_dir(&self) -> PathBuf {
        let default = || self.project.join(BUILD_DIR);
        self.build_dir.clone().unwrap_or_else(default)
    }

    /// Python may be importing one of those, which this build leaves as it is.
    fn note_installs_of_other_manifests(&self, context: &Context) {
        let build_dir = self.whole_build_dir();
        let seconds = entries(&build_dir.join(MANIFESTS_DIR)).into_iter();
        let seconds = seconds.map(|dir| (file_name(&dir).to_string(), dir));
        for (name, dir) in seconds.chain([(MANIFEST_FILE.to_owned(), build_dir)]) {
            if name != self.manifest.name() && dir.join(EDITABLE_DIR).exists() {
                context.progress.note(&format!(
                    "The editable install of {name} is refreshed only by a build with --manifest {name}"
                ));
            }
        }
    }

    /// The install that this request refreshes. There is none unless the request is for a single
    /// variant that runs on this machine.
    fn find_install(
        &self,
        editable_dir: &Path,
        context: &Context,
    ) -> Result<Option<InstalledVariant>> {
        let axes = &self.axes;
        let pythons = axes.find_pythons(&context.toolbox)?;
        let gpu_choices = axes.cuda.len() + usize::from(axes.cpu);
        let is_for_this_machine = axes.manylinux.is_none() && !axes.has_foreign_arch();
        Ok(match pythons.as_slice() {
            [python] if gpu_choices <= 1 && is_for_this_machine => {
                InstalledVariant::read(&editable_dir.join(python.abi.tag()))
            }
            _ => None,
        })
    }
}

impl Grid<'_> {
    /// If the request is for an editable install, brings its tree up to date with what was built.
    pub fn refresh_editable(&self) -> Result<()> {
        if self.request.editable {
            for variant in &self.variants {
                // New binaries beside old ones that they depend on could crash, or answer wrongly.
                match self.what_is_left_to_build(variant) {
                    None => self.refresh_tree(variant)?,
                    Some(left) => self.context.progress.warn(&format!(
                        "the editable install is left as it was, since {left}; \
                         build without names to refresh it"
                    )),
                }
            }
        }
        Ok(())
    }

    fn refresh_tree(&self, variant: &Variant) -> Result<()> {
        let tree = self.editable_tree(variant);
        let editable = Editable {
            tree: &tree,
            packages: &variant.settings.packages,
            built: &self.relocated_tree_members(variant)?,
        };
        let is_source =
            |file: &Path| file.starts_with(&self.source) && !file.starts_with(&self.build_dir);

        atomic::write_if_changed(&tree.with_file_name(".gitignore"), "*\n")?;
        editable.update_tree(is_source, &self.context.fingerprints)?;

        let message = format!("The editable install is up to date in {}", tree.display());
        self.context.progress.note(&message);
        Ok(())
    }

    /// Puts the import hook in the place of the packages, and records the variant for later builds.
    pub(super) fn make_editable(&self, variant: &Variant, wheel: &mut Wheel) -> Result<()> {
        let tree = self.editable_tree(variant);
        let editable = Editable {
            tree: &tree,
            packages: &variant.settings.packages,
            built: &self.tree_members(variant)?,
        };
        let hook = editable.hook(&variant.settings.metadata.name)?;
        wheel.members.retain(needs_installer);
        wheel.members.extend(hook)?;

        InstalledVariant::new(variant, self.request, self.context.env).write(&tree)
    }

    fn editable_tree(&self, variant: &Variant) -> PathBuf {
        self.request
            .manifest_dir_in(&self.build_dir)
            .join(EDITABLE_DIR)
            .join(variant.python.abi.tag())
    }

    /// The members that go into the tree: those for site-packages that are not a package's sources.
    fn tree_members(&self, variant: &Variant) -> Result<Members> {
        let mut members = Members::default();
        self.add_built_members(variant, &mut members)?;
        members.retain(|member| !needs_installer(member));
        Ok(members)
    }

    /// [`Self::tree_members`], with the binaries' search paths set as in a wheel. Unlike a wheel's,
    /// they may name the project's directories, which last as long as the install.
    fn relocated_tree_members(&self, variant: &Variant) -> Result<Members> {
        let in_tree = self.tree_members(variant)?;

        // A binary may need a library among the packages' files, so all are relocated together.
        let mut wheel = self.assemble(variant)?;
        let dist_info = wheel.dist_info("");
        wheel
            .members
            .retain(|member| !needs_installer(member) || member.path.starts_with(&dist_info));
        let built = built_members(variant, &wheel.members);
        self.relocate(variant, &mut wheel, &[])?;
        self.isolate(variant, &mut wheel, &built, false)?;
        self.check_loading(variant, &wheel)?;

        let mut members = wheel.members;
        members.retain(|member| in_tree.get(&member.path).is_some());
        Ok(members)
    }
}

/// Whether `member` works only where an installer puts it, as metadata, scripts, data and `.pth`
/// files do. Such a member stays in the editable wheel.
fn needs_installer(member: &Member) -> bool {
    match member.path.split_once('/') {
        Some((top, _)) => top.ends_with(".dist-info") || top.ends_with(".data"),
        None => member.path.ends_with(".pth"),
    }
}
