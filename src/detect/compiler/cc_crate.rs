//! What the `cc` crate is asked: the name of a platform's cross compiler, and whether a compiler
//! takes a flag.

use std::path::Path;

use anyhow::Result;

use super::CompilerKind;
use crate::detect::Detector;
use crate::target::Platform;

/// The only variables that the crate and the compilers that it runs are given. It would otherwise
/// obey Cargo's, and add `CFLAGS` to its probes.
const VARIABLES: [&str; 4] = ["PATH", "CROSS_COMPILE", "LD_LIBRARY_PATH", "TMPDIR"];

impl Detector {
    /// The command that compiles for the platform, such as `aarch64-linux-gnu-gcc`. It may not be
    /// installed.
    pub(super) fn cross_compiler_name(&self, kind: CompilerKind) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let tool = self
            .cc_build(kind, self.platform, scratch.path())
            .try_get_compiler()?;
        Ok(tool.path().to_string_lossy().into_owned())
    }

    /// Whether the compiler at `path` accepts a flag without complaint.
    pub(super) fn accepts_flag(&self, path: &Path, kind: CompilerKind, flag: &str) -> Result<bool> {
        let scratch = tempfile::tempdir()?;
        let mut build = self.cc_build(kind, Platform::HOST, scratch.path());
        Ok(build.compiler(path).is_flag_supported(flag)?)
    }

    fn cc_build(&self, kind: CompilerKind, platform: Platform, scratch: &Path) -> cc::Build {
        let inherited = self.env.iter().filter(|(name, _)| VARIABLES.contains(name));
        let mut build = cc::Build::new();
        build
            // Only the variable keeps `-m64` and its like out of the crate's probes.
            .set_envs_snapshot(inherited.chain([("CRATE_CC_NO_DEFAULTS", "1")]))
            .cpp(kind == CompilerKind::Cxx)
            .target(&platform.rust_triple())
            .host(&Platform::HOST.rust_triple())
            .opt_level(0)
            .out_dir(scratch)
            .cargo_metadata(false)
            .cargo_warnings(false)
            .inherit_rustflags(false);
        build
    }
}
