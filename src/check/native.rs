//! What the checks need to know of one file of native code.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use crate::binary::elf::Elf;
use crate::binary::{self, Format, SNIFF_LENGTH, archive, macho};
use crate::package::{MemberContent, Members};
use crate::target::{Arch, Libc, Os, Platform};

pub struct NativeFile<'a> {
    /// Its path in the wheel.
    pub member: &'a str,
    pub path: &'a Path,
    pub format: Format,
    /// `None` for a file that no system with wheels would load or link, such as a GPU's code, and for
    /// a universal binary.
    pub built_for: Option<BuiltFor>,
    /// The functions that it exports to initialise Python modules, such as `PyInit_demo`.
    pub init_functions: Vec<String>,
}

/// As much of a platform as a binary shows.
#[derive(Clone, Copy)]
pub struct BuiltFor {
    pub os: Os,
    pub arch: Arch,
    /// `None` if it needs no C library.
    pub libc: Option<Libc>,
}

impl BuiltFor {
    pub fn runs_on(self, platform: Platform) -> bool {
        self.os == platform.os
            && self.arch == platform.arch
            && (self.libc.is_none() || self.libc == platform.libc)
    }

    pub fn platform(self) -> Platform {
        Platform {
            os: self.os,
            arch: self.arch,
            libc: self.libc,
        }
    }
}

impl<'a> NativeFile<'a> {
    /// The members that hold native code, whatever their names.
    pub fn among(members: &'a Members) -> Result<Vec<Self>> {
        let mut files = Vec::new();
        // Opening every Python file would be most of the cost of an unchanged wheel.
        for member in members
            .iter()
            .filter(|member| !member.path.ends_with(".py"))
        {
            if let MemberContent::File { path, .. } = &member.content {
                files.extend(Self::read(&member.path, path)?);
            }
        }
        Ok(files)
    }

    /// `None` if the file is not native code.
    pub fn read(member: &'a str, path: &'a Path) -> Result<Option<Self>> {
        let file = fs_err::File::open(path)?;
        let mut start = Vec::new();
        (&file).take(SNIFF_LENGTH as u64).read_to_end(&mut start)?;
        let Some(format) = binary::sniff(&start) else {
            return Ok(None);
        };
        let init_functions = match format {
            Format::Elf | Format::MachO => binary::exported_symbols(&file, is_init_function)
                .with_context(|| format!("cannot read {}", path.display()))?,
            Format::Universal | Format::Archive => Vec::new(),
        };
        let built_for = match format {
            Format::Elf => elf_built_for(&file),
            Format::MachO => macho::architecture(&start)
                .and_then(Arch::parse)
                .map(|arch| BuiltFor {
                    os: Os::Macos,
                    arch,
                    libc: None,
                }),
            Format::Archive => archive_built_for(&file),
            Format::Universal => None,
        };
        Ok(Some(Self {
            member,
            path,
            format,
            built_for,
            init_functions,
        }))
    }

    /// `abi3` or `cpython-312-x86_64-linux-gnu`, if the file's name has such a part.
    pub fn module_tag(&self) -> Option<&'a str> {
        let file_name = self.member.rsplit('/').next()?;
        let (_, tag) = file_name.strip_suffix(".so")?.rsplit_once('.')?;
        (tag == "abi3" || tag.starts_with("cpython-")).then_some(tag)
    }

    pub fn is_extension_module(&self) -> bool {
        self.module_tag().is_some() || !self.init_functions.is_empty()
    }
}

pub fn is_init_function(name: &str) -> bool {
    (name.starts_with("PyInit") && name.contains('_')) || name.starts_with("PyModExport")
}

fn elf_built_for(file: &fs_err::File) -> Option<BuiltFor> {
    let elf = Elf::parse(file).ok().filter(Elf::is_loadable)?;
    let arch = Arch::parse(elf.target.architecture()?)?;
    let linking = elf.linking().ok()?;
    let libc = linking
        .interpreter
        .iter()
        .chain(&linking.needed)
        .find_map(|name| Libc::of_library(name));
    Some(BuiltFor {
        os: Os::Linux,
        arch,
        libc,
    })
}

fn archive_built_for(file: &fs_err::File) -> Option<BuiltFor> {
    let arch = Arch::parse(archive::platform_of_objects(file)?.architecture()?)?;
    Some(BuiltFor {
        os: Os::Linux,
        arch,
        libc: None,
    })
}
