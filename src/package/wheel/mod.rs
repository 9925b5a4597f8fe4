//! A wheel as a value: its name and its members.
//!
//! A build makes a `Wheel` with `Wheel::new`, and `read` makes one from a file. Either is then
//! edited in memory, and ends in `Wheel::write` (in `write`), which alone adds RECORD.

mod read;
mod write;

use std::path::Path;

use anyhow::{Context, Result};

pub use self::read::WheelFile;
use super::{Member, Members};
use crate::spec::entry_points::EntryPoints;
use crate::spec::headers::Headers;
use crate::spec::metadata::Metadata;
use crate::spec::tags::Tags;
use crate::spec::version::Version;
use crate::spec::wheel_name::{BuildTag, WheelName};
use crate::sys::error::usage;

#[derive(Debug, Clone)]
pub struct Wheel {
    /// The name is private, so that METADATA, WHEEL and the names of the directories cannot fall
    /// out of step with it.
    name: WheelName,
    /// Every file of the wheel but RECORD.
    pub members: Members,
}

impl Wheel {
    /// Adds the `.dist-info` directory to `members`. Licence files are found in `project_dir`.
    pub fn new(
        metadata: &Metadata,
        entry_points: &EntryPoints,
        project_dir: &Path,
        build: Option<BuildTag>,
        tags: Tags,
        members: Members,
    ) -> Result<Self> {
        let name = WheelName {
            name: metadata.name.clone(),
            version: metadata.version.clone(),
            build,
            tags,
        };
        let mut wheel = Self { name, members };
        wheel.check_scripts_are_flat()?;

        wheel.add_to_dist_info("METADATA", metadata.render())?;
        wheel.add_to_dist_info("WHEEL", wheel.name.wheel_file())?;
        if !entry_points.is_empty() {
            wheel.add_to_dist_info("entry_points.txt", entry_points.render())?;
        }
        for file in &metadata.license_files {
            let path = wheel.dist_info(&format!("licenses/{file}"));
            let mut licence = Member::file(path, &project_dir.join(file))?;
            licence.executable = false;
            wheel.members.insert(licence)?;
        }
        Ok(wheel)
    }

    /// A wheel that `read` has checked, and whose members have been written into `dir`.
    pub fn unpacked(name: WheelName, dir: &Path) -> Result<Self> {
        let members = Members::of_directory(dir)?;
        Ok(Self { name, members })
    }

    pub fn name(&self) -> &WheelName {
        &self.name
    }

    /// The member path of a file in `.dist-info`.
    pub fn dist_info(&self, file: &str) -> String {
        format!("{}/{file}", self.name.dist_info_dir())
    }

    /// The fields of `file`, which is METADATA or WHEEL.
    pub fn headers(&self, file: &str) -> Result<Headers> {
        let path = self.dist_info(file);
        let member = self.members.get(&path);
        let member = member.with_context(|| format!("{path} is missing"))?;
        Ok(Headers::parse(&member.read_text()?))
    }

    /// Edits the fields of `file`, which is METADATA or WHEEL.
    pub fn edit_headers(&mut self, file: &str, edit: impl FnOnce(&mut Headers)) -> Result<()> {
        let mut headers = self.headers(file)?;
        edit(&mut headers);
        let edited = Member::bytes(self.dist_info(file), headers.to_string());
        self.members.replace(edited)
    }

    /// Changes the tags in the file name and in WHEEL together.
    pub fn set_tags(&mut self, tags: Tags) -> Result<()> {
        self.name.tags = tags;
        let name = self.name.clone();
        self.edit_headers("WHEEL", |headers| name.write_tags(headers))
    }

    /// Changes the build tag in the file name and in WHEEL together.
    pub fn set_build_tag(&mut self, tag: BuildTag) -> Result<()> {
        self.name.build = Some(tag);
        self.set_tags(self.name.tags.clone())
    }

    /// Changes the version in the file name, METADATA, `.dist-info` and `.data` together.
    pub fn set_version(&mut self, version: Version) -> Result<()> {
        self.edit_headers("METADATA", |headers| {
            headers.set("Version", &version.to_string())
        })?;
        let renamed = WheelName {
            version,
            ..self.name.clone()
        };
        let members = &mut self.members;
        members.rename_directory(&self.name.dist_info_dir(), &renamed.dist_info_dir())?;
        members.rename_directory(&self.name.data_dir(), &renamed.data_dir())?;
        self.name = renamed;
        Ok(())
    }

    fn add_to_dist_info(&mut self, file: &str, text: String) -> Result<()> {
        let member = Member::bytes(self.dist_info(file), text);
        self.members.insert(member)
    }

    /// The specification allows only regular files in `.data/scripts`, and uv refuses a wheel that
    /// has a directory there.
    fn check_scripts_are_flat(&self) -> Result<()> {
        let scripts = format!("{}/scripts", self.name.data_dir());
        for member in self.members.under(&scripts) {
            if member.path[scripts.len() + 1..].contains('/') {
                return Err(usage(
                    format!(
                        "{} would be {}, but scripts cannot lie in a directory",
                        member.content, member.path
                    ),
                    "exclude it, or put it into a package or the \"data\" scheme",
                ));
            }
        }
        Ok(())
    }
}
