//! Wheels are written here, and read back with the `zip` crate as the judge.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::archive::CHUNK_SIZE;
use super::*;
use crate::spec::metadata::Metadata;
use crate::spec::name::Name;
use crate::spec::record::{RecordRow, parse_record, render_record};
use crate::spec::tags::Tags;
use crate::spec::version::parse_version;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;

const PLAIN: WriteOptions = WriteOptions {
    threads: 2,
    timestamp: 1_700_000_000,
    level: None,
    reuse: None,
};

fn wheel_of(files: impl IntoIterator<Item = Member>) -> Wheel {
    let metadata = Metadata::new(Name::parse("demo").unwrap(), parse_version("1.0").unwrap());
    let mut members = Members::default();
    members.extend(files).unwrap();
    Wheel::new(
        &metadata,
        &Default::default(),
        Path::new(""),
        None,
        Tags::pure(),
        members,
    )
    .unwrap()
}

fn bytes_of(wheel: &Wheel, options: WriteOptions) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::read(wheel.write(dir.path(), options).unwrap().path).unwrap()
}

fn with_reuse(test: impl FnOnce(WriteOptions, &Path)) {
    let dir = tempfile::tempdir().unwrap();
    let cache = Arc::new(Cache::at(&dir.path().join("cache")));
    let fingerprints = Fingerprints::new(cache.clone());
    test(
        WriteOptions {
            reuse: Some(Reuse {
                cache: &cache,
                fingerprints: &fingerprints,
            }),
            ..PLAIN
        },
        dir.path(),
    );
}

/// Runs of noise, of zeros and of text, so that all three kinds of deflate block occur.
fn varied_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    for round in 0u64.. {
        let noise = Digest::of_value(&(seed, round)).0;
        match (seed + round / 4096) % 3 {
            _ if bytes.len() >= length => break,
            0 => bytes.extend(noise),
            1 => bytes.extend(vec![0; usize::from(noise[0])]),
            _ => bytes.extend(
                format!("def step_{}(x):\n    return x * {}\n", noise[0], noise[1])
                    .repeat(3)
                    .bytes(),
            ),
        }
    }
    bytes.truncate(length);
    bytes
}

fn any_members() -> impl Strategy<Value = Vec<Member>> {
    let around = |size: usize| size - 1..size + 2;
    let length = prop_oneof![4 => 0..300usize, 2 => around(64 << 10), 1 => around(CHUNK_SIZE), 1 => 0..3 * CHUNK_SIZE];
    let member = (
        "[a-zé ,\"]{1,6}(/[a-z]{1,3}){0,2}",
        any::<bool>(),
        any::<u32>(),
        length,
    );
    prop::collection::vec(member, 0..6).prop_map(|members| {
        let build =
            |(index, (name, executable, seed, length)): (usize, (String, bool, u32, usize))| {
                Member {
                    executable,
                    ..Member::bytes(format!("{name}.{index}"), varied_bytes(seed.into(), length))
                }
            };
        members.into_iter().enumerate().map(build).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn another_reader_gets_back_every_member_and_record_agrees(
        members in any_members(), level in prop::option::of(0..10u8)
    ) {
        let bytes = bytes_of(&wheel_of(members.clone()), WriteOptions { level, ..PLAIN });
        let mut archive = ZipArchive::new(Cursor::new(bytes)).unwrap();
        archive.validate_header_consistency().unwrap();
        let record = io::read_to_string(archive.by_name("demo-1.0.dist-info/RECORD").unwrap()).unwrap();
        let record = parse_record(record.as_bytes()).unwrap();
        prop_assert_eq!(record.len(), archive.len());
        for member in members {
            let mut found = archive.by_name(&member.path).unwrap();
            prop_assert_eq!(found.unix_mode(), Some(0o100_000 | member.mode()));
            prop_assert_eq!(found.last_modified().unwrap().to_string(), "2023-11-14 22:13:20");
            let digest = Digest::of_reader(&mut found).unwrap();
            prop_assert_eq!(digest, member.content.digest().unwrap());
            prop_assert!(record.contains(&RecordRow::new(&member.path, digest, found.size())));
        }
    }

    #[test]
    fn the_bytes_depend_on_neither_threads_nor_cache_nor_a_round_trip(members in any_members(), threads in 2..9usize) {
        let wheel = wheel_of(members);
        let expected = bytes_of(&wheel, WriteOptions { threads: 1, ..PLAIN });
        with_reuse(|options, dir| {
            let path = wheel.write(dir, WriteOptions { threads, ..options }).unwrap().path;
            assert!(std::fs::read(&path).unwrap() == expected, "with an empty cache");
            assert!(bytes_of(&wheel, options) == expected, "with a warm cache");
            assert!(bytes_of(&Wheel::read(&path, threads).unwrap(), PLAIN) == expected, "copied");
        });
    }

    #[test]
    fn a_chunk_of_any_length_can_be_followed_by_another(seed in any::<u32>(), level in 0..10u8) {
        let (mut deflater, mut stream, mut plain) = (archive::Deflater::default(), Vec::new(), Vec::new());
        for length in (0..=200).map(|step| step * 7) {
            let chunk = varied_bytes(u64::from(seed) + length as u64, length);
            stream.extend(deflater.compress(&chunk, Some(level), length == 1400).unwrap());
            plain.extend(chunk);
        }
        prop_assert_eq!(Digest::of_reader(flate2::read::DeflateDecoder::new(&stream[..])).unwrap(), Digest::of(plain));
    }
}

struct Counted {
    bytes: Vec<u8>,
    opened: AtomicUsize,
}

impl std::fmt::Display for Counted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a counted stream")
    }
}

