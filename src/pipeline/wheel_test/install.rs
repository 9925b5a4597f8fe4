//! Installs a wheel as the specification says. No installer need be present, or able to run for the
//! wheel's processor.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::environment::Environment;
use super::scripts;
use crate::binary::elf::Elf;
use crate::binary::{self, Format};
use crate::check::CtypesModules;
use crate::detect::{entries, file_name};
use crate::package::{Member, Wheel, is_library_name};
use crate::spec::entry_points::is_dotted_identifier;
use crate::spec::record::{RecordRow, render_record};
use crate::sys::paths::normalize;
use crate::target::Arch;

/// What a wheel put into `site-packages`.
pub struct Installed {
    pub top_level: TopLevel,
    /// The files of each extension module that the environment's Python could load, by its name.
    pub extension_modules: BTreeMap<String, Vec<PathBuf>>,
}

/// The names that a wheel makes importable.
#[derive(Default)]
pub struct TopLevel {
    /// Modules, and packages that have an `__init__`.
    pub packages: BTreeSet<String>,
    /// Directories with no `__init__`, which other distributions may share.
    pub namespaces: BTreeSet<String>,
}

impl Environment<'_> {
    pub fn install(&self, wheel: &Wheel) -> Result<Installed> {
        let site = self.site_dir();
        let ctypes_modules = CtypesModules::of_wheel(wheel)?;
        let mut record = Vec::new();
        let mut extension_modules = BTreeMap::<_, Vec<_>>::new();
        for member in wheel.members.iter() {
            let relative = self.path_from_site(member, wheel);
            let path = normalize(&site.join(&relative));
            self.unpack(member, &path)?;
            record.push(RecordRow::new(
                &relative,
                member.content.digest()?,
                member.content.size(),
            ));

            if matches!(
                member.content.binary_format()?,
                None | Some(Format::Archive)
            ) {
                continue;
            }
            match self.module_name(&relative) {
                Some(_) if ctypes_modules.contains(&member.path) => {}
                Some(name) if self.is_loadable_module(&path, &name)? => {
                    extension_modules.entry(name).or_default().push(path);
                }
                _ if member.executable => self.emulate_if_foreign_program(&path)?,
                _ => {}
            }
        }

        let record_path = wheel.dist_info("RECORD");
        record.push(RecordRow::unhashed(&record_path));
        fs_err::write(site.join(record_path), render_record(record)?)?;
        if let Some(entry_points) = wheel.members.get(&wheel.dist_info("entry_points.txt")) {
            self.write_entry_point_scripts(&entry_points.read_text()?)?;
        }
        let mut top_level = TopLevel::of(&site);
        let at_top = extension_modules.keys().filter(|name| !name.contains('.'));
        top_level.packages.extend(at_top.cloned());
        Ok(Installed {
            top_level,
            extension_modules,
        })
    }

    /// Where a member is installed, relative to `site-packages`.
    fn path_from_site(&self, member: &Member, wheel: &Wheel) -> String {
        const PREFIX: &str = "../../..";
        let in_data_dir = member
            .path
            .strip_prefix(&format!("{}/", wheel.name().data_dir()));
        match in_data_dir.and_then(|path| path.split_once('/')) {
            None => member.path.clone(),
            Some(("scripts", rest)) => format!("{PREFIX}/bin/{rest}"),
            Some(("data", rest)) => format!("{PREFIX}/{rest}"),
            Some(("headers", rest)) => {
                let (python, project) = (self.versioned_name(), &wheel.name().name);
                format!("{PREFIX}/include/site/{python}/{project}/{rest}")
            }
            Some((_purelib_or_platlib, rest)) => rest.to_owned(),
        }
    }

    fn unpack(&self, member: &Member, path: &Path) -> Result<()> {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        let is_script = path.parent() == Some(&self.bin_dir());
        let mut content = member.content.open()?;
        if is_script && member.content.magic()?.starts_with(b"#!python") {
            let mut text = Vec::new();
            content.read_to_end(&mut text)?;
            return self.write_python_script(path, &text);
        }
        // A file is never written through a link, such as `bin/python`.
        io::copy(&mut content, &mut fs_err::File::create_new(path)?)?;
        let mode = if is_script { 0o755 } else { member.mode() };
        Ok(fs_err::set_permissions(
            path,
            PermissionsExt::from_mode(mode),
        )?)
    }

    /// The name under which the environment's Python would import a binary, if under any.
    fn module_name(&self, relative: &str) -> Option<String> {
        let suffixes = [
            &self.tester.python.ext_suffix,
            ".abi3.so",
            ".abi3t.so",
            ".so",
        ];
        let stem = suffixes
            .into_iter()
            .find_map(|suffix| relative.strip_suffix(suffix))?;
        let stem = stem.strip_suffix("/__init__").unwrap_or(stem);
        let name = stem.replace('/', ".");
        (!stem.contains('.') && is_dotted_identifier(&name)).then_some(name)
    }

    /// Whether a binary is a module for the target, rather than a plain library or a prebuilt file
    /// for some other machine.
    fn is_loadable_module(&self, path: &Path, module: &str) -> Result<bool> {
        if arch_of(path).is_some_and(|arch| arch != self.tester.target.platform.arch) {
            return Ok(false);
        }
        let last_part = module.rsplit('.').next().unwrap_or(module);
        let is_init_function = |symbol: &str| match symbol.split_once('_') {
            Some(("PyInit" | "PyModExport", name)) => name == last_part,
            // A name outside ASCII is exported in Punycode.
            Some(("PyInitU" | "PyModExportU", _)) => !last_part.is_ascii(),
            _ => false,
        };
        let file = fs_err::File::open(path)?;
        Ok(!binary::exported_symbols(&file, is_init_function)?.is_empty())
    }

    /// Puts a script that starts the emulator in the place of a program for the emulated processor.
    /// The program stays in its directory, where `$ORIGIN` leads to its libraries.
    fn emulate_if_foreign_program(&self, path: &Path) -> Result<()> {
        let Some(emulated) = &self.tester.emulated else {
            return Ok(());
        };
        let name = file_name(path);
        if is_library_name(name) || arch_of(path) != Some(self.tester.target.platform.arch) {
            return Ok(());
        }
        let program = path.with_file_name(format!(".{name}.emulated"));
        fs_err::rename(path, &program)?;
        scripts::write_emulating(path, &program, emulated)
    }
}

