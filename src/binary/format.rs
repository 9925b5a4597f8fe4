//! Tells the formats of native code apart by their first bytes.

/// How much of a file's start `sniff` looks at.
pub const SNIFF_LENGTH: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Elf,
    MachO,
    /// Several Mach-O files in one.
    Universal,
    /// A static library.
    Archive,
}

/// The kind of native code that a file with this start holds, if any.
pub fn sniff(start: &[u8]) -> Option<Format> {
    match start {
        [0x7f, b'E', b'L', b'F', ..] => Some(Format::Elf),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => {
            Some(Format::MachO)
        }
        // A Java class has the same magic, and then a version of 45 or more.
        [0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, 1..45, ..] => Some(Format::Universal),
        _ => start.starts_with(b"!<arch>\n").then_some(Format::Archive),
    }
}
