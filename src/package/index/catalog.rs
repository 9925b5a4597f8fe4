//! `wheels.json`, from which the build backend chooses a prebuilt wheel with one request.
//!
//! Published sdists read this file, so a field may be added but never changed.

use anyhow::Result;
use serde_json::{Value, json};

use super::distribution::DistributionFile;
use super::pages::{SitePage, url_of};

/// Lists each wheel that says how it was built.
pub fn render(distributions: &[DistributionFile]) -> Result<SitePage> {
    let wheels: Vec<_> = distributions.iter().filter_map(wheel_data).collect();
    Ok(SitePage {
        path: "wheels.json".into(),
        text: serde_json::to_string(&json!({ "wheels": wheels }))? + "\n",
    })
}

fn wheel_data(file: &DistributionFile) -> Option<Value> {
    Some(json!({
        "filename": file.file_name,
        "url": url_of(&file.path_in_site().to_string_lossy()),
        "sha256": file.digest,
        "size": file.size,
        "requires": file.requirements(),
        "xbuild": file.record.as_ref()?,
    }))
}
