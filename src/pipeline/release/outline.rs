//! The names of a release's variants, worked out from the values of its axes wherever those tell.

use std::cmp::Reverse;

use anyhow::{Result, anyhow};

use crate::detect::{CudaRequest, this_machine};
use crate::manifest::{
    DependencyFacts, DependencyLookup, Facts, Invocation, Located, Manifest, OutputIsAbout,
    PlatformFacts, PythonFacts, WheelArchs,
};
use crate::pipeline::axes::{Cell, CellChoices, GpuChoice};
use crate::pipeline::choose::{CellOutcome, choose_target};
use crate::pipeline::grid::{check_requires_python, nothing_pairs};
use crate::pipeline::project_files::DiskFiles;
use crate::pipeline::torch::{self, Pairing};
use crate::pipeline::{Context, Request};
use crate::spec::version::{Version, parse_specifiers};
use crate::sys::error::usage;
use crate::sys::lists::unique;
use crate::target::{Arch, Gpu, MinorRelease, PythonAbi, VariantParts};

/// A variant that has a name, and no tools yet.
pub struct Outline {
    pub name: String,
    /// Its own cell, and then those that its wheel serves through a stable ABI.
    pub(super) cells: Vec<(String, CellChoices)>,
}

/// A cell whose GPU is known.
struct Settled {
    /// Its value of `--python`.
    python: String,
    abi: PythonAbi,
    choices: CellChoices,
    gpu: Option<Gpu>,
}

/// What tells one wheel from another. `None` stands for all that a stable ABI covers.
#[derive(PartialEq)]
struct WheelKey {
    python: Option<PythonAbi>,
    torch: Option<MinorRelease>,
    gpu: Option<Gpu>,
    arch: Option<Arch>,
    environment: Option<usize>,
}

struct Outliner<'a> {
    context: &'a Context<'a>,
    request: &'a Request,
    manifest: &'a Manifest,
    files: &'a DiskFiles,
}

/// Every variant of the grid for which `skip` does not hold.
pub fn all(
    context: &Context,
    request: &Request,
    manifest: &Manifest,
    files: &DiskFiles,
    skip: Option<&Located>,
) -> Result<Vec<Outline>> {
    let outliner = Outliner {
        context,
        request,
        manifest,
        files,
    };
    let mut wheels: Vec<(WheelKey, Vec<Settled>)> = Vec::new();
    let mut last_left_out = None;
    for (python, abi, choices) in outliner.cells()? {
        let name = choices.name(&abi);
        let cell = match outliner.settle(python, abi, choices, skip)? {
            Verdict::Built(cell) => cell,
            Verdict::Skipped => continue,
            Verdict::LeftOut(reason) => {
                context
                    .progress
                    .note(&format!("Leaving out {name}: {reason}"));
                last_left_out = Some(reason);
                continue;
            }
        };
        outliner.check_requirements(&cell)?;
        let key = outliner.wheel_key(&cell)?;
        match wheels.iter_mut().find(|(known, _)| *known == key) {
            Some((_, cells)) => {
                check_torches_differ(&cell, cells)?;
                cells.push(cell);
            }
            None => wheels.push((key, vec![cell])),
        }
    }

    if wheels.is_empty() {
        return Err(match last_left_out {
            Some(reason) => nothing_pairs(&reason),
            None => usage(
                "the release has no variant",
                "see `skip` in [tool.xbuild.release], and `requires-python`",
            ),
        });
    }
    Ok(wheels
        .into_iter()
        .map(|(_, cells)| outline_of(cells, request))
        .collect())
}

/// Refuses two patch releases of one torch, whose variants and wheels would have one name.
fn check_torches_differ(cell: &Settled, others: &[Settled]) -> Result<()> {
    let Some(torch) = &cell.choices.torch else {
        return Ok(());
    };
    let mut others = others.iter().filter_map(|it| it.choices.torch.as_ref());
    match others.find(|it| it.release == torch.release && *it != torch) {
        Some(other) => Err(usage(
            format!("torch {other} and {torch} would give the same wheel"),
            format!("keep one: it serves every torch {}", torch.release),
        )),
        None => Ok(()),
    }
}

/// The variant that `cells` share. It is named after the cell that the grid will keep.
fn outline_of(mut cells: Vec<Settled>, request: &Request) -> Outline {
    cells.sort_by_key(|it| {
        (
            it.abi.version,
            Reverse(it.choices.torch.as_ref().map(|it| it.release)),
        )
    });
    let parts = VariantParts {
        debug: request.features.debug,
        ..cells[0].choices.name_parts()
    };
    Outline {
        name: parts.name(&cells[0].abi, &Gpu::label_of(cells[0].gpu)),
        cells: cells
            .into_iter()
            .map(|it| (it.python, it.choices))
            .collect(),
    }
}

