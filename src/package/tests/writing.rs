//! What another reader finds in a written wheel, and that its bytes are reproducible.

use std::io::{self, Cursor};

use flate2::read::DeflateDecoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::ZipArchive;

use super::{UNCACHED, bytes_of, varied_bytes, wheel_of, with_cache};
use crate::package::archive::{CHUNK_SIZE, Deflater};
use crate::package::{Member, Wheel, WriteOptions};
use crate::spec::record::{RecordRow, parse_record};
use crate::spec::version::parse_version;
use crate::sys::digest::Digest;

/// Sizes that favour those at which the writer changes its method.
fn any_size() -> impl Strategy<Value = usize> {
    let around = |size: usize| size - 1..size + 2;
    prop_oneof![
        4 => 0..300usize,
        2 => around(64 << 10),
        1 => around(CHUNK_SIZE),
        1 => 0..3 * CHUNK_SIZE,
    ]
}

prop_compose! {
    fn any_member()(
        path in "[a-zé ,\"]{1,6}(/[a-z]{1,3}){0,2}",
        executable in any::<bool>(),
        seed in any::<u32>(),
        size in any_size(),
    ) -> Member {
        Member { executable, ..Member::bytes(path, varied_bytes(seed.into(), size)) }
    }
}

/// Up to five members, whose paths do not clash.
fn any_members() -> impl Strategy<Value = Vec<Member>> {
    prop::collection::vec(any_member(), 0..6).prop_map(|mut members| {
        for (index, member) in members.iter_mut().enumerate() {
            member.path += &format!(".{index}");
        }
        members
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn another_reader_gets_back_every_member_and_record_agrees(
        members in any_members(),
        level in prop::option::of(0..10u8),
    ) {
        let bytes = bytes_of(&wheel_of(members.clone()), WriteOptions { level, ..UNCACHED });
        let mut archive = ZipArchive::new(Cursor::new(bytes)).unwrap();
        archive.validate_header_consistency().unwrap();
        let record = archive.by_name("demo-1.0.dist-info/RECORD").unwrap();
        let record = parse_record(io::read_to_string(record).unwrap().as_bytes()).unwrap();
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
    fn the_bytes_depend_on_neither_threads_nor_cache_nor_a_round_trip(
        members in any_members(),
        threads in 2..9usize,
    ) {
        let wheel = wheel_of(members);
        let expected = bytes_of(&wheel, WriteOptions { threads: 1, ..UNCACHED });
        with_cache(|options, dir| {
            let path = wheel.write(dir, WriteOptions { threads, ..options }).unwrap().path;
            assert!(std::fs::read(&path).unwrap() == expected, "with an empty cache");
            assert!(bytes_of(&wheel, options) == expected, "with a warm cache");
            let read_back = Wheel::read(&path, threads).unwrap();
            assert!(bytes_of(&read_back, UNCACHED) == expected, "copied");
        });
    }

    #[test]
    fn a_chunk_of_any_length_can_be_followed_by_another(seed in any::<u32>(), level in 0..10u8) {
        const LONGEST: usize = 1400;
        let mut deflater = Deflater::default();
        let mut stream = Vec::new();
        let mut plain = Vec::new();
        for length in (0..=LONGEST).step_by(7) {
            let chunk = varied_bytes(u64::from(seed) + length as u64, length);
            stream.extend(deflater.compress(&chunk, Some(level), length == LONGEST).unwrap());
            plain.extend(chunk);
        }
        let inflated = Digest::of_reader(DeflateDecoder::new(&stream[..])).unwrap();
        prop_assert_eq!(inflated, Digest::of(plain));
    }
}

#[test]
fn a_file_that_changes_while_packing_leaves_no_wheel() {
    for (before, after) in [(10, 9), (10, 11), (CHUNK_SIZE, CHUNK_SIZE + 1)] {
        let dir = tempfile::tempdir().unwrap();
        let source = dir.path().join("a.bin");
        let out = dir.path().join("dist");
        std::fs::write(&source, vec![0; before]).unwrap();
        let wheel = wheel_of([Member::file("a.bin", &source).unwrap()]);
        std::fs::write(&source, vec![0; after]).unwrap();
        assert!(
            format!("{:#}", wheel.write(&out, UNCACHED).unwrap_err())
                .contains("a.bin changed while")
        );
        assert_eq!(std::fs::read_dir(out).unwrap().count(), 0);
    }
}

#[test]
fn more_members_than_a_plain_zip_can_count_are_all_there() {
    let bytes = bytes_of(
        &wheel_of((0..66_000).map(|index| Member::bytes(index.to_string(), ""))),
        UNCACHED,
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
    let wheel = Wheel::read(&wheel.write(dir.path(), UNCACHED).unwrap().path, 1).unwrap();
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
