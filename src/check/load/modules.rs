//! Finds a wheel's extension modules, and whether `import` would reach each one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;

use super::finding::{Finding, FindingKind, Severity};
use super::members::{DAMAGED, WheelBinaries};
use super::promise::Promise;
use super::python_code::{Habit, PythonCode};
use crate::binary::demangle::{identifier, is_mangled};
use crate::check::CtypesModules;
use crate::check::modules::{initialises, module_name};
use crate::check::native::is_init_function;
use crate::check::platform::names_arch;
use crate::loader::{Binary, InstallLayout, file_name};
use crate::target::Arch;

/// The functions with which C code makes a module. A plain library has no use for them.
const MODULE_MAKERS: [&str; 2] = ["PyModule_Create2", "PyModuleDef_Init"];

/// The extension modules among the usable binaries, by index.
#[derive(Default)]
pub struct Modules {
    /// Those that the wheel's Pythons import, or that are declared to be opened by ctypes.
    pub imported: BTreeSet<usize>,
    /// Those that are named for other Pythons, which nothing loads.
    pub for_other_pythons: BTreeSet<usize>,
}

/// A member that is named like an extension module.
struct Candidate<'a> {
    member: &'a str,
    /// From the first dot of its file name on, such as `.abi3.so`.
    suffix: &'a str,
    /// Its index among the usable binaries, if it is one.
    usable: Option<usize>,
}

impl Candidate<'_> {
    /// Whether the suffix is one that only Python's modules have.
    fn is_tagged(&self) -> bool {
        self.suffix.starts_with(".cpython-") || self.suffix.starts_with(".abi3")
    }
}

struct ModuleFinder<'a> {
    binaries: &'a WheelBinaries<'a>,
    promise: &'a Promise,
    code: &'a PythonCode<'a>,
    ctypes_modules: CtypesModules,
    /// The path below site-packages of each Python source and bytecode file.
    python_files: BTreeSet<String>,
    modules: Modules,
    findings: &'a mut Vec<Finding>,
}

pub fn find(
    binaries: &WheelBinaries,
    layout: &InstallLayout,
    promise: &Promise,
    code: &PythonCode,
    findings: &mut Vec<Finding>,
) -> Result<Modules> {
    let usable = binaries.usable.iter().map(|it| it.member.path.as_str());
    let usable: HashMap<_, _> = usable.zip(0..).collect();
    let mut python_files = BTreeSet::new();
    // The candidates for each module, by its path without a suffix, such as `demo/_core`.
    let mut by_module = BTreeMap::<_, Vec<_>>::new();
    for member in binaries.wheel.members.iter().map(|it| it.path.as_str()) {
        let Some(path) = layout.in_site_packages(member) else {
            continue;
        };
        let name = file_name(member);
        let suffix = &name[name.find('.').unwrap_or(name.len())..];
        let module = path[..path.len() - suffix.len()].to_owned();
        // No import reaches a directory such as `demo.libs`.
        if module.contains('.') {
            continue;
        }
        if [".py", ".pyc"].contains(&suffix) {
            python_files.insert(module);
        } else if suffix.ends_with(".so") {
            by_module.entry(module).or_default().push(Candidate {
                member,
                suffix,
                usable: usable.get(member).copied(),
            });
        }
    }

    let mut finder = ModuleFinder {
        binaries,
        promise,
        code,
        ctypes_modules: CtypesModules::of_wheel(binaries.wheel)?,
        python_files,
        modules: Modules::default(),
        findings,
    };
    let compiled_packages = by_module.keys().filter(|it| file_name(it) == "__init__");
    finder.python_files.extend(compiled_packages.cloned());
    for (module, candidates) in &by_module {
        finder.review(module, candidates)?;
    }
    Ok(finder.modules)
}

