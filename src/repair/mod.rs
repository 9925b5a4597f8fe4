//! Makes wheels and installed packages portable: finds the libraries, applies the policy, decides the edits.
//!
//! `survey` reads and resolves, `grade` and `tagging` judge, and `rewrite` yields the new members as patches
//! over the old bytes. Nothing is written until all of that has succeeded.

mod binary;
mod blob;
mod companions;
mod depend;
mod grade;
mod graph;
mod in_place;
mod inspect;
mod layout;
mod options;
mod policy;
mod provenance;
mod pypi;
mod relocate;
mod report;
mod rewrite;
mod rules;
mod sbom;
mod search;
mod search_path;
mod survey;
mod system_dirs;
mod tagging;
mod transaction;
mod wheel;

pub use in_place::repair_in_place;
pub use inspect::{Inspection, inspect};
pub use options::{Host, active_site_packages};
pub use policy::PlatformTag;
pub use relocate::relocate;
pub use report::{LeftOutside, RepairReport, some_of};
pub use rules::Reason;
pub use wheel::{Destination, Repaired, repair, repair_file};
