//! Reads the tables in the order that their expressions allow: version, label, then all the rest.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::expression::has_expression;
use super::inputs::{Dirs, Facts, FileKind, ProjectFiles, VersionFlags};
use super::node::Node;
use super::paths::Finder;
use super::patterns::ignore_list;
use super::place::Located;
use super::repair_options::RepairOptions;
use super::scope::Scope;
use super::settings::{BuildTargetKind, CudaSettings, Features, SdistSettings, Settings};
use super::shape::Field;
use super::targets::TargetReader;
use super::{Manifest, features, generators, metadata, version};
use crate::sys::env::Env;
use crate::target::Target;

pub fn settings(
    manifest: &Manifest,
    facts: &Facts,
    features: &Features,
    target: &Target,
    dirs: &Dirs,
    flags: &VersionFlags,
) -> Result<Settings> {
    let mut finder = Finder {
        root: manifest.root(),
        files: facts.files,
        promised: Vec::new(),
    };
    let mut scope = scope_after(
        features,
        manifest,
        facts,
        "the version cannot depend on itself",
    );
    scope.set_dir("build", &dirs.build);
    scope.set_dir("generated", &dirs.generated);

    let found = version::find(&scope, &finder)?;
    scope.set_public_version(&found.version);
    scope.stage = "the label is part of the version: read `project.public_version`";
    let version = version::labelled(found.version, &scope, target, flags)?;
    scope.set_version(&version);
    let described = metadata::for_wheel(&scope, &finder, version)?;

    let root = scope.root(&[
        "packages", "exclude", "abi3", "header", "template", "command", "proto", "files", "repair",
    ])?;
    let headers = root.header.into_iter().map(generators::header);
    let templates = root
        .template
        .into_iter()
        .map(|table| generators::template(table, &scope, &finder));
    let generated = headers.chain(templates).collect::<Result<Vec<_>>>()?;
    let paths = generated.iter().filter_map(|file| file.path.as_ref());
    let mut promised: Vec<_> = paths
        .map(|path| path.place.holding(dirs.generated.join(&path.value)))
        .collect();
    for table in &root.command {
        promised.extend(generators::outputs(table, &finder, dirs)?);
    }
    check_distinct(
        promised
            .iter()
            .map(|path| (path.to_string_lossy().into_owned(), &path.place)),
        "is written twice",
    )?;
    finder.promised = promised.into_iter().map(|path| path.value).collect();

    let packages = root.packages.as_ref().map_or_else(
        || Ok(default_package(manifest, &finder)),
        |it| packages(it, &finder),
    )?;
    let directory = packages
        .iter()
        .find(|path| path.extension().is_none_or(|suffix| suffix != "py"));
    let default_dest = directory
        .or(packages.first())
        .map(|_| directory.map(|path| last_name(path)).unwrap_or_default());
    let reader = TargetReader {
        finder: &finder,
        cuda: features.cuda,
        default_dest,
    };
    let protos = root
        .proto
        .into_iter()
        .enumerate()
        .map(|(index, table)| generators::proto(table, index, &finder));
    let cuda = if features.cuda {
        cuda_table(&scope)?
    } else {
        CudaSettings::default()
    };
    let settings = Settings {
        metadata: described.metadata,
        entry_points: described.entry_points,
        version_origin: found.origin,
        build_number: version::build_number(&scope, flags)?,
        packages,
        exclude: ignore_list(&root.exclude)?,
        abi3: root
            .abi3
            .filter(|version| !version.is_empty())
            .map(abi3)
            .transpose()?,
        cuda,
        targets: reader.read_all(scope.root(&features::TARGET_TABLES)?)?,
        generated,
        protos: protos.collect::<Result<_>>()?,
        cmake: generators::cmake_projects(&scope, &finder, dirs)?,
        files: root
            .files
            .into_iter()
            .map(|table| generators::files(table, &finder))
            .collect::<Result<_>>()?,
        commands: root
            .command
            .into_iter()
            .map(|table| generators::command(table, &finder))
            .collect::<Result<_>>()?,
        repair: RepairOptions::from_table(root.repair, &finder)?,
        warnings: described.warnings,
    };
    check_names(&settings)?;
    if root.packages.is_none() {
        check_not_empty(&settings, manifest)?;
    }
    Ok(settings)
}

