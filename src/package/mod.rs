//! Lists the members of wheels, and writes wheels, sdists and indexes.

mod archive;
mod editable;
pub mod index;
mod library_chains;
mod limits;
mod member;
mod members;
mod project_files;
mod sdist;
#[cfg(test)]
mod tests;
pub mod tree;
mod wheel;
mod wheel_reader;

pub use archive::{Reuse, WriteOptions};
pub use editable::Editable;
pub use library_chains::{is_library_name, merge_library_chains};
pub use member::{Content, Member, Source};
pub use members::Members;
pub use project_files::{all_files, project_files};
pub use sdist::write_sdist;
pub use wheel::Wheel;
pub use wheel_reader::WheelFile;
