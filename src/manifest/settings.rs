//! A manifest with every condition and expression applied.
//!
//! Paths on disk are absolute. Paths in the wheel are strings with `/`, checked to stay inside it;
//! `""` is its root.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::output_globs::OutputGlob;
use super::own_backend::OwnBackend;
use super::path_resolver::PathPattern;
use super::place::{Located, Place};
use super::repair_options::RepairOptions;
use crate::spec::cuda_archs::ArchList;
use crate::spec::entry_points::EntryPoints;
use crate::spec::metadata::Metadata;
use crate::spec::name::Name;
use crate::spec::requirement::Requirement;
use crate::spec::version::Label;
use crate::sys::glob::{Glob, IgnoreList};

/// Which features are on, and why.
#[derive(Debug, Clone, Default)]
pub struct Features {
    /// Every feature but `debug`: `cuda` first, then the declared ones in file order.
    pub all: Vec<Feature>,
    pub cuda: bool,
    pub debug: bool,
    /// CUDA is on, and a `.cu` source or a CMake project is to be built.
    pub needs_nvcc: bool,
    pub warnings: Vec<String>,
}

/// The decision on one feature.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Feature {
    pub name: String,
    pub is_on: bool,
    /// What decided the feature, such as `--feature nccl`, `SINGA_CUDA=OFF` or `default`.
    pub reason: String,
    /// A flag or a variable decided the feature.
    #[serde(skip)]
    pub is_explicit: bool,
    /// The environment variable that can decide the feature, from its `env` key.
    #[serde(skip)]
    pub variable: Option<String>,
    /// The conditions of its `needs` key.
    #[serde(skip)]
    pub needs: Vec<Located>,
}

/// All that the manifest says about one variant.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Set if the project's own backend builds the wheel, which then has all the metadata.
    pub own_backend: Option<BackendSettings>,
    /// The core metadata. Its version is final, label included.
    pub metadata: Metadata,
    /// `project.name`. The name in `metadata` is the distribution's, which may differ.
    pub project_name: Name,
    pub entry_points: EntryPoints,
    /// Where the version came from, such as `project.version` or `git tag v1.2`.
    pub version_origin: String,
    /// The wheel's build tag.
    pub build_number: Option<String>,
    /// Package directories and `.py` files. Each lands in the wheel's root under its file name.
    pub packages: Vec<PathBuf>,
    /// What the manifest reaches by way of `..`, and so moves with the project: `/repo/cpp` for
    /// `../cpp/src/*.c` in `/repo/python`.
    pub above_project: Vec<PathBuf>,
    /// What to leave out of packages, of directories in `files` and of what CMake installs, by path
    /// in the wheel.
    pub exclude: IgnoreList,
    /// The oldest Python, as (3, minor), of a wheel for the stable ABI.
    pub abi3: Option<Located<(u32, u32)>>,
    /// The extension modules are safe to run without the GIL.
    pub free_threaded: bool,
    /// Patterns of symbols that any binary of the wheel may leave undefined.
    pub allow_undefined: Vec<String>,
    /// `[tool.xbuild.cuda]`, or its defaults when CUDA is off.
    pub cuda: CudaSettings,
    /// The build targets: libraries, then extensions, then executables, each in file order.
    pub targets: Vec<BuildTarget>,
    /// The manifest has `python-free` in some branch, whether or not it selects a source here.
    pub has_python_free_key: bool,
    /// The results of the `header` tables, then of the `template` tables.
    pub generated: Vec<RenderedFile>,
    pub protos: Vec<Proto>,
    pub cmake: Vec<CmakeProject>,
    pub files: Vec<FileSet>,
    pub commands: Vec<CustomCommand>,
    /// The globs in `sources` that search what those write.
    pub output_globs: Vec<OutputGlob>,
    /// The `files."<glob>"` that match nothing, which is an error once those globs are settled.
    pub unmatched_file_keys: Vec<Located>,
    pub repair: RepairOptions,
    pub test: TestSettings,
    pub warnings: Vec<String>,
    /// What the user may not expect, and need not change.
    pub notes: Vec<String>,
}

impl Settings {
    /// The names of the tables that `uses` can name.
    pub fn table_names(&self) -> impl Iterator<Item = &Located> {
        let build_targets = self.targets.iter().map(|table| &table.name);
        let protos = self.protos.iter().map(|table| &table.name);
        let cmake_projects = self.cmake.iter().map(|table| &table.name);
        build_targets.chain(protos).chain(cmake_projects)
    }

    /// The commands that may write a file which `pattern` matches.
    pub fn commands_writing(&self, pattern: &PathPattern) -> impl Iterator<Item = &CustomCommand> {
        self.commands.iter().filter(|it| it.may_write(pattern))
    }
}

