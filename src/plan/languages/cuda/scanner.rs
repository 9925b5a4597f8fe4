//! What an nvcc compile depends on that its depfile leaves out.

use anyhow::Result;

use crate::plan::languages::c::PreprocessorScanner;
use crate::plan::{ImplicitInputs, InputScanner, ScanRequest};

/// Headers of the code that nvcc generates. They are read after its depfile has been written.
pub const GENERATED_CODE_HEADERS: [&str; 5] = [
    "crt/func_macro.h",
    "crt/host_runtime.h",
    "crt/storage_class.h",
    "fatbinary_section.h",
    "math_constants.h",
];

pub struct NvccScanner;

impl InputScanner for NvccScanner {
    fn scan(&self, request: &ScanRequest) -> Result<ImplicitInputs> {
        let mut found = PreprocessorScanner.scan(request)?;
        let names = GENERATED_CODE_HEADERS.map(str::to_owned).into();
        let places = request.files.find_all(names, &request.step.search);
        found.files.extend(places.into_values().flatten());
        Ok(found)
    }
}
