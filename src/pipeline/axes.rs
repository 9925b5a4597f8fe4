//! The axes of the grid, and the cells that they span.
//!
//! A new axis is a field of `Axes`, a field of `Cell` and a loop in `Axes::cells`.

use std::sync::Arc;

use anyhow::Result;

use crate::detect::{CudaRequest, Python};
use crate::fetch::Toolbox;
use crate::sys::lists::unique;
use crate::target::{Arch, Gpu, Manylinux, VariantParts};

/// The flags that say what wheels are for. An empty list stands for the flag's default.
#[derive(Debug, Clone, Default)]
pub struct Axes {
    pub pythons: Vec<String>,
    pub archs: Vec<Arch>,
    pub cuda: Vec<CudaRequest>,
    pub cpu: bool,
    pub manylinux: Option<Manylinux>,
}

/// One value of each axis: a request for a target, which `choose` settles.
#[derive(Clone)]
pub struct Cell<'a> {
    /// A Python that runs on this machine. It gives the version in a cross build too.
    pub python: Arc<Python>,
    /// `None` without `--arch`.
    pub arch: Option<Arch>,
    pub gpu: GpuChoice<'a>,
    pub manylinux: Option<Manylinux>,
}

/// What the flags say of the GPU for one cell.
#[derive(Clone, Copy)]
pub enum GpuChoice<'a> {
    /// The manifest's features decide.
    Unspecified,
    Off,
    Cuda(&'a CudaRequest),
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
        if self.has_foreign_arch() {
            toolbox.interpreters_for_cross_build(&self.pythons)
        } else {
            toolbox.detector().pythons(&self.pythons)
        }
    }

    pub fn arch_choices(&self) -> Vec<Option<Arch>> {
        if self.archs.is_empty() {
            vec![None]
        } else {
            unique(self.archs.iter().copied().map(Some))
        }
    }

    pub fn gpu_choices(&self) -> Vec<GpuChoice<'_>> {
        let mut choices: Vec<_> = self.cuda.iter().map(GpuChoice::Cuda).collect();
        if self.cpu {
            choices.insert(0, GpuChoice::Off);
        }
        if choices.is_empty() {
            choices.push(GpuChoice::Unspecified);
        }
        choices
    }

    /// Every combination, in the order in which wheels are listed.
    pub fn cells(&self, toolbox: &Toolbox) -> Result<Vec<Cell<'_>>> {
        let mut cells = Vec::new();
        for python in self.find_pythons(toolbox)? {
            for arch in self.arch_choices() {
                for gpu in self.gpu_choices() {
                    cells.push(Cell {
                        python: python.clone(),
                        arch,
                        gpu,
                        manylinux: self.manylinux,
                    });
                }
            }
        }
        Ok(cells)
    }
}

impl Cell<'_> {
    /// What messages call a cell that did not become a variant, such as `cp312-cu12`.
    pub fn name(&self) -> String {
        let gpu = match self.gpu {
            GpuChoice::Unspecified => "default".to_owned(),
            GpuChoice::Off => Gpu::NONE_LABEL.to_owned(),
            GpuChoice::Cuda(CudaRequest::Any) => "cuda".to_owned(),
            GpuChoice::Cuda(CudaRequest::Version(major, minor)) => Gpu::cuda_label(*major, *minor),
            GpuChoice::Cuda(CudaRequest::Path(path)) => format!("cuda={}", path.display()),
        };
        let parts = VariantParts {
            arch: self.arch,
            ..VariantParts::default()
        };
        parts.name(&self.python.abi, &gpu)
    }
}
