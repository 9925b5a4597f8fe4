//! What a CUDA wheel needs of a machine, in the terms of NVIDIA's variant provider.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::target::Gpu;

/// The draft of the format from which uv selects.
const SCHEMA: &str = "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json";

/// A wheel fits a machine that supports at least one value of each feature.
#[derive(Clone, PartialEq, Serialize)]
pub struct Properties {
    cuda_version_lower_bound: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    sm_arch: BTreeSet<String>,
}

impl Properties {
    /// `archs` is spelled as in `xbuild.json`: `8.0;9.0a;12.0+PTX`.
    pub fn new(Gpu::Cuda(major, minor): Gpu, archs: &str) -> Self {
        let mut sm_arch = BTreeSet::new();
        for entry in archs.split(';').filter(|entry| !entry.is_empty()) {
            let arch = entry.trim_end_matches("+PTX");
            // The provider has no values for `9.0a` or `10.0f`.
            let number: String = arch.chars().filter(char::is_ascii_digit).collect();
            sm_arch.insert(format!("{number}_real"));
            if arch != entry {
                sm_arch.insert(format!("{number}_virtual"));
            }
        }
        Self {
            // Any driver of the major version runs the wheel. The second value ranks it first for
            // a driver that has its minor version too.
            cuda_version_lower_bound: [format!("{major}.0"), format!("{major}.{minor}")].into(),
            sm_arch,
        }
    }
}

/// The text of a wheel's `variant.json`, or of a release's `-variants.json`.
pub fn render(variants: &[(String, Properties)]) -> String {
    let variants: serde_json::Map<String, Value> = variants
        .iter()
        .map(|(label, properties)| (label.clone(), json!({ "nvidia": properties })))
        .collect();
    let document = json!({
        "$schema": SCHEMA,
        "default-priorities": { "namespace": ["nvidia"] },
        "providers": {
            "nvidia": {
                "requires": ["nvidia-variant-provider>=0.0.1,<1"],
                "plugin-api": "nvidia_variant_provider.plugin:NvidiaVariantPlugin",
            },
        },
        "variants": variants,
    });
    format!("{document:#}\n")
}
