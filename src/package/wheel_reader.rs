//! Reads any tool's wheel, and refuses one that is damaged or that contradicts itself.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Sha384, Sha512};

use super::archive::{self, Archived, Entry};
use super::limits;
use super::member::{Content, Member};
use super::members::Members;
use super::wheel::Wheel;
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::record::{RecordRow, format_hash, parse_record};
use crate::spec::version::parse_version;
use crate::spec::wheel_name::WheelName;
use crate::sys::error::{failure, usage};

/// Files of `.dist-info` that RECORD cannot hash, and that no longer hold once a member changes.
const RECORD_AND_SIGNATURES: [&str; 3] = ["RECORD", "RECORD.jws", "RECORD.p7s"];

/// A wheel on disk whose structure, name and METADATA agree. The data of its other members is not read yet.
pub struct WheelFile {
    pub path: PathBuf,
    pub name: WheelName,
    /// The text of METADATA.
    pub metadata: String,
    /// The name of `.dist-info` without that ending, as the archive spells it.
    stem: String,
    entries: Vec<Entry>,
}

impl Wheel {
    /// Opens a wheel and checks every member against its CRC and RECORD.
    pub fn read(path: &Path, threads: usize) -> Result<Self> {
        WheelFile::open(path)?.verify(threads)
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
        let file = fs_err::File::open(path)?.into_parts().0;
        let open = || {
            let entries = archive::list(file, path)?;
            let stem = dist_info_stem(&entries, &name)?;
            let mut wheel = Self {
                path: path.to_owned(),
                name,
                metadata: String::new(),
                stem,
                entries,
            };
            wheel.metadata = wheel.read_dist_info("METADATA")?;
            wheel.check_headers()?;
            Ok(wheel)
        };
        open().map_err(|error| invalid(path, error))
    }

    /// The wheel without RECORD, with normalised names for `.dist-info` and `.data`, and with the tags of its file name.
    pub fn verify(self, threads: usize) -> Result<Wheel> {
        let path = self.path.clone();
        self.into_wheel(threads)
            .map_err(|error| invalid(&path, error))
    }

    fn into_wheel(mut self, threads: usize) -> Result<Wheel> {
        let record = parse_record(self.read_dist_info("RECORD")?.as_bytes())
            .context("RECORD is malformed")?;
        let mut rows: HashMap<_, _> = record.iter().map(|row| (row.path.as_str(), row)).collect();
        let unhashed = RECORD_AND_SIGNATURES.map(|file| format!("{}.dist-info/{file}", self.stem));
        self.entries.retain(|entry| !unhashed.contains(&entry.path));

        let mut data_stems = stems_of(&self.entries, ".data");
        data_stems.retain(|stem| is_stem_of(stem, &self.name));

        let mut members = Members::default();
        for archived in archive::verify_all(self.entries, threads)? {
            let Entry {
                path, executable, ..
            } = archived.entry().clone();
            let row = rows
                .remove(path.as_str())
                .with_context(|| format!("RECORD does not list {path}"))?;
            ensure!(
                agrees(row, &archived)?,
                "{path} does not match its hash or size in RECORD"
            );
            members.insert(Member {
                path,
                executable,
                content: Content::Archived(archived),
            })?;
        }
        let is_file = |row: &&&RecordRow| {
            row.hash.is_some() && !row.path.ends_with('/') && !unhashed.contains(&row.path)
        };
        if let Some(path) = rows.values().filter(is_file).map(|row| &row.path).min() {
            bail!("RECORD lists {path}, which is not in the archive");
        }

        members.rename_directory(
            &format!("{}.dist-info", self.stem),
            &self.name.dist_info_dir(),
        )?;
        for stem in data_stems {
            members.rename_directory(&format!("{stem}.data"), &self.name.data_dir())?;
        }
        let mut wheel = Wheel {
            name: self.name,
            members,
        };
        wheel.set_tags(wheel.name.tags.clone())?;
        Ok(wheel)
    }

    fn read_dist_info(&self, file: &str) -> Result<String> {
        let path = format!("{}.dist-info/{file}", self.stem);
        let entry = self
            .entries
            .iter()
            .find(|entry| entry.path == path)
            .with_context(|| format!("{path} is missing"))?;
        limits::check_fits_in_memory(&path, entry.size)?;
        Member {
            path,
            executable: false,
            content: Content::Archived(entry.clone().verify()?),
        }
        .read_text()
    }

    fn check_headers(&self) -> Result<()> {
        let format = Headers::parse(&self.read_dist_info("WHEEL")?).get("Wheel-Version");
        let format = format.context("WHEEL has no Wheel-Version")?;
        ensure!(
            format.split('.').next() == Some("1"),
            "its Wheel-Version is {format}, and only 1.x is known"
        );

        let metadata = Headers::parse(&self.metadata);
        let field = |name| {
            metadata
                .get(name)
                .with_context(|| format!("METADATA has no {name}"))
        };
        let (name, version) = (
            Name::parse(&field("Name")?)?,
            parse_version(&field("Version")?)?,
        );
        ensure!(
            (&name, &version) == (&self.name.name, &self.name.version),
            "its file name says {} {}, but METADATA says {name} {version}",
            self.name.name,
            self.name.version
        );
        Ok(())
    }
}

fn invalid(path: &Path, error: anyhow::Error) -> anyhow::Error {
    failure(
        format!("{} is not a valid wheel: {error:#}", path.display()),
        "build or download it again; a wheel that was renamed or edited by hand no longer agrees with itself",
    )
}

fn dist_info_stem(entries: &[Entry], wheel: &WheelName) -> Result<String> {
    let stems = stems_of(entries, ".dist-info");
    let [stem] = &stems[..] else {
        bail!("it has {} .dist-info directories, not one", stems.len())
    };
    ensure!(
        is_stem_of(stem, wheel),
        "its file name says {}, but it holds {stem}.dist-info",
        wheel.name
    );
    Ok(stem.clone())
}

/// The top-level directories with this ending, without it.
fn stems_of(entries: &[Entry], ending: &str) -> Vec<String> {
    let stems = entries
        .iter()
        .filter_map(|entry| entry.path.split_once('/')?.0.strip_suffix(ending));
    stems
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(str::to_owned)
        .collect()
}

fn is_stem_of(stem: &str, wheel: &WheelName) -> bool {
    stem.rsplit_once('-')
        .is_some_and(|(name, _)| Name::parse(name).is_ok_and(|name| name == wheel.name))
}

fn agrees(row: &RecordRow, archived: &Archived) -> Result<bool> {
    let Some(recorded) = &row.hash else {
        return Ok(true);
    };
    let algorithm = recorded.split('=').next().unwrap_or_default();
    let hash = match algorithm {
        "sha256" => archived.digest().0.to_vec(),
        "sha384" => hash_with::<Sha384>(archived)?,
        "sha512" => hash_with::<Sha512>(archived)?,
        _ => bail!(
            "RECORD hashes {} with `{algorithm}`, not with sha256, sha384 or sha512",
            row.path
        ),
    };
    Ok(
        recorded.trim_end_matches('=') == format_hash(algorithm, &hash)
            && row.size.is_none_or(|size| size == archived.size()),
    )
}

fn hash_with<Hasher: sha2::Digest>(archived: &Archived) -> Result<Vec<u8>> {
    let (mut hasher, mut reader, mut buffer) = (Hasher::new(), archived.open(), vec![0; 64 << 10]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().to_vec()),
            length => hasher.update(&buffer[..length]),
        }
    }
}
