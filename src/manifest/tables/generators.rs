//! The tables for generated and prebuilt files.

use crate::manifest::field::{Either, Map, OneOrMore, Scalar, choice, table};
use crate::manifest::place::Located;
use crate::manifest::settings::Scheme;

/// What a generated header does with a macro that is set to false.
#[derive(Debug, Clone, Copy, Default)]
pub enum FalseMacro {
    #[default]
    Undef,
    Zero,
}
choice!(FalseMacro { "undef" => Undef, "zero" => Zero });

table! {
    "header": struct HeaderTable {
        /// Where it is written under `dirs.generated`, and so how it is included. Required.
        path: Option<Located>,
        /// A path in the wheel, to ship it too.
        output: Option<Located>,
        /// Whether a false macro is left undefined or is 0. Default: `"undef"`.
        off: FalseMacro,
        /// Macros: true is 1, and anything but a boolean is written as it stands.
        defines: Map<Located<Scalar>>,
    }
}

table! {
    "template": struct TemplateTable {
        /// The template, in Jinja's syntax. Required.
        input: Option<Located>,
        /// The result's path in the wheel.
        output: Option<Located>,
        /// The result's path under `dirs.generated`.
        path: Option<Located>,
    }
}

/// A language that protoc generates, named as its key.
#[derive(Debug, Clone, Copy)]
pub enum ProtoLanguage {
    Cpp,
    Python,
}
choice!(ProtoLanguage { "cpp" => Cpp, "python" => Python });

table! {
    "proto": struct ProtoTable {
        /// A target that uses this name links the C++ code and libprotobuf.
        name: Option<Located>,
        /// The directories that `import` statements start from, searched in order. Default: the
        /// project's.
        root: OneOrMore<Located>,
        /// Paths or globs of `.proto` files to generate code for, each below a `root`. Required.
        sources: Vec<Located>,
        /// Generate C++, included under this prefix. `""` adds none.
        cpp: Option<Located>,
        /// Generate Python modules in this dotted package. `""` is the wheel's root.
        python: Option<Located>,
        /// Also generate gRPC's clients and servers: in each of the table's languages, or in the one
        /// that is named.
        grpc: Option<Located<Either<bool, ProtoLanguage>>>,
    }
}

table! {
    "cmake": struct CmakeTable {
        /// A target that uses this name sees the project's installed headers and libraries.
        name: Option<Located>,
        /// The directory with `CMakeLists.txt`. Default: the project's.
        source: Option<Located>,
        /// Cache variables. Booleans become ON and OFF, and lists join with `;`.
        defines: Map<OneOrMore<Scalar>>,
        /// Environment variables that become cache variables when they are set.
        pass_env: Vec<Located>,
        /// More arguments for configuring.
        args: Vec<String>,
        /// Environment variables for CMake and the build. Booleans become 1 and 0.
        env: Map<Scalar>,
        /// Libraries, and `library` or `cmake` tables, for CMake to find and for all its targets to
        /// build against.
        uses: Vec<Located>,
        /// Flags for C.
        cflags: Vec<String>,
        /// Flags for C++.
        cxxflags: Vec<String>,
        /// Flags for nvcc.
        nvccflags: Vec<String>,
        /// Flags for linking.
        ldflags: Vec<String>,
        /// The `path` of each `template` or `header` to put in CMake's build tree too, before it is
        /// configured.
        generated: Vec<Located>,
        /// The CMake targets to build. Default: all.
        targets: Vec<String>,
        /// The components to install. Default: all.
        components: Vec<String>,
        /// The directory in the wheel where `cmake --install` lands.
        dest: Option<Located>,
        /// Instead of installing: globs in the build tree, each with the directory in the wheel
        /// that gets its files.
        collect: Map<Located>,
        /// What `dest` or the directories of `collect` are below once installed, as in `files`.
        scheme: Scheme,
    }
}

choice!(Scheme {
    "packages" => Packages,
    "scripts" => Scripts,
    "data" => Data,
    "headers" => Headers
});

table! {
    "files": struct FilesTable {
        /// Files, directories or globs; `!glob` removes. Modes are kept. Required.
        from: OneOrMore<Located>,
        /// The directory that gets the files, or a directory's contents. Required in the
        /// `"packages"` scheme.
        dest: Option<Located>,
        /// What `dest` is below once installed: site-packages (the default), `bin`, the prefix or
        /// its `include`.
        scheme: Scheme,
        /// The remedy to show if nothing is there.
        hint: Option<String>,
    }
}

table! {
    "command": struct CommandTable {
        /// The program and its arguments, run in the project's directory without a shell. Required.
        run: Vec<String>,
        /// Paths or globs that it reads. Only the outputs of other steps have to be listed.
        inputs: Vec<Located>,
        /// The files, directories or globs that it writes, under `dirs.generated` or `dirs.build`. Required.
        outputs: Vec<Located>,
        /// The extensions, libraries, executables and `cmake` tables that it runs, imports or reads.
        uses: Vec<Located>,
    }
}
