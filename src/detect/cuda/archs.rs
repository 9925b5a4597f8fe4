//! Which architectures a build targets.

use anyhow::Result;

use super::{ChosenArchs, Toolkit};
use crate::detect::{Detector, Origin};
use crate::spec::cuda_archs::{Arch, ArchError, ArchList, Spelling};
use crate::sys::error::{failure, usage};

impl Detector {
    /// The flag, else the variables, else the manifest's list unless it is empty, else the default.
    pub fn cuda_archs(
        &self,
        toolkit: &Toolkit,
        flag: Option<&str>,
        manifest: &[String],
    ) -> Result<ChosenArchs> {
        let variable = |name| self.env.get(name).filter(|text| !text.trim().is_empty());
        let manifest = manifest.join(";");
        let sources = [
            ("--cuda-archs", flag, Spelling::Torch),
            (
                "TORCH_CUDA_ARCH_LIST",
                variable("TORCH_CUDA_ARCH_LIST"),
                Spelling::Torch,
            ),
            ("CUDAARCHS", variable("CUDAARCHS"), Spelling::CMake),
            (
                "tool.xbuild.cuda.archs",
                Some(manifest.as_str()).filter(|text| !text.is_empty()),
                Spelling::Torch,
            ),
        ];
        if let Some((source, Some(text), spelling)) =
            sources.into_iter().find(|(_, text, _)| text.is_some())
        {
            return Ok(ChosenArchs {
                list: self.parse_archs(toolkit, text, spelling, source)?,
                origin: Origin::new(source),
            });
        }
        let list = ArchList::default_for(toolkit.support()).map_err(|_| {
            usage(
                format!("CUDA {} has no default architectures", toolkit.version),
                "name some with --cuda-archs",
            )
        })?;
        Ok(ChosenArchs {
            list,
            origin: Origin::new("the default for this toolkit"),
        })
    }

    /// `source` names the list in errors.
    pub fn parse_archs(
        &self,
        toolkit: &Toolkit,
        text: &str,
        spelling: Spelling,
        source: &str,
    ) -> Result<ArchList> {
        let gpus = || {
            let capabilities = self
                .gpus()
                .into_iter()
                .map(|gpu| gpu.compute_capability.pair());
            capabilities
                .map(|(major, minor)| major * 10 + minor)
                .collect()
        };
        let spell = |number: &u32| match spelling {
            Spelling::Torch => Arch {
                number: *number,
                variant: None,
            }
            .to_string(),
            Spelling::CMake => number.to_string(),
        };
        let example = match spelling {
            Spelling::Torch => {
                "write entries such as 8.0, 9.0a, 12.0+PTX or Ampere, or native, all-major or all"
            }
            Spelling::CMake => {
                "write entries such as 80-real, 90a or 120-virtual, or native, all-major or all"
            }
        };
        ArchList::parse(text, spelling, toolkit.support(), gpus).map_err(|error| match error {
            ArchError::Empty => usage(format!("{source} names no architecture"), example),
            ArchError::Unknown { entry, suggestion } => usage(
                format!("`{entry}` in {source} is not a GPU architecture"),
                suggestion.map_or_else(
                    || example.to_owned(),
                    |meant| format!("write it as {meant}"),
                ),
            ),
            ArchError::Unsupported { entry } => usage(
                format!(
                    "nvcc {} in {} cannot build `{entry}`, which {source} names",
                    toolkit.version,
                    toolkit.root.display()
                ),
                format!(
                    "remove it, or choose another toolkit with --cuda=VERSION. This one builds {}",
                    toolkit
                        .archs
                        .iter()
                        .map(spell)
                        .collect::<Vec<_>>()
                        .join(", ")
                ),
            ),
            ArchError::NoGpu => failure(
                format!("{source} asks for `native`, but no GPU is visible"),
                "name the architectures, as in --cuda-archs '8.0;9.0+PTX'",
            ),
        })
    }
}
