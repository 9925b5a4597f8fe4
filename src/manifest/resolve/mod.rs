//! Resolves a whole manifest: to the settings of one variant here, or to those of the `sdist`.
//!
//! Tables are read in the order that their expressions allow. The version comes first, then its
//! label and the `dist_name`, since all the rest may read them. The files that the build writes
//! come next, since globs may match them.
//! `packages` finds the Python code, and once every table is read, `validate`
//! checks what no table can check alone, and `importable` that Python will reach each extension.
//! For the sdist, `named_paths` lists the files of all variants at once.
//! `library_versions` gathers what `uses` asks of NVIDIA's libraries, and `python_free` marks sources.
//! `shared_protos` may add one library to the build targets. A project that its `own_backend` builds
//! has few settings, and skips all of that. `grid` has what is asked before any variant is planned.

mod abi3;
mod dist_name;
mod grid;
mod importable;
mod library_versions;
mod named_paths;
mod own_backend;
pub(super) mod packages;
mod prebuilt;
mod python_free;
mod sdist;
mod shared_protos;
mod test_table;
mod validate;

use anyhow::Result;

pub use self::grid::ReleaseSettings;
pub use self::own_backend::settings as own_backend_settings;
pub use self::prebuilt::{PrebuiltSettings, settings as prebuilt_settings};
pub use self::sdist::sdist_settings;
use super::build_targets::{BuildTargetReader, each, unmatched_file_keys};
use super::expressions::Evaluator;
use super::features::check_conditions;
use super::generators::{cmake, command, files, proto, rendered};
use super::inputs::{Dirs, Facts, VersionFlags};
use super::path_resolver::PathResolver;
use super::patterns::{ignore_list, symbol_patterns};
use super::repair_options::RepairOptions;
use super::settings::{CudaSettings, Features, RenderedFile, Settings};
use super::tables::{BUILD_TARGET_KEYS, HeaderTable, TemplateTable};
use super::values::non_empty;
use super::{Manifest, metadata, version};
use crate::target::Target;

/// The keys of `[tool.xbuild]` that are read together, once the version is known. The others are
/// read earlier, only with CUDA on, or table by table.
const MAIN_KEYS: [&str; 10] = [
    "packages",
    "exclude",
    "abi3",
    "free-threaded",
    "allow-undefined",
    "header",
    "template",
    "proto",
    "files",
    "repair",
];

/// The settings of the variant that has these features and is built for `target`.
pub fn settings(
    manifest: &Manifest,
    facts: &Facts,
    features: &Features,
    target: &Target,
    dirs: &Dirs,
    flags: &VersionFlags,
) -> Result<Settings> {
    let mut paths = PathResolver::new(manifest.root(), facts.files);
    let too_early_hint = "the version cannot depend on itself";
    let mut evaluator = evaluator_with_features(manifest, facts, features, too_early_hint);
    evaluator.define_dir("build", &dirs.build);
    evaluator.define_dir("generated", &dirs.generated);

    let base = version::base_version(&evaluator, &paths)?;
    evaluator.define_public_version(&base.version);
    evaluator.too_early_hint = "the label is part of the version: read `project.public_version`";
    let version = version::with_label(base.version, &evaluator, target, flags)?;
    evaluator.define_version(&version);
    check_conditions(&evaluator, features)?;
    evaluator.too_early_hint = "`dist-name` cannot depend on itself";
    let name = dist_name::read(&evaluator, &flags.dist_name)?;
    evaluator.define_dist_name(name.as_str());
    let mut metadata = metadata::for_wheel(&evaluator, &paths, version)?;
    dist_name::rename(&mut metadata.core, name);

    let root = evaluator.read_root(&MAIN_KEYS)?;
    let generated = rendered_files(root.header, root.template, &evaluator, &paths)?;
    let commands = command::read_tables(&evaluator, &paths, dirs)?;
    add_build_outputs(&mut paths, &generated, &commands, dirs)?;

    let target_tables = evaluator.read_root(&BUILD_TARGET_KEYS)?;
    let packages = match &root.packages {
        Some(written) => packages::listed(written, &paths)?,
        None => {
            let extensions = each::provisional_names(&target_tables.extension, &paths)?;
            packages::by_default(manifest, &extensions, &paths)?
        }
    };
    let build_targets = BuildTargetReader {
        paths: &paths,
        evaluator: &evaluator,
        cuda: features.cuda,
        default_dest: packages.default_dest,
        packages: &packages.paths,
    };
    let cuda = if features.cuda {
        read_cuda(&evaluator)?
    } else {
        CudaSettings::default()
    };

    let mut notes = Vec::new();
    let mut settings = Settings {
        own_backend: None,
        project_name: manifest.name.clone(),
        has_python_free_key: false,
        metadata: metadata.core,
        entry_points: metadata.entry_points,
        version_origin: base.origin,
        build_number: version::build_number(&evaluator, flags)?,
        packages: packages.paths.clone(),
        exclude: ignore_list(&root.exclude)?,
        abi3: abi3::read(root.abi3, &target.python, &mut notes)?,
        free_threaded: root.free_threaded,
        allow_undefined: symbol_patterns(root.allow_undefined)?,
        cuda,
        targets: build_targets.read_all(target_tables)?,
        generated,
        protos: proto::read_all(root.proto, &paths)?,
        cmake: cmake::read_all(&evaluator, &paths, dirs)?,
        files: files::read_all(root.files, &paths)?,
        commands: command::read_all(&commands, &paths)?,
        repair: RepairOptions::from_table(root.repair, &paths)?,
        test: test_table::read(evaluator.read_root(&["test"])?.test)?,
        warnings: metadata.warnings.into_iter().chain(base.warning).collect(),
        notes,
        // These come last, when every path has been resolved.
        output_globs: paths.output_globs(),
        unmatched_file_keys: unmatched_file_keys(&paths)?,
        above_project: paths.above_project(),
    };
    settings.warnings.extend(manifest.warning.clone());
    // With CUDA off, such an entry is a name for pkg-config.
    if features.cuda {
        library_versions::gather(&mut settings)?;
    }
    python_free::apply(manifest, &evaluator, &paths, dirs, &mut settings)?;
    validate::check_names(&settings)?;
    let hidden_modules = importable::check(&settings, &paths)?;
    settings.warnings.extend(hidden_modules);
    if root.packages.is_none() {
        validate::check_not_empty(&settings, manifest)?;
    }
    shared_protos::add_library_if_needed(&mut settings);
    Ok(settings)
}