/// `[tool.xbuild.cuda]` alone, which needs neither the version nor any source to be there.
pub fn cuda_settings(
    manifest: &Manifest,
    facts: &Facts,
    features: &Features,
) -> Result<CudaSettings> {
    cuda_table(&scope_after(
        features,
        manifest,
        facts,
        "it is known only from `xbuild configure` on",
    ))
}

fn scope_after<'a>(
    features: &Features,
    manifest: &'a Manifest,
    facts: &Facts<'a>,
    stage: &'static str,
) -> Scope<'a> {
    let mut scope = Scope::with_facts(manifest, facts, stage);
    features
        .all
        .iter()
        .for_each(|feature| scope.set(&feature.name, feature.is_on));
    scope.set("debug", features.debug);
    scope.allow_deps(facts.dependencies);
    scope.allow_project();
    scope
}

fn cuda_table(scope: &Scope) -> Result<CudaSettings> {
    let table = scope.root(&["cuda"])?.cuda;
    Ok(CudaSettings {
        archs: table
            .archs
            .0
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect(),
        runtime: table.runtime,
    })
}

pub fn sdist_settings(
    manifest: &Manifest,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<SdistSettings> {
    let finder = Finder {
        root: manifest.root(),
        files,
        promised: Vec::new(),
    };
    let stage = "an sdist serves every variant, so its version and contents can depend only on env and project";
    let mut scope = Scope::new(manifest, env, files, stage);
    scope.allow_project();
    let found = version::find(&scope, &finder)?;
    scope.set_public_version(&found.version);
    scope.set_version(&found.version);
    let described = metadata::for_sdist(&scope, &finder, found.version)?;
    let table = scope.root(&["sdist"])?.sdist;
    let git_hash = if reads_git_hash(manifest, &finder) {
        version::git_hash(&scope)?
    } else {
        None
    };
    let literal = |lists: Vec<&Node>| -> Vec<Located> {
        let items = lists.into_iter().flat_map(Node::items);
        items
            .filter(|item| item.text().is_some_and(|text| !has_expression(text)))
            .map(Field::read)
            .collect()
    };
    let mut packages = Vec::new();
    for written in literal(manifest.tool.in_any_branch("packages")) {
        packages.extend(finder.matching(&finder.selector(&written, &written)?)?);
    }
    packages.extend(
        manifest
            .tool
            .get("packages")
            .is_none()
            .then(|| default_package(manifest, &finder))
            .into_iter()
            .flatten(),
    );
    let mut warnings = described.warnings;
    if manifest.tool.has_text(&|text| text.starts_with("../")) {
        warnings.push(
            "[tool.xbuild] names a path that begins with `../`, and an sdist holds nothing outside the project".into(),
        );
    }
    Ok(SdistSettings {
        packages,
        wheel_exclude: ignore_list(&literal(manifest.tool.get("exclude").into_iter().collect()))?,
        metadata: described.metadata,
        include: ignore_list(&table.include)?,
        exclude: ignore_list(&table.exclude)?,
        required: described.files.into_iter().chain(found.file).collect(),
        remembered: git_hash
            .map(|hash| (version::GIT_HASH_FILE.to_owned(), hash + "\n"))
            .into_iter()
            .collect(),
        warnings,
    })
}

/// Whether any variant might.
fn reads_git_hash(manifest: &Manifest, finder: &Finder) -> bool {
    let mentions = |text: &str| text.contains("git_hash");
    let templates = manifest
        .tool
        .in_any_branch("template")
        .into_iter()
        .flat_map(Node::items);
    let mut inputs = templates
        .flat_map(|template| template.in_any_branch("input"))
        .filter_map(Node::text);
    let might_mention = |input| {
        has_expression(input)
            || finder
                .read(&input.into())
                .is_ok_and(|(_, it)| mentions(&it))
    };
    manifest.tool.has_text(&mentions) || inputs.any(might_mention)
}

fn last_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn packages(written: &[Located], finder: &Finder) -> Result<Vec<PathBuf>> {
    let hint = "name a package's directory or a .py file, starting from the project's directory";
    let mut packages = Vec::new();
    for found in finder.expand(written, Some(hint))? {
        let is_module = found.path.extension().is_some_and(|suffix| suffix == "py");
        if !is_module && finder.kind(&found.path) != Some(FileKind::Directory) {
            let hint = "other files ship through [[tool.xbuild.files]]";
            return Err(found.path.error(
                format!("{} is not a directory or a .py file", found.path.display()),
                hint,
            ));
        } else if finder.root.starts_with(&*found.path) {
            return Err(found
                .path
                .error("a package cannot hold the project's own directory", hint));
        }
        packages.push(found.path.value);
    }
    Ok(packages)
}

/// A directory with `__init__.py`, else a module, else a directory without one.
fn default_package(manifest: &Manifest, finder: &Finder) -> Vec<PathBuf> {
    let names = [
        manifest.name().replace(['-', '.'], "_"),
        manifest.name.escaped(),
    ];
    let parents = ["src", "", "python"].map(|parent| finder.root.join(parent));
    let candidates = || {
        parents
            .iter()
            .flat_map(|parent| names.iter().map(|name| parent.join(name)))
    };
    let found = (candidates().find(|dir| finder.kind(&dir.join("__init__.py")).is_some()))
        .or_else(|| {
            candidates()
                .map(|path| path.with_extension("py"))
                .find(|path| finder.kind(path).is_some())
        })
        .or_else(|| candidates().find(|path| finder.kind(path) == Some(FileKind::Directory)));
    found.into_iter().collect()
}

fn check_not_empty(settings: &Settings, manifest: &Manifest) -> Result<()> {
    let Settings {
        packages,
        targets,
        protos,
        cmake,
        files,
        generated,
        ..
    } = settings;
    let outputs = generated
        .iter()
        .filter(|file| file.output.is_some())
        .count();
    if packages.len() + targets.len() + protos.len() + cmake.len() + files.len() + outputs > 0 {
        return Ok(());
    }
    let name = manifest.name.escaped();
    Err(manifest.project.get("name").unwrap_or(&manifest.project).error(
        format!("the wheel would be empty: there is no src/{name}, {name} or python/{name}, and nothing to build"),
        "set `packages` in [tool.xbuild]; `packages = []` makes a wheel of metadata alone",
    ))
}

fn abi3(written: Located) -> Result<Located<(u32, u32)>> {
    match written
        .strip_prefix("3.")
        .and_then(|minor| minor.parse().ok())
    {
        Some(minor @ 2..=255) => Ok(written.place.holding((3, minor))),
        _ => Err(written.error(
            format!("`{written}` is not a version of Python 3"),
            "write it like \"3.9\"",
        )),
    }
}

fn check_names(settings: &Settings) -> Result<()> {
    let targets = settings.targets.iter().map(|target| &target.name);
    let names = targets
        .chain(settings.protos.iter().map(|it| &it.name))
        .chain(settings.cmake.iter().map(|it| &it.name));
    check_distinct(
        names.map(|name| (name.value.clone(), &name.place)),
        "names two tables",
    )?;
    let outputs = settings
        .generated
        .iter()
        .filter_map(|file| file.output.as_ref());
    check_distinct(
        outputs.map(|output| (output.value.clone(), &output.place)),
        "is written twice",
    )?;
    let is_linkable = |name: &Located| {
        let target = settings.targets.iter().find(|target| target.name == *name);
        target.is_none_or(|target| matches!(target.kind, BuildTargetKind::Library(_)))
    };
    match settings.targets.iter().flat_map(|target| &target.uses).find(|name| !is_linkable(name)) {
        Some(name) => Err(name.error(
            format!("`{name}` is an extension or executable of this project, which nothing can link to"),
            "move the shared code into a [[tool.xbuild.library]]; if another library is meant, rename this target",
        )),
        None => Ok(()),
    }
}

fn check_distinct<'a>(
    items: impl Iterator<Item = (String, &'a super::Place)>,
    problem: &str,
) -> Result<()> {
    let mut seen = HashMap::new();
    for (item, place) in items {
        if let Some(first) = seen.insert(item.clone(), place) {
            return Err(place.error(
                format!("`{item}` {problem}"),
                format!("the other is at {first}: change one"),
            ));
        }
    }
    Ok(())
}
