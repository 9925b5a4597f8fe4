//! The facts that are read from a well-formed file.

use proptest::prelude::*;

use super::sample::{EXPORT, SampleElf, any_sample};
use super::{bindings, proptest_config};
use crate::binary::elf::Elf;
use crate::binary::{Format, sniff};

proptest! {
    #![proptest_config(proptest_config())]

    #[test]
    fn a_file_reads_as_it_was_described(sample in any_sample()) {
        check_reads_as_described(&sample);
    }
}

fn check_reads_as_described(sample: &SampleElf) {
    let bytes = sample.bytes();
    assert_eq!(sniff(&bytes), Some(Format::Elf));
    let elf = Elf::parse(&bytes).unwrap();

    let linking = elf.linking().unwrap();
    let needed: Vec<_> = sample.needed.iter().map(|(name, _)| name.clone()).collect();
    let search_path: Vec<_> = sample.search_path.iter().map(|(_, path)| path).collect();
    assert_eq!(linking.needed, needed);
    assert_eq!(linking.search_path(), search_path);
    assert_eq!(linking.soname, sample.soname);
    assert_eq!(linking.interpreter.is_some(), sample.is_executable);
    assert_eq!(elf.exports(|_| true).unwrap(), [EXPORT]);

    let bindings = bindings(&elf);
    let version_count: u64 = sample.needed.iter().map(|(_, count)| count).sum();
    assert_eq!(bindings.len() as u64, version_count);
    for binding in bindings {
        let (library, version) = binding.library_and_version.unwrap();
        assert_eq!(binding.symbol, format!("{library} {version}"));
    }
}