enum Verdict {
    Built(Settled),
    /// The manifest does not want it.
    Skipped,
    /// Its torch and its toolkit do not go together, for this reason.
    LeftOut(String),
}

impl Outliner<'_> {
    /// Each cell with its value of `--python`. Pythons are looked for only if one is not a version.
    fn cells(&self) -> Result<Vec<(String, PythonAbi, CellChoices)>> {
        let axes = &self.request.axes;
        let versions = unique(&axes.pythons)
            .into_iter()
            .map(|it| Some((it.clone(), PythonAbi::from_request(it)?)));
        if let Some(versions) = Option::<Vec<_>>::from_iter(versions).filter(|it| !it.is_empty()) {
            let of_python = |(python, abi): (String, PythonAbi)| {
                axes.choices()
                    .into_iter()
                    .map(move |choices| (python.clone(), abi.clone(), choices))
            };
            return Ok(versions.into_iter().flat_map(of_python).collect());
        }

        let mut pythons = axes.find_pythons(&self.context.toolbox)?;
        if axes.takes_all_pythons() {
            pythons.retain(|it| {
                check_requires_python(self.manifest, it).is_ok() && it.require_headers().is_ok()
            });
        }
        let cells = axes
            .cells_of(&pythons)
            .into_iter()
            .map(|Cell { python, choices }| {
                (
                    python.interpreter.executable.display().to_string(),
                    python.abi.clone(),
                    choices,
                )
            });
        Ok(cells.collect())
    }

    fn settle(
        &self,
        python: String,
        abi: PythonAbi,
        choices: CellChoices,
        skip: Option<&Located>,
    ) -> Result<Verdict> {
        let mut cell = Settled {
            python,
            abi,
            choices,
            gpu: None,
        };
        // `skip` may be there because this torch does not exist for this Python or processor.
        if cell.choices.torch.is_some()
            && skip.is_some_and(|it| self.is_skipped_with_any_gpu(&cell, it))
        {
            return Ok(Verdict::Skipped);
        }
        if let Some(torch) = cell
            .choices
            .torch
            .as_ref()
            .filter(|_| cell.choices.gpu != GpuChoice::Off)
        {
            let toolbox = &self.context.toolbox;
            let own = toolbox
                .without_fetching()
                .pythons(std::slice::from_ref(&cell.python));
            let python = own.or_else(|_| toolbox.pythons(&[]))?.remove(0);
            let of_torch = toolbox.gpu_of_torch(&python, &cell.abi, cell.arch(), torch)?;
            match torch::pair(&cell.choices.gpu, torch, of_torch, || {
                torch::has_cuda_parts(self.manifest)
            }) {
                Pairing::Built(choice) => cell.choices.gpu = choice,
                Pairing::LeftOut(reason) => return Ok(Verdict::LeftOut(reason)),
            }
        }

        cell.gpu = match stated_gpu(&cell.choices.gpu) {
            Some(gpu) => gpu,
            None => {
                let python = self
                    .context
                    .toolbox
                    .pythons(std::slice::from_ref(&cell.python))?
                    .remove(0);
                let whole = Cell {
                    python,
                    choices: cell.choices.clone(),
                };
                match choose_target(
                    self.context,
                    self.request,
                    self.manifest,
                    self.files,
                    &whole,
                )? {
                    CellOutcome::Target(chosen) => chosen.target.gpu,
                    CellOutcome::LeftOut(reason) => return Ok(Verdict::LeftOut(reason)),
                }
            }
        };
        match skip {
            Some(skip) if self.holds(skip, &cell, cell.gpu)? => Ok(Verdict::Skipped),
            _ => Ok(Verdict::Built(cell)),
        }
    }

    /// Refuses a cell that the project's own requirements rule out, as its build would.
    fn check_requirements(&self, cell: &Settled) -> Result<()> {
        let remedy = "take it out of the grid, or widen the requirement";
        let (major, minor) = cell.abi.version;
        if let Some(wanted) = self.manifest.requires_python() {
            let range = parse_specifiers(wanted)?;
            let is_in_range =
                |patch| range.contains(&Version::new([major, minor, patch].map(u64::from)));
            if !(0..100).any(is_in_range) {
                return Err(usage(
                    format!(
                        "the project requires Python {wanted}, and the grid has {major}.{minor}"
                    ),
                    remedy,
                ));
            }
        }
        let Some(torch) = &cell.choices.torch else {
            return Ok(());
        };
        match self
            .manifest
            .torch_requirements()
            .iter()
            .find(|it| !torch.may_meet(it))
        {
            Some(unmet) => Err(usage(
                format!("the project requires `{unmet}`, and the grid has torch {torch}"),
                remedy,
            )),
            None => Ok(()),
        }
    }

    /// Whether `skip` holds whichever GPU the cell's torch turns out to have.
    fn is_skipped_with_any_gpu(&self, cell: &Settled, skip: &Located) -> bool {
        // No toolkit, and one each that is older and newer than any.
        let gpus = match stated_gpu(&cell.choices.gpu) {
            Some(gpu) => vec![gpu],
            None => vec![None, Some(Gpu::Cuda(0, 0)), Some(Gpu::Cuda(99, 9))],
        };
        gpus.into_iter()
            .all(|gpu| self.holds(skip, cell, gpu).unwrap_or(false))
    }

    fn holds(&self, condition: &Located, cell: &Settled, gpu: Option<Gpu>) -> Result<bool> {
        self.with_facts(cell, gpu, |facts| {
            self.manifest
                .holds_for_cell(condition, facts, gpu.is_some())
        })
    }

    fn wheel_key(&self, cell: &Settled) -> Result<WheelKey> {
        let has_cuda = cell.gpu.is_some();
        let (is_abi3, stable_abi) = self.with_facts(cell, cell.gpu, |facts| {
            (
                self.manifest.is_abi3_for_cell(&cell.abi, facts, has_cuda),
                self.manifest.torch_stable_abi(facts, has_cuda),
            )
        });
        let stable_abi = stable_abi?;
        let torch = cell.choices.torch.as_ref().map(|it| it.release);
        Ok(WheelKey {
            python: (!is_abi3).then(|| cell.abi.clone()),
            torch: torch.filter(|release| stable_abi.is_none_or(|oldest| *release < oldest)),
            gpu: cell.gpu,
            arch: cell.choices.arch,
            environment: cell.choices.environment,
        })
    }

    fn with_facts<T>(&self, cell: &Settled, gpu: Option<Gpu>, read: impl FnOnce(&Facts) -> T) -> T {
        let (major, minor) = cell.abi.version;
        read(&Facts {
            env: self.context.env,
            python: &PythonFacts {
                version: format!("{major}.{minor}"),
                major,
                minor,
                ..PythonFacts::default()
            },
            platform: &PlatformFacts {
                os: this_machine().os.name().to_owned(),
                arch: cell.arch().to_string(),
            },
            editable: false,
            files: self.files,
            dependencies: &AxisVersions {
                cuda: gpu.map(|Gpu::Cuda(major, minor)| format!("{major}.{minor}")),
                torch: cell.choices.torch.as_ref().map(ToString::to_string),
            },
        })
    }
}

