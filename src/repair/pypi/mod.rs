//! Why PyPI would refuse a wheel that installers accept. The rules for METADATA are in `metadata`.

mod metadata;

use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use zip::ZipArchive;

use crate::binary::ReadAt;
use crate::package::Wheel;
use crate::spec::entry_points::script_entries;
use crate::spec::headers::Headers;

const LARGEST_FILE: u64 = 100 << 20;
/// A wheel that unpacks to more than this size may not be compressed by more than that ratio.
const SIZE_WITH_ANY_RATIO: u64 = 64 << 20;
const HIGHEST_RATIO: u64 = 50;

/// One sentence for each reason to refuse `wheel`, which was read from `path`.
pub fn objections(path: &Path, wheel: &Wheel) -> Result<Vec<String>> {
    let metadata = wheel.headers("METADATA")?;
    let mut found = name_objections(wheel);
    found.extend(metadata::objections(&metadata));
    found.extend(script_objections(wheel)?);
    found.extend(license_file_objections(wheel, &metadata));
    found.extend(archive_objections(path)?);
    Ok(found)
}

fn name_objections(wheel: &Wheel) -> Vec<String> {
    let name = wheel.name();
    let mut found = Vec::new();
    if name.version.is_local() {
        found.push(format!(
            "the version {} has a local label; serve such wheels with `xbuild index`",
            name.version
        ));
    }
    for tag in &name.tags.platforms {
        let is_raspberry_pi = matches!(tag.as_str(), "linux_armv6l" | "linux_armv7l");
        if tag.starts_with("linux_") && !is_raspberry_pi {
            found.push(format!(
                "the tag {tag} is not portable; run `xbuild repair`"
            ));
        } else if is_macos_point_release(tag) {
            found.push(format!(
                "the tag {tag} names a point release; from macOS 11 on, only .0 is taken"
            ));
        }
    }
    let escaped = name.name.escaped();
    if name.name.as_str() != escaped {
        found.push(format!(
            "the file name must spell {} as {escaped}",
            name.name
        ));
    }
    found
}

fn is_macos_point_release(tag: &str) -> bool {
    let parts: Vec<_> = tag.split('_').collect();
    matches!(parts[..], ["macosx", major, minor, ..] if major != "10" && minor != "0")
}

fn script_objections(wheel: &Wheel) -> Result<Vec<String>> {
    let Some(member) = wheel.members.get(&wheel.dist_info("entry_points.txt")) else {
        return Ok(Vec::new());
    };
    let is_allowed = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    let mut found = Vec::new();
    for (name, _) in script_entries(&member.read_text()?) {
        if !name.chars().all(is_allowed) {
            found.push(format!(
                "the script `{name}` has more in its name than letters, digits, `_`, `.` and `-`"
            ));
        }
    }
    Ok(found)
}

fn license_file_objections(wheel: &Wheel, metadata: &Headers) -> Vec<String> {
    // Before 2.4, `License-File` had no defined place for its files.
    if metadata::is_older_than(metadata, [2, 4]) {
        return Vec::new();
    }

    let mut found = Vec::new();
    for file in metadata.get_all("License-File") {
        let path = wheel.dist_info(&format!("licenses/{file}"));
        if wheel.members.get(&path).is_none() {
            found.push(format!("the licence file {file} is named but absent"));
        }
    }
    found
}

fn archive_objections(path: &Path) -> Result<Vec<String>> {
    const END_RECORD_SIZE: u64 = 22;
    let file = fs_err::File::open(path)?;
    let size = file.size()?;
    let mut archive = ZipArchive::new(BufReader::with_capacity(512, &file))?;

    let mut has_descriptors = false;
    let mut has_comments = !archive.comment().is_empty();
    let mut first_member = u64::MAX;
    let mut unpacked_size = 0;
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?;
        has_descriptors |= member.flags().is_using_data_descriptor();
        has_comments |= !member.comment_raw().is_empty();
        first_member = first_member.min(member.header_start());
        unpacked_size += member.size();
    }
    let end_record = size.saturating_sub(END_RECORD_SIZE + archive.comment().len() as u64);
    let mut signature = [0; 4];
    file.fill(end_record, &mut signature)?;

    let mut found = Vec::new();
    if size > LARGEST_FILE {
        found.push(
            "the file is over 100 MiB, which is the limit unless PyPI has raised the project's",
        );
    }
    if unpacked_size > SIZE_WITH_ANY_RATIO.max(size * HIGHEST_RATIO) {
        found.push("the archive unpacks to over 64 MiB and over 50 times its size");
    }
    if has_descriptors {
        found.push("the archive has data descriptors; `xbuild repair` writes it without");
    }
    if has_comments {
        found.push("the archive has comments; `xbuild repair` writes it without");
    }
    if first_member != 0 || signature != *b"PK\x05\x06" {
        found.push("there is data before or after the archive");
    }
    Ok(found.into_iter().map(str::to_owned).collect())
}
