//! The GPU code that nvcc embeds, read without cuobjdump.
//!
//! A fatbin section is a run of containers, one for each translation unit. A container is a run of entries,
//! one for each architecture and kind of code.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::file::Elf;
use super::records::Encoding;

const MAGIC: u64 = 0xba55_ed50;
const CONTAINER_HEADER: u64 = 16;
const ENTRY_HEADER: u64 = 48;
const MAX_HEADERS: u64 = 1 << 22;
const MAX_ARCHITECTURES: usize = 1024;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;
const LITTLE_ENDIAN: Encoding = Encoding {
    is_64_bit: true,
    is_big_endian: false,
};
const WHAT: &str = "GPU code";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GpuCodeKind {
    /// Machine code.
    Cubin,
    Ptx,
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
    pub entries: u64,
    /// Bytes in the file.
    pub size: u64,
}

/// As nvcc's `code=` spells it: `sm_90a`, `compute_80`, `lto_90`.
impl fmt::Display for GpuCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.kind {
            GpuCodeKind::Cubin => "sm",
            GpuCodeKind::Ptx => "compute",
            GpuCodeKind::Lto => "lto",
        };
        write!(
            f,
            "{prefix}_{}{}",
            self.architecture,
            self.variant.map(String::from).unwrap_or_default()
        )
    }
}

struct Tally<'a> {
    elf: &'a Elf<'a>,
    found: BTreeMap<(GpuCodeKind, u32, Option<char>), (u64, u64)>,
    headers: u64,
}

impl Elf<'_> {
    /// The GPU code of a library or executable, ordered by kind and architecture.
    pub fn gpu_code(&self) -> Result<Vec<GpuCode>> {
        let mut holds_code = self.section_names_matching(|name| name == ".nv_fatbin")?;
        // Relocatable code is only an input to the device link, whose result is in the other section.
        if !holds_code.contains(&true) {
            holds_code = self.section_names_matching(|name| name == "__nv_relfatbin")?;
        }
        let mut tally = Tally {
            elf: self,
            found: BTreeMap::new(),
            headers: 0,
        };
        for (section, _) in self
            .sections
            .iter()
            .zip(holds_code)
            .filter(|(_, holds_code)| *holds_code)
        {
            let range = section.in_file();
            self.check_range(range.start, range.end - range.start, WHAT)?;
            tally.add_section(range)?;
        }
        let code = |((kind, architecture, variant), (entries, size))| GpuCode {
            kind,
            architecture,
            variant,
            entries,
            size,
        };
        Ok(tally.found.into_iter().map(code).collect())
    }
}

impl Tally<'_> {
    fn add_section(&mut self, mut rest: Range<u64>) -> Result<()> {
        while rest.end - rest.start >= CONTAINER_HEADER {
            let header = self.header(rest.start, CONTAINER_HEADER)?;
            // The linker pads between containers.
            if header[0] == 0 {
                rest.start += header.iter().take_while(|byte| **byte == 0).count() as u64;
                continue;
            }
            ensure!(
                field(&header, 0..4) == MAGIC,
                "its {WHAT} is not in a known format"
            );
            let entries = split_off(
                &mut rest,
                field(&header, 6..8),
                CONTAINER_HEADER,
                field(&header, 8..16),
            )?;
            self.add_entries(entries)?;
        }
        Ok(())
    }

    fn add_entries(&mut self, mut rest: Range<u64>) -> Result<()> {
        while !rest.is_empty() {
            let (start, header) = (rest.start, self.header(rest.start, ENTRY_HEADER)?);
            split_off(
                &mut rest,
                field(&header, 4..8),
                ENTRY_HEADER,
                field(&header, 8..16),
            )?;
            let kind = match field(&header, 0..2) {
                1 => GpuCodeKind::Ptx,
                2 => GpuCodeKind::Cubin,
                8 => GpuCodeKind::Lto,
                _ => continue,
            };
            let flags = field(&header, 40..48);
            let variant = [(FLAG_SPECIFIC, 'a'), (FLAG_FAMILY, 'f')]
                .into_iter()
                .find(|(flag, _)| flags & flag != 0);
            let key = (
                kind,
                field(&header, 28..32) as u32,
                variant.map(|(_, letter)| letter),
            );
            let (entries, size) = self.found.entry(key).or_default();
            (*entries, *size) = (*entries + 1, *size + (rest.start - start));
            ensure!(
                self.found.len() <= MAX_ARCHITECTURES,
                "its {WHAT} names over {MAX_ARCHITECTURES} architectures"
            );
        }
        Ok(())
    }

    fn header(&mut self, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.headers += 1;
        ensure!(
            self.headers <= MAX_HEADERS,
            "its {WHAT} passes the limit of {MAX_HEADERS} entries"
        );
        self.elf.bytes(offset, length, WHAT)
    }
}

fn field(header: &[u8], range: Range<usize>) -> u64 {
    LITTLE_ENDIAN.number(&header[range])
}

/// Takes a header and its payload off the front of `rest`, and returns the payload.
fn split_off(
    rest: &mut Range<u64>,
    header: u64,
    shortest_header: u64,
    payload: u64,
) -> Result<Range<u64>> {
    let fits = header >= shortest_header && header.saturating_add(payload) <= rest.end - rest.start;
    ensure!(fits, "an entry of its {WHAT} has an impossible size");
    rest.start += header + payload;
    Ok(rest.start - payload..rest.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads one container with a cubin for each architecture below `count`, after `headers` others.
    fn read(count: u32, headers: u64) -> Result<usize> {
        let mut file = b"\x7fELF\x02\x01\x01".to_vec();
        file.resize(64, 0);
        let start = file.len() as u64;
        file.extend(
            [
                MAGIC | CONTAINER_HEADER << 48,
                u64::from(count) * ENTRY_HEADER,
            ]
            .map(u64::to_le_bytes)
            .concat(),
        );
        for architecture in 0..count {
            file.extend(
                [
                    2,
                    ENTRY_HEADER as u32,
                    0,
                    0,
                    0,
                    0,
                    0,
                    architecture,
                    0,
                    0,
                    0,
                    0,
                ]
                .map(u32::to_le_bytes)
                .concat(),
            );
        }
        let elf = Elf::parse(&file)?;
        let mut tally = Tally {
            elf: &elf,
            found: BTreeMap::new(),
            headers,
        };
        tally
            .add_section(start..elf.size)
            .map(|()| tally.found.len())
    }

    #[test]
    fn code_past_the_limits_is_refused() {
        assert_eq!(read(1024, MAX_HEADERS - 1025).unwrap(), 1024);
        assert!(
            read(1025, 0)
                .unwrap_err()
                .to_string()
                .contains("over 1024 architectures")
        );
        assert!(
            read(2, MAX_HEADERS - 2)
                .unwrap_err()
                .to_string()
                .contains("limit of 4194304 entries")
        );
    }
}
