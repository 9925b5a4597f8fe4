//! What the cache spares a writer, and that it never leaves a stale wheel.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{bytes_of, varied_bytes, wheel_of, with_cache};
use crate::package::archive::CHUNK_SIZE;
use crate::package::{ContentStream, Member, MemberContent, WriteOptions};
use crate::sys::digest::Digest;

/// A stream that counts how often it is opened.
struct CountedStream {
    bytes: Vec<u8>,
    opened: AtomicUsize,
}

impl std::fmt::Display for CountedStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a counted stream")
    }
}

impl ContentStream for CountedStream {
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

    fn open_at(&self) -> io::Result<Box<dyn crate::binary::ReadAt + Send>> {
        Ok(Box::new(self.bytes.clone()))
    }
}

#[test]
fn a_stream_is_made_once_for_all_wheels_and_again_if_the_cache_is_damaged() {
    let source = Arc::new(CountedStream {
        bytes: varied_bytes(1, CHUNK_SIZE + 5),
        opened: 0.into(),
    });
    let wheel_with = |path: &str| {
        wheel_of([Member {
            path: path.into(),
            executable: true,
            content: MemberContent::Stream(source.clone()),
        }])
    };
    with_cache(|options, dir| {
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
    with_cache(|options, dir| {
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
        let at_another_time = WriteOptions {
            timestamp: 0,
            ..options
        };
        assert!(!write(at_another_time).was_up_to_date);
    });
}