impl Settled {
    fn arch(&self) -> Arch {
        self.choices.arch.unwrap_or(Arch::HOST)
    }
}

/// The GPU of a choice that spells it out. `None` if that takes looking for a toolkit.
fn stated_gpu(choice: &GpuChoice) -> Option<Option<Gpu>> {
    match choice {
        GpuChoice::Off => Some(None),
        GpuChoice::Cuda(request @ CudaRequest::Version(..)) => {
            let (major, minor) = request.version()?;
            Some(Some(Gpu::Cuda(major, minor?)))
        }
        _ => None,
    }
}

/// All that `deps` has before there are any tools.
struct AxisVersions {
    cuda: Option<String>,
    torch: Option<String>,
}

impl DependencyLookup for AxisVersions {
    fn wheel_archs(&self, _: &[Located]) -> Result<WheelArchs> {
        Err(usage(
            "`deps.cuda.archs` depends on the toolkit, and is not known before the grid is",
            "read `deps.cuda.version`",
        ))
    }

    fn describe(&self, name: &str) -> Result<DependencyFacts> {
        let version = match name {
            "cuda" => self
                .cuda
                .clone()
                .ok_or_else(|| usage("CUDA is off", "write `cuda and ...`"))?,
            "torch" => self.torch.clone().ok_or_else(|| {
                usage(
                    "the grid has no torch",
                    "list `torch` in [tool.xbuild.release]",
                )
            })?,
            _ => {
                return Err(anyhow!(
                    "only `deps.cuda` and `deps.torch` are known before the grid is"
                ));
            }
        };
        Ok(DependencyFacts {
            version: Some(version),
            ..DependencyFacts::default()
        })
    }

    fn describe_early(&self, name: &str, _: bool) -> Result<DependencyFacts> {
        self.describe(name)
    }

    fn why_missing(&self, name: &str) -> Result<Option<String>> {
        Err(not_before_the_grid(name))
    }

    fn why_no_program(&self, name: &str) -> Result<Option<String>> {
        Err(not_before_the_grid(name))
    }

    fn program(&self, name: &str, _: OutputIsAbout) -> Result<Invocation> {
        Err(not_before_the_grid(name))
    }
}

fn not_before_the_grid(name: &str) -> anyhow::Error {
    usage(
        format!("`{name}` is not looked for until the grid is known"),
        "a release has the same grid on every machine: go by `env`, `python` or `platform`",
    )
}
