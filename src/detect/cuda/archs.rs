//! Which GPU architectures a build targets.

use anyhow::Result;

use super::{ChosenArchs, Toolkit};
use crate::detect::{Detector, Origin};
use crate::spec::cuda_archs::{Arch, ArchError, ArchList, Spelling};
use crate::sys::error::{failure, usage};

impl Detector {
    /// The architectures from the first of these that names any: `--cuda-archs`, the variables, the
    /// manifest, and the toolkit's default.
    pub fn cuda_archs(
        &self,
        toolkit: &Toolkit,
        flag: Option<&str>,
        manifest: &[String],
    ) -> Result<ChosenArchs> {
        let chosen_by = |source: &str, text: &str, spelling| {
            Ok(ChosenArchs {
                list: self.parse_archs(toolkit, text, spelling, source)?,
                origin: Origin::new(source),
            })
        };

        if let Some(text) = flag {
            return chosen_by("--cuda-archs", text, Spelling::Torch);
        }
        for (variable, spelling) in [
            ("TORCH_CUDA_ARCH_LIST", Spelling::Torch),
            ("CUDAARCHS", Spelling::CMake),
        ] {
            if let Some(text) = self.env.get(variable)
                && !text.trim().is_empty()
            {
                return chosen_by(variable, text, spelling);
            }
        }
        let text = manifest.join(";");
        if !text.is_empty() {
            return chosen_by("tool.xbuild.cuda.archs", &text, Spelling::Torch);
        }
        default_archs(toolkit)
    }

    /// Reads a list of architectures that the toolkit has to build. `source` names it in errors.
    pub fn parse_archs(
        &self,
        toolkit: &Toolkit,
        text: &str,
        spelling: Spelling,
        source: &str,
    ) -> Result<ArchList> {
        ArchList::parse(text, spelling, toolkit.support(), || self.native_archs())
            .map_err(|error| explain(error, toolkit, spelling, source))
    }

    /// The architectures of this machine's GPUs, such as 90 for compute capability 9.0.
    fn native_archs(&self) -> Vec<u32> {
        self.gpus()
            .iter()
            .map(|gpu| gpu.compute_capability.pair())
            .map(|(major, minor)| major * 10 + minor)
            .collect()
    }
}

fn default_archs(toolkit: &Toolkit) -> Result<ChosenArchs> {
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

/// The message and remedy for a fault in the list that `source` gives.
fn explain(error: ArchError, toolkit: &Toolkit, spelling: Spelling, source: &str) -> anyhow::Error {
    let examples = match spelling {
        Spelling::Torch => "8.0, 9.0a, 12.0+PTX or Ampere",
        Spelling::CMake => "80-real, 90a or 120-virtual",
    };
    let how_to_write = format!("write entries such as {examples}, or native, all-major or all");
    match error {
        ArchError::Empty => usage(format!("{source} names no architecture"), how_to_write),
        ArchError::Unknown { entry, suggestion } => usage(
            format!("`{entry}` in {source} is not a GPU architecture"),
            suggestion.map_or(how_to_write, |meant| format!("write it as {meant}")),
        ),
        ArchError::Unsupported { entry } => usage(
            format!(
                "nvcc {} in {} cannot build `{entry}`, which {source} names",
                toolkit.version,
                toolkit.root.display()
            ),
            format!(
                "{}, or choose another toolkit with --cuda=VERSION. This one builds {}",
                if entry.ends_with('?') {
                    "name one that it has too".to_owned()
                } else {
                    format!("remove it, write `{entry}?` to have it only where the toolkit does")
                },
                supported_archs(toolkit, spelling)
            ),
        ),
        ArchError::NoGpu => failure(
            format!("{source} asks for `native`, but no GPU is visible"),
            "name the architectures, as in --cuda-archs '8.0;9.0+PTX'",
        ),
    }
}

/// The architectures that a toolkit builds, as a list for a message.
fn supported_archs(toolkit: &Toolkit, spelling: Spelling) -> String {
    let spell = |&number: &u32| match spelling {
        Spelling::Torch => Arch {
            number,
            variant: None,
        }
        .to_string(),
        Spelling::CMake => number.to_string(),
    };
    let names: Vec<_> = toolkit.archs.iter().map(spell).collect();
    names.join(", ")
}
