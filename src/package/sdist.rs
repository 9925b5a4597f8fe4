//! Writes a source distribution: a reproducible `.tar.gz`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tar::{EntryType, Header};

use super::archive::{CHUNK_SIZE, Deflater};
use super::library_chains::is_library_name;
use super::member::{Content, Member};
use super::members::Members;
use crate::spec::metadata::Metadata;
use crate::spec::wheel_name::release_stem;
use crate::sys::atomic::AtomicFile;
use crate::sys::in_order::map_in_order;

/// Deflate, with no file name, no time and no word of the system that wrote it.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// Adds PKG-INFO to `members`, whose paths are relative to the project, and writes them into `directory`.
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
    let write = || -> Result<()> {
        let mut pending = AtomicFile::create(&path)?;
        let (tar_output, tar_input) = io::pipe()?;
        std::thread::scope(|scope| {
            let tar = scope.spawn(|| write_tar(&members, &root, timestamp, tar_input));
            gzip(tar_output, pending.file(), threads)?;
            tar.join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        Ok(pending.commit()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

fn write_tar(members: &Members, root: &str, timestamp: u64, output: impl Write) -> Result<()> {
    let mut builder = tar::Builder::new(io::BufWriter::with_capacity(64 << 10, output));
    for member in members.iter() {
        let (path, link) = (
            format!("{root}/{}", member.path),
            library_link(member, members),
        );
        let size = if link.is_some() {
            0
        } else {
            member.content.size()
        };
        let mut header = Header::new_ustar();
        // The specification asks for the pax format, which holds long and non-ASCII names in a record of their own.
        if !path.is_ascii() || header.set_path(&path).is_err() {
            builder.append_pax_extensions([("path", path.as_bytes())])?;
            header = Header::new_ustar();
            header.set_path(format!("{}/pax-path", &root[..root.len().min(90)]))?;
        }
        header.set_entry_type(if link.is_some() {
            EntryType::Symlink
        } else {
            EntryType::Regular
        });
        link.iter()
            .try_for_each(|target| header.set_link_name(target))?;
        header.set_mode(member.mode());
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(timestamp);
        header.set_size(size);
        header.set_cksum();
        let mut data = member.content.open()?.take(size);
        builder.append(&header, &mut data)?;
        if data.limit() > 0 || (link.is_none() && data.into_inner().read(&mut [0])? > 0) {
            return Err(member.content.changed());
        }
    }
    Ok(builder.into_inner()?.flush()?)
}

/// Other links become copies, which unpack everywhere. A library's chain stays one, so that its wheel ships it once.
fn library_link(member: &Member, members: &Members) -> Option<PathBuf> {
    let Content::File { path, .. } = &member.content else {
        return None;
    };
    let target = is_library_name(&member.path).then(|| std::fs::read_link(path).ok())??;
    let is_beside = target.file_name() == Some(target.as_os_str());
    (is_beside
        && members
            .get(Path::new(&member.path).with_file_name(&target).to_str()?)
            .is_some())
    .then_some(target)
}

fn gzip(mut input: impl Read + Send, output: &mut impl Write, threads: usize) -> Result<()> {
    let (mut crc, mut size, mut has_ended) = (crc32fast::Hasher::new(), 0u32, false);
    // The last chunk is the first that is not full, and may be empty.
    let chunks = std::iter::from_fn(|| {
        (!has_ended).then(|| {
            let mut chunk = Vec::with_capacity(CHUNK_SIZE);
            let outcome = (&mut input).take(CHUNK_SIZE as u64).read_to_end(&mut chunk);
            crc.update(&chunk);
            (size, has_ended) = (
                size.wrapping_add(chunk.len() as u32),
                chunk.len() < CHUNK_SIZE,
            );
            outcome.map(|_| chunk)
        })
    });
    let compress = |deflater: &mut Deflater, chunk: io::Result<Vec<u8>>| {
        let chunk = chunk?;
        deflater.compress(&chunk, None, chunk.len() < CHUNK_SIZE)
    };
    output.write_all(&GZIP_HEADER)?;
    map_in_order(threads, chunks, compress, |piece| {
        Ok(output.write_all(&piece)?)
    })?;
    Ok(output.write_all(&[crc.finalize().to_le_bytes(), size.to_le_bytes()].concat())?)
}

#[cfg(test)]
mod tests {
    use super::*;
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
