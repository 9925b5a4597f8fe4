//! The GPU code that nvcc is asked to generate for one source.

use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::flags::{UserFlags, take_options};
use crate::manifest::{BuildTarget, Located, SourceFile};
use crate::plan::{Planner, unique};
use crate::spec::cuda_archs::ArchList;
use crate::sys::error::usage;

const GENCODE: &[&str] = &["-gencode", "--generate-code"];
const ARCH: &[&str] = &["-arch", "--gpu-architecture"];
const CODE: &[&str] = &["-code", "--gpu-code"];

/// The values of `-arch` that stand for a list, and mean the same in `archs`.
const NAMED_LISTS: [&str; 3] = ["native", "all", "all-major"];

/// The options among some flags that choose architectures, by their values.
#[derive(Default)]
pub struct ArchOptions {
    gencode: Vec<String>,
    arch: Option<String>,
    code: Vec<String>,
}

impl ArchOptions {
    /// Takes these options out of `flags`.
    pub fn take_from(flags: &mut Vec<String>) -> Self {
        Self {
            gencode: take_options(flags, GENCODE),
            arch: take_options(flags, ARCH).pop(),
            code: take_options(flags, CODE),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.gencode.is_empty() && self.arch.is_none() && self.code.is_empty()
    }

    fn gencodes(&self, planner: &Planner) -> Result<Vec<Gencode>> {
        let mut gencodes = Vec::new();
        for value in &self.gencode {
            gencodes.push(Gencode::parse(value).ok_or_else(|| unreadable("-gencode", value))?);
        }
        let code = self.code.join(",");
        match self.arch.as_deref() {
            Some(name) if NAMED_LISTS.contains(&name) => {
                let list = planner
                    .inputs
                    .toolchain
                    .cuda_archs(&[Located::from(name)])?;
                gencodes.extend(Gencode::of_list(&list));
            }
            Some(arch) => {
                let gencode = Gencode::of_arch(arch, &code);
                gencodes.push(gencode.ok_or_else(|| unreadable("-arch", arch))?);
            }
            None if code.is_empty() => {}
            None => return Err(unreadable("-code", &code)),
        }
        Ok(gencodes)
    }
}

fn unreadable(option: &str, value: &str) -> anyhow::Error {
    usage(
        format!("nvcc's flag `{option} {value}` does not say which architecture to compile for"),
        "remove it, and name the architectures in `archs`, such as [\"8.0\", \"9.0a\"]",
    )
}

/// One `-gencode` option. Architectures are named as after `sm_`, such as `90a`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Gencode {
    /// The virtual architecture that the source is compiled for.
    arch: String,
    /// The architectures that get machine code.
    pub machine: Vec<String>,
    /// The PTX is kept too.
    ptx: bool,
    /// The user asked for intermediate code, as `code=lto_90` does.
    pub lto: bool,
}

impl Gencode {
    /// What to generate for `source`. The nearest of these says: its `archs` or `only-archs`, its
    /// `nvccflags`, the build target's, and the wheel's list.
    /// The environment's flags only add to the wheel's list.
    pub fn for_source(
        planner: &Planner,
        build_target: &BuildTarget,
        source: &SourceFile,
        flags: &UserFlags,
    ) -> Result<Vec<Self>> {
        let toolchain = planner.inputs.toolchain;
        if let Some(kept) = &source.kept_archs {
            return Ok(Self::of_list(kept));
        }
        if !source.archs.is_empty() {
            return Ok(Self::of_list(&toolchain.cuda_archs(&source.archs)?));
        }
        if !flags.archs_in_manifest.is_empty() {
            let gencodes = flags.archs_in_manifest.gencodes(planner);
            return Ok(unique(gencodes.map_err(|it| build_target.place.blame(it))?));
        }
        let mut gencodes = Self::of_list(&toolchain.cuda_archs(&[])?);
        gencodes.extend(flags.archs_in_environment.gencodes(planner)?);
        Ok(unique(gencodes))
    }

    fn of_list(list: &ArchList) -> Vec<Self> {
        list.iter()
            .map(|(arch, code)| Self {
                arch: arch.nvcc_name(),
                machine: Vec::from_iter(code.machine.then(|| arch.nvcc_name())),
                ptx: code.ptx,
                lto: false,
            })
            .collect()
    }

    /// Reads a value such as `arch=compute_80,code=[sm_80,compute_80]`.
    fn parse(value: &str) -> Option<Self> {
        let (before, after) = value.split_once("arch=")?;
        let (arch, after) = after.split_once(',').unwrap_or((after, ""));
        let code = [before, after].concat();
        Self::of_arch(arch, &code).filter(|_| code.contains("code="))
    }

    /// What `-arch=<arch> -code=<code>` asks for. With no `code`, `sm_80` keeps its PTX too.
    fn of_arch(arch: &str, code: &str) -> Option<Self> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(sm|compute|lto)_(\d+[a-z]?)\b").expect("the pattern is valid")
        });
        let mut gencode = Self {
            arch: NAME.captures(arch)?[2].to_owned(),
            machine: Vec::new(),
            ptx: code.is_empty(),
            lto: false,
        };
        for name in NAME.captures_iter(if code.is_empty() { arch } else { code }) {
            gencode.lto |= &name[1] == "lto";
            if &name[1] == "compute" {
                gencode.ptx = true;
            } else if !gencode.machine.iter().any(|known| *known == name[2]) {
                gencode.machine.push(name[2].to_owned());
            }
        }
        (gencode.ptx || !gencode.machine.is_empty()).then_some(gencode)
    }

    /// The flag that asks for the finished code.
    pub fn flag(&self) -> String {
        self.flag_for(self.machine.iter().map(|it| format!("sm_{it}")).collect())
    }

    /// The flag that asks for intermediate code, of which the device link makes the machine code.
    pub fn lto_flag(&self) -> String {
        self.flag_for(vec![format!("lto_{}", self.arch)])
    }

    fn flag_for(&self, mut outputs: Vec<String>) -> String {
        if self.ptx {
            outputs.push(format!("compute_{}", self.arch));
        }
        let code = match outputs.as_slice() {
            [only] => only.clone(),
            several => format!("[{}]", several.join(",")),
        };
        format!("-gencode=arch=compute_{},code={code}", self.arch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_outputs_is_read() {
        for value in [
            "arch=compute_80,code=[sm_86,compute_80]",
            "arch=compute_80,code=\"sm_86,compute_80\"",
            "code=[compute_80,sm_86],arch=compute_80",
        ] {
            let flag = Gencode::parse(value).unwrap().flag();
            assert_eq!(flag, "-gencode=arch=compute_80,code=[sm_86,compute_80]");
        }
        for value in ["", "sm_80", "arch=compute_80", "arch=compute_80,code=80"] {
            assert_eq!(Gencode::parse(value), None);
        }
    }
}
