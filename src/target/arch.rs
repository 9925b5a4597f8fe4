//! Processors, and the name that each tool has for them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The processors that wheels have a platform tag for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    X86_64,
    Aarch64,
    I686,
    Armv7l,
    Ppc64,
    Ppc64le,
    Riscv64,
    S390x,
    Loongarch64,
}

struct Spellings {
    /// In platform tags, and from `uname -m`.
    tag: &'static str,
    /// In Debian's multiarch directories and CPython's extension suffixes.
    gnu: &'static str,
    /// In Rust's target triples, which the `cc` and `cmake` crates take.
    rust: &'static str,
}

impl Arch {
    pub const ALL: [Self; 9] = [
        Self::X86_64,
        Self::Aarch64,
        Self::I686,
        Self::Armv7l,
        Self::Ppc64,
        Self::Ppc64le,
        Self::Riscv64,
        Self::S390x,
        Self::Loongarch64,
    ];

    /// The processor that this program was compiled for.
    pub const HOST: Self = if cfg!(target_arch = "x86_64") {
        Self::X86_64
    } else if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else if cfg!(target_arch = "x86") {
        Self::I686
    } else if cfg!(target_arch = "arm") {
        Self::Armv7l
    } else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
        Self::Ppc64le
    } else if cfg!(target_arch = "powerpc64") {
        Self::Ppc64
    } else if cfg!(target_arch = "riscv64") {
        Self::Riscv64
    } else if cfg!(target_arch = "s390x") {
        Self::S390x
    } else if cfg!(target_arch = "loongarch64") {
        Self::Loongarch64
    } else {
        panic!("wheels have no platform tag for this processor")
    };

    fn spellings(self) -> Spellings {
        let [tag, gnu, rust] = match self {
            Self::X86_64 => ["x86_64", "x86_64", "x86_64"],
            Self::Aarch64 => ["aarch64", "aarch64", "aarch64"],
            Self::I686 => ["i686", "i386", "i686"],
            Self::Armv7l => ["armv7l", "arm", "armv7"],
            Self::Ppc64 => ["ppc64", "powerpc64", "powerpc64"],
            Self::Ppc64le => ["ppc64le", "powerpc64le", "powerpc64le"],
            Self::Riscv64 => ["riscv64", "riscv64", "riscv64gc"],
            Self::S390x => ["s390x", "s390x", "s390x"],
            Self::Loongarch64 => ["loongarch64", "loongarch64", "loongarch64"],
        };
        Spellings { tag, gnu, rust }
    }

    /// Reads the name that a platform tag, a GNU triple or Apple has for a processor.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|arch| [arch.name(), arch.gnu_name(), arch.apple_name()].contains(&name))
    }

    /// The name in Linux's platform tags: `aarch64`, never `arm64`.
    pub fn name(self) -> &'static str {
        self.spellings().tag
    }

    pub(super) fn gnu_name(self) -> &'static str {
        self.spellings().gnu
    }

    pub(super) fn rust_name(self) -> &'static str {
        self.spellings().rust
    }

    pub fn apple_name(self) -> &'static str {
        match self {
            Self::Aarch64 => "arm64",
            other => other.name(),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
