//! The `configure` stage: plans every variant, locks its build directory, and writes the files
//! whose text is known without running a step.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::project::{check_config_settings, read_manifest};
use super::variant::PlannedVariant;
use super::{Context, Grid, Request, Variant};
use crate::detect::is_foreign;
use crate::exec::{BuildDir, BuildReport};
use crate::manifest::Manifest;
use crate::plan::{PRECOMPILED_DIR, Plan};
use crate::sys::atomic;
use crate::sys::error::{usage, with_remedy_if_read_only};
use crate::sys::lists::unique;

/// The default build directory, within the project.
pub(super) const BUILD_DIR: &str = "build/xbuild";
/// The default output directory, within the project.
pub(super) const OUT_DIR: &str = "dist";
const BUILD_DIR_REMEDY: &str = "name directories that can be written with --build-dir and -o; \
                                under pip or uv, pass -C build-dir=DIR";

impl<'a> Grid<'a> {
    pub fn configure(context: &'a Context<'a>, request: &'a Request) -> Result<Self> {
        context.timings.stage("configure", || {
            let manifest = read_manifest(&request.project, &request.manifest)?;
            Self::configure_manifest(context, request, &manifest)
        })
    }

    /// Like `configure`, with a manifest that has been read already.
    pub(super) fn configure_manifest(
        context: &'a Context<'a>,
        request: &'a Request,
        manifest: &Manifest,
    ) -> Result<Self> {
        check_config_settings(manifest, &request.config_settings)?;
        let mut grid = Self::empty(context, request, manifest.root())?;
        grid.note_directories();

        // A warning of detection often explains the error that follows it.
        let planned = grid.plan_variants(manifest);
        for warning in context.toolbox.detector().take_warnings() {
            context.progress.warn(&warning);
        }
        let planned = planned?;
        let warnings = planned.iter().flat_map(|it| {
            [
                &it.features.warnings,
                &it.settings.warnings,
                &it.plan.warnings,
            ]
        });
        for warning in unique(warnings.flatten()) {
            context.progress.warn(warning);
        }
        for note in unique(planned.iter().flat_map(|it| &it.settings.notes)) {
            context.progress.note(note);
        }

        let explain = |error| with_remedy_if_read_only(error, BUILD_DIR_REMEDY);
        grid.variants = grid.open_all(planned).map_err(explain)?;
        grid.write_shared_files().map_err(explain)?;
        grid.make_out_dir_for_backend().map_err(explain)?;
        Ok(grid)
    }

    /// The directories that builds write to, which no glob or package listing enters.
    pub(super) fn own_dirs(&self) -> Vec<PathBuf> {
        vec![
            self.build_dir.clone(),
            self.out.clone(),
            self.source.join(BUILD_DIR),
            self.source.join(OUT_DIR),
        ]
    }

    /// A grid with no variants yet. `source` is the real path of the project's directory.
    fn empty(context: &'a Context<'a>, request: &'a Request, source: &Path) -> Result<Self> {
        let project = fs_err::canonicalize(&request.project)?;
        let directory = |given: &Option<PathBuf>, default: &str| match given {
            Some(path) => path
                .strip_prefix(&request.project)
                .map_or(path.clone(), |inside| project.join(inside)),
            None => project.join(default),
        };
        let build_dir = directory(&request.build_dir, BUILD_DIR);
        if source.starts_with(&build_dir) {
            return Err(usage(
                format!(
                    "the build directory {} holds the project",
                    build_dir.display()
                ),
                "give --build-dir a directory of its own",
            ));
        }
        Ok(Self {
            context,
            request,
            source: source.to_owned(),
            build_dir,
            out: directory(&request.out, OUT_DIR),
            variants: Vec::new(),
            failures: Vec::new(),
            report: BuildReport::default(),
            parts: Default::default(),
            planning: None,
        })
    }

