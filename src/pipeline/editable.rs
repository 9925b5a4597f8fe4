//! Editable installs: the wheel that `pip install -e` gets, and how `xbuild build` keeps it current.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::configure::BUILD_DIR;
use super::{Context, Grid, Request, Variant};
use crate::detect::CudaRequest;
use crate::manifest::{Feature, FeatureFlags, LabelChoice};
use crate::package::{Editable, Member, Members, Wheel};
use crate::sys::{atomic, sealed};

/// Under the build directory. It holds a tree and a record for each Python ABI.
const EDITABLE_DIR: &str = "editable";

/// What an install asked for. It names no Python and no tool, since those may have been in a temporary environment.
#[derive(Serialize, Deserialize)]
struct Installed {
    /// As `--cuda` takes it.
    toolkit: Option<String>,
    cuda_archs: Option<String>,
    /// `cuda`, and the features that a flag or a variable set.
    features: Vec<Switch>,
    debug: bool,
    label: LabelChoice,
}

#[derive(Serialize, Deserialize)]
struct Switch {
    name: String,
    is_on: bool,
    variable: Option<String>,
}

/// An install outlives upgrades of xbuild and cannot be rebuilt from the project, so this is JSON, whatever
/// `FORMAT_VERSION` is.
impl Installed {
    fn read(tree: &Path) -> Option<Self> {
        serde_json::from_slice(sealed::unseal(&std::fs::read(record_path(tree)).ok()?)?).ok()
    }

    fn write(&self, tree: &Path) -> Result<()> {
        Ok(atomic::write(
            &record_path(tree),
            sealed::seal(&serde_json::to_vec(self)?),
        )?)
    }
}

impl Request {
    /// If the Python of this request has an editable install of the project, turns it into a request for that.
    /// The install's variant is kept, except for what a flag or a variable sets now.
    pub fn resume_editable(&mut self, context: &Context) -> Result<()> {
        let directory = self
            .build_dir
            .clone()
            .unwrap_or_else(|| self.project.join(BUILD_DIR))
            .join(EDITABLE_DIR);
        if !directory.exists() {
            return Ok(());
        }
        let is_one_variant = self.axes.cuda.len() + usize::from(self.axes.cpu) <= 1
            && self.axes.manylinux.is_none()
            && !self.axes.has_foreign_arch();
        let installed: Option<Installed> = match &self.axes.find_pythons(&context.toolbox)?[..] {
            [python] if is_one_variant => Installed::read(&directory.join(python.abi.tag())),
            _ => None,
        };
        let Some(installed) = installed else {
            context.progress.note(
                "No editable install is refreshed: that takes a build of one variant, for the Python that has it",
            );
            return Ok(());
        };
        self.editable = true;
        context
            .progress
            .note("Building the variant of the editable install");
        let has_feature_flags = !self.features.on.is_empty() || !self.features.off.is_empty();
        let has_cuda_flag =
            self.axes.cpu || !self.axes.cuda.is_empty() || names(&self.features, "cuda");
        let is_set_now = |switch: &Switch| {
            let has_flag = if switch.name == "cuda" {
                has_cuda_flag
            } else {
                has_feature_flags
            };
            has_flag
                || switch
                    .variable
                    .as_ref()
                    .is_some_and(|variable| context.env.get(variable).is_some())
        };
        for switch in installed
            .features
            .into_iter()
            .filter(|switch| !is_set_now(switch))
        {
            match (switch.name.as_str(), switch.is_on) {
                ("cuda", true) => self
                    .axes
                    .cuda
                    .extend(installed.toolkit.as_deref().map(CudaRequest::parse)),
                ("cuda", false) => self.axes.cpu = true,
                (_, true) => self.features.on.push(switch.name),
                (_, false) => self.features.off.push(switch.name),
            }
        }
        if self.version.label == LabelChoice::Auto {
            self.version.label = installed.label;
        }
        self.features.debug |= installed.debug;
        self.cuda_archs = self.cuda_archs.take().or(installed.cuda_archs);
        Ok(())
    }
}

