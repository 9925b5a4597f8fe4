//! Why PyPI would refuse a wheel that installers accept.

use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use zip::ZipArchive;

use crate::binary::ReadAt;
use crate::package::Wheel;
use crate::spec::headers::Headers;
use crate::spec::requirement::Requirement;

const LARGEST_FILE: u64 = 100 << 20;
const LONGEST_SUMMARY: usize = 512;
const LONGEST_LINK_LABEL: usize = 32;

/// One sentence for each reason to refuse `wheel`, which was read from `path`.
pub fn objections(path: &Path, wheel: &Wheel) -> Result<Vec<String>> {
    let metadata = wheel.headers("METADATA")?;
    let mut found = name_objections(wheel);
    found.extend(metadata_objections(&metadata));
    found.extend(license_objections(wheel, &metadata));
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

fn metadata_objections(metadata: &Headers) -> Vec<String> {
    let mut found = Vec::new();
    for requirement in metadata.get_all("Requires-Dist") {
        match Requirement::parse(&requirement) {
            Ok(parsed) if parsed.url.is_none() => {}
            Ok(_) => found.push(format!("the dependency `{requirement}` is given by URL")),
            Err(error) => found.push(error.to_string()),
        }
    }
    for classifier in metadata.get_all("Classifier") {
        if classifier.starts_with("Private ::") {
            found.push(format!("the classifier `{classifier}` forbids uploading"));
        }
    }
    if metadata.get("Summary").unwrap_or_default().chars().count() > LONGEST_SUMMARY {
        found.push(format!(
            "the summary is longer than {LONGEST_SUMMARY} characters"
        ));
    }
    for link in metadata.get_all("Project-URL") {
        let label = link.split_once(',').map_or("", |(label, _)| label.trim());
        if label.chars().count() > LONGEST_LINK_LABEL {
            found.push(format!(
                "the link label `{label}` is over {LONGEST_LINK_LABEL} characters"
            ));
        }
    }
    found
}

fn license_objections(wheel: &Wheel, metadata: &Headers) -> Vec<String> {
    // Before 2.4, `License-File` had no defined place for its files.
    let format = metadata.get("Metadata-Version").unwrap_or_default();
    let format = format.split('.').map_while(|part| part.parse::<u32>().ok());
    if format.lt([2, 4]) {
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
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?;
        has_descriptors |= member.flags().is_using_data_descriptor();
        has_comments |= !member.comment_raw().is_empty();
        first_member = first_member.min(member.header_start());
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
