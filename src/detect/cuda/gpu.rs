//! The GPUs of this machine. Only `native` and the report ask for them.

use serde::Serialize;

use crate::detect::{Detector, Version};
use crate::sys::process::stdout_of;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GpuDevice {
    pub name: String,
    pub compute_capability: Version,
    pub driver: Version,
}

impl Detector {
    /// Empty without a driver, or with one that does not answer.
    pub fn gpus(&self) -> Vec<GpuDevice> {
        let query = [
            "--query-gpu=compute_cap,driver_version,name",
            "--format=csv,noheader",
        ];
        let listing = self
            .locate("nvidia-smi")
            .and_then(|path| stdout_of(self.env.command(path).args(query)).ok());
        let gpu = |line: &str| {
            let mut fields = line.splitn(3, ',');
            let (compute_capability, driver) =
                (Version::find(fields.next()?)?, Version::new(fields.next()?));
            Some(GpuDevice {
                name: fields.next()?.trim().to_owned(),
                compute_capability,
                driver,
            })
        };
        listing
            .unwrap_or_default()
            .lines()
            .filter_map(gpu)
            .collect()
    }
}