impl TopLevel {
    /// The packages and Python modules in `site`. A binary's name does not show that it is a module.
    fn of(site: &Path) -> Self {
        let mut found = Self::default();
        for path in entries(site) {
            let name = file_name(&path);
            if !path.is_dir() {
                let module = module_of_file(name).filter(|_| !is_library_name(name));
                found.packages.extend(module.map(str::to_owned));
            } else if is_dotted_identifier(name) && !name.contains('.') {
                let names = if is_regular_package(&path) {
                    &mut found.packages
                } else {
                    &mut found.namespaces
                };
                names.insert(name.to_owned());
            }
        }
        found
    }
}

/// The module that a file of this name would be, such as `demo` for `demo.abi3.so`.
pub fn module_of_file(name: &str) -> Option<&str> {
    let (module, _) = name.split_once('.')?;
    let is_module = [".py", ".pyc", ".so"].iter().any(|end| name.ends_with(end));
    (is_module && is_dotted_identifier(module)).then_some(module)
}

pub fn is_regular_package(dir: &Path) -> bool {
    let is_init = |path: &PathBuf| module_of_file(file_name(path)) == Some("__init__");
    entries(dir).iter().any(is_init)
}

/// The processor of an ELF program or shared library.
fn arch_of(path: &Path) -> Option<Arch> {
    let file = fs_err::File::open(path).ok()?;
    let elf = Elf::parse(&file).ok().filter(Elf::is_loadable)?;
    Arch::parse(elf.target.architecture()?)
}
