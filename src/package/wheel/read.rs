//! Reads any tool's wheel, and refuses one that is damaged or that contradicts itself.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Sha384, Sha512};

use super::Wheel;
use crate::package::archive::{self, VerifiedEntry, ZipEntry};
use crate::package::{Members, limits};
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::record::{RecordRow, format_hash, parse_record};
use crate::spec::version::parse_version;
use crate::spec::wheel_name::WheelName;
use crate::sys::error::{failure, usage};

/// The files of `.dist-info` that RECORD cannot hash, and that no longer hold once a member
/// changes.
const RECORD_AND_SIGNATURES: [&str; 3] = ["RECORD", "RECORD.jws", "RECORD.p7s"];

/// A wheel on disk whose structure, name and METADATA agree. Its other members are not read yet.
pub struct WheelFile {
    pub name: WheelName,
    /// The text of METADATA.
    pub metadata: String,
    /// The name of the `.dist-info` directory as the archive spells it, normalised or not.
    dist_info_dir: String,
    entries: Vec<ZipEntry>,
}

impl Wheel {
    /// Opens a wheel, and checks every member against its CRC and RECORD.
    ///
    /// The result has no RECORD, normalised names for `.dist-info` and `.data`, and the tags of
    /// its file name.
    pub fn read(path: &Path, threads: usize) -> Result<Self> {
        WheelFile::open(path)?
            .into_wheel(threads)
            .map_err(|error| invalid_wheel(path, error))
    }
}

impl WheelFile {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_file() {
            return Err(usage(
                format!("there is no file {}", path.display()),
                "give the path of a wheel",
            ));
        }
        let name = WheelName::parse(&path.file_name().unwrap_or_default().to_string_lossy())?;
        let (file, _) = fs_err::File::open(path)?.into_parts();
        Self::read_metadata(file, path, name).map_err(|error| invalid_wheel(path, error))
    }

    fn read_metadata(file: File, path: &Path, name: WheelName) -> Result<Self> {
        let entries = archive::list_entries(file, path)?;
        let mut wheel = Self {
            dist_info_dir: find_dist_info_dir(&entries, &name)?,
            name,
            metadata: String::new(),
            entries,
        };
        wheel.metadata = wheel.read_dist_info("METADATA")?;
        wheel.check_wheel_version()?;
        wheel.check_metadata_matches_name()?;
        Ok(wheel)
    }

    /// The text of a file in `.dist-info`.
    pub fn read_dist_info(&self, file: &str) -> Result<String> {
        let path = format!("{}/{file}", self.dist_info_dir);
        let entry = self.entries.iter().find(|entry| entry.path == path);
        let entry = entry.with_context(|| format!("{path} is missing"))?;
        limits::check_fits_in_memory(&path, entry.size)?;
        entry.clone().verify()?.into_member().read_text()
    }

    fn check_wheel_version(&self) -> Result<()> {
        let version = Headers::parse(&self.read_dist_info("WHEEL")?)
            .get("Wheel-Version")
            .context("WHEEL has no Wheel-Version")?;
        ensure!(
            version.split('.').next() == Some("1"),
            "its Wheel-Version is {version}, and only 1.x is known"
        );
        Ok(())
    }

    fn check_metadata_matches_name(&self) -> Result<()> {
        let metadata = Headers::parse(&self.metadata);
        let name = Name::parse(&metadata.get("Name").context("METADATA has no Name")?)?;
        let version = parse_version(&metadata.get("Version").context("METADATA has no Version")?)?;
        ensure!(
            name == self.name.name && version == self.name.version,
            "its file name says {} {}, but METADATA says {name} {version}",
            self.name.name,
            self.name.version
        );
        Ok(())
    }

    fn into_wheel(mut self, threads: usize) -> Result<Wheel> {
        let record = self.read_dist_info("RECORD")?;
        let record = parse_record(record.as_bytes()).context("RECORD is malformed")?;
        let unhashed = RECORD_AND_SIGNATURES.map(|file| format!("{}/{file}", self.dist_info_dir));
        self.entries.retain(|entry| !unhashed.contains(&entry.path));
        let mut data_dirs = top_directories(&self.entries, ".data");
        data_dirs.retain(|directory| is_named_after(directory, &self.name));

        let entries = archive::verify_entries(self.entries, threads)?;
        let mut members = match_with_record(entries, &record, &unhashed)?;
        members.rename_directory(&self.dist_info_dir, &self.name.dist_info_dir())?;
        for directory in data_dirs {
            members.rename_directory(&directory, &self.name.data_dir())?;
        }

        let mut wheel = Wheel {
            name: self.name,
            members,
        };
        wheel.set_tags(wheel.name.tags.clone())?;
        Ok(wheel)
    }
}

