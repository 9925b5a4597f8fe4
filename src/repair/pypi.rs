//! Why PyPI would refuse a wheel that installers accept.

use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use zip::ZipArchive;

use crate::binary::ReadAt;
use crate::package::Wheel;
use crate::spec::requirement::Requirement;

const LARGEST_FILE: u64 = 100 << 20;
const LONGEST_SUMMARY: usize = 512;
const LONGEST_LINK_LABEL: usize = 32;

pub fn objections(path: &Path, wheel: &Wheel) -> Result<Vec<String>> {
    let (name, metadata) = (wheel.name(), wheel.headers("METADATA")?);
    let mut found = Vec::new();
    if name.version.is_local() {
        found.push(format!(
            "the version {} has a local label; serve such wheels with `xbuild index`",
            name.version
        ));
    }
    // Raspberry Pi's two tags are the exception.
    let is_plain_linux = |tag: &&String| {
        tag.starts_with("linux_") && !matches!(tag.as_str(), "linux_armv6l" | "linux_armv7l")
    };
    let plain = name.tags.platforms.iter().filter(is_plain_linux);
    found.extend(plain.map(|tag| format!("the tag {tag} is not portable; run `xbuild repair`")));
    if name.name.as_str() != name.name.escaped() {
        found.push(format!(
            "the file name must spell {} as {}",
            name.name,
            name.name.escaped()
        ));
    }
    for requirement in metadata.get_all("Requires-Dist") {
        match Requirement::parse(&requirement) {
            Ok(parsed) if parsed.url.is_none() => {}
            Ok(_) => found.push(format!("the dependency `{requirement}` is given by URL")),
            Err(error) => found.push(error.to_string()),
        }
    }
    let private = metadata
        .get_all("Classifier")
        .into_iter()
        .filter(|classifier| classifier.starts_with("Private ::"));
    found.extend(
        private.map(|classifier| format!("the classifier `{classifier}` forbids uploading")),
    );
    if metadata
        .get("Summary")
        .is_some_and(|summary| summary.chars().count() > LONGEST_SUMMARY)
    {
        found.push(format!(
            "the summary is longer than {LONGEST_SUMMARY} characters"
        ));
    }
    let links = metadata.get_all("Project-URL");
    let labels = links
        .iter()
        .filter_map(|link| Some(link.split_once(',')?.0.trim()));
    let too_long = labels.filter(|label| label.chars().count() > LONGEST_LINK_LABEL);
    found.extend(
        too_long.map(|label| {
            format!("the link label `{label}` is over {LONGEST_LINK_LABEL} characters")
        }),
    );
    // Before 2.4, the field had no defined place for its files.
    let format = metadata.get("Metadata-Version").unwrap_or_default();
    if format
        .split('.')
        .map_while(|part| part.parse::<u32>().ok())
        .ge([2, 4])
    {
        let is_absent = |file: &String| {
            wheel
                .members
                .get(&wheel.dist_info(&format!("licenses/{file}")))
                .is_none()
        };
        let absent = metadata
            .get_all("License-File")
            .into_iter()
            .filter(is_absent);
        found.extend(absent.map(|file| format!("the licence file {file} is named but absent")));
    }
    found.extend(archive_objections(path)?);
    Ok(found)
}

fn archive_objections(path: &Path) -> Result<Vec<String>> {
    const END_RECORD: u64 = 22;
    let file = fs_err::File::open(path)?;
    let (size, mut archive) = (
        file.size()?,
        ZipArchive::new(BufReader::with_capacity(512, &file))?,
    );
    let (mut has_descriptors, mut has_comments, mut first_member) =
        (false, !archive.comment().is_empty(), u64::MAX);
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?;
        has_descriptors |= member.flags().is_using_data_descriptor();
        has_comments |= !member.comment_raw().is_empty();
        first_member = first_member.min(member.header_start());
    }
    let mut signature = [0; 4];
    file.fill(
        size.saturating_sub(END_RECORD + archive.comment().len() as u64),
        &mut signature,
    )?;
    let checks = [
        (
            size > LARGEST_FILE,
            "the file is over 100 MiB, which is the limit unless PyPI has raised the project's",
        ),
        (
            has_descriptors,
            "the archive has data descriptors; `xbuild repair` writes it without",
        ),
        (
            has_comments,
            "the archive has comments; `xbuild repair` writes it without",
        ),
        (
            first_member != 0 || signature != *b"PK\x05\x06",
            "there is data before or after the archive",
        ),
    ];
    Ok(checks
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, objection)| objection.to_owned())
        .collect())
}
