//! From the flags and the manifest to a grid of planned variants, with their generated files on disk.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::project_files::DiskFiles;
use super::variant::{CudaChoice, Planned, check_abi3, check_requires_python};
use super::{Context, Failure, Grid, Request, Variant};
use crate::detect::CudaRequest;
use crate::exec::{BuildDir, BuildReport};
use crate::manifest::Manifest;
use crate::plan::PRECOMPILED_DIR;
use crate::sys::atomic;
use crate::sys::error::usage;
use crate::sys::text::read_text;

/// The defaults, within the project.
pub(super) const BUILD_DIR: &str = "build/xbuild";
pub(super) const OUT_DIR: &str = "dist";

/// The project's manifest. Its root is a real path, as compilers will report it.
pub fn read_manifest(project: &Path) -> Result<Manifest> {
    if !project.join("pyproject.toml").is_file() {
        let hint = "give the project's directory, or write a manifest with `xbuild init`";
        return Err(usage(
            format!("there is no pyproject.toml in {}", project.display()),
            hint,
        ));
    }
    let path = fs_err::canonicalize(project)?.join("pyproject.toml");
    if path.to_str().is_none() {
        return Err(usage(
            format!("the path {} is not UTF-8", path.display()),
            "rename the directory",
        ));
    }
    Manifest::parse(&path, &read_text(&path)?)
}

impl<'a> Grid<'a> {
    pub fn configure(context: &'a Context<'a>, request: &'a Request) -> Result<Self> {
        context.timings.stage("configure", || {
            let manifest = read_manifest(&request.project)?;
            let mut grid = Self::empty(context, request, manifest.root())?;
            let planned = grid.plan_all(&manifest);
            context
                .toolbox
                .take_warnings()
                .iter()
                .for_each(|warning| context.progress.warn(warning));
            grid.write_all(planned?)?;
            Ok(grid)
        })
    }

    fn empty(context: &'a Context<'a>, request: &'a Request, source: &Path) -> Result<Self> {
        let place = |given: &Option<PathBuf>, default: &str| match given {
            Some(path) => path
                .strip_prefix(&request.project)
                .map_or(path.clone(), |inside| source.join(inside)),
            None => source.join(default),
        };
        let (build_dir, out) = (
            place(&request.build_dir, BUILD_DIR),
            place(&request.out, OUT_DIR),
        );
        if source.starts_with(&build_dir) {
            return Err(usage(
                format!(
                    "the build directory {} holds the project",
                    build_dir.display()
                ),
                "give --build-dir a directory of its own",
            ));
        }
        let (variants, failures, report) = (Vec::new(), Vec::new(), BuildReport::default());
        Ok(Self {
            context,
            request,
            source: source.to_owned(),
            build_dir,
            out,
            variants,
            failures,
            report,
        })
    }

    fn plan_all(&mut self, manifest: &Manifest) -> Result<Vec<Planned>> {
        let (context, request) = (self.context, self.request);
        let mut choices: Vec<_> = request
            .cpu
            .then_some(CudaChoice::Off)
            .into_iter()
            .chain(request.cuda.iter().map(CudaChoice::On))
            .collect();
        choices.extend(choices.is_empty().then_some(CudaChoice::Unspecified));
        let files = DiskFiles::new(&self.source, context.env, self.own_dirs());
        let takes_all = request.pythons.iter().any(|name| name == "all");
        let (mut planned, mut unfit) = (Vec::<Planned>::new(), None);
        for python in context.toolbox.pythons(&request.pythons)? {
            for &choice in &choices {
                let name = format!("{}-{}", python.abi.tag(), describe(choice));
                let fitting = check_requires_python(manifest, &python)
                    .and_then(|()| {
                        if takes_all {
                            python.require_headers()
                        } else {
                            Ok(())
                        }
                    })
                    .map(|()| self.plan_variant(manifest, &files, &python, choice));
                match fitting
                    .and_then(|cell| cell.as_ref().map_or(Ok(()), check_abi3).map(|()| cell))
                {
                    Ok(Ok(cell)) => match planned
                        .iter_mut()
                        .find(|other| gives_the_same_wheel(other, &cell))
                    {
                        // Only the oldest Python's headers are sure to give code that runs on it.
                        Some(twin) if cell.python.version.pair() < twin.python.version.pair() => {
                            *twin = cell
                        }
                        Some(_) => {}
                        None => planned.push(cell),
                    },
                    Err(error) if takes_all => {
                        context.progress.note(&format!(
                            "Leaving out {name}: {}",
                            error.to_string().lines().next().unwrap_or_default()
                        ));
                        unfit = Some(error);
                    }
                    Ok(Err(error)) | Err(error) => self.failures.push(Failure {
                        variant: name,
                        error,
                    }),
                }
            }
        }
        match unfit {
            Some(error) if planned.is_empty() && self.failures.is_empty() => Err(error),
            _ => refuse_same_name(&planned).map(|()| planned),
        }
    }