impl Source for Counted {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn identity(&self) -> Digest {
        Digest::of("counted")
    }

    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        self.opened.fetch_add(1, Ordering::Relaxed);
        Ok(Box::new(&self.bytes[..]))
    }
}

#[test]
fn a_stream_is_made_once_for_all_wheels_and_again_if_the_cache_is_damaged() {
    let source = Arc::new(Counted {
        bytes: varied_bytes(1, CHUNK_SIZE + 5),
        opened: 0.into(),
    });
    let wheel_with = |path: &str| {
        wheel_of([Member {
            path: path.into(),
            executable: true,
            content: Content::Stream(source.clone()),
        }])
    };
    with_reuse(|options, dir| {
        let first = bytes_of(&wheel_with("a.so"), options);
        bytes_of(&wheel_with("b.so"), options);
        assert_eq!(source.opened.load(Ordering::Relaxed), 1);
        let entries = walkdir::WalkDir::new(dir)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let blob = entries
            .max_by_key(|entry| entry.metadata().unwrap().len())
            .unwrap();
        std::fs::write(blob.path(), "damaged").unwrap();
        assert!(bytes_of(&wheel_with("a.so"), options) == first);
        assert_eq!(source.opened.load(Ordering::Relaxed), 2);
    });
}

#[test]
fn a_wheel_is_rewritten_only_if_an_input_or_the_file_itself_changed() {
    with_reuse(|options, dir| {
        let source = dir.join("a.py");
        let write = |options| {
            wheel_of([Member::file("a.py", &source).unwrap()])
                .write(dir, options)
                .unwrap()
        };
        std::fs::write(&source, "one").unwrap();
        assert!(!write(options).was_up_to_date);
        assert!(write(options).was_up_to_date);
        std::fs::write(&source, "two").unwrap();
        assert!(!write(options).was_up_to_date);
        std::fs::write(&source, "one").unwrap();
        let written = write(options);
        assert!(!written.was_up_to_date);
        std::fs::write(&written.path, vec![0; written.size as usize]).unwrap();
        assert!(!write(options).was_up_to_date);
        assert!(
            !write(WriteOptions {
                timestamp: 0,
                ..options
            })
            .was_up_to_date
        );
    });
}

#[test]
fn a_file_that_changes_while_packing_leaves_no_wheel() {
    for (before, after) in [(10, 9), (10, 11), (CHUNK_SIZE, CHUNK_SIZE + 1)] {
        let dir = tempfile::tempdir().unwrap();
        let (source, out) = (dir.path().join("a.bin"), dir.path().join("dist"));
        std::fs::write(&source, vec![0; before]).unwrap();
        let wheel = wheel_of([Member::file("a.bin", &source).unwrap()]);
        std::fs::write(&source, vec![0; after]).unwrap();
        assert!(
            format!("{:#}", wheel.write(&out, PLAIN).unwrap_err()).contains("a.bin changed while")
        );
        assert_eq!(std::fs::read_dir(out).unwrap().count(), 0);
    }
}

#[test]
fn more_members_than_a_plain_zip_can_count_are_all_there() {
    let bytes = bytes_of(
        &wheel_of((0..66_000).map(|index| Member::bytes(index.to_string(), ""))),
        PLAIN,
    );
    assert_eq!(ZipArchive::new(Cursor::new(bytes)).unwrap().len(), 66_003);
}

