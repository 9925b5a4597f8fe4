//! libprotobuf, which must be of the same release as protoc.

use anyhow::Result;

use crate::detect::prefix::prefix_of;
use crate::detect::{
    Dependency, Detector, LooseVersion, Program, Python, Tool, is_foreign, is_not_found, not_found,
};
use crate::sys::error::failure;

/// A release of protobuf, such as 25.1.
#[derive(PartialEq)]
struct ProtobufRelease {
    major: u32,
    minor: u32,
}

impl ProtobufRelease {
    /// Release 25.1 is also called 4.25.1, and 21.12 is 3.21.12.
    fn of(version: &LooseVersion) -> Self {
        match version.numbers()[..] {
            [..20, major, minor, ..] => Self { major, minor },
            _ => Self {
                major: version.major(),
                minor: version.minor(),
            },
        }
    }
}

impl Detector {
    pub(super) fn protobuf(&self, python: &Python) -> Result<Dependency> {
        let protoc = self.program(Program::Protoc, python).ok();
        // protoc is this machine's, and so is the library beside it.
        let protoc_prefix = match &protoc {
            Some(protoc) if !is_foreign(self.platform) => Some(prefix_of(&protoc.path)),
            _ => None,
        };
        let mut library = match self.pkg_config("protobuf", python, protoc_prefix.as_slice()) {
            Err(error) if is_not_found(&error) => {
                let package = "it (libprotobuf-dev and pkg-config on Debian and Ubuntu)";
                return Err(not_found(
                    self.qualified("libprotobuf"),
                    self.how_to_install("protobuf", package),
                ));
            }
            found => found?,
        };

        if let Some(protoc) = protoc {
            check_same_release(&protoc, &library)?;
        }
        if ProtobufRelease::of(&library.version).major >= 22 {
            library.min_cxx_std = library.min_cxx_std.max(Some(17));
        }
        Ok(library)
    }
}

fn check_same_release(protoc: &Tool, library: &Dependency) -> Result<()> {
    let of_protoc = ProtobufRelease::of(&protoc.version);
    let of_library = ProtobufRelease::of(&library.version);
    // Before release 22, code from one minor version compiles with the headers of another.
    if of_protoc == of_library || (of_protoc.major == of_library.major && of_library.major < 22) {
        return Ok(());
    }
    Err(failure(
        format!(
            "{} is protoc {}, but the libprotobuf in {} is {}, \
             and C++ code needs both from one release",
            protoc.path.display(),
            protoc.version,
            library.root.display(),
            library.version
        ),
        "choose the matching protoc with PROTOC, or the matching library with PKG_CONFIG_PATH",
    ))
}