/// How a project's own backend is used for one variant.
#[derive(Debug, Clone)]
pub struct BackendSettings {
    pub backend: OwnBackend,
    /// What is added to the version that the backend gives.
    pub label: Option<Label>,
    /// Whether `[project]` has the version. If not, that of the settings is 0 with the label.
    pub is_version_known: bool,
}

/// All that `sdist` needs, which takes no Python, compiler or toolkit to work out.
#[derive(Debug, Clone)]
pub struct SdistSettings {
    /// Some variant's wheel may be named otherwise than the project.
    pub has_dist_name: bool,
    /// The metadata that every wheel will have. Fields that a wheel may add to are marked dynamic.
    pub metadata: Metadata,
    /// The files to add even if they are ignored, by path in the project.
    pub include: IgnoreList,
    /// The directories or files from which to look for those that `include` matches.
    pub include_starts: Vec<PathBuf>,
    /// The files to leave out, by path in the project.
    pub exclude: IgnoreList,
    /// The files that a build may read and the sdist may lack, by path in the project.
    pub allow_missing: IgnoreList,
    pub named: NamedPaths,
    /// What every variant leaves out of its packages.
    pub wheel_exclude: IgnoreList,
    /// Files that the metadata was read from, which must ship even if ignored.
    pub required: Vec<PathBuf>,
    /// Files that stand in for the git repository, each as its path in the sdist and its text.
    pub remembered: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

/// The paths that the manifest names for any variant.
#[derive(Debug, Clone)]
pub struct NamedPaths {
    pub paths: Vec<NamedPath>,
    /// The highest directory that their `..` lead through, or else the project's.
    pub top: PathBuf,
}

impl NamedPaths {
    pub fn packages(&self) -> impl Iterator<Item = &Path> {
        let packages = self.paths.iter().filter(|it| it.role == PathRole::Package);
        packages.map(|it| it.path.as_path())
    }
}

#[derive(Debug, Clone)]
pub struct NamedPath {
    pub path: Located<PathBuf>,
    pub role: PathRole,
}

/// What a build does with a path that the manifest names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathRole {
    Package,
    /// A file that is compiled, and may refer to others.
    Source,
    /// Any other file that is read, or a directory that is used whole.
    Input,
    IncludeDir,
    /// The directory of a CMake project.
    CmakeDir,
    /// Something that exists and may be read, such as a file that a tool's argument seems to name.
    Mentioned,
    /// Something that is there, and that a build looks for, as `exists` does.
    TestedFor,
    /// A path or glob that matches nothing.
    Missing,
    /// The same in a `files` table with a `hint`, which tells the builder how to make it.
    NotBuiltYet,
}

/// The `[tool.xbuild.test]` table.
#[derive(Debug, Clone, Default)]
pub struct TestSettings {
    pub requires: Vec<Requirement>,
    /// The program, then its arguments. Empty if there is none.
    pub command: Vec<String>,
}

/// The `[tool.xbuild.cuda]` table.
#[derive(Debug, Clone, Default)]
pub struct CudaSettings {
    /// The GPU architectures as written. One entry may hold several, as `8.0;9.0` does.
    pub archs: Vec<Located>,
    /// How the CUDA runtime is linked.
    pub runtime: Linkage,
    /// The entries of any `uses` that ask for versions of NVIDIA's libraries, such as `cudnn < 9`.
    /// A process loads only one release of each, so they hold for the whole wheel.
    pub library_requests: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Static,
    Shared,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BuildTargetKind {
    #[default]
    Extension,
    Library(Linkage),
    Executable {
        /// The program also goes on `PATH`.
        script: bool,
        /// It goes into the wheel. One that does not is still linked as if it were at its `dest`.
        ships: bool,
    },
}

/// The language of the code that SWIG and Cython write.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WrapperLanguage {
    #[default]
    C,
    Cxx,
}

