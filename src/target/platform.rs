//! The system, processor and C library that machine code runs on.

use std::fmt;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use super::Arch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Macos,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Libc {
    Glibc,
    Musl,
}

/// Binaries can be linked together, and loaded into one process, only if their platforms are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub struct Platform {
    pub os: Os,
    pub arch: Arch,
    /// `None` on macOS, which has only its own.
    pub libc: Option<Libc>,
}

/// The oldest release of its system that a wheel loads on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MinimumOs {
    Manylinux(Manylinux),
    /// The deployment target, as major and minor.
    Macos(u32, u32),
}

/// The releases of glibc that xbuild can fetch a compiler for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
pub enum Manylinux {
    #[value(name = "2_17")]
    #[serde(rename = "2_17")]
    Glibc2_17,
    #[value(name = "2_28")]
    #[serde(rename = "2_28")]
    Glibc2_28,
}

impl Os {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Macos => "macos",
        }
    }
}

impl Libc {
    pub fn name(self) -> &'static str {
        match self {
            Self::Glibc => "glibc",
            Self::Musl => "musl",
        }
    }

    /// The C library that a needed library or a program's loader is part of.
    pub fn of_library(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next()?;
        if name == "libc.so" || name.starts_with("libc.musl-") || name.starts_with("ld-musl-") {
            Some(Self::Musl)
        } else if name == "libc.so.6" || Self::is_glibc_loader(name) {
            Some(Self::Glibc)
        } else {
            None
        }
    }

    pub fn is_glibc_loader(file_name: &str) -> bool {
        file_name.starts_with("ld-linux") || file_name.starts_with("ld64.so.")
    }
}

impl Manylinux {
    pub fn glibc_minor(self) -> u32 {
        match self {
            Self::Glibc2_17 => 17,
            Self::Glibc2_28 => 28,
        }
    }
}

impl Platform {
    /// The platform that this program was compiled for.
    pub const HOST: Self = if cfg!(target_os = "macos") {
        Self::macos(Arch::HOST)
    } else if cfg!(target_env = "musl") {
        Self::linux(Arch::HOST, Libc::Musl)
    } else {
        Self::linux(Arch::HOST, Libc::Glibc)
    };

    pub const fn linux(arch: Arch, libc: Libc) -> Self {
        Self {
            os: Os::Linux,
            arch,
            libc: Some(libc),
        }
    }

    pub const fn macos(arch: Arch) -> Self {
        Self {
            os: Os::Macos,
            arch,
            libc: None,
        }
    }

    /// The platform as the `cc` and `cmake` crates name it, such as `aarch64-unknown-linux-gnu`.
    pub fn rust_triple(self) -> String {
        let arch = self.arch.rust_name();
        match self.os {
            Os::Linux => format!("{arch}-unknown-linux-{}", self.environment()),
            Os::Macos => format!("{arch}-apple-darwin"),
        }
    }

    /// The platform as Debian's directories and CPython's extension suffixes name it, such as
    /// `aarch64-linux-gnu`.
    pub fn multiarch(self) -> String {
        match self.os {
            Os::Linux => format!("{}-linux-{}", self.arch.gnu_name(), self.environment()),
            Os::Macos => "darwin".to_owned(),
        }
    }

    /// Reads what `multiarch` writes for Linux.
    pub fn from_multiarch(name: &str) -> Option<Self> {
        let (arch, _) = name.split_once('-')?;
        let arch = Arch::parse(arch)?;
        [Libc::Glibc, Libc::Musl]
            .into_iter()
            .map(|libc| Self::linux(arch, libc))
            .find(|platform| platform.multiarch() == name)
    }

    /// The last part of a Linux triple.
    fn environment(self) -> &'static str {
        match (self.libc, self.arch) {
            (Some(Libc::Musl), Arch::Armv7l) => "musleabihf",
            (Some(Libc::Musl), _) => "musl",
            (_, Arch::Armv7l) => "gnueabihf",
            _ => "gnu",
        }
    }
}

/// Released JSON has `os` and `arch` alone, so there `libc` appears only when it is musl.
impl Serialize for Platform {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let has_libc = !serializer.is_human_readable() || self.libc == Some(Libc::Musl);
        let mut fields = serializer.serialize_struct("Platform", 2 + usize::from(has_libc))?;
        fields.serialize_field("os", &self.os)?;
        fields.serialize_field("arch", &self.arch)?;
        if has_libc {
            fields.serialize_field("libc", &self.libc)?;
        }
        fields.end()
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.os, self.libc) {
            (Os::Macos, _) => write!(f, "{} macOS", self.arch),
            (Os::Linux, Some(Libc::Musl)) => write!(f, "{} Linux with musl", self.arch),
            (Os::Linux, _) => write!(f, "{} Linux", self.arch),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_linux_platform_survives_its_multiarch_name() {
        for arch in Arch::ALL {
            for libc in [Libc::Glibc, Libc::Musl] {
                let platform = Platform::linux(arch, libc);
                assert_eq!(
                    Platform::from_multiarch(&platform.multiarch()),
                    Some(platform)
                );
            }
        }
        assert_eq!(Platform::from_multiarch("x86_64-linux-gnux32"), None);
        assert_eq!(Platform::from_multiarch("aarch64-linux-android"), None);
    }
}
