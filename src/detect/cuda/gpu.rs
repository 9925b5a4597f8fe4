//! The GPUs of this machine. Only `native` and the report ask for them.

use serde::Serialize;

use crate::detect::{Detector, LooseVersion};
use crate::sys::process::stdout_of;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GpuDevice {
    pub name: String,
    pub compute_capability: LooseVersion,
    pub driver: LooseVersion,
}

impl Detector {
    /// The GPUs that `nvidia-smi` lists. There are none without a driver that answers.
    pub fn gpus(&self) -> Vec<GpuDevice> {
        let Some(nvidia_smi) = self.locate("nvidia-smi") else {
            return Vec::new();
        };
        let query = [
            "--query-gpu=compute_cap,driver_version,name",
            "--format=csv,noheader",
        ];
        let listing = stdout_of(self.env.command(nvidia_smi).args(query)).unwrap_or_default();
        listing.lines().filter_map(parse_gpu).collect()
    }
}

/// Reads a line such as `9.0, 570.86.15, NVIDIA H100`.
fn parse_gpu(line: &str) -> Option<GpuDevice> {
    let mut fields = line.splitn(3, ',');
    Some(GpuDevice {
        compute_capability: LooseVersion::find(fields.next()?)?,
        driver: LooseVersion::new(fields.next()?),
        name: fields.next()?.trim().to_owned(),
    })
}