impl Grid<'_> {
    /// Brings the trees of editable variants up to date with what was just built.
    pub fn refresh_editable(&self) -> Result<()> {
        for variant in self.variants.iter().filter(|_| self.request.editable) {
            let (tree, built) = (self.tree(variant), self.built_for_tree(variant)?);
            atomic::write_if_changed(&tree.with_file_name(".gitignore"), "*\n")?;
            let editable = Editable {
                tree: &tree,
                packages: &variant.settings.packages,
                built: &built,
            };
            let is_source =
                |file: &Path| file.starts_with(&self.source) && !file.starts_with(&self.build_dir);
            editable.update_tree(is_source, &self.context.fingerprints)?;
            self.context.progress.note(&format!(
                "The editable install is up to date in {}",
                tree.display()
            ));
        }
        Ok(())
    }

    /// Puts the import hook in the place of the packages, and records the variant for later builds.
    pub(super) fn make_editable(&self, variant: &Variant, wheel: &mut Wheel) -> Result<()> {
        let (tree, built) = (self.tree(variant), self.built_for_site_packages(variant)?);
        let editable = Editable {
            tree: &tree,
            packages: &variant.settings.packages,
            built: &built,
        };
        wheel.members.retain(is_installed_whole);
        wheel
            .members
            .extend(editable.hook(&variant.settings.metadata.name)?)?;
        self.installed(variant).write(&tree)
    }

    fn tree(&self, variant: &Variant) -> PathBuf {
        self.build_dir
            .join(EDITABLE_DIR)
            .join(variant.python.abi.tag())
    }

    fn built_for_site_packages(&self, variant: &Variant) -> Result<Members> {
        let mut members = Members::default();
        self.add_built_members(variant, &mut members)?;
        members.retain(|member| !is_installed_whole(member));
        Ok(members)
    }

    /// Binaries get their search paths as in a wheel, but may name the project's directories, which stay.
    fn built_for_tree(&self, variant: &Variant) -> Result<Members> {
        let (built, mut wheel) = (
            self.built_for_site_packages(variant)?,
            self.assemble(variant)?,
        );
        wheel.members.retain(|member| !is_installed_whole(member));
        self.relocate(variant, &mut wheel, &[])?;
        wheel
            .members
            .retain(|member| built.get(&member.path).is_some());
        Ok(wheel.members)
    }

    fn installed(&self, variant: &Variant) -> Installed {
        let request = self.request;
        let toolkit = variant
            .toolkit
            .as_ref()
            .map(|toolkit| match request.axes.cuda.first() {
                Some(CudaRequest::Path(path)) => {
                    self.context.env.absolute(path).display().to_string()
                }
                _ => format!("{}.{}", toolkit.version.major(), toolkit.version.minor()),
            });
        let chosen = variant
            .features
            .all
            .iter()
            .filter(|feature| feature.is_explicit || feature.name == "cuda");
        let switch = |it: &Feature| Switch {
            name: it.name.clone(),
            is_on: it.is_on,
            variable: it.variable.clone(),
        };
        Installed {
            toolkit,
            cuda_archs: request.cuda_archs.clone(),
            features: chosen.map(switch).collect(),
            debug: variant.features.debug,
            label: request.version.label.clone(),
        }
    }
}

fn names(flags: &FeatureFlags, feature: &str) -> bool {
    flags
        .on
        .iter()
        .chain(&flags.off)
        .any(|name| name == feature)
}

fn record_path(tree: &Path) -> PathBuf {
    tree.with_extension("variant")
}

/// Metadata, scripts, data and `.pth` files work only where an installer puts them.
fn is_installed_whole(member: &Member) -> bool {
    match member.path.split_once('/') {
        Some((top, _)) => top.ends_with(".dist-info") || top.ends_with(".data"),
        None => member.path.ends_with(".pth"),
    }
}
