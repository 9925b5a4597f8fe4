//! The tables that Python's packaging standards define: `[build-system]` and `[project]`.

use crate::manifest::field::{Either, Map, table};
use crate::manifest::place::Located;

table! {
    "build-system": struct BuildSystemTable {
        /// What must be installed to build.
        requires: Vec<String>,
        /// The module that frontends call.
        build_backend: String,
        /// Directories that hold the backend.
        backend_path: Vec<String>,
    }
}

table! {
    "project": struct ProjectTable shares fields: ProjectFields {
        /// The distribution's name.
        name: Option<Located>,
        /// The version, unless it is dynamic.
        version: Option<Located>,
        /// The fields that `[tool.xbuild]` gives or adds to.
        dynamic: Vec<Located>,
    }
}

table! {
    "project-fields": struct ProjectFields {
        /// A summary on one line.
        description: Option<Located>,
        /// The long description.
        readme: Option<Either<Located, ReadmeTable>>,
        /// The versions of Python that can install it.
        requires_python: Option<Located>,
        /// An SPDX expression.
        license: Option<Either<Located, LicenseTable>>,
        /// Globs of licence files to ship.
        license_files: Option<Vec<Located>>,
        /// Who wrote it.
        authors: Vec<PersonTable>,
        /// Who looks after it.
        maintainers: Vec<PersonTable>,
        /// Words to search by.
        keywords: Vec<Located>,
        /// Trove classifiers.
        classifiers: Vec<Located>,
        /// Links, by label.
        urls: Map<Located>,
        /// Console scripts, as `module:function`.
        scripts: Map<Located>,
        /// Graphical scripts, as `module:function`.
        gui_scripts: Map<Located>,
        /// Other entry points, by group.
        entry_points: Map<Map<Located>>,
        /// Requirements.
        dependencies: Vec<Located>,
        /// Requirements, by extra.
        optional_dependencies: Map<Vec<Located>>,
        /// The modules that it alone provides.
        import_names: Option<Vec<Located>>,
        /// The namespaces that it shares with others.
        import_namespaces: Option<Vec<Located>>,
    }
}

table! {
    "readme": struct ReadmeTable {
        /// The file that holds it.
        file: Option<Located>,
        /// The text itself.
        text: Option<String>,
        /// `text/markdown`, `text/x-rst` or `text/plain`.
        content_type: Option<Located>,
        /// UTF-8, the only one that is supported.
        charset: Option<Located>,
    }
}

table! {
    "license": struct LicenseTable {
        /// The file that holds the licence.
        file: Option<Located>,
        /// Its name or text.
        text: Option<String>,
    }
}

table! {
    "person": struct PersonTable {
        /// A name.
        name: Option<Located>,
        /// An address.
        email: Option<Located>,
    }
}
