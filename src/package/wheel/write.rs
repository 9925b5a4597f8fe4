//! Writes a wheel with its RECORD, unless the file on disk is already that very wheel.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Wheel;
use crate::package::archive::ArchiveWriter;
use crate::package::{ArchiveCache, Member, MemberContent, WriteOptions, limits};
use crate::spec::record::{RecordRow, render_record};
use crate::sys::digest::Digest;
use crate::sys::error::failure;

/// The kind of cache entry that leads from the digest of a wheel's inputs to that of its file.
const CACHE_KIND: &str = "wheels";

/// A wheel's file, once it is on disk.
#[derive(Debug, Clone)]
pub struct WrittenWheel {
    pub path: PathBuf,
    pub size: u64,
    /// The file was already there with these very bytes, and was left alone.
    pub was_up_to_date: bool,
}

#[derive(PartialEq)]
enum WriteOutcome {
    Written,
    UpToDate,
}

/// A wheel's archive that lacks only its commit.
struct PendingWheel<'a> {
    writer: ArchiveWriter<'a>,
    /// The SHA-256 of the bytes that were written for each member, RECORD aside.
    digests: Vec<Digest>,
}

impl Wheel {
    /// Writes the wheel into `directory`, whole or not at all.
    pub fn write(&self, directory: &Path, mut options: WriteOptions) -> Result<WrittenWheel> {
        options.reuse = options.reuse.filter(|reuse| reuse.cache.keeps_results());
        let path = directory.join(self.name.to_string());
        let outcome = self
            .write_to(&path, options)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(WrittenWheel {
            size: fs_err::metadata(&path)?.len(),
            path,
            was_up_to_date: outcome == WriteOutcome::UpToDate,
        })
    }

    fn write_to(&self, path: &Path, options: WriteOptions) -> Result<WriteOutcome> {
        self.check_members()?;
        let members = self.members_in_archive_order();
        if let Some(cache) = options.reuse {
            return self.write_unless_up_to_date(path, &members, options, cache);
        }
        self.pack(path, &members, options)?.writer.commit()?;
        Ok(WriteOutcome::Written)
    }

    fn write_unless_up_to_date(
        &self,
        path: &Path,
        members: &[&Member],
        options: WriteOptions,
        reuse: ArchiveCache,
    ) -> Result<WriteOutcome> {
        let identities = members
            .iter()
            .map(|member| member.content.identity(reuse.fingerprints))
            .collect::<Result<Vec<_>, _>>()?;
        let key = inputs_digest(members, &identities, options);
        if let Some(expected) = reuse.cache.get::<Digest>(CACHE_KIND, key)
            && reuse.fingerprints.digest(path).ok() == Some(expected)
        {
            return Ok(WriteOutcome::UpToDate);
        }

        let pending = self.pack(path, members, options)?;
        // A file that changed since its identity was taken would be remembered under a wrong key.
        for (index, member) in members.iter().enumerate() {
            let is_file = matches!(member.content, MemberContent::File { .. });
            if is_file && identities[index] != pending.digests[index] {
                return Err(member.content.changed_error());
            }
        }

        // Read through the handle: by now another run may have put its own wheel at `path`.
        let written = Digest::of_reader(pending.writer.commit()?)?;
        reuse.cache.put(CACHE_KIND, key, &written);
        Ok(WriteOutcome::Written)
    }

    /// Fails if the members pass a limit, or if one would be taken for the wheel's metadata.
    fn check_members(&self) -> Result<()> {
        let count_with_record = self.members.iter().len() + 1;
        limits::check_member_count(count_with_record)?;
        limits::check_unpacked_size(self.members.iter().map(|member| member.content.size()))?;

        let own_dist_info = self.name.dist_info_dir();
        let is_in_other_dist_info = |member: &&Member| {
            let top = member.path.split_once('/').map(|(top, _)| top);
            top.is_some_and(|top| top.ends_with(".dist-info") && top != own_dist_info)
        };
        let in_other_dist_info = self.members.iter().find(is_in_other_dist_info);
        let stray_record = self.members.get(&self.dist_info("RECORD"));
        if let Some(member) = in_other_dist_info.or(stray_record) {
            let message = format!(
                "{}, from {}, would pass for this wheel's metadata",
                member.path, member.content
            );
            return Err(failure(message, "exclude it, or move it into a package"));
        }
        Ok(())
    }

    /// The members by path, but with `.dist-info` last: installers that fetch only the metadata
    /// look there first.
    fn members_in_archive_order(&self) -> Vec<&Member> {
        let dist_info = self.dist_info("");
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|member| member.path.starts_with(&dist_info));
        members
    }

    /// Writes `members` and then their RECORD to an archive that is to become `path`.
    fn pack<'a>(
        &self,
        path: &Path,
        members: &[&Member],
        options: WriteOptions<'a>,
    ) -> Result<PendingWheel<'a>> {
        let mut writer = ArchiveWriter::create(path, options)?;
        let digests = writer.add(members)?;

        let record_path = self.dist_info("RECORD");
        let rows = members
            .iter()
            .zip(&digests)
            .map(|(member, digest)| RecordRow::new(&member.path, *digest, member.content.size()))
            .chain([RecordRow::unhashed(&record_path)]);
        let record = Member::bytes(&record_path, render_record(rows)?);
        limits::check_fits_in_memory(&record_path, record.content.size())?;
        writer.add(&[&record])?;
        Ok(PendingWheel { writer, digests })
    }
}

/// A digest of all that decides the bytes of a wheel. `identities` has one entry for each member.
fn inputs_digest(members: &[&Member], identities: &[Digest], options: WriteOptions) -> Digest {
    let settings = (env!("CARGO_PKG_VERSION"), options.timestamp, options.level);
    let listing: Vec<_> = members
        .iter()
        .map(|member| (&member.path, member.executable))
        .collect();
    Digest::of_value(&(settings, listing, identities))
}