fn invalid_wheel(path: &Path, error: anyhow::Error) -> anyhow::Error {
    failure(
        format!("{} is not a valid wheel: {error:#}", path.display()),
        "build or download it again; \
         a wheel that was renamed or edited by hand no longer agrees with itself",
    )
}

/// The archive's one `.dist-info` directory, which must be that of the wheel's project.
fn find_dist_info_dir(entries: &[ZipEntry], wheel: &WheelName) -> Result<String> {
    let directories = top_directories(entries, ".dist-info");
    let [directory] = &directories[..] else {
        let count = directories.len();
        bail!("it has {count} .dist-info directories, not one")
    };
    ensure!(
        is_named_after(directory, wheel),
        "its file name says {wheel}, but it holds {directory}"
    );
    Ok(directory.clone())
}

/// The top-level directories of an archive whose names end in `suffix`.
fn top_directories(entries: &[ZipEntry], suffix: &str) -> Vec<String> {
    let directories: BTreeSet<_> = entries
        .iter()
        .filter_map(|entry| Some(entry.path.split_once('/')?.0))
        .filter(|directory| directory.ends_with(suffix))
        .collect();
    directories.into_iter().map(str::to_owned).collect()
}

/// Whether `directory`, of the form `NAME-VERSION.SUFFIX`, has the name of the wheel's project.
fn is_named_after(directory: &str, wheel: &WheelName) -> bool {
    let name_and_version = directory.rsplit_once('.').map(|(stem, _suffix)| stem);
    let Some((name, _version)) = name_and_version.and_then(|stem| stem.rsplit_once('-')) else {
        return false;
    };
    Name::parse(name).is_ok_and(|name| name == wheel.name)
}

/// Turns `entries` into members, if they and `record` list the same files with the same hashes.
/// The rows of `unhashed` paths are ignored.
fn match_with_record(
    entries: Vec<VerifiedEntry>,
    record: &[RecordRow],
    unhashed: &[String],
) -> Result<Members> {
    let mut unmatched: HashMap<_, _> = record.iter().map(|row| (row.path.as_str(), row)).collect();
    let mut members = Members::default();
    for entry in entries {
        let path = entry.path();
        let row = unmatched.remove(path);
        let row = row.with_context(|| format!("RECORD does not list {path}"))?;
        ensure!(
            matches_row(&entry, row)?,
            "{path} does not match its hash or size in RECORD"
        );
        members.insert(entry.into_member())?;
    }

    let first_missing = unmatched
        .values()
        .filter(|row| row.hash.is_some())
        .map(|row| &row.path)
        .filter(|path| !path.ends_with('/') && !unhashed.contains(path))
        .min();
    if let Some(path) = first_missing {
        bail!("RECORD lists {path}, which is not in the archive");
    }
    Ok(members)
}

/// Whether `entry` has the hash and size that `row` states. A row with no hash states nothing.
fn matches_row(entry: &VerifiedEntry, row: &RecordRow) -> Result<bool> {
    let Some(recorded) = &row.hash else {
        return Ok(true);
    };
    let algorithm = recorded.split('=').next().unwrap_or_default();
    let hash = match algorithm {
        "sha256" => entry.digest().0.to_vec(),
        "sha384" => hash_with::<Sha384>(entry)?,
        "sha512" => hash_with::<Sha512>(entry)?,
        _ => bail!(
            "RECORD hashes {} with `{algorithm}`, not with sha256, sha384 or sha512",
            row.path
        ),
    };
    // Some tools keep the padding of base64.
    let hash_matches = recorded.trim_end_matches('=') == format_hash(algorithm, &hash);
    Ok(hash_matches && row.size.is_none_or(|size| size == entry.size()))
}

fn hash_with<Hasher: sha2::Digest>(entry: &VerifiedEntry) -> Result<Vec<u8>> {
    let mut hasher = Hasher::new();
    let mut reader = entry.open();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().to_vec()),
            length => hasher.update(&buffer[..length]),
        }
    }
}
