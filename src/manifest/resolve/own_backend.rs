//! The settings of a project that its own backend builds: only those that suit any backend.

use anyhow::Result;

use super::{evaluator_with_features, python_free, read_cuda, test_table};
use crate::manifest::inputs::{Dirs, DistNameChoice, Facts, VersionFlags};
use crate::manifest::node::TomlNode;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::patterns::{ignore_list, symbol_patterns};
use crate::manifest::repair_options::RepairOptions;
use crate::manifest::settings::{BackendSettings, CudaSettings, Features, Settings};
use crate::manifest::{Manifest, OwnBackend, version};
use crate::spec::entry_points::EntryPoints;
use crate::spec::metadata::Metadata;
use crate::spec::version::{Version, parse_version};
use crate::sys::error::usage;
use crate::target::Target;

pub fn settings(
    manifest: &Manifest,
    backend: &OwnBackend,
    facts: &Facts,
    features: &Features,
    target: &Target,
    dirs: &Dirs,
    flags: &VersionFlags,
) -> Result<Settings> {
    python_free::refuse_for_own_backend(manifest, backend.package())?;
    if let DistNameChoice::Given(_) = flags.dist_name {
        return Err(usage(
            format!(
                "--dist-name is for a manifest, and {} builds this project",
                backend.package()
            ),
            "have its script choose the name, or convert it with `xbuild init`",
        ));
    }
    let paths = PathResolver::new(manifest.root(), facts.files);
    let too_early_hint = "the project's backend gives the version, and only as it builds";
    let mut evaluator = evaluator_with_features(manifest, facts, features, too_early_hint);
    evaluator.define_dir("build", &dirs.build);

    let written = manifest.project.get("version").and_then(TomlNode::text);
    let known = written.and_then(|text| parse_version(text).ok());
    if let Some(version) = &known {
        evaluator.define_public_version(version);
    }
    let label = version::label(&evaluator, target, flags)?;
    let mut version = known.clone().unwrap_or(Version::new([0]));
    if let Some(label) = &label {
        version = label.join_to(&version);
    }
    if known.is_some() {
        evaluator.define_version(&version);
    }

    let root = evaluator.read_root(&["allow-undefined", "repair", "test"])?;
    Ok(Settings {
        own_backend: Some(BackendSettings {
            backend: backend.clone(),
            label,
            is_version_known: known.is_some(),
        }),
        metadata: Metadata::new(manifest.name.clone(), version),
        entry_points: EntryPoints::default(),
        version_origin: match known {
            Some(_) => "project.version".to_owned(),
            None => backend.package().to_owned(),
        },
        build_number: version::build_number(&evaluator, flags)?,
        allow_undefined: symbol_patterns(root.allow_undefined)?,
        cuda: if features.cuda {
            read_cuda(&evaluator)?
        } else {
            CudaSettings::default()
        },
        repair: RepairOptions::from_table(root.repair, &paths)?,
        test: test_table::read(root.test)?,
        packages: Vec::new(),
        above_project: Vec::new(),
        exclude: ignore_list(&[])?,
        abi3: None,
        free_threaded: false,
        targets: Vec::new(),
        project_name: manifest.name.clone(),
        has_python_free_key: false,
        generated: Vec::new(),
        protos: Vec::new(),
        cmake: Vec::new(),
        files: Vec::new(),
        commands: Vec::new(),
        output_globs: Vec::new(),
        unmatched_file_keys: Vec::new(),
        warnings: Vec::new(),
        notes: Vec::new(),
    })
}