#[test]
fn a_label_moves_metadata_and_both_directories_together() {
    let dir = tempfile::tempdir().unwrap();
    let mut wheel = wheel_of([Member::bytes("demo-1.0.data/scripts/run", "")]);
    wheel
        .set_version(parse_version("1.0+cu130").unwrap())
        .unwrap();
    let wheel = Wheel::read(&wheel.write(dir.path(), PLAIN).unwrap().path, 1).unwrap();
    assert_eq!(wheel.name().to_string(), "demo-1.0+cu130-py3-none-any.whl");
    assert!(
        wheel
            .members
            .iter()
            .all(|member| member.path.starts_with("demo-1.0+cu130.d"))
    );
    assert_eq!(
        wheel.headers("METADATA").unwrap().get("Version").unwrap(),
        "1.0+cu130"
    );
}

type Files = Vec<(&'static str, &'static str)>;

/// A wheel as another tool writes it: directory entries, data descriptors and a name that is not normalised.
/// `edit` runs after RECORD is made.
fn foreign_wheel(edit: impl FnOnce(&mut Files)) -> Vec<u8> {
    let mut files = vec![
        ("demo/a.py", "print('a')"),
        ("demo/b.py", "print('b')"),
        ("Demo-1.0.dist-info/METADATA", "Name: Demo\nVersion: 1.0\n"),
        (
            "Demo-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nTag: py2-none-any\n",
        ),
    ];
    let rows = files
        .iter()
        .map(|(path, text)| RecordRow::new(path, Digest::of(text), text.len() as u64));
    let record = String::from_utf8(render_record(rows).unwrap()).unwrap();
    edit(&mut files);
    let mut writer = ZipWriter::new_stream(Vec::new());
    writer
        .add_directory("demo", SimpleFileOptions::default())
        .unwrap();
    for (path, text) in files
        .into_iter()
        .chain([("Demo-1.0.dist-info/RECORD", record.as_str())])
    {
        writer
            .start_file(path, SimpleFileOptions::default())
            .unwrap();
        writer.write_all(text.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn read(bytes: &[u8]) -> Result<Wheel, String> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("Demo-1.0-py3-none-any.whl");
    std::fs::write(&path, bytes).unwrap();
    Wheel::read(&path, 1).map_err(|error| error.to_string())
}

#[test]
fn another_tools_wheel_is_read_into_normal_form() {
    let wheel = read(&foreign_wheel(|_| {})).unwrap();
    let paths: Vec<_> = wheel
        .members
        .iter()
        .map(|member| member.path.as_str())
        .collect();
    assert_eq!(
        paths,
        [
            "demo-1.0.dist-info/METADATA",
            "demo-1.0.dist-info/WHEEL",
            "demo/a.py",
            "demo/b.py"
        ]
    );
    assert_eq!(
        wheel.headers("WHEEL").unwrap().get_all("Tag"),
        ["py3-none-any"]
    );
    assert_eq!(
        &wheel
            .members
            .get("demo/a.py")
            .unwrap()
            .content
            .magic()
            .unwrap(),
        b"print('a"
    );
}

#[test]
fn an_inconsistent_wheel_is_refused_with_its_fault() {
    let whole = foreign_wheel(|_| {});
    let mut duplicated = whole.clone();
    memchr::memmem::find_iter(&whole, "demo/b.py").for_each(|start| duplicated[start + 5] = b'a');
    for (bytes, fault) in [
        (whole[..whole.len() - 30].to_vec(), "truncated"),
        (duplicated, "holds demo/a.py twice"),
        (
            foreign_wheel(|files| files[0].1 = "print('x')"),
            "demo/a.py does not match",
        ),
        (
            foreign_wheel(|files| files.push(("demo/c.py", ""))),
            "RECORD does not list demo/c.py",
        ),
        (
            foreign_wheel(|files| _ = files.remove(1)),
            "RECORD lists demo/b.py",
        ),
        (
            foreign_wheel(|files| files.push(("../c.py", ""))),
            "escapes",
        ),
        (
            foreign_wheel(|files| files.push(("other-1.dist-info/METADATA", ""))),
            "2 .dist-info",
        ),
        (
            foreign_wheel(|files| files[2].1 = "Name: Demo\nVersion: 2\n"),
            "METADATA says Demo 2",
        ),
        (foreign_wheel(|files| _ = files.pop()), "WHEEL is missing"),
    ] {
        let message = read(&bytes).unwrap_err();
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn damage_to_any_byte_is_refused_or_harmless() {
    let whole = foreign_wheel(|_| {});
    let contents = |wheel: Wheel| -> Vec<_> {
        wheel
            .members
            .iter()
            .map(|member| (member.path.clone(), member.read_text().unwrap()))
            .collect()
    };
    let expected = contents(read(&whole).unwrap());
    for index in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[index] ^= 0x90;
        if let Ok(wheel) = read(&damaged) {
            assert_eq!(contents(wheel), expected, "byte {index}");
        }
    }
}
