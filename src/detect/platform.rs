//! Where this machine keeps the headers and libraries of each platform, and which files are whose.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;

use super::{Detector, LinkSearchOptions};
use crate::binary::archive;
use crate::binary::elf::Elf;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::target::{Arch, Libc, Platform};

/// The platform of this machine's own programs.
pub fn this_machine() -> Platform {
    // A static build of xbuild is for musl and runs anywhere, so there the shell is asked.
    static PLATFORM: LazyLock<Platform> = LazyLock::new(|| match Platform::HOST.libc {
        Some(Libc::Musl)
            if !loader_of(Path::new("/bin/sh")).is_none_or(|it| it.contains("musl")) =>
        {
            Platform::linux(Arch::HOST, Libc::Glibc)
        }
        _ => Platform::HOST,
    });
    *PLATFORM
}

/// Whether building for a platform is cross-compiling, so that this machine's libraries are no use.
pub fn is_foreign(platform: Platform) -> bool {
    platform != this_machine()
}

fn loader_of(program: &Path) -> Option<String> {
    let file = fs_err::File::open(program).ok()?;
    Elf::parse(&file).ok()?.linking().ok()?.interpreter
}

/// The processor of an ELF file. `None` for anything else, such as a script or an archive.
pub fn arch_of_file(path: &Path) -> Option<Arch> {
    let file = fs_err::File::open(path).ok()?;
    Arch::parse(Elf::parse(&file).ok()?.target.architecture()?)
}

/// The processor of a shared library or an archive, or `None` if that cannot be told, as for a
/// linker script. Like GNU ld, this judges an archive by its first member.
pub fn arch_of_library(path: &Path) -> Option<Arch> {
    let file = fs_err::File::open(path).ok()?;
    let platform = match Elf::parse(&file) {
        Ok(elf) => elf.target,
        Err(_) => archive::platform_of_objects(&file)?,
    };
    Arch::parse(platform.architecture()?)
}

/// Where the system's compiler for a platform looks for headers unasked, in order.
pub fn system_include_dirs(platform: Platform) -> [PathBuf; 3] {
    let multiarch = platform.multiarch();
    let local = if is_foreign(platform) {
        Path::new("/usr").join(&multiarch).join("include")
    } else {
        PathBuf::from("/usr/local/include")
    };
    [
        local,
        Path::new("/usr/include").join(multiarch),
        "/usr/include".into(),
    ]
}

/// Where the system keeps a platform's libraries. The linker and the loader look there unasked.
pub fn system_library_dirs(platform: Platform) -> Vec<PathBuf> {
    let multiarch = platform.multiarch();
    let mut dirs = vec![format!("/usr/lib/{multiarch}"), format!("/lib/{multiarch}")];
    if is_foreign(platform) {
        dirs.push(format!("/usr/{multiarch}/lib"));
    } else {
        dirs.extend(["/usr/lib64", "/lib64", "/usr/lib", "/lib"].map(String::from));
    }
    dirs.into_iter().map(PathBuf::from).collect()
}

/// The name of a variable's form for one platform alone, as the `cc` crate spells it:
/// `CC_aarch64_unknown_linux_gnu`. With those, one grid can have tools for two processors.
fn platform_variable(name: &str, platform: Platform) -> String {
    format!("{name}_{}", platform.rust_triple().replace('-', "_"))
}

/// The variable to read: in a cross build the platform's own form if that is set, else `name`.
pub fn variable_in_effect(name: &str, platform: Platform, env: &Env) -> String {
    let own = platform_variable(name, platform);
    if is_foreign(platform) && env.get(&own).is_some() {
        own
    } else {
        name.to_owned()
    }
}

/// Variables that many parts read, and that no message needs to name. A platform's own form of
/// these simply takes the plain one's place.
pub const REPLACEABLE_VARIABLES: [&str; 7] = [
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CMAKE_ARGS",
    "CMAKE_PREFIX_PATH",
    "CMAKE_TOOLCHAIN_FILE",
];

/// The environment as a build for `platform` sees it.
pub(super) fn platform_env(env: &Env, platform: Platform) -> Env {
    let mut replaced = env.clone();
    for name in REPLACEABLE_VARIABLES {
        if let Some(value) = env.get(&variable_in_effect(name, platform, env)) {
            replaced = replaced.with(name, value);
        }
    }
    replaced
}

/// The directories that stand in for pkg-config's own: those of `PKG_CONFIG_LIBDIR`, or in a cross
/// build the platform's and the one for files that serve every processor.
pub fn replaced_pkg_config_dirs(platform: Platform, env: &Env) -> Option<Vec<PathBuf>> {
    let given = env.paths(&variable_in_effect("PKG_CONFIG_LIBDIR", platform, env));
    if !given.is_empty() {
        return Some(given);
    }
    let parents = system_library_dirs(platform)
        .into_iter()
        .chain(["/usr/share".into()]);
    is_foreign(platform).then(|| parents.map(|dir| dir.join("pkgconfig")).collect())
}

impl Detector {
    pub fn platform_variable(&self, name: &str) -> String {
        platform_variable(name, self.platform)
    }

    pub fn variable_in_effect(&self, name: &str) -> String {
        variable_in_effect(name, self.platform, &self.env)
    }

    /// The directories that `LDFLAGS` names with `-L`, for a linker that runs in `cwd`.
    pub fn ldflags_dirs(&self, cwd: &Path) -> Result<Vec<PathBuf>> {
        let words = self.env.words("LDFLAGS")?;
        let dirs = LinkSearchOptions::in_command(&words).dirs;
        Ok(dirs.iter().map(|dir| cwd.join(dir)).collect())
    }

    /// What a message calls something that is looked for: "libprotobuf for aarch64 Linux" in a
    /// cross build, and otherwise just `subject`.
    pub(super) fn qualified(&self, subject: &str) -> String {
        if is_foreign(self.platform) {
            format!("{subject} for {}", self.platform)
        } else {
            subject.to_owned()
        }
    }

    /// The processor of a library, if that is not the platform's.
    pub(super) fn wrong_arch(&self, library: &Path) -> Option<Arch> {
        arch_of_file(library).filter(|arch| *arch != self.platform.arch)
    }
}

/// Text that differs between processors with different instructions.
pub fn processor_traits() -> String {
    const FIELDS: [&str; 4] = ["model", "flags", "Features", "CPU part"];
    let listing = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first_core = listing.lines().take_while(|line| !line.is_empty());
    let traits: String = first_core
        .filter(|line| FIELDS.iter().any(|name| line.starts_with(name)))
        .collect();
    format!("processor {:.8}", Digest::of(traits).to_string())
}
