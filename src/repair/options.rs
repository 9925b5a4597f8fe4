//! What repair makes of its options. `manifest::repair_options` declares them.

use std::path::PathBuf;

use anyhow::Result;

use super::context::RepairContext;
use crate::loader::SearchDirs;
use crate::loader::policy::parse_plat;
use crate::manifest::RepairOptions;
use crate::spec::version::Label;
use crate::sys::error::usage;
use crate::sys::paths::normalize;
use crate::target::LinuxTag;

impl RepairOptions {
    /// Fails if the text of an option cannot be parsed, so that no work is done first.
    pub fn check(&self) -> Result<()> {
        self.requested_tag()?;
        self.version_label()?;
        Ok(())
    }

    /// The tag that `--plat` names. `None` asks for the best tag that is true.
    pub(super) fn requested_tag(&self) -> Result<Option<LinuxTag>> {
        match &self.plat {
            Some(plat) => plat.parse(parse_plat),
            None => Ok(None),
        }
    }

    /// The label that `--local-version` adds.
    pub(super) fn version_label(&self) -> Result<Option<Label>> {
        let given = self.local_version.as_ref();
        given.map(|text| text.parse(Label::parse)).transpose()
    }

    /// These options with every link in `--prefix` followed, so that paths can be compared with it.
    pub(super) fn with_canonical_prefix(&self) -> Result<Self> {
        let canonical = |prefix: &PathBuf| match prefix.canonicalize() {
            Ok(prefix) if prefix.is_dir() => Ok(prefix),
            _ => Err(usage(
                format!("the prefix {} is not a directory", prefix.display()),
                "give the environment's root",
            )),
        };
        Ok(Self {
            prefix: self.prefix.as_ref().map(canonical).transpose()?,
            ..self.clone()
        })
    }

    /// Where copies go, from the root of the wheel. It is empty for the root itself.
    pub(super) fn copies_dir(&self, package: &str) -> Result<String> {
        let given = match &self.lib_dir {
            Some(dir) => dir.clone(),
            None => format!("{package}{}", self.lib_sdir.as_deref().unwrap_or(".libs")),
        };
        let path = normalize(given.as_ref());
        if path.is_absolute() || path.starts_with("..") {
            return Err(usage(
                format!("`{given}` lies outside the wheel or site-packages"),
                "give a directory inside it, such as `--lib-dir torch/lib`",
            ));
        }
        Ok(path.to_string_lossy().into_owned())
    }

    /// Where a repair looks for libraries, besides the run paths of the files.
    pub(super) fn search_dirs(&self, context: &RepairContext) -> SearchDirs {
        let env = context.env;
        let mut dirs = SearchDirs {
            before_runpath: context.library_dirs.to_vec(),
            after_runpath: self.prefix.iter().map(|it| it.join("lib")).collect(),
            uses_system: self.ldpaths.is_none(),
        };
        dirs.before_runpath
            .extend(env.paths("AUDITWHEEL_LD_LIBRARY_PATH"));

        if let Some(ldpaths) = &self.ldpaths {
            dirs.after_runpath.extend_from_slice(ldpaths);
        } else if let Some(list) = env.get("LD_LIBRARY_PATH") {
            // To the loader, an empty entry is the current directory.
            let entries = list.split([':', ';']).map(|entry| env.absolute(entry));
            dirs.before_runpath.extend(entries);
        }
        dirs
    }
}
