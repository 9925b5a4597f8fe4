//! Makes wheels and installed packages portable: finds their libraries, applies the manylinux or
//! musllinux policy, and decides the edits.
//!
//! The entry points are `wheel`, `in_place`, `inspect`, and `relocate` for a wheel that is not
//! repaired. A repair has three steps, and nothing is written until all have succeeded:
//!
//! 1. `analysis` reads the binaries. `platform` settles their processor and C library, and
//!    `resolve` follows their needed libraries into a `link_graph`. It asks `loader` where each
//!    library is, `copy_rules` whether to copy it, and `dlopened` what else it opens.
//! 2. `compatibility` holds the graph against the `policy`, and `tagging` chooses the tags.
//! 3. `rewrite` names the copies and lays each file's `edits` over its old bytes as a patch.
//!    `placement` says where each file goes, and `nvidia_wheels` and `sbom` add the metadata.
//!
//! A wheel that xbuild has built then goes through `isolate`, repaired or not.

mod analysis;
mod compatibility;
mod context;
mod copy_rules;
mod dlopened;
mod edits;
mod in_place;
mod inspect;
mod isolate;
mod link_graph;
mod nvidia_pins;
mod nvidia_wheels;
mod options;
mod placement;
mod platform;
mod provenance;
mod pypi;
mod relocate;
mod report;
mod resolve;
mod rewrite;
mod sbom;
mod tagging;
mod transaction;
mod wheel;

pub use context::{RepairContext, active_site_packages};
pub use in_place::repair_in_place;
pub use inspect::{Inspection, inspect};
pub use isolate::{BuiltMembers, isolate};
pub use relocate::relocate;
pub use report::{LeftOutside, RepairReport, Repaired};
pub use wheel::{WheelOutput, repair, repair_file};
