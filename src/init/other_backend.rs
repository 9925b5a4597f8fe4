//! Projects whose backend is not setuptools.

use std::path::Path;

use serde_json::json;

use super::{Note, ProposedManifest, Severity};

/// The proposal for a project whose `[project]` is complete, and whose backend is not understood.
pub(super) fn convert(root: &Path) -> ProposedManifest {
    let note = "the other backend's own settings: only setuptools' are converted";
    let mut proposal = ProposedManifest {
        notes: vec![Note::new(Severity::Check, note)],
        ..ProposedManifest::default()
    };
    if root.join("CMakeLists.txt").exists() {
        let cmake = json!([{ "source": ".", "dest": "." }]);
        proposal.tool.insert("cmake".to_owned(), cmake);
    }
    proposal
}
