//! Writes a source distribution: a reproducible `.tar.gz`.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use tar::{EntryType, Header};

use super::archive::write_gzip;
use super::{Member, MemberContent, Members, is_library_name};
use crate::spec::metadata::Metadata;
use crate::spec::wheel_name::release_stem;
use crate::sys::atomic::AtomicFile;

/// How much of the top directory's name a placeholder path keeps, so that it fits a ustar header.
const MAX_PLACEHOLDER_ROOT: usize = 90;

/// What goes into the tar file.
struct SdistTar<'a> {
    members: &'a Members,
    /// The one directory at the top, such as `demo-1.0`.
    root: &'a str,
    /// The modification time of every entry, in seconds since 1970.
    timestamp: u64,
}

/// Adds PKG-INFO to `members`, whose paths are relative to the project, and writes them as an sdist
/// in `directory`. Returns its path.
pub fn write_sdist(
    metadata: &Metadata,
    mut members: Members,
    directory: &Path,
    timestamp: u64,
    threads: usize,
) -> Result<PathBuf> {
    members.replace(Member::bytes("PKG-INFO", metadata.render_for_sdist()))?;
    let root = release_stem(&metadata.name, &metadata.version);
    let path = directory.join(format!("{root}.tar.gz"));
    let tar = SdistTar {
        members: &members,
        root: &root,
        timestamp,
    };
    tar.write_compressed(&path, threads)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Writes another tool's sdist again in `directory`, without its owners, times and order. Returns its
/// path, and those of its files.
pub fn repack_sdist(
    archive: &Path,
    directory: &Path,
    timestamp: u64,
    threads: usize,
) -> Result<(PathBuf, Vec<String>)> {
    let name = archive.file_name().unwrap_or_default().to_string_lossy();
    let root = name
        .strip_suffix(".tar.gz")
        .with_context(|| format!("{name} is not a .tar.gz"))?;
    let unpacked = tempfile::tempdir()?;
    let mut tar = tar::Archive::new(GzDecoder::new(fs_err::File::open(archive)?));
    tar.unpack(&unpacked)
        .with_context(|| format!("cannot read {name}"))?;

    let members = Members::of_directory(&unpacked.path().join(root))?;
    let path = directory.join(&*name);
    let tar = SdistTar {
        members: &members,
        root,
        timestamp,
    };
    tar.write_compressed(&path, threads)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok((path, members.iter().map(|it| it.path.clone()).collect()))
}

impl SdistTar<'_> {
    /// Writes the tar file into a pipe on one thread, while the others compress it into `path`.
    fn write_compressed(&self, path: &Path, threads: usize) -> Result<()> {
        let mut pending = AtomicFile::create(path)?;
        let (pipe_reader, pipe_writer) = io::pipe()?;
        std::thread::scope(|scope| {
            let tar_thread = scope.spawn(|| self.write(pipe_writer));
            write_gzip(pipe_reader, pending.file(), threads)?;
            tar_thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        Ok(pending.commit()?)
    }

    fn write(&self, output: impl Write) -> Result<()> {
        let mut builder = tar::Builder::new(io::BufWriter::with_capacity(64 << 10, output));
        let links = library_links(self.members)?;
        for member in self.members.iter() {
            let header = self.start_entry(member, &mut builder)?;
            match links.get(member.path.as_str()) {
                Some(target) => append_link(header, target, &mut builder)?,
                None => append_file(header, &member.content, &mut builder)?,
            }
        }
        Ok(builder.into_inner()?.flush()?)
    }

    /// The header for `member`, without its type and size.
    ///
    /// The specification asks for the pax format, which holds a long or non-ASCII path in a record
    /// before the header. That record is written here.
    fn start_entry(
        &self,
        member: &Member,
        builder: &mut tar::Builder<impl Write>,
    ) -> Result<Header> {
        let path = format!("{}/{}", self.root, member.path);
        let mut header = Header::new_ustar();
        let holds_path = path.is_ascii() && header.set_path(&path).is_ok();
        if !holds_path {
            builder.append_pax_extensions([("path", path.as_bytes())])?;
            let short_root = &self.root[..self.root.len().min(MAX_PLACEHOLDER_ROOT)];
            header = Header::new_ustar();
            header.set_path(format!("{short_root}/pax-path"))?;
        }
        header.set_mode(member.mode());
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.timestamp);
        Ok(header)
    }
}

/// The members that are further names of a shared library in their directory, each with the file
/// name of the member that holds the library.
///
/// They stay links, so that a wheel built from the sdist ships the library once. Other links become
/// copies, which unpack everywhere.
fn library_links(members: &Members) -> Result<HashMap<&str, &Path>> {
    let mut libraries = Vec::new();
    for member in members.iter().filter(|it| is_library_name(&it.path)) {
        if let MemberContent::File { path, .. } = &member.content {
            libraries.push((member.path.as_str(), path));
        }
    }
    libraries.sort_by_cached_key(|(_, file)| file.is_symlink());

    let mut holders = HashMap::new();
    let mut links = HashMap::new();
    for (member, file) in libraries {
        let (directory, name) = member.rsplit_once('/').unwrap_or(("", member));
        let library = (directory, fs_err::canonicalize(file)?);
        let holder = *holders.entry(library).or_insert(name);
        if holder != name {
            links.insert(member, Path::new(holder));
        }
    }
    Ok(links)
}

fn append_link(
    mut header: Header,
    target: &Path,
    builder: &mut tar::Builder<impl Write>,
) -> Result<()> {
    header.set_entry_type(EntryType::Symlink);
    header.set_link_name(target)?;
    header.set_size(0);
    header.set_cksum();
    Ok(builder.append(&header, io::empty())?)
}

fn append_file(
    mut header: Header,
    content: &MemberContent,
    builder: &mut tar::Builder<impl Write>,
) -> Result<()> {
    header.set_entry_type(EntryType::Regular);
    header.set_size(content.size());
    header.set_cksum();
    let mut data = content.open()?.take(content.size());
    builder.append(&header, &mut data)?;

    let has_shrunk = data.limit() > 0;
    let has_grown = data.into_inner().read(&mut [0])? > 0;
    if has_shrunk || has_grown {
        return Err(content.changed_error());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::package::archive::CHUNK_SIZE;
    use crate::spec::name::Name;
    use crate::spec::version::parse_version;

    #[test]
    fn long_and_accented_names_and_large_files_come_back_whole() {
        let dir = tempfile::tempdir().unwrap();
        let metadata = Metadata::new(
            Name::parse("My.Demo").unwrap(),
            parse_version("1.0").unwrap(),
        );
        let long = format!("{}.py", "n".repeat(200));
        let mut members = Members::default();
        let tool = Member {
            executable: true,
            ..Member::bytes("é/tool", vec![7; 3 * CHUNK_SIZE])
        };
        members
            .extend([Member::bytes(&long, "pass"), tool])
            .unwrap();
        let write = |threads| {
            std::fs::read(write_sdist(&metadata, members.clone(), dir.path(), 9, threads).unwrap())
        };
        let bytes = write(1).unwrap();
        assert_eq!(bytes, write(3).unwrap());

        let mut tar = Vec::new();
        flate2::read::GzDecoder::new(&bytes[..])
            .read_to_end(&mut tar)
            .unwrap();
        let describe = |entry: io::Result<tar::Entry<&[u8]>>| {
            let entry = entry.unwrap();
            format!(
                "{} {:o} {}",
                entry.path().unwrap().display(),
                entry.header().mode().unwrap(),
                entry.size()
            )
        };
        let entries: Vec<_> = tar::Archive::new(&tar[..])
            .entries()
            .unwrap()
            .map(describe)
            .collect();
        let expected = [
            "PKG-INFO 644 49".to_owned(),
            format!("{long} 644 4"),
            "é/tool 755 3145728".to_owned(),
        ];
        assert_eq!(
            entries,
            expected.map(|entry| format!("my_demo-1.0/{entry}"))
        );
    }
}
