//! A wheel as a value: its name and its members. Building and repairing both end in `Wheel::write`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::archive::{ArchiveWriter, WriteOptions};
use super::limits;
use super::member::{Content, Member};
use super::members::Members;
use crate::spec::entry_points::EntryPoints;
use crate::spec::headers::Headers;
use crate::spec::metadata::Metadata;
use crate::spec::record::{RecordRow, render_record};
use crate::spec::tags::Tags;
use crate::spec::version::Version;
use crate::spec::wheel_name::{BuildTag, WheelName};
use crate::sys::digest::Digest;
use crate::sys::error::{failure, usage};

/// The cache's record of which inputs gave which wheel.
const STAMPS: &str = "wheels";

#[derive(Debug, Clone)]
pub struct Wheel {
    /// Private, so that METADATA, WHEEL and the names of the directories cannot fall out of step with it.
    pub(super) name: WheelName,
    /// All but RECORD.
    pub members: Members,
}

#[derive(Debug, Clone)]
pub struct Written {
    pub path: PathBuf,
    pub size: u64,
    /// The file was already there with these very bytes, and was left alone.
    pub was_up_to_date: bool,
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
        check_scripts(&members, &format!("{}/scripts", name.data_dir()))?;
        let mut wheel = Self { name, members };
        wheel.members.insert(Member::bytes(
            wheel.dist_info("METADATA"),
            metadata.render(),
        ))?;
        wheel.members.insert(Member::bytes(
            wheel.dist_info("WHEEL"),
            wheel.name.wheel_file(),
        ))?;
        if !entry_points.is_empty() {
            wheel.members.insert(Member::bytes(
                wheel.dist_info("entry_points.txt"),
                entry_points.render(),
            ))?;
        }
        for file in &metadata.license_files {
            let member = Member::file(
                wheel.dist_info(&format!("licenses/{file}")),
                &project_dir.join(file),
            )?;
            wheel.members.insert(Member {
                executable: false,
                ..member
            })?;
        }
        Ok(wheel)
    }

    pub fn name(&self) -> &WheelName {
        &self.name
    }

    /// The member path of a file in `.dist-info`.
    pub fn dist_info(&self, file: &str) -> String {
        format!("{}/{file}", self.name.dist_info_dir())
    }

    /// The fields of METADATA or WHEEL.
    pub fn headers(&self, file: &str) -> Result<Headers> {
        let path = self.dist_info(file);
        Ok(Headers::parse(
            &self
                .members
                .get(&path)
                .with_context(|| format!("{path} is missing"))?
                .read_text()?,
        ))
    }

    /// Edits METADATA or WHEEL, as to add a `Requires-Dist`.
    pub fn edit_headers(&mut self, file: &str, edit: impl FnOnce(&mut Headers)) -> Result<()> {
        let mut headers = self.headers(file)?;
        edit(&mut headers);
        self.members
            .replace(Member::bytes(self.dist_info(file), headers.to_string()))
    }

    /// Changes the file name and WHEEL together.
    pub fn set_tags(&mut self, tags: Tags) -> Result<()> {
        self.name.tags = tags;
        let name = self.name.clone();
        self.edit_headers("WHEEL", |headers| name.write_tags(headers))
    }

    /// Changes the file name, METADATA, `.dist-info` and `.data` together.
    pub fn set_version(&mut self, version: Version) -> Result<()> {
        self.edit_headers("METADATA", |headers| {
            headers.set("Version", &version.to_string())
        })?;
        let renamed = WheelName {
            version,
            ..self.name.clone()
        };
        self.members
            .rename_directory(&self.name.dist_info_dir(), &renamed.dist_info_dir())?;
        self.members
            .rename_directory(&self.name.data_dir(), &renamed.data_dir())?;
        self.name = renamed;
        Ok(())
    }

    /// Writes the wheel into `directory`, whole or not at all.
    pub fn write(&self, directory: &Path, options: WriteOptions) -> Result<Written> {
        let path = directory.join(self.name.to_string());
        let options = WriteOptions {
            reuse: options.reuse.filter(|reuse| reuse.cache.keeps_results()),
            ..options
        };
        let was_up_to_date = self
            .write_unless_current(&path, options)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Written {
            size: fs_err::metadata(&path)?.len(),
            path,
            was_up_to_date,
        })
    }

    fn write_unless_current(&self, path: &Path, options: WriteOptions) -> Result<bool> {
        let members = self.ordered_members()?;
        let Some(reuse) = options.reuse else {
            self.pack(path, &members, options)?.0.commit()?;
            return Ok(false);
        };
        let identities = members.iter().map(|member| reuse.identity(&member.content));
        let identities = identities.collect::<Result<Vec<_>, _>>()?;
        let listing: Vec<_> = members
            .iter()
            .map(|member| (&member.path, member.executable))
            .collect();
        let settings = (env!("CARGO_PKG_VERSION"), options.timestamp, options.level);
        let inputs = Digest::of_value(&(settings, listing, &identities));
        if reuse
            .cache
            .get(STAMPS, inputs)
            .is_some_and(|stamp| reuse.fingerprints.digest(path).ok() == Some(stamp))
        {
            return Ok(true);
        }

        let (writer, digests) = self.pack(path, &members, options)?;
        for ((member, identity), digest) in members.iter().zip(identities).zip(digests) {
            if matches!(member.content, Content::File { .. }) && identity != digest {
                return Err(member.content.changed());
            }
        }
        // Read through the handle: by now another run may have put its own wheel at that path.
        reuse
            .cache
            .put(STAMPS, inputs, &Digest::of_reader(writer.commit()?)?);
        Ok(false)
    }

    /// `.dist-info` comes last, where installers that fetch only the metadata look first.
    fn ordered_members(&self) -> Result<Vec<&Member>> {
        limits::check_member_count(self.members.iter().len() + 1)?;
        limits::check_unpacked_size(self.members.iter().map(|member| member.content.size()))?;
        let dist_info = self.dist_info("");
        let is_foreign = |member: &&Member| {
            let top = member.path.split_once('/').map(|(top, _)| top);
            top.is_some_and(|top| top.ends_with(".dist-info"))
                && !member.path.starts_with(&dist_info)
        };
        if let Some(member) = self
            .members
            .iter()
            .find(is_foreign)
            .or(self.members.get(&self.dist_info("RECORD")))
        {
            let message = format!(
                "{}, from {}, would pass for this wheel's metadata",
                member.path, member.content
            );
            return Err(failure(message, "exclude it, or move it into a package"));
        }
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|member| member.path.starts_with(&dist_info));
        Ok(members)
    }

    fn pack<'a>(
        &self,
        path: &Path,
        members: &[&Member],
        options: WriteOptions<'a>,
    ) -> Result<(ArchiveWriter<'a>, Vec<Digest>)> {
        let mut writer = ArchiveWriter::create(path, options)?;
        let digests = writer.add(members)?;
        let row = |(member, digest): (&&Member, &Digest)| {
            RecordRow::new(&member.path, *digest, member.content.size())
        };
        let record = self.dist_info("RECORD");
        let rows = members
            .iter()
            .zip(&digests)
            .map(row)
            .chain([RecordRow::unhashed(&record)]);
        writer.add(&[&Member::bytes(record, render_record(rows)?)])?;
        Ok((writer, digests))
    }
}

/// The specification allows only regular files there, and uv refuses a wheel with more.
fn check_scripts(members: &Members, scripts: &str) -> Result<()> {
    match members
        .under(scripts)
        .find(|member| member.path[scripts.len() + 1..].contains('/'))
    {
        Some(member) => Err(usage(
            format!(
                "{} would be {}, but scripts cannot lie in a directory",
                member.content, member.path
            ),
            "exclude it, or put it into a package or the \"data\" scheme",
        )),
        None => Ok(()),
    }
}
