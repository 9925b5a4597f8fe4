//! `SITE/variants/`: one index from which an installer that knows wheel variants chooses by driver
//! and GPU. The format is a draft (PEP 817 and 825).
//!
//! The variants of a release must share its version, so each wheel is written again without its
//! local version label. `release` decides what is offered, and `properties` describes a variant.

mod properties;
mod release;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;

use self::release::{Offer, Release, required_torch};
use super::distribution::DistributionFile;
use crate::package::{Member, Wheel, WriteOptions};
use crate::spec::version::Version;
use crate::spec::wheel_name::release_stem;
use crate::sys::atomic;
use crate::sys::digest::Digest;
use crate::sys::env::YEAR_1980;
use crate::sys::error::usage;

/// The index's directory in the site.
pub const DIRECTORY: &str = "variants";
/// Tells that directory from the index of a label that happens to be `variants`.
const MARKER: &str = "GENERATED.txt";
const MARKER_TEXT: &str = "`xbuild index --variants` derives these files from the other indexes.\n";

/// The files that have been written into the index, in the order of their versions.
#[derive(Default)]
pub struct VariantIndex {
    pub files: Vec<DistributionFile>,
    pub warnings: Vec<String>,
}

/// Whether `directory` is an index of variants, whose files are copies and never inputs.
pub fn is_index(directory: &Path) -> bool {
    directory.ends_with(DIRECTORY) && directory.join(MARKER).is_file()
}

/// Writes all of the index but its pages.
pub fn write_files(distributions: &[DistributionFile], site: &Path) -> Result<VariantIndex> {
    let mut releases = BTreeMap::<_, Vec<_>>::new();
    for file in distributions {
        if file.index_label() == DIRECTORY {
            return Err(usage(
                format!(
                    "the label of {} is the name of the index of variants",
                    file.file_name
                ),
                "give it another label, or leave out --variants",
            ));
        }
        let key = (file.name.normalized(), file.release_version());
        releases.entry(key).or_default().push(file);
    }

    atomic::write_if_changed(&site.join(DIRECTORY).join(MARKER), MARKER_TEXT)?;
    let mut index = VariantIndex::default();
    for ((project, version), files) in releases {
        let directory = site.join(DIRECTORY).join(project);
        let name = files[0].name.clone();
        let release = Release::of(&version, files);
        for offer in &release.offers {
            index.files.push(write_offer(offer, &version, &directory)?);
        }
        if !release.variants.is_empty() {
            let file_name = format!("{}-variants.json", release_stem(&name, &version));
            let (path, text) = (
                directory.join(&file_name),
                properties::render(&release.variants),
            );
            atomic::write_if_changed(&path, &text)?;
            index.files.push(DistributionFile {
                path,
                file_name,
                name,
                version,
                metadata: String::new(),
                record: None,
                digest: Digest::of(&text),
                size: text.len() as u64,
            });
        }
        index.warnings.extend(release.warnings);
    }
    Ok(index)
}

fn write_offer(offer: &Offer, version: &Version, directory: &Path) -> Result<DistributionFile> {
    let path = directory.join(&offer.file_name);
    let pin = missing_torch_pin(offer.source);
    if offer.file_name == offer.source.file_name && pin.is_none() {
        super::publish(offer.source, &path)?;
        return Ok(DistributionFile {
            path,
            ..offer.source.clone()
        });
    }

    let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let mut wheel = Wheel::read(&offer.source.path, threads)?;
    wheel.set_version(version.clone())?;
    if let Some(pin) = pin {
        wheel.edit_headers("METADATA", |headers| headers.add("Requires-Dist", &pin))?;
    }
    if let Some(variant) = &offer.variant {
        let text = properties::render(std::slice::from_ref(variant));
        let member = Member::bytes(wheel.dist_info("variant.json"), text);
        wheel.members.replace(member)?;
    }
    let options = WriteOptions {
        threads,
        // Lock files hold the hash, so every run must give the same bytes.
        timestamp: YEAR_1980,
        level: None,
        reuse: None,
    };
    let scratch = tempfile::tempdir()?;
    let mut file = DistributionFile::read(&wheel.write(scratch.path(), options)?.path)?;
    super::publish(&file, &path)?;
    file.file_name.clone_from(&offer.file_name);
    file.path = path;
    Ok(file)
}

/// Without its label, only a requirement ties a wheel to its torch.
fn missing_torch_pin(file: &DistributionFile) -> Option<String> {
    let (major, minor) = required_torch(file)?;
    let pin = format!("torch=={major}.{minor}.*");
    (!file.requirements().contains(&pin)).then_some(pin)
}