    fn write_all(&mut self, mut planned: Vec<Planned>) -> Result<()> {
        let (context, mut said) = (self.context, HashSet::new());
        let warnings = planned.iter().flat_map(|cell| {
            [
                &cell.features.warnings,
                &cell.settings.warnings,
                &cell.plan.warnings,
            ]
        });
        warnings
            .flatten()
            .filter(|warning| said.insert(*warning))
            .for_each(|warning| context.progress.warn(warning));
        // Two runs that take their locks in one order cannot wait for each other.
        let order: Vec<_> = planned.iter().map(|cell| cell.name.clone()).collect();
        planned.sort_by(|a, b| a.name.cmp(&b.name));
        for planned in planned {
            let waiting = || {
                context.progress.note(&format!(
                    "Waiting for another xbuild in {}",
                    planned.dirs.build.display()
                ))
            };
            let dir = BuildDir::open(&planned.dirs.build, self.request.from_scratch, waiting)?;
            context.fingerprints.load(&dir.fingerprints_file());
            let plan = &planned.plan;
            let made = plan
                .graph
                .steps
                .iter()
                .flat_map(|step| step.products())
                .chain(plan.texts.iter().map(|(path, _)| path));
            let made = made.map(PathBuf::as_path).collect();
            dir.sweep(&planned.dirs.generated, &made)?;
            dir.sweep(&planned.dirs.build.join(PRECOMPILED_DIR), &made)?;
            plan.texts
                .iter()
                .try_for_each(|(path, text)| atomic::write_if_changed(path, text))?;
            self.variants.push(Variant { planned, dir });
        }
        self.variants
            .sort_by_key(|variant| order.iter().position(|name| *name == variant.name));
        if self.request.build_dir.is_none() && !self.variants.is_empty() {
            atomic::write_if_changed(&self.build_dir.join(".gitignore"), "*\n")?;
        }
        // Editors want one command for each file. A CUDA variant has the most files.
        if let Some(fullest) = self
            .variants
            .iter()
            .rev()
            .max_by_key(|variant| variant.plan.compile_commands.len())
        {
            atomic::write_if_changed(
                &self.compile_commands_file(),
                serde_json::to_string_pretty(&fullest.plan.compile_commands)?,
            )?;
        }
        Ok(())
    }
}

fn describe(choice: CudaChoice) -> String {
    match choice {
        CudaChoice::Unspecified => "default".to_owned(),
        CudaChoice::Off => "cpu".to_owned(),
        CudaChoice::On(CudaRequest::Any) => "cuda".to_owned(),
        CudaChoice::On(CudaRequest::Version(major, minor)) => {
            format!(
                "cu{major}{}",
                minor.map(|minor| minor.to_string()).unwrap_or_default()
            )
        }
        CudaChoice::On(CudaRequest::Path(path)) => format!("cuda={}", path.display()),
    }
}

/// One abi3 wheel serves every Python of the grid, unless the manifest tells them apart.
fn gives_the_same_wheel(one: &Planned, other: &Planned) -> bool {
    let outline = |cell: &Planned| {
        let texts: Vec<_> = cell
            .settings
            .generated
            .iter()
            .map(|file| file.text.clone())
            .collect();
        (
            cell.flavour.clone(),
            cell.settings.abi3.clone(),
            cell.settings.metadata.render(),
            texts,
        )
    };
    one.settings.abi3.is_some()
        && one.python.abi.tag() != other.python.abi.tag()
        && outline(one) == outline(other)
}

/// Found before anything compiles, for one wheel would overwrite the other.
fn refuse_same_name(planned: &[Planned]) -> Result<()> {
    for (index, later) in planned.iter().enumerate() {
        let version = &later.settings.metadata.version;
        let clashes = |earlier: &&Planned| {
            earlier.name == later.name
                || (earlier.python.abi.tag() == later.python.abi.tag()
                    && earlier.settings.metadata.version == *version)
        };
        if let Some(earlier) = planned[..index].iter().find(clashes) {
            return Err(super::pack::same_name(
                &earlier.name,
                &later.name,
                &format!("version {version}"),
            ));
        }
    }
    Ok(())
}
