//! Under `--fetch`, installs those of NVIDIA's libraries that a project's sources include.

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
/// Larger sources are generated tables.
const MAX_SOURCE_BYTES: u64 = 4 << 20;

impl Grid<'_> {
    /// A library that cannot be had draws a warning, since the include may be under a condition.
    pub(in crate::pipeline) fn fetch_cuda_libraries_for_backend(&self, tools: &VariantTools) {
        if tools.toolkit.is_none() || !tools.toolbox.may_fetch() {
            return;
        }
        let listing = project_files(&self.source, &self.own_dirs()).unwrap_or_default();
        let files = listing.files.iter().map(|file| self.source.join(file));
        for name in BTreeSet::from_iter(files.flat_map(|file| libraries_used_by(&file))) {
            if let Err(error) = tools.dependency(name) {
                self.context
                    .progress
                    .warn(&format!("the project seems to use {name}: {error:#}"));
            }
        }
    }
}

fn libraries_used_by(file: &Path) -> Vec<&'static str> {
    let is_native = SourceKind::of(file).is_some() || is_header(file);
    if !is_native || file.metadata().is_ok_and(|it| it.len() > MAX_SOURCE_BYTES) {
        return Vec::new();
    }
    let text = std::fs::read(file).unwrap_or_default();
    let has = |words: &str| memmem::find(&text, words.as_bytes()).is_some();
    let included = COMPONENTS
        .iter()
        .filter(|it| has(&format!("<{}>", it.header)) || has(&format!("\"{}\"", it.header)));
    let driver = DRIVER_CALLS.into_iter().any(has).then_some("cuda-driver");
    included.map(|it| it.name).chain(driver).collect()
}
