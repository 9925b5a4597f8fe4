//! Whether a wheel's binaries and requirements agree on which releases of torch it serves.

use anyhow::Result;
use serde_json::{Value, json};

use crate::binary::demangle::demangle;
use crate::binary::elf::Elf;
use crate::package::{MemberContent, Wheel};
use crate::pipeline::{Grid, LoadCheck, Variant};
use crate::spec::requirement::Requirement;
use crate::sys::error::failure;
use crate::sys::lists::abbreviate;
use crate::target::MinorRelease;

/// The namespaces of torch's C++ code, as mangled names spell them.
const NAMESPACES: [&str; 4] = ["2at", "3c10", "5torch", "6caffe2"];
/// What may stand before the namespace in a mangled name: a function or variable, a constant method,
/// and the tables and guards of types.
const MANGLED_STARTS: [&str; 7] = ["_ZN", "_ZNK", "_ZNR", "_ZTIN", "_ZTVN", "_ZTHN", "_ZGVN"];
const MOST_SHOWN: usize = 5;

/// The symbols of torch's C++ ABI that one member imports.
struct UnstableImports<'a> {
    member: &'a str,
    symbols: Vec<String>,
}

impl Grid<'_> {
    /// Fails for a stable-ABI wheel that is none, and warns of one that installers would pair with a
    /// torch in which it cannot load.
    pub(in crate::pipeline) fn check_against_torch(
        &self,
        variant: &Variant,
        wheel: &Wheel,
    ) -> Result<()> {
        let Some(torch) = variant.target.torch().filter(|_| !self.request.editable) else {
            return Ok(());
        };
        let Some(MinorRelease(major, minor)) =
            torch.stable_abi.or(MinorRelease::of(&torch.version))
        else {
            return Ok(());
        };
        let unstable = first_unstable_imports(wheel)?;
        let requirements = requirements_on_torch(wheel)?;
        let admits = |version: String| requirements.iter().all(|it| it.accepts(&version));
        let admits_older = minor > 0 && admits(format!("{major}.{}.0", minor - 1));

        let warning = match (torch.stable_abi, unstable) {
            (Some(oldest), Some(imports)) if self.request.load_check != LoadCheck::Skip => {
                return Err(not_stable(&imports, oldest));
            }
            (Some(oldest), _) if admits_older && !self.request.metadata_only => format!(
                "the wheel loads in torch {oldest} and later, and does not say so; \
                 add \"torch>={oldest}\" to its dependencies"
            ),
            (Some(oldest), _) if !admits(format!("{major}.99")) && !self.request.metadata_only => {
                format!(
                    "the wheel loads in torch {oldest} and later, and its dependencies refuse later ones; \
 require \"torch>={oldest}\" in place of the pin"
                )
            }
            (None, Some(imports)) if admits_older || admits(format!("{major}.{}.0", minor + 1)) => {
                let remedy = match variant.settings.own_backend {
                    Some(_) => format!("require `torch=={major}.{minor}.*` in the project"),
                    None => "add \"torch=={{ deps.torch.major }}.{{ deps.torch.minor }}.*\" to \
                             `dependencies` in [tool.xbuild.metadata]"
                        .to_owned(),
                };
                format!(
                    "{} loads only in torch {major}.{minor}, and the wheel does not pin that; {remedy}",
                    imports.member
                )
            }
            _ => return Ok(()),
        };
        self.context.progress.warn(&warning);
        Ok(())
    }
}

/// The field `torch` of `xbuild.json`, for a variant that has been built against torch.
pub fn torch_record(variant: &Variant) -> Option<Value> {
    let torch = variant.target.torch()?;
    let is_used =
        variant.settings.own_backend.is_some() || variant.choices.rows.contains_key("torch");
    is_used.then(|| json!({ "version": torch.version, "cuda": variant.torch_cuda, "stable_abi": torch.stable_abi }))
}

fn first_unstable_imports(wheel: &Wheel) -> Result<Option<UnstableImports<'_>>> {
    for member in wheel.members.iter().filter(|it| it.path.contains(".so")) {
        let MemberContent::File { path, .. } = &member.content else {
            continue;
        };
        let file = fs_err::File::open(path)?;
        let imports = Elf::parse(&file)
            .and_then(|elf| elf.imports())
            .unwrap_or_default();
        let names = imports
            .into_iter()
            .filter(|it| !it.is_weak)
            .map(|it| it.name);
        let symbols = Vec::from_iter(names.filter(|name| is_of_cxx_abi(name)));
        if !symbols.is_empty() {
            return Ok(Some(UnstableImports {
                member: &member.path,
                symbols,
            }));
        }
    }
    Ok(None)
}

fn is_of_cxx_abi(symbol: &str) -> bool {
    let mut rests = MANGLED_STARTS
        .iter()
        .filter_map(|start| symbol.strip_prefix(start));
    // libtorch_python also has functions outside any namespace.
    rests.any(|rest| NAMESPACES.iter().any(|it| rest.starts_with(it)))
        || symbol.contains("THPVariable")
}

/// The wheel's requirements on torch, without those of its extras.
fn requirements_on_torch(wheel: &Wheel) -> Result<Vec<Requirement>> {
    let texts = wheel.headers("METADATA")?.get_all("Requires-Dist");
    let requirements = texts.iter().flat_map(|text| Requirement::parse(text));
    let is_of_extra = |it: &Requirement| it.marker.as_ref().is_some_and(|it| it.contains("extra"));
    Ok(requirements
        .filter(|it| it.name.normalized() == "torch" && !is_of_extra(it))
        .collect())
}

fn not_stable(imports: &UnstableImports, oldest: MinorRelease) -> anyhow::Error {
    let mut names = Vec::from_iter(imports.symbols.iter().map(|it| demangle(it)));
    names.sort();
    failure(
        format!(
            "{} is to load in every torch from {oldest} on, and uses what is not in the stable ABI:\n  {}",
            imports.member,
            abbreviate(&names, MOST_SHOWN, "\n  ")
        ),
        "include only torch/csrc/stable and torch/headeronly, or remove `stable-abi` from [tool.xbuild.torch]",
    )
}