    /// Opens the variants in the order of their names, and returns them in their own. Two runs that
    /// take their locks in one order cannot wait for each other.
    fn open_all(&self, planned: Vec<PlannedVariant>) -> Result<Vec<Variant>> {
        let mut by_name: Vec<_> = planned.into_iter().enumerate().collect();
        by_name.sort_by(|(_, a), (_, b)| a.name.cmp(&b.name));
        let mut opened = Vec::new();
        for (position, planned) in by_name {
            opened.push((position, self.open(planned)?));
        }
        opened.sort_by_key(|(position, _)| *position);
        Ok(opened.into_iter().map(|(_, variant)| variant).collect())
    }

    /// Locks a variant's build directory, and makes its generated files those of the plan.
    fn open(&self, planned: PlannedVariant) -> Result<Variant> {
        let dirs = &planned.dirs;
        let dir = BuildDir::open(&dirs.build, self.request.from_scratch, || {
            self.context.progress.note(&format!(
                "Waiting for another xbuild in {}",
                dirs.build.display()
            ));
        })?;
        self.context.fingerprints.load(&dir.fingerprints_file());

        let precompiled = dirs.build.join(PRECOMPILED_DIR);
        let commands = planned.settings.commands.iter();
        let of_globs = commands.flat_map(|command| &command.glob_dirs);
        let swept = [&dirs.generated, &precompiled].into_iter().chain(of_globs);
        let swept: Vec<_> = swept.map(|dir| dir.as_path()).collect();
        write_planned_files(&planned.plan, &dir, &swept)?;
        Ok(Variant {
            planned,
            dir,
            backend_report: None,
        })
    }

    /// Replaces the plan of the variant at `index`, whose commands have written other sources.
    pub(super) fn plan_again(&mut self, index: usize) -> Result<()> {
        let mut planned = self.new_plan_for(&self.variants[index])?;
        let variant = &mut self.variants[index];
        for warning in &planned.plan.warnings {
            if !variant.plan.warnings.contains(warning) {
                self.context.progress.warn(warning);
            }
        }
        // It may have taken on those of other Pythons, which its wheel serves.
        planned.testers = std::mem::take(&mut variant.planned.testers);
        // Where commands cannot be observed, a sweep would take what they have just written.
        write_planned_files(&planned.plan, &variant.dir, &[])?;
        variant.planned = planned;

        self.write_shared_files()?;
        self.parts.clear();
        self.select()
    }

    /// Writes the files of the build directory that belong to no one variant.
    fn write_shared_files(&self) -> Result<()> {
        // Editors want one command for each file, for this machine. A CUDA variant has most files.
        let suitability = |variant: &&Variant| {
            (
                !is_foreign(variant.target.platform),
                variant.plan.compile_commands.len(),
            )
        };
        let Some(for_editors) = self.variants.iter().rev().max_by_key(suitability) else {
            return Ok(());
        };
        if self.request.build_dir.is_none() {
            atomic::write_if_changed(&self.build_dir.join(".gitignore"), "*\n")?;
        }
        let commands = serde_json::to_string_pretty(&for_editors.plan.compile_commands)?;
        Ok(atomic::write_if_changed(
            &self.compile_commands_file(),
            commands,
        )?)
    }
}

/// Makes the generated files in a variant's directory those of its plan, and clears the `swept`
/// directories of all else.
fn write_planned_files(plan: &Plan, dir: &BuildDir, swept: &[&Path]) -> Result<()> {
    let texts = plan.texts.iter().map(|(path, _)| path.as_path());
    dir.remove_leftovers(&plan.graph, texts, swept)?;
    for (path, text) in &plan.texts {
        atomic::write_if_changed(path, text)?;
    }
    for (link, target) in &plan.symlinks {
        write_symlink(link, target)?;
    }
    Ok(())
}

/// Makes `link` a symbolic link to `target`, in place of whatever it was.
fn write_symlink(link: &Path, target: &Path) -> Result<()> {
    if link.symlink_metadata().is_ok() {
        fs_err::remove_file(link)?;
    }
    fs_err::create_dir_all(link.parent().unwrap_or(link))?;
    Ok(fs_err::os::unix::fs::symlink(target, link)?)
}