impl ModuleFinder<'_> {
    fn report(&mut self, severity: Severity, member: &str, problem: String, hint: &str) {
        let message = format!("{member} {problem}");
        let finding = Finding::new(severity, FindingKind::Module, member, message, hint);
        self.findings.push(finding);
    }

    /// Judges the files that have one module's name.
    fn review(&mut self, module: &str, candidates: &[Candidate]) -> Result<()> {
        let suffixes = self.promise.module_suffixes();
        let is_found = |candidate: &&Candidate| match &suffixes {
            Some(suffixes) => suffixes.iter().any(|suffix| suffix == candidate.suffix),
            None => candidate.is_tagged() || candidate.suffix == ".so",
        };
        let (found, others): (Vec<_>, Vec<_>) = candidates.iter().partition(is_found);
        for candidate in &found {
            self.review_found(module, candidate)?;
        }

        for candidate in others.into_iter().filter(|it| it.is_tagged()) {
            let is_module = match candidate.usable {
                Some(index) => !init_functions(&self.binaries.usable[index].binary)?.is_empty(),
                None => true,
            };
            if !is_module {
                continue;
            }
            self.modules.for_other_pythons.extend(candidate.usable);
            if found.is_empty() {
                let has_fallback = self.python_files.contains(module);
                // A build lets a project ship prebuilt modules for other platforms.
                let is_data = self.promise.is_of_build() && candidate.usable.is_none();
                let pythons = &self.promise.pythons;
                let suffix = suffixes
                    .iter()
                    .flatten()
                    .next()
                    .map_or(".so", String::as_str);
                self.report(
                    Severity::error_if(!has_fallback && !is_data),
                    candidate.member,
                    format!("has a suffix that {pythons} on {} would not import", self.promise.platform),
                    &format!("build it for the wheel's Python, with the suffix {suffix}, or correct the wheel's tag"),
                );
            }
        }
        Ok(())
    }

    /// Judges a file that `import` would try to load.
    fn review_found(&mut self, module: &str, candidate: &Candidate) -> Result<()> {
        let Some(index) = candidate.usable else {
            self.review_unusable(candidate);
            return Ok(());
        };
        // ctypes binds every symbol at once, as `import` does, and calls no function of the file.
        if self.ctypes_modules.contains(candidate.member) {
            self.modules.imported.insert(index);
            return Ok(());
        }
        let binary = &self.binaries.usable[index].binary;
        let name = module_name(module);
        let exported = init_functions(binary)?;
        if initialises(&exported, name) {
            self.modules.imported.insert(index);
            self.review_place(module, candidate.member)?;
            return Ok(());
        }

        // A `lib*.so` may have modules inside it. One that has its own got the prefix from CMake.
        let unprefixed = name.strip_prefix("lib");
        let may_be_meant_as_module =
            candidate.is_tagged() || unprefixed.is_none_or(|it| initialises(&exported, it));
        if may_be_meant_as_module && let Some(hint) = why_init_is_missing(binary, name, &exported)?
        {
            self.report(
                Severity::error_if(
                    candidate.is_tagged() && !self.code.has(Habit::LoadsFilesItself)?,
                ),
                candidate.member,
                format!("does not export PyInit_{name}, so Python cannot import it"),
                &hint,
            );
        } else if self.python_files.contains(module) && file_name(module) != "__init__" {
            self.report(
                Severity::Warning,
                candidate.member,
                format!("is no module, and Python tries to import it in place of {module}.py"),
                "give the library or the Python file another name",
            );
        }
        Ok(())
    }

    fn review_unusable(&mut self, candidate: &Candidate) {
        let member = candidate.member;
        let why = self.binaries.why_unusable(member);
        let directory = member.strip_suffix(file_name(member)).unwrap_or_default();
        let is_alternative = self.promise.module_suffixes().is_none()
            || Arch::ALL
                .into_iter()
                .any(|arch| arch != self.promise.platform.arch && names_arch(directory, arch));
        // A damaged file has a finding already.
        if candidate.is_tagged() && !is_alternative && why != DAMAGED {
            self.findings.retain(|finding| finding.file != member);
            self.report(
                Severity::Error,
                member,
                format!(
                    "{why}, so Python on {} cannot import it",
                    self.promise.platform
                ),
                "build it with a compiler for the wheel's platform, or correct the wheel's tag",
            );
        }
    }

    /// Reports a module that other files hide, or that lies apart from its package.
    fn review_place(&mut self, module: &str, member: &str) -> Result<()> {
        let is_package = |path: &str| self.python_files.contains(&format!("{path}/__init__"));
        let mut parents = module.match_indices('/').map(|(end, _)| &module[..end]);
        let hiding_module = parents.find(|it| self.python_files.contains(*it) && !is_package(it));

        let (problem, hint) = if is_package(module) {
            (
                format!("is hidden by the package {module}/, which Python imports in its place"),
                format!(
                    "give the module another name, such as `{}._core`",
                    dotted(module)
                ),
            )
        } else if let Some(parent) = hiding_module {
            (
                format!("is hidden by {parent}.py, which Python imports in place of {parent}/"),
                format!(
                    "turn {parent}.py into {parent}/__init__.py, or give the module another name"
                ),
            )
        } else if let Some(package) = self.package_apart_from(module) {
            (
                format!("lies apart from its package, whose Python files are in {package}/"),
                "make the module's dotted name and `packages` agree".to_owned(),
            )
        } else {
            return Ok(());
        };
        let severity = Severity::error_if(!self.code.has(Habit::LoadsFilesItself)?);
        self.report(severity, member, problem, &hint);
        Ok(())
    }

    /// If the module's directory has no Python file, a package with the same name in another place
    /// or another case: `one/` for `acme/one/_core`.
    fn package_apart_from(&self, module: &str) -> Option<&str> {
        let (directory, _) = module.rsplit_once('/')?;
        // Inside a package of the wheel, a directory of nothing but modules is in its right place.
        let (top_level, _) = module.split_once('/')?;
        if self.python_files.contains(&format!("{top_level}/__init__")) {
            return None;
        }
        let prefix = format!("{directory}/");
        let next = self.python_files.range(prefix.clone()..).next();
        if next.is_some_and(|file| file.starts_with(&prefix)) {
            return None;
        }
        let own = format!("/{}", directory.to_lowercase());
        let packages = self.python_files.iter();
        packages
            .filter_map(|file| file.strip_suffix("/__init__"))
            .find(|package| {
                let other = format!("/{}", package.to_lowercase());
                // `src/demo` is a package in the wrong place, and `demo/native` is a subpackage.
                let is_subpackage = package.rsplit_once('/').is_some_and(|(parent, _)| {
                    self.python_files.contains(&format!("{parent}/__init__"))
                });
                own.ends_with(&other) || (other.ends_with(&own) && !is_subpackage)
            })
    }
}

