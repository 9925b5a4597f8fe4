//! Cython modules, each of which becomes a C or C++ source.
//!
//! Cython runs under `run_cython.py`, which lists the files that it opens, and the declarations that
//! it looks for. Those change the result by coming or going.
//!
//! Cython leaves `# distutils:` comments to the build system, which needs them before it has run.
//! So `imports` finds the files of a module, `statements` and `directives` read each one, and
//! `cythonize` adds what they ask for to the build target.

mod cythonize;
mod directives;
mod imports;
mod statements;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::directives::Directives;
pub use self::statements::References;
use super::{Language, Produces};
use crate::detect::{Program, Tool};
use crate::manifest::{BuildTarget, PACKAGE_MARKERS, SourceFile, SourceKind, WrapperLanguage};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;
use crate::plan::{
    Cost, Discovery, ImplicitInputs, InputScanner, Planner, ScanRequest, Step, unique, with_suffix,
};
use crate::sys::digest::Digest;
use crate::sys::glob::Glob;
use crate::sys::paths::normalize;

/// The text of the script that runs Cython.
const RUNNER: &str = include_str!("run_cython.py");

/// The flag that makes Cython write C++.
const CXX_FLAG: &str = "--cplus";

pub struct Cython;

impl Language for Cython {
    fn produces(&self) -> Produces {
        Produces::Source
    }

    fn complete(&self, planner: &mut Planner, build_targets: &mut [BuildTarget]) -> Result<()> {
        for warning in cythonize::apply_directives(planner, build_targets)? {
            planner.warn(warning);
        }
        build_targets.iter_mut().for_each(make_overflow_wrap);
        Ok(())
    }

    fn writes_cxx(&self, _: &Planner, build_target: &BuildTarget, source: &SourceFile) -> bool {
        build_target.language == WrapperLanguage::Cxx
            || flags_of(build_target, source).any(|flag| flag == CXX_FLAG || flag == "-+")
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &SourceFile,
    ) -> Result<PathBuf> {
        let cython = planner.program(Program::Cython, &context.build_target.place)?;
        let runner = add_runner(planner);
        let module = CythonModule::new(planner, context, source);
        let step = module.step(&cython, &runner)?;
        let generated = module.generated_source();
        let output_dir = module.output_dir;
        planner.add(step);

        // The headers of `cdef public` declarations land there, and other sources may include them.
        context.after.push(output_dir.clone());
        context.include_dirs.push(output_dir);
        Ok(generated)
    }
}

/// Compiles the modules with `-fwrapv`. Under cythonize they get it among Python's own flags, so
/// their `cdef int` arithmetic wraps around.
fn make_overflow_wrap(build_target: &mut BuildTarget) {
    let mut written = build_target
        .flags
        .cflags
        .iter()
        .chain(&build_target.flags.cxxflags);
    if written.any(|flag| flag == "-fno-wrapv" || flag == "-ftrapv") {
        return;
    }
    for source in &mut build_target.sources {
        if source.kind == SourceKind::Cython {
            source.flags.cflags.insert(0, "-fwrapv".to_owned());
            source.flags.cxxflags.insert(0, "-fwrapv".to_owned());
        }
    }
}

/// Has `configure` write the runner, and returns its path.
fn add_runner(planner: &mut Planner) -> PathBuf {
    let runner = planner.roots.build.join("run_cython.py");
    if planner.plan.texts.iter().all(|(path, _)| *path != runner) {
        planner.plan.texts.push((runner.clone(), RUNNER.to_owned()));
    }
    runner
}

/// The translation of one `.pyx` or `.py` file.
struct CythonModule<'m> {
    planner: &'m Planner<'m>,
    context: &'m BuildTargetContext<'m>,
    source: &'m SourceFile,
    output_dir: PathBuf,
    /// Whether the output is C++ rather than C.
    is_cxx: bool,
}

impl<'m> CythonModule<'m> {
    fn new(planner: &'m Planner, context: &'m BuildTargetContext, source: &'m SourceFile) -> Self {
        let build_target = context.build_target;
        Self {
            planner,
            context,
            source,
            output_dir: planner.intermediate_path("cython", &build_target.name, &source.path),
            is_cxx: Cython.writes_cxx(planner, build_target, source),
        }
    }

    fn generated_source(&self) -> PathBuf {
        let stem = self.source.path.file_stem().unwrap_or_default();
        let suffix = if self.is_cxx { ".cc" } else { ".c" };
        with_suffix(&self.output_dir.join(stem), suffix)
    }

    fn step(&self, cython: &Tool, runner: &Path) -> Result<Step> {
        let roots = &self.planner.roots;
        let build_target = self.context.build_target;
        let list_of_reads = with_suffix(&self.output_dir, ".read");

        // The runner takes the place of the tool's own arguments, which would start Cython itself.
        let mut builder = self.planner.command_for(&Tool {
            args: Vec::new(),
            ..cython.clone()
        });
        builder.keyed_as(roots.spell(runner), Digest::of(RUNNER).to_string());
        builder.unkeyed_path(&list_of_reads);
        builder.discovery(Discovery::JsonList(list_of_reads));

        if self.is_cxx {
            builder.arg(CXX_FLAG);
        }
        if self.planner.inputs.settings.free_threaded && cython.version.pair() >= (3, 1) {
            builder.arg("-Xfreethreading_compatible=True");
        }
        builder.args(["--module-name", &build_target.name]);
        builder.implicit_search_dirs([package_root(self.planner, &self.source.path)]);
        for dir in self.include_dirs(cython) {
            builder.include_dir(dir);
        }
        builder.flags(&build_target.flags.cythonflags);
        builder.flags(&self.source.flags.cythonflags);
        // cythonize searches the project's directory too.
        builder.include_dir(&roots.source);
        builder.path_option("-o", &self.generated_source());
        builder.input(&self.source.path);

        self.track_declarations(&mut builder)?;
        Ok(Step {
            description: roots.spell(&self.source.path),
            owner: build_target.name.to_string(),
            after: self.context.after.clone(),
            trees: vec![self.output_dir.clone()],
            scanner: Some(&SoughtDeclarations),
            cost: Cost::guess(2.0, 400),
            ..builder.finish()
        })
    }

