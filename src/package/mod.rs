//! Lists the members of wheels, and writes wheels, sdists, editable installs and index sites.
//!
//! A `Member` is a path in an archive and the origin of its bytes, which are not read until the
//! archive is written. `tree` and `project_files` find the files on disk, and `Members` holds those
//! of one archive and refuses clashes. `wheel` adds the metadata and writes them through `archive`,
//! the ZIP layer; it also reads a wheel back into members. `sdist` writes them as a tarball, and
//! `editable` and `stage` lay them out in a directory. `index` publishes finished wheels and sdists.
//! `limits` bounds all that is read or written.

mod archive;
mod editable;
pub mod index;
mod library_chains;
mod limits;
mod member;
mod members;
mod project_files;
mod sdist;
mod stage;
#[cfg(test)]
mod tests;
pub mod tree;
mod wheel;

pub use archive::{ArchiveCache, WriteOptions, write_zip};
pub use editable::Editable;
pub use library_chains::{is_library_name, merge_library_chains};
pub use member::{ContentStream, Member, MemberContent};
pub use members::Members;
pub use project_files::{all_files, is_foreign_dir, project_files};
pub use sdist::{repack_sdist, write_sdist};
pub use stage::stage;
pub use wheel::Wheel;
