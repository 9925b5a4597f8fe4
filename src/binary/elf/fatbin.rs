//! The GPU code that nvcc embeds, read without cuobjdump.
//!
//! A fatbin section is a run of containers, one for each translation unit. A container is a run of
//! entries, one for each architecture and kind of code. Each of both is a header and a payload.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::encoding::Encoding;
use super::file::Elf;

const MAX_HEADERS: u64 = 1 << 22;
const MAX_ARCHITECTURES: usize = 1024;
const WHAT: &str = "GPU code";

/// The layout of a container's header. A range gives the bytes of a field.
mod container {
    use std::ops::Range;

    pub const MIN_HEADER_SIZE: u64 = 16;
    pub const MAGIC: Range<usize> = 0..4;
    pub const HEADER_SIZE: Range<usize> = 6..8;
    pub const PAYLOAD_SIZE: Range<usize> = 8..16;

    pub const MAGIC_VALUE: u64 = 0xba55_ed50;
}

/// The layout of an entry's header. A range gives the bytes of a field.
pub(super) mod entry {
    use std::ops::Range;

    pub const MIN_HEADER_SIZE: u64 = 48;
    pub const KIND: Range<usize> = 0..2;
    pub const HEADER_SIZE: Range<usize> = 4..8;
    pub const PAYLOAD_SIZE: Range<usize> = 8..16;
    /// Zero unless the payload is compressed.
    pub const PACKED_SIZE: Range<usize> = 16..20;
    pub const ARCHITECTURE: Range<usize> = 28..32;
    pub const FLAGS: Range<usize> = 40..48;
    pub const UNPACKED_SIZE: Range<usize> = 56..64;

    pub const KIND_PTX: u64 = 1;
    pub const KIND_CUBIN: u64 = 2;
    pub const KIND_LTO: u64 = 8;
    pub const FLAG_LZ4: u64 = 0x2000;
    pub const FLAG_ZSTD: u64 = 0x8000;
    pub const FLAG_ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
    pub const FLAG_FAMILY_SPECIFIC: u64 = 0x20_0000;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GpuCodeKind {
    /// Machine code.
    Cubin,
    /// Assembly for a virtual GPU, which the driver compiles at run time.
    Ptx,
    /// Intermediate code for link-time optimisation.
    Lto,
}

/// All of a file's code of one kind for one architecture.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct GpuCode {
    pub kind: GpuCodeKind,
    /// Ten times the major version, plus the minor: 75, 90, 120.
    pub architecture: u32,
    /// `a` as in `sm_90a`, or `f` as in `sm_100f`.
    pub variant: Option<char>,
    /// The number of fatbin entries, which is one for each translation unit.
    pub entries: u64,
    /// The bytes that those entries take up in the file.
    pub size: u64,
}

/// Prints as nvcc's `code=` spells it: `sm_90a`, `compute_80`, `lto_90`.
impl fmt::Display for GpuCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.kind {
            GpuCodeKind::Cubin => "sm",
            GpuCodeKind::Ptx => "compute",
            GpuCodeKind::Lto => "lto",
        };
        let variant = self.variant.map(String::from).unwrap_or_default();
        write!(f, "{prefix}_{}{variant}", self.architecture)
    }
}

impl Elf<'_> {
    /// The GPU code of a library or executable, ordered by kind and architecture.
    pub fn gpu_code(&self) -> Result<Vec<GpuCode>> {
        Ok(self.read_fatbins()?.totals.into_values().collect())
    }

    /// Where each entry is in the file, with its header.
    pub(super) fn fatbin_entries(&self) -> Result<Vec<Range<u64>>> {
        Ok(self.read_fatbins()?.entries)
    }

    fn read_fatbins(&self) -> Result<FatbinReader<'_>> {
        let mut is_fatbin = self.section_names_matching(|name| name == ".nv_fatbin")?;
        // Relocatable code is only an input to the device link, whose result is in `.nv_fatbin`.
        if !is_fatbin.contains(&true) {
            is_fatbin = self.section_names_matching(|name| name == "__nv_relfatbin")?;
        }

        let mut reader = FatbinReader::new(self);
        for (section, is_fatbin) in self.sections.iter().zip(is_fatbin) {
            if is_fatbin {
                let range = section.file_range();
                self.check_range(range.start, range.end - range.start, WHAT)?;
                reader.read_section(range)?;
            }
        }
        Ok(reader)
    }
}

/// Walks the headers of fatbin sections, and adds up their entries.
struct FatbinReader<'a> {
    elf: &'a Elf<'a>,
    /// The code found so far, by kind, architecture and variant.
    totals: BTreeMap<(GpuCodeKind, u32, Option<char>), GpuCode>,
    entries: Vec<Range<u64>>,
    headers_read: u64,
}

impl<'a> FatbinReader<'a> {
    fn new(elf: &'a Elf<'a>) -> Self {
        Self {
            elf,
            totals: BTreeMap::new(),
            entries: Vec::new(),
            headers_read: 0,
        }
    }

    /// Reads the containers in the range `rest` of the file.
    fn read_section(&mut self, mut rest: Range<u64>) -> Result<()> {
        while rest.end - rest.start >= container::MIN_HEADER_SIZE {
            let header = self.read_header(rest.start, container::MIN_HEADER_SIZE)?;
            // The linker pads with zeros between containers.
            if header[0] == 0 {
                rest.start += header.iter().take_while(|byte| **byte == 0).count() as u64;
                continue;
            }
            ensure!(
                field(&header, container::MAGIC) == container::MAGIC_VALUE,
                "its {WHAT} is not in a known format"
            );
            let entries = take_payload(
                &mut rest,
                field(&header, container::HEADER_SIZE),
                container::MIN_HEADER_SIZE,
                field(&header, container::PAYLOAD_SIZE),
            )?;
            self.read_entries(entries)?;
        }
        Ok(())
    }