    /// The directories to give Cython with `-I`.
    fn include_dirs<'d>(&'d self, cython: &'d Tool) -> Vec<&'d Path> {
        let mut dirs: Vec<_> = import_roots(self.planner).collect();
        dirs.extend(self.planner.translator_include_dirs(self.context));
        dirs.extend(cython.include_dirs.iter().map(PathBuf::as_path));
        unique(dirs)
    }

    /// Makes the step run again when a `.pxd` file appears that Cython would now read.
    fn track_declarations(&self, builder: &mut CommandBuilder) -> Result<()> {
        let planner = self.planner;
        // Cython finds a `numpy.cython-30.pxd` by listing the directory, not by asking for the name.
        let versioned = Glob::new("*.cython-*.pxd")?;
        for dir in unique(builder.step().search.clone()) {
            let found = planner.inputs.files.glob(&dir, &versioned)?;
            let sorted: BTreeSet<_> = found.iter().map(|it| planner.roots.portable(it)).collect();
            for name in sorted {
                builder.key_only(name);
            }
        }

        // Cython searches installed packages and its own declarations last.
        for site in planner.inputs.python.interpreter.site_dirs.paths() {
            builder.implicit_search_dirs([site.to_owned(), site.join("Cython/Includes")]);
        }

        for path in own_declarations(planner, self.context.build_target, self.source) {
            builder.implicit_input(&path);
        }
        Ok(())
    }
}

/// Reads the runner's list of the declarations and packages that Cython looked for.
struct SoughtDeclarations;

impl InputScanner for SoughtDeclarations {
    fn scan(&self, request: &ScanRequest) -> Result<ImplicitInputs> {
        let mut found = ImplicitInputs::default();
        let Discovery::JsonList(list_of_reads) = &request.step.discovery else {
            return Ok(found);
        };
        let list = fs_err::read(with_suffix(list_of_reads, ".sought"))?;
        let source_dir = request.step.inputs.first().and_then(|it| it.parent());
        let dirs = request
            .step
            .search
            .iter()
            .map(PathBuf::as_path)
            .chain(source_dir);
        for path in serde_json::from_slice::<Vec<PathBuf>>(&list)? {
            let names = dirs.clone().filter_map(|dir| path.strip_prefix(dir).ok());
            found.names.extend(names.map(|it| it.display().to_string()));
        }
        Ok(found)
    }
}

/// The flags that Cython is given for `source`.
fn flags_of<'f>(
    build_target: &'f BuildTarget,
    source: &'f SourceFile,
) -> impl Iterator<Item = &'f String> {
    build_target
        .flags
        .cythonflags
        .iter()
        .chain(&source.flags.cythonflags)
}

/// The directories in which Cython looks for what `source` imports, after its package's root.
/// Cython's own declarations are left out.
fn search_path(
    planner: &Planner,
    build_target: &BuildTarget,
    source: &SourceFile,
    include_dirs: &[PathBuf],
) -> Vec<PathBuf> {
    let project = &planner.roots.source;
    let mut dirs: Vec<_> = import_roots(planner).map(Path::to_owned).collect();
    dirs.extend_from_slice(include_dirs);
    let mut flags = flags_of(build_target, source).map(String::as_str);
    while let Some(flag) = flags.next() {
        let dir = match flag {
            "-I" | "--include-dir" => flags.next(),
            _ => flag
                .strip_prefix("-I")
                .or(flag.strip_prefix("--include-dir=")),
        };
        dirs.extend(dir.map(|dir| normalize(&project.join(dir))));
    }
    dirs.push(project.clone());
    let site_dirs = planner.inputs.python.interpreter.site_dirs.paths();
    dirs.extend(site_dirs.map(Path::to_owned));
    unique(dirs)
}

/// The module's own `.pxd` files, which Cython reads without a `cimport`: under the module's dotted
/// name, and beside the source.
fn own_declarations(
    planner: &Planner,
    build_target: &BuildTarget,
    source: &SourceFile,
) -> Vec<PathBuf> {
    let module_path = build_target.name.replace('.', "/");
    let mut paths: Vec<_> = import_roots(planner)
        .map(|root| root.join(&module_path))
        .collect();
    paths.push(source.path.clone());
    let declarations = paths.iter().map(|path| path.with_extension("pxd"));
    unique(declarations.filter(|path| planner.exists(path)))
}

/// The directories that hold the project's top-level packages.
fn import_roots<'p>(planner: &Planner<'p>) -> impl Iterator<Item = &'p Path> + use<'p> {
    let packages = &planner.inputs.settings.packages;
    packages.iter().filter_map(|package| package.parent())
}

/// The directory above the outermost package of `file`, which Cython searches first.
fn package_root<'f>(planner: &Planner, file: &'f Path) -> &'f Path {
    let is_package = |dir: &Path| {
        PACKAGE_MARKERS
            .iter()
            .any(|marker| planner.exists(&dir.join(marker)))
    };
    let mut parents = file.ancestors().skip(1);
    parents
        .find(|dir| !is_package(dir))
        .unwrap_or(Path::new("/"))
}