/// An extension module, library or executable to compile and link.
#[derive(Debug, Clone, Default)]
pub struct BuildTarget {
    pub place: Place,
    pub kind: BuildTargetKind,
    /// An extension that ctypes or cffi opens, and Python never imports.
    pub is_for_ctypes: bool,
    /// The name, dotted for an extension. No other build target, proto or CMake project has it.
    pub name: Located,
    /// The directory in the wheel: an extension's package, else `dest` or the first package.
    /// `None` only for a static library that was given no `dest`, which does not ship.
    pub dest: Option<Located>,
    /// The files to compile: at least one, except in the library that holds protoc's code. `.cu`
    /// files are left out when CUDA is off.
    pub sources: Vec<SourceFile>,
    /// The sources for which `only-archs` keeps none of the wheel's architectures.
    pub left_out_by_archs: Vec<PathBuf>,
    /// The language of SWIG's and Cython's output, with the default applied.
    pub language: WrapperLanguage,
    /// The names of the project's tables and of outside libraries to build against, each once.
    pub uses: Vec<Located>,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    /// Libraries to link, named as for `-l`.
    pub libraries: Vec<String>,
    /// The static libraries to link whole, by their names in `uses` or `libraries`.
    pub whole_archive: Vec<Located>,
    /// The C standard, such as `c11` or `gnu99`.
    pub c_std: Option<Located>,
    /// The C++ standard, such as `c++17` or `gnu++20`.
    pub cxx_std: Option<Located>,
    pub flags: Flags,
    pub ldflags: Vec<String>,
    /// Patterns of symbols that the process will supply.
    pub allow_undefined: Vec<String>,
    /// Device code is relocatable, and needs a device link.
    pub rdc: bool,
    /// Whether to precompile headers. `None` leaves that to the plan.
    pub precompile: Option<bool>,
    /// Set for a library that the plan adds, to hold the runtime of the dependency so named. It has
    /// no sources of its own.
    pub runtime_of: Option<String>,
}

impl BuildTarget {
    /// `dest`, or the root of the wheel.
    pub fn dest_dir(&self) -> &str {
        self.dest.as_ref().map_or("", |dest| dest)
    }
}

/// The macros and flags for compiling, of a whole build target or of one of its sources.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Flags {
    /// Each macro's value. `None` occurs only in a source's flags, and takes away the build target's
    /// definition.
    pub defines: IndexMap<String, Option<String>>,
    pub cflags: Vec<String>,
    pub cxxflags: Vec<String>,
    pub nvccflags: Vec<String>,
    pub swigflags: Vec<String>,
    pub cythonflags: Vec<String>,
}

/// A file that a build target compiles.
#[derive(Debug, Clone, Default)]
pub struct SourceFile {
    pub path: PathBuf,
    pub kind: SourceKind,
    /// The flags of every `files` table that matches the file. They follow the build target's.
    pub flags: Flags,
    /// The GPU architectures of this file alone. Empty unless a `files` table gives them.
    pub archs: Vec<Located>,
    /// What the file's `only-archs` keeps of the wheel's architectures, if it has that key.
    pub kept_archs: Option<ArchList>,
    /// `python-free` of the `torch` table selects the file.
    pub is_python_free: bool,
}

/// The language that a source file is written in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SourceKind {
    #[default]
    C,
    Cxx,
    Cuda,
    Assembly,
    Cython,
    Swig,
}

impl SourceKind {
    /// The kind that the suffix of `path` stands for, if xbuild can compile it. A `.py` file is a
    /// source only where the manifest says so.
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()? {
            "c" => Self::C,
            "cc" | "cpp" | "cxx" | "c++" | "C" => Self::Cxx,
            "cu" => Self::Cuda,
            "S" | "s" => Self::Assembly,
            "pyx" => Self::Cython,
            "i" => Self::Swig,
            _ => return None,
        })
    }
}

/// The text that a `header` or `template` table gives. It has a `path`, an `output` or both.
#[derive(Debug, Clone, Default)]
pub struct RenderedFile {
    pub place: Place,
    pub text: String,
    /// The file's path below `dirs.generated`.
    pub path: Option<Located>,
    /// The file's path in the wheel.
    pub output: Option<Located>,
}

/// A `proto` table: files for protoc, and what to generate from them.
#[derive(Debug, Clone, Default)]
pub struct Proto {
    pub place: Place,
    /// The name for `uses`, which is `proto<N>` if the table gives none.
    pub name: Located,
    /// The directories that `import` statements start from, in order: at least one.
    pub roots: Vec<PathBuf>,
    /// The `.proto` files to generate code for, each below one of `roots`.
    pub sources: Vec<PathBuf>,
    /// The include prefix of the C++ code, which may be empty. `None` generates no C++.
    pub cpp: Option<String>,
    /// The dotted package of the Python modules, which may be empty. `None` generates no Python.
    pub python: Option<String>,
    /// gRPC's services are generated in C++ too. Only with `cpp`.
    pub has_cpp_services: bool,
    /// gRPC's services are generated in Python too. Only with `python`.
    pub has_python_services: bool,
}

impl Proto {
    /// The first of the roots that holds `source`, from which protoc names it.
    pub fn root_of(&self, source: &Path) -> Option<&PathBuf> {
        self.roots.iter().find(|root| source.starts_with(root))
    }

