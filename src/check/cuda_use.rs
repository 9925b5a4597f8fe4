//! What the members of a wheel have to do with CUDA.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use memchr::memmem;

use crate::binary::elf::{Elf, GpuCode};
use crate::package::{MemberContent, Members};
use crate::spec::nvidia::{COMPONENTS, Component};
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;

/// The endings of kernels that ship as files of their own, and are loaded at run time.
const KERNEL_FILES: [&str; 3] = [".cubin", ".fatbin", ".ptx"];
/// How the names of libraries begin that need CUDA and are no component.
const OTHER_LIBRARIES: [&str; 4] = ["libcuda.", "libnvidia-", "libtorch_cuda", "libc10_cuda"];
/// Text that shows CUDA in a binary that links none of it. The static runtime opens the driver by
/// its name, and an archive's objects have these sections.
const SIGNS: [&str; 4] = ["libcuda.so", ".target sm_", "nv_fatbin", "nv_relfatbin"];
const CHUNK_BYTES: u64 = 1 << 20;
/// More than the length of any sign.
const OVERLAP_BYTES: usize = 32;

#[derive(Default)]
pub struct CudaUse {
    pub gpu_code: Vec<GpuCode>,
    /// A member needs CUDA's libraries or driver, or is a kernel.
    pub needs_cuda: bool,
}

impl CudaUse {
    pub fn of(members: &Members, cache: &Cache) -> Result<Self> {
        let mut found = Self::default();
        let mut binaries = Vec::new();
        for member in members.iter().filter(|it| !it.path.ends_with(".py")) {
            let MemberContent::File { path, .. } = &member.content else {
                continue;
            };
            found.needs_cuda |= KERNEL_FILES.iter().any(|end| member.path.ends_with(end));
            if member.path.ends_with(".a") {
                binaries.push(path);
            }
            let file = fs_err::File::open(path)?;
            let Ok(elf) = Elf::parse(&file) else { continue };
            binaries.push(path);
            found.gpu_code.extend(elf.gpu_code().unwrap_or_default());
            let needed = elf.linking().map(|it| it.needed).unwrap_or_default();
            found.needs_cuda |= needed.iter().any(|name| is_of_cuda(name));
        }

        // Reading whole files comes last, and their answers are kept.
        for path in binaries {
            if !found.is_none() {
                break;
            }
            let key = Digest::of_value(&(env!("CARGO_PKG_VERSION"), "signs of CUDA", path));
            found.needs_cuda = cache.get_or_probe("detection", key, |watched| {
                watched.watch(path);
                has_sign(path)
            })?;
        }
        Ok(found)
    }

    /// Whether the wheel would be the same to a machine without CUDA.
    pub fn is_none(&self) -> bool {
        self.gpu_code.is_empty() && !self.needs_cuda
    }
}

fn is_of_cuda(library: &str) -> bool {
    OTHER_LIBRARIES
        .iter()
        .any(|start| library.starts_with(start))
        || Component::of_library(library).is_some()
}

/// Whether a binary has one of the `SIGNS`, or the name of a library to open at run time.
fn has_sign(path: &Path) -> Result<bool> {
    let main_libraries = COMPONENTS.iter().filter_map(|it| it.links.first());
    let mut signs = Vec::from_iter(main_libraries.map(|name| format!("lib{name}.so")));
    signs.extend(SIGNS.map(String::from));

    let file = fs_err::File::open(path)?;
    let mut window = Vec::new();
    while (&file).take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
        if signs
            .iter()
            .any(|it| memmem::find(&window, it.as_bytes()).is_some())
        {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
    }
    Ok(false)
}
