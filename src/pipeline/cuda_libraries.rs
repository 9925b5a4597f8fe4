//! Under `--fetch`, installs those of NVIDIA's libraries that a project's sources include, where no
//! `uses` can say so: for an own backend, and behind torch's headers.

use std::collections::BTreeSet;
use std::path::Path;

use memchr::memmem;

use crate::manifest::{SourceKind, is_header};
use crate::package::project_files;
use crate::pipeline::Grid;
use crate::pipeline::variant_tools::VariantTools;
use crate::plan::Toolchain;
use crate::spec::nvidia::COMPONENTS;

/// Calls that only the driver's library has. Many sources include its header for the types alone.
const DRIVER_CALLS: [&str; 5] = [
    "cuInit(",
    "cuCtx",
    "cuModuleLoad",
    "cuLaunchKernel",
    "cuMemAlloc",
];
/// Most of the headers here include those of the three libraries.
const TORCH_CUDA_HEADERS: &str = "ATen/cuda/";
const BEHIND_TORCH: [&str; 3] = ["cublas", "cusparse", "cusolver"];
/// Larger sources are generated tables.
const MAX_SOURCE_BYTES: u64 = 4 << 20;

impl Grid<'_> {
    /// A library that cannot be had draws a warning, since the include may be under a condition.
    pub(super) fn fetch_included_cuda_libraries(
        &self,
        tools: &VariantTools,
        has_own_backend: bool,
    ) {
        if tools.toolkit.is_none() || !tools.toolbox.may_fetch() {
            return;
        }
        let listing = project_files(&self.source, &self.own_dirs()).unwrap_or_default();
        let files = listing.files.iter().map(|file| self.source.join(file));
        for name in
            BTreeSet::from_iter(files.flat_map(|file| libraries_used_by(&file, has_own_backend)))
        {
            if let Err(error) = tools.dependency(name) {
                self.context
                    .progress
                    .warn(&format!("the project seems to use {name}: {error:#}"));
            }
        }
    }
}

fn libraries_used_by(file: &Path, has_own_backend: bool) -> Vec<&'static str> {
    let is_native = SourceKind::of(file).is_some() || is_header(file);
    if !is_native || file.metadata().is_ok_and(|it| it.len() > MAX_SOURCE_BYTES) {
        return Vec::new();
    }
    let text = std::fs::read(file).unwrap_or_default();
    let has = |words: &str| memmem::find(&text, words.as_bytes()).is_some();
    let of_torch = if has(TORCH_CUDA_HEADERS) {
        &BEHIND_TORCH[..]
    } else {
        &[]
    };
    if !has_own_backend {
        return of_torch.to_vec();
    }
    let included = COMPONENTS
        .iter()
        .filter(|it| has(&format!("<{}>", it.header)) || has(&format!("\"{}\"", it.header)));
    let driver = DRIVER_CALLS.into_iter().any(has).then_some("cuda-driver");
    included
        .map(|it| it.name)
        .chain(driver)
        .chain(of_torch.iter().copied())
        .collect()
}
