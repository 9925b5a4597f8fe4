//! Which platform a compiler builds for, going by its predefined macros and its headers.

use std::path::PathBuf;

use crate::detect::prefix::{macro_value, text_of};
use crate::target::{Arch, Libc, Platform};

/// `None` if wheels have no tag for it. `macros` is what `-E -dM` prints, and `triple` is the
/// compiler's own name for its target.
pub(super) fn platform_of(
    macros: &str,
    triple: &str,
    include_dirs: &[PathBuf],
) -> Option<Platform> {
    let defines = |name: &str| macro_value(macros, name).is_some();
    let arch = arch_of(macros)?;
    if defines("__APPLE__") {
        return Some(Platform::macos(arch));
    }
    if !defines("__linux__") || defines("__ANDROID__") {
        return None;
    }
    Some(Platform::linux(arch, libc_of(triple, include_dirs)?))
}

fn arch_of(macros: &str) -> Option<Arch> {
    let defines = |name: &str| macro_value(macros, name).is_some();
    let is_64_bit = macro_value(macros, "__SIZEOF_POINTER__") == Some("8");
    let is_big_endian = macro_value(macros, "__BYTE_ORDER__") == Some("__ORDER_BIG_ENDIAN__");
    Some(match (is_64_bit, is_big_endian) {
        (true, false) if defines("__x86_64__") => Arch::X86_64,
        (true, false) if defines("__aarch64__") => Arch::Aarch64,
        (true, false) if defines("__powerpc64__") => Arch::Ppc64le,
        (true, false) if defines("__riscv") => Arch::Riscv64,
        (true, false) if defines("__loongarch64") => Arch::Loongarch64,
        (true, true) if defines("__powerpc64__") => Arch::Ppc64,
        (true, true) if defines("__s390x__") => Arch::S390x,
        (false, false) if defines("__i386__") => Arch::I686,
        // The tag promises the hard-float calling convention.
        (false, false) if defines("__ARM_PCS_VFP") => Arch::Armv7l,
        _ => return None,
    })
}

/// musl defines no macro, and `musl-gcc` keeps the triple of the gcc that it wraps. So the C
/// library is told by the first `features.h` on the include path.
fn libc_of(triple: &str, include_dirs: &[PathBuf]) -> Option<Libc> {
    if triple.contains("musl") {
        return Some(Libc::Musl);
    }
    let header = include_dirs
        .iter()
        .map(|dir| dir.join("features.h"))
        .find(|path| path.is_file());
    match header.map(|path| text_of(&path)) {
        Some(text) if text.contains("__UCLIBC__") => None,
        // A header that goes on to the next of its name is a wrapper, not musl's.
        Some(text) if !text.contains("__GLIBC__") && !text.contains("include_next") => {
            Some(Libc::Musl)
        }
        _ => Some(Libc::Glibc),
    }
}
