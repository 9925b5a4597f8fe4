//! libprotobuf, which must be of the release that protoc is.

use anyhow::Result;

use crate::detect::prefix::prefix_of;
use crate::detect::{
    Dependency, Detector, Program, Python, Version, is_foreign, is_not_found, not_found,
};
use crate::sys::error::failure;

impl Detector {
    pub(super) fn protobuf(&self, python: &Python) -> Result<Dependency> {
        let protoc = self.program(Program::Protoc, python).ok();
        // protoc is this machine's, and so is the library beside it.
        let prefix = protoc
            .as_ref()
            .filter(|_| !is_foreign(self.platform))
            .map(|protoc| prefix_of(&protoc.path));
        let mut library = match self.pkg_config("protobuf", python, prefix.as_slice()) {
            Err(error) if is_not_found(&error) => {
                let package = "it (libprotobuf-dev and pkg-config on Debian and Ubuntu)";
                return Err(not_found(
                    self.qualified("libprotobuf"),
                    self.how_to_install("protobuf", package),
                ));
            }
            found => found?,
        };
        let own = release(&library.version);
        // Until release 22, code from one patch level compiles with the headers of another.
        if let Some(protoc) = protoc
            && let generator = release(&protoc.version)
            && (generator.0 != own.0 || (own.0 >= 22 && generator != own))
        {
            return Err(failure(
                format!(
                    "{} is protoc {}, but the libprotobuf in {} is {}, and C++ code needs both from one release",
                    protoc.path.display(),
                    protoc.version,
                    library.root.display(),
                    library.version
                ),
                "choose the matching protoc with PROTOC, or the matching library with PKG_CONFIG_PATH",
            ));
        }
        library.min_cxx_std = library.min_cxx_std.max((own.0 >= 22).then_some(17));
        Ok(library)
    }
}

/// Release 25.1 is also called 4.25.1, and 21.12 is 3.21.12.
fn release(version: &Version) -> (u32, u32) {
    match version.numbers()[..] {
        [..20, release, patch, ..] => (release, patch),
        _ => version.pair(),
    }
}
