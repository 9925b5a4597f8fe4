//! Tells the formats of native code apart by their first bytes.

/// How much of a file's start `sniff` looks at.
pub const SNIFF_LENGTH: usize = 8;

/// A file format that holds native code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Elf,
    MachO,
    /// Several Mach-O files in one.
    Universal,
    /// A static library.
    Archive,
}

/// The format of a file whose first bytes are `start`, if that file holds native code.
pub fn sniff(start: &[u8]) -> Option<Format> {
    match start {
        [0x7f, b'E', b'L', b'F', ..] => Some(Format::Elf),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => {
            Some(Format::MachO)
        }
        // A Java class has the same magic, and then a version of 45 or more.
        [0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, 1..45, ..] => Some(Format::Universal),
        _ if start.starts_with(b"!<arch>\n") => Some(Format::Archive),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_java_class_is_not_native_code() {
        assert_eq!(sniff(b"\xca\xfe\xba\xbe\0\0\0\x34"), None);
        assert_eq!(
            sniff(b"\xca\xfe\xba\xbe\0\0\0\x02"),
            Some(Format::Universal)
        );
    }
}
