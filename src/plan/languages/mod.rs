//! Each language and generator, and the interface through which the rest of the plan sees them.
//!
//! A [`Language`] handles one kind of source in a build target. A [`Generator`] has tables of its
//! own in the manifest. To add either, write its file here and give it a row in [`of`] or in
//! [`GENERATORS`]. Code outside this folder asks these traits, and names no language.

mod c;
pub mod cmake;
mod command;
mod cuda;
mod cython;
pub mod own_backend;
mod protobuf;
mod swig;

use std::path::PathBuf;

use anyhow::Result;

pub use c::{
    Directives, PRECOMPILED_DIR, PrecompiledHeaders, PreprocessorScanner, without_comments,
};
pub use command::{is_command, stage_job};
pub use cuda::{GENERATED_CODE_HEADERS, for_host_compiler, host_flags_among};
pub use cython::{Directives as CythonDirectives, References as CythonReferences};
pub use protobuf::imported_names as proto_imports;

use super::Planner;
use super::build_target::BuildTargetContext;
use crate::detect::CompilerKind;
use crate::manifest::{BuildTarget, Located, Place, SourceFile, SourceKind};

/// The language of each kind of source.
pub(super) fn of(kind: SourceKind) -> &'static dyn Language {
    match kind {
        SourceKind::C | SourceKind::Assembly => &c::C,
        SourceKind::Cxx => &c::Cxx,
        SourceKind::Cuda => &cuda::Cuda,
        SourceKind::Cython => &cython::Cython,
        SourceKind::Swig => &swig::Swig,
    }
}

/// Every generator, in the order of planning: one may read what those before it write.
pub(super) const GENERATORS: [&dyn Generator; 4] = [
    &command::Commands,
    &protobuf::Protobuf,
    &cmake::Cmake,
    &own_backend::Backend,
];

/// The languages of `sources`, in the order in which their kinds first appear.
pub(super) fn among<'s>(
    sources: impl IntoIterator<Item = &'s SourceFile>,
) -> impl Iterator<Item = &'static dyn Language> {
    let mut kinds = Vec::new();
    for source in sources {
        if !kinds.contains(&source.kind) {
            kinds.push(source.kind);
        }
    }
    kinds.into_iter().map(of)
}

/// What a language makes of a source.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Produces {
    /// The language compiles.
    Object,
    /// The language translates, into a source of one that compiles.
    Source,
}

/// One kind of source in a build target.
pub(super) trait Language {
    /// Whether the language compiles its sources or translates them.
    fn produces(&self) -> Produces;

    /// Adds the steps for one source, and returns the object or the generated source.
    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &SourceFile,
    ) -> Result<PathBuf>;

    /// Adds what the language's sources say of themselves to `build_targets`, which are copies of
    /// the planner's. It is called once, before any step is added.
    fn complete(&self, _planner: &mut Planner, _build_targets: &mut [BuildTarget]) -> Result<()> {
        Ok(())
    }

    /// Adds steps that several sources share. It is called once for each build target, after
    /// translating and before compiling, with the sources of every language.
    fn prepare(
        &self,
        _planner: &mut Planner,
        _context: &mut BuildTargetContext,
        _sources: &[SourceFile],
    ) -> Result<()> {
        Ok(())
    }

    /// The compiler that has to link the language's objects. Every driver can link those of C.
    fn linker_driver(&self) -> CompilerKind {
        CompilerKind::C
    }

    /// Whether the language translates `source` into C++.
    fn writes_cxx(
        &self,
        _planner: &Planner,
        _build_target: &BuildTarget,
        _source: &SourceFile,
    ) -> bool {
        false
    }

    /// Names that a build target with such sources has in its `uses` without writing them.
    fn implied_uses(&self) -> &'static [&'static str] {
        &[]
    }

    /// Adds any steps that come between compiling and linking, and returns what they add to the
    /// link. It is called if the build target or one of its static libraries has such sources.
    fn link_inputs(
        &self,
        _planner: &mut Planner,
        _context: &BuildTargetContext,
    ) -> Result<LinkInputs> {
        Ok(LinkInputs::default())
    }

    /// The user's flags for `source` that the language's tool passes on to a C or C++ compiler.
    fn host_compiler_flags(
        &self,
        _planner: &Planner,
        _build_target: &BuildTarget,
        _source: &SourceFile,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The name of the binary module, if the language does not leave it at the `declared` one.
    fn module_name(&self, _declared: &str) -> Option<String> {
        None
    }

    /// The GPU architectures, such as `sm_90a`, that the build target's own sources in this
    /// language are compiled to machine code for.
    fn gpu_code(&self, _planner: &Planner, _build_target: &BuildTarget) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether the tool looks for included files in the project's root without being told to.
    fn searches_project_root(&self) -> bool {
        false
    }

    /// Whether files of this kind are also included by others, as headers are.
    fn is_includable(&self) -> bool {
        false
    }
}

/// What a language adds to a link.
#[derive(Default)]
pub(super) struct LinkInputs {
    /// Objects that are linked after the build target's own.
    pub objects: Vec<PathBuf>,
    /// Archives that are linked after the project's libraries, and before installed ones.
    pub archives: Vec<PathBuf>,
}

/// A kind of table in the manifest that makes files without being a build target.
pub(super) trait Generator {
    /// Adds the steps for all of the generator's tables.
    fn add_steps(&self, planner: &mut Planner) -> Result<()>;

    /// Adds the steps that need a build target. It is called once all of those have their steps.
    fn add_steps_after_targets(&self, _planner: &mut Planner) -> Result<()> {
        Ok(())
    }

    /// What a build target gets for having `name` in its `uses`, if one of the tables is so named.
    fn exports(&self, _planner: &Planner, _name: &Located) -> Result<Option<Exports>> {
        Ok(None)
    }

    /// Outputs that any build target may read, whatever it uses.
    fn outputs_for_all(&self, _planner: &Planner) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The outputs that sources may include by name, each with the table that makes it.
    fn headers<'a>(&self, _planner: &Planner<'a>) -> Vec<(PathBuf, &'a Place)> {
        Vec::new()
    }
}

/// What a generator's table gives to the build targets that use it.
#[derive(Clone)]
pub struct Exports {
    /// The table's name, as `uses` spells it.
    pub name: String,
    pub include_dirs: Vec<PathBuf>,
    /// Outputs that must be there before the build target compiles.
    pub after: Vec<PathBuf>,
    /// Generated sources that the build target compiles as its own.
    pub sources: Vec<PathBuf>,
    /// Each directory that may hold the table's libraries: its path on disk, and in the wheel.
    pub library_dirs: Vec<(PathBuf, String)>,
    /// Installed libraries that the generated code needs.
    pub uses: Vec<Located>,
    /// The compiler that has to link the generated code.
    pub linker_driver: CompilerKind,
}
