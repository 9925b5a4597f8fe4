//! The axes of the grid, and the cells that they span.
//!
//! A new axis is a field of `Axes`, a field of `CellChoices` and a loop in `Axes::choices`.

use std::hash::Hash;
use std::sync::Arc;

use anyhow::Result;

use crate::detect::{CudaRequest, Python, TorchRequest};
use crate::fetch::Toolbox;
use crate::sys::lists::unique;
use crate::target::{Arch, Gpu, Manylinux, PythonAbi, VariantParts};

/// The flags that say what wheels are for. An empty list stands for the flag's default.
#[derive(Debug, Clone, Default)]
pub struct Axes {
    pub pythons: Vec<String>,
    pub archs: Vec<Arch>,
    pub cuda: Vec<CudaRequest>,
    pub cpu: bool,
    pub torch: Vec<TorchRequest>,
    pub manylinux: Option<Manylinux>,
    /// The part of the grid to build, each cell with its value of `--python`. `None` is all of it.
    pub selected: Option<Vec<(String, CellChoices)>>,
}

/// One value of each axis: a request for a target, which `choose` settles.
#[derive(Clone)]
pub struct Cell {
    /// A Python that runs on this machine. It gives the version in a cross build too.
    pub python: Arc<Python>,
    pub choices: CellChoices,
}

/// The values of a cell besides its Python.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CellChoices {
    /// `None` without `--arch`.
    pub arch: Option<Arch>,
    pub gpu: GpuChoice,
    pub torch: Option<TorchRequest>,
    pub manylinux: Option<Manylinux>,
    /// As in [`VariantParts`].
    pub environment: Option<usize>,
}

/// What the flags say of the GPU for one cell.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum GpuChoice {
    /// The cell's torch decides, or else the manifest's features.
    #[default]
    Unspecified,
    Off,
    Cuda(CudaRequest),
}

impl Axes {
    /// Whether `--python all` was given, under which a Python that does not suit is left out.
    pub fn takes_all_pythons(&self) -> bool {
        self.pythons.iter().any(|name| name == "all")
    }

    /// Whether `--arch` names a processor other than this machine's.
    pub fn has_foreign_arch(&self) -> bool {
        self.archs.iter().any(|arch| *arch != Arch::HOST)
    }

    pub fn find_pythons(&self, toolbox: &Toolbox) -> Result<Vec<Arc<Python>>> {
        toolbox.pythons(&self.pythons)
    }

    pub fn arch_choices(&self) -> Vec<Option<Arch>> {
        or_default(&self.archs)
    }

    pub fn gpu_choices(&self) -> Vec<GpuChoice> {
        let mut choices: Vec<_> = self.cuda.iter().cloned().map(GpuChoice::Cuda).collect();
        if self.cpu {
            choices.insert(0, GpuChoice::Off);
        }
        if choices.is_empty() {
            choices.push(GpuChoice::Unspecified);
        }
        choices
    }

    /// Every combination for one Python, in the order in which wheels are listed.
    pub fn choices(&self) -> Vec<CellChoices> {
        let mut all = Vec::new();
        for arch in self.arch_choices() {
            for gpu in self.gpu_choices() {
                for torch in or_default(&self.torch) {
                    all.push(CellChoices {
                        arch,
                        gpu: gpu.clone(),
                        torch,
                        manylinux: self.manylinux,
                        environment: None,
                    });
                }
            }
        }
        all
    }

    pub fn cells(&self, toolbox: &Toolbox) -> Result<Vec<Cell>> {
        let Some(selected) = &self.selected else {
            return Ok(self.cells_of(&self.find_pythons(toolbox)?));
        };
        let cell = |(request, choices): &(String, CellChoices)| {
            Ok(Cell {
                python: toolbox.pythons(std::slice::from_ref(request))?.remove(0),
                choices: choices.clone(),
            })
        };
        selected.iter().map(cell).collect()
    }

    /// The cells of these Pythons. Of several environments of one Python, each torch of the grid goes
    /// to the one that has it, or else to the first.
    pub fn cells_of(&self, pythons: &[Arc<Python>]) -> Vec<Cell> {
        let mut cells = Vec::new();
        for python in pythons {
            let environments = Vec::from_iter(pythons.iter().filter(|it| it.abi == python.abi));
            let position = environments.iter().position(|it| Arc::ptr_eq(it, python));
            for mut choices in self.choices() {
                if let Some(torch) = &choices.torch {
                    let has_it = |it: &&Arc<Python>| {
                        it.site_dirs
                            .installed_version("torch")
                            .is_some_and(|it| torch.accepts(&it))
                    };
                    if position != environments.iter().position(has_it).or(Some(0)) {
                        continue;
                    }
                } else {
                    choices.environment = position.filter(|it| *it > 0).map(|it| it + 1);
                }
                cells.push(Cell {
                    python: python.clone(),
                    choices,
                });
            }
        }
        cells
    }
}

/// Each value once, or the one `None` that stands for a flag that was not given.
fn or_default<T: Clone + Eq + Hash>(values: &[T]) -> Vec<Option<T>> {
    if values.is_empty() {
        vec![None]
    } else {
        unique(values.iter().cloned().map(Some))
    }
}

impl CellChoices {
    /// The parts that the cell gives its variant's name.
    pub fn name_parts(&self) -> VariantParts {
        VariantParts {
            torch: self.torch.as_ref().map(|it| it.release),
            environment: self.environment,
            manylinux: self.manylinux,
            arch: self.arch,
            ..VariantParts::default()
        }
    }

    /// What messages call a cell that did not become a variant, such as `cp312-cu12`.
    pub fn name(&self, python: &PythonAbi) -> String {
        let gpu = match &self.gpu {
            GpuChoice::Unspecified => "default".to_owned(),
            GpuChoice::Off => Gpu::NONE_LABEL.to_owned(),
            GpuChoice::Cuda(CudaRequest::Any) => "cuda".to_owned(),
            GpuChoice::Cuda(CudaRequest::Version(major, minor)) => Gpu::cuda_label(*major, *minor),
            GpuChoice::Cuda(CudaRequest::Path(path)) => format!("cuda={}", path.display()),
        };
        let parts = VariantParts {
            manylinux: None,
            ..self.name_parts()
        };
        parts.name(python, &gpu)
    }
}

impl Cell {
    pub fn name(&self) -> String {
        self.choices.name(&self.python.abi)
    }
}
