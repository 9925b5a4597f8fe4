//! The table for a library that has no `.pc` file.

use crate::manifest::field::table;
use crate::manifest::place::Located;

table! {
    "dependency": struct DependencyTable {
        /// The name for `uses` and `deps`. Required.
        name: Option<Located>,
        /// The name of its package for CMake's `find_package`.
        cmake: Option<Located>,
        /// The components of that package to ask for.
        components: Vec<Located>,
        /// Its imported targets to build against. Default: those named like the components or the
        /// package, or its only one.
        targets: Vec<Located>,
        /// A header of it, as an `#include` names it.
        header: Option<Located>,
        /// The libraries that go with that header, named as for `-l`.
        libraries: Vec<Located>,
        /// The macros of that header that give the version: one for all of it, or one for each
        /// number.
        version_macros: Vec<Located>,
        /// The versions that will do, such as `">=3.1,<4"`.
        version: Option<Located>,
        /// The directory that it is installed in. No other is searched. Empty means none.
        root: Option<Located>,
    }
}