/// `[tool.xbuild.cuda]` alone, which needs neither the version nor any source to be there.
pub fn cuda_settings(
    manifest: &Manifest,
    facts: &Facts,
    features: &Features,
) -> Result<CudaSettings> {
    let too_early_hint = "it is known only from `xbuild configure` on";
    let evaluator = evaluator_with_features(manifest, facts, features, too_early_hint);
    read_cuda(&evaluator)
}

/// An evaluator with every name but the version and the build's directories.
fn evaluator_with_features<'a>(
    manifest: &'a Manifest,
    facts: &Facts<'a>,
    features: &Features,
    too_early_hint: &'static str,
) -> Evaluator<'a> {
    let mut evaluator = Evaluator::with_facts(manifest, facts, too_early_hint);
    for feature in &features.all {
        evaluator.define(&feature.name, feature.is_on);
    }
    evaluator.define("debug", features.debug);
    evaluator.define_deps();
    evaluator.define_project();
    evaluator
}

fn read_cuda(evaluator: &Evaluator) -> Result<CudaSettings> {
    let table = evaluator.read_root(&["cuda"])?.cuda;
    Ok(CudaSettings {
        archs: non_empty(table.archs.0),
        runtime: table.runtime,
        library_requests: Vec::new(),
    })
}

fn rendered_files(
    headers: Vec<HeaderTable>,
    templates: Vec<TemplateTable>,
    evaluator: &Evaluator,
    paths: &PathResolver,
) -> Result<Vec<RenderedFile>> {
    let mut files = Vec::new();
    for table in headers {
        files.push(rendered::header(table)?);
    }
    for table in templates {
        files.push(rendered::template(table, evaluator, paths)?);
    }
    Ok(files)
}

/// Tells `paths` what headers, templates and commands write, and checks that each has one writer.
fn add_build_outputs(
    paths: &mut PathResolver,
    rendered: &[RenderedFile],
    commands: &[command::DeclaredCommand],
    dirs: &Dirs,
) -> Result<()> {
    let mut written = Vec::new();
    for path in rendered.iter().filter_map(|file| file.path.as_ref()) {
        let on_disk = dirs.generated.join(&path.value);
        paths.build_outputs.push(on_disk.clone());
        written.push(path.place.holding(on_disk));
    }
    for output in commands.iter().flat_map(|it| &it.outputs) {
        written.push(output.path.clone());
        if output.is_unlisted {
            paths.unlisted_outputs.push(output.pattern.clone());
        } else {
            paths.build_outputs.push(output.path.value.clone());
        }
    }
    validate::check_written_once(&written)
}