    /// The path by which protoc knows `source`.
    pub fn below_root<'s>(&self, source: &'s Path) -> &'s Path {
        let below = self.root_of(source).map(|root| source.strip_prefix(root));
        below.and_then(Result::ok).unwrap_or(source)
    }
}

/// A `cmake` table: a project to configure and build, and what to take from it.
#[derive(Debug, Clone, Default)]
pub struct CmakeProject {
    pub place: Place,
    /// The name for `uses`, which is `cmake<N>` if the table gives none.
    pub name: Located,
    /// The directory that holds `CMakeLists.txt`.
    pub source: PathBuf,
    /// `dirs.cmake`, which is `<dirs.build>/cmake/<name>/build`.
    pub build_dir: PathBuf,
    /// The cache variables, in CMake's spelling, followed by the `pass-env` variables that are set.
    pub defines: IndexMap<String, String>,
    /// The paths of the rendered files that CMake's build tree starts with.
    pub generated: Vec<Located>,
    /// More arguments for configuring.
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// The names of the project's tables and of outside libraries to build against.
    pub uses: Vec<Located>,
    /// `cflags`, `cxxflags` and `nvccflags`.
    pub flags: Flags,
    pub ldflags: Vec<String>,
    /// The components to install. Empty means all.
    pub components: Vec<String>,
    /// What `dest` and the directories of `collect` are below.
    pub scheme: Scheme,
    /// The CMake targets to build. Empty means all.
    pub targets: Vec<String>,
    /// The directory in the wheel where `cmake --install` lands. `None` if it is not given, or if
    /// there is something to `collect`.
    pub dest: Option<Located>,
    /// Globs in the build tree, each with the directory in the wheel that gets its files.
    pub collect: Vec<(Located<Glob>, String)>,
}

impl CmakeProject {
    /// `dest`, or the root of the wheel.
    pub fn dest_dir(&self) -> &str {
        self.dest.as_ref().map_or("", |dest| dest)
    }
}

/// A `files` table: prebuilt or other files to ship.
#[derive(Debug, Clone, Default)]
pub struct FileSet {
    pub scheme: Scheme,
    /// What to ship: at least one file or directory.
    pub entries: Vec<FileMapping>,
}

/// Where an installer puts a file. All but `Packages` are directories of the wheel's `.data`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Scheme {
    #[default]
    Packages,
    Scripts,
    Data,
    Headers,
}

/// A file or directory to ship, and where it goes.
#[derive(Debug, Clone, Default)]
pub struct FileMapping {
    /// A file or directory that exists, or that a command, header or template will write.
    pub from: Located<PathBuf>,
    /// Chooses the files of that directory, once a command has written them.
    pub glob: Option<Glob>,
    /// The directory that gets the file, or the directory's contents.
    pub dest: String,
}

impl FileMapping {
    pub fn pattern(&self) -> PathPattern {
        match &self.glob {
            Some(glob) => PathPattern::glob_below(&self.from, glob.clone()),
            None => PathPattern::spelled_out(&self.from),
        }
    }
}

/// A `command` table: a step of the build that the project defines.
#[derive(Debug, Clone, Default)]
pub struct CustomCommand {
    pub place: Place,
    /// The program, then its arguments. It runs in the project's directory.
    pub run: Vec<String>,
    pub inputs: Vec<PathBuf>,
    /// The outputs of other commands that it names.
    pub after: Vec<PathBuf>,
    /// The names of its outputs, for messages.
    pub description: String,
    /// The paths that the command writes, all under `dirs.build` or `dirs.generated`.
    pub outputs: Vec<PathBuf>,
    /// The directories that it fills, and for each glob an empty one that other steps wait for.
    pub output_dirs: Vec<PathBuf>,
    /// The directories in which its globs start. Others may write there too.
    pub glob_dirs: Vec<PathBuf>,
    /// Its `outputs` as they are written, whatever their kind.
    pub written: Vec<PathPattern>,
    /// The build targets and CMake projects that it runs after.
    pub uses: Vec<Located>,
    /// `dirs.staged`, which is `<dirs.build>/staged/<number>`.
    pub staged_dir: PathBuf,
}

impl CustomCommand {
    /// The paths by which other steps wait for it.
    pub fn all_outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.outputs.iter().chain(&self.output_dirs)
    }

    pub fn writes(&self, file: &Path) -> bool {
        self.written.iter().any(|it| it.matches(file))
    }

    pub fn may_write(&self, pattern: &PathPattern) -> bool {
        self.written.iter().any(|it| it.overlaps(pattern))
    }

    pub fn names_staged_dir(&self) -> bool {
        let dir = self.staged_dir.to_string_lossy();
        self.run.iter().any(|word| word.contains(&*dir))
    }
}