/// The hint for a file that has a module's suffix and not its function, only `others`. `None` if it
/// seems to be a plain library: setuptools gives those such a suffix too.
fn why_init_is_missing(binary: &Binary, name: &str, others: &[String]) -> Result<Option<String>> {
    if let Some(other) = others.first() {
        return Ok(Some(format!(
            "it exports {other}; rename the file or the module"
        )));
    }
    let function = format!("PyInit_{name}");
    let hint = binary.with_elf(|elf| {
        let is_mangled_form =
            |it: &str| is_mangled(it) && it.contains(&function) && identifier(it) == function;
        if elf.mentions(&function)? && !elf.exports(is_mangled_form)?.is_empty() {
            return Ok(Some(
                "it has C++ linkage; declare it with PyMODINIT_FUNC, which says `extern \"C\"`",
            ));
        }
        let makes_module = elf
            .imports()?
            .iter()
            .any(|it| MODULE_MAKERS.contains(&it.name.as_str()));
        Ok(makes_module
            .then_some("declare it with PyMODINIT_FUNC, and let no version script hide it"))
    })?;
    Ok(hint.map(str::to_owned))
}

fn init_functions(binary: &Binary) -> Result<Vec<String>> {
    binary.with_elf(|elf| {
        if !elf.mentions("PyInit")? && !elf.mentions("PyModExport")? {
            return Ok(Vec::new());
        }
        elf.exports(is_init_function)
    })
}

fn dotted(module: &str) -> String {
    module.replace('/', ".")
}