    /// Reads the entries in the range `rest` of the file.
    fn read_entries(&mut self, mut rest: Range<u64>) -> Result<()> {
        while !rest.is_empty() {
            let start = rest.start;
            let header = self.read_header(start, entry::MIN_HEADER_SIZE)?;
            let payload = take_payload(
                &mut rest,
                field(&header, entry::HEADER_SIZE),
                entry::MIN_HEADER_SIZE,
                field(&header, entry::PAYLOAD_SIZE),
            )?;
            self.add_entry(&header, payload.end - start)?;
            self.entries.push(start..payload.end);
        }
        Ok(())
    }

    /// Counts an entry of `size` bytes, unless its kind is unknown.
    fn add_entry(&mut self, header: &[u8], size: u64) -> Result<()> {
        let kind = match field(header, entry::KIND) {
            entry::KIND_PTX => GpuCodeKind::Ptx,
            entry::KIND_CUBIN => GpuCodeKind::Cubin,
            entry::KIND_LTO => GpuCodeKind::Lto,
            _ => return Ok(()),
        };
        let architecture = field(header, entry::ARCHITECTURE) as u32;
        let variant = variant_letter(field(header, entry::FLAGS));

        let key = (kind, architecture, variant);
        let total = self.totals.entry(key).or_insert(GpuCode {
            kind,
            architecture,
            variant,
            entries: 0,
            size: 0,
        });
        total.entries += 1;
        total.size += size;
        ensure!(
            self.totals.len() <= MAX_ARCHITECTURES,
            "its {WHAT} names over {MAX_ARCHITECTURES} architectures"
        );
        Ok(())
    }

    fn read_header(&mut self, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.headers_read += 1;
        ensure!(
            self.headers_read <= MAX_HEADERS,
            "its {WHAT} passes the limit of {MAX_HEADERS} entries"
        );
        self.elf.read_bytes(offset, length, WHAT)
    }
}

/// A number in a fatbin header. These are little-endian whatever the ELF file is.
pub(super) fn field(header: &[u8], bytes: Range<usize>) -> u64 {
    const LITTLE_ENDIAN: Encoding = Encoding {
        is_64_bit: true,
        is_big_endian: false,
    };
    LITTLE_ENDIAN.number(&header[bytes])
}

fn variant_letter(flags: u64) -> Option<char> {
    if flags & entry::FLAG_ARCHITECTURE_SPECIFIC != 0 {
        Some('a')
    } else if flags & entry::FLAG_FAMILY_SPECIFIC != 0 {
        Some('f')
    } else {
        None
    }
}

/// Takes a header and its payload off the front of `rest`, and returns the payload's range.
fn take_payload(
    rest: &mut Range<u64>,
    header_size: u64,
    min_header_size: u64,
    payload_size: u64,
) -> Result<Range<u64>> {
    let size = header_size.saturating_add(payload_size);
    ensure!(
        header_size >= min_header_size && size <= rest.end - rest.start,
        "an entry of its {WHAT} has an impossible size"
    );
    rest.start += size;
    Ok(rest.start - payload_size..rest.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header_with(size: u64, fields: [(Range<usize>, u64); 3]) -> Vec<u8> {
        let mut header = vec![0; size as usize];
        for (bytes, value) in fields {
            let width = bytes.len();
            header[bytes].copy_from_slice(&value.to_le_bytes()[..width]);
        }
        header
    }

    /// One container with an empty cubin for each architecture below `count`.
    fn container_of_cubins(count: u64) -> Vec<u8> {
        let fields = [
            (container::MAGIC, container::MAGIC_VALUE),
            (container::HEADER_SIZE, container::MIN_HEADER_SIZE),
            (container::PAYLOAD_SIZE, count * entry::MIN_HEADER_SIZE),
        ];
        let mut bytes = header_with(container::MIN_HEADER_SIZE, fields);
        for architecture in 0..count {
            let fields = [
                (entry::KIND, entry::KIND_CUBIN),
                (entry::HEADER_SIZE, entry::MIN_HEADER_SIZE),
                (entry::ARCHITECTURE, architecture),
            ];
            bytes.extend(header_with(entry::MIN_HEADER_SIZE, fields));
        }
        bytes
    }

    /// How many architectures are found among `count`, by a reader that has seen other headers.
    fn architectures_found(count: u64, headers_read: u64) -> Result<usize> {
        let mut file = b"\x7fELF\x02\x01\x01".to_vec();
        file.resize(64, 0);
        file.extend(container_of_cubins(count));

        let elf = Elf::parse(&file)?;
        let mut reader = FatbinReader::new(&elf);
        reader.headers_read = headers_read;
        reader.read_section(64..elf.size)?;
        Ok(reader.totals.len())
    }

    #[test]
    fn code_past_the_limits_is_refused() {
        assert_eq!(architectures_found(1024, MAX_HEADERS - 1025).unwrap(), 1024);

        let error = architectures_found(1025, 0).unwrap_err();
        assert!(error.to_string().contains("over 1024 architectures"));

        let error = architectures_found(2, MAX_HEADERS - 2).unwrap_err();
        assert!(error.to_string().contains("limit of 4194304 entries"));
    }
}
