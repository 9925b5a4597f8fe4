//! The CycloneDX record of what was copied, which PEP 770 puts in `.dist-info/sboms`.
//!
//! It holds no time and no path of this machine, so the same libraries give the same bytes.

use anyhow::Result;
use serde_json::{Value, json};

use super::provenance::PackageId;
use super::report::Copied;

pub const PATH_IN_DIST_INFO: &str = "sboms/xbuild.cdx.json";

/// The document for a distribution and its copies. It keeps the entries of an `earlier` document.
pub fn render(
    distribution: &PackageId,
    copies: &[Copied],
    earlier: Option<&str>,
) -> Result<String> {
    let earlier = earlier
        .and_then(|text| serde_json::from_str::<Value>(text).ok())
        .unwrap_or_default();
    let mut components = earlier["components"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    components.retain(|component| copies.iter().all(|copy| component["bom-ref"] != copy.path));
    components.extend(copies.iter().map(component));
    let references: Vec<_> = components
        .iter()
        .map(|component| &component["bom-ref"])
        .collect();

    let tool = json!({
        "type": "application",
        "name": "xbuild",
        "version": env!("CARGO_PKG_VERSION"),
    });
    let purl = distribution.purl();
    let document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [tool] },
            "component": {
                "type": "library",
                "bom-ref": purl,
                "name": distribution.name,
                "version": distribution.version,
                "purl": purl,
            },
        },
        "components": components,
        "dependencies": [{ "ref": purl, "dependsOn": references }],
    });
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

fn component(copy: &Copied) -> Value {
    let mut component = json!({
        "type": "library",
        "bom-ref": copy.path,
        "name": copy.source.file_name().unwrap_or_default().to_string_lossy(),
        "hashes": [{ "alg": "SHA-256", "content": copy.sha256 }],
        "evidence": { "occurrences": [{ "location": copy.path }] },
    });
    if let Some(package) = &copy.package {
        component["name"] = json!(package.name);
        component["version"] = json!(package.version);
        component["purl"] = json!(package.purl());
    }
    component
}
