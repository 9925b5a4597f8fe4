//! Adds to a build target what its modules' `# distutils:` comments ask for, as `cythonize` does.
//!
//! The manifest wins where both have a say. A manifest may also state all of it already, as one
//! from `xbuild init` does, so nothing is added twice.

use std::path::PathBuf;

use anyhow::Result;

use super::imports::{ImportReader, ModuleFiles, ParsedFile};
use super::{CXX_FLAG, own_declarations, search_path};
use crate::detect::Standard;
use crate::manifest::{BuildTarget, Located, SourceFile, SourceKind};
use crate::plan::Planner;
use crate::sys::paths::normalize;

/// The options of compilers and linkers whose value is the next word.
const TAKE_VALUE: [&str; 16] = [
    "-D",
    "-I",
    "-L",
    "-U",
    "-l",
    "-u",
    "-z",
    "-arch",
    "-framework",
    "-include",
    "-iquote",
    "-isystem",
    "-mllvm",
    "-Xclang",
    "-Xlinker",
    "-Xpreprocessor",
];

/// Completes `build_targets`, which are copies of the planner's. Returns warnings.
pub fn apply_directives(
    planner: &Planner,
    build_targets: &mut [BuildTarget],
) -> Result<Vec<String>> {
    let mut reader = ImportReader::new(planner);
    let mut warnings = Vec::new();
    for (written, build_target) in planner.inputs.settings.targets.iter().zip(build_targets) {
        for (index, source) in written.sources.iter().enumerate() {
            if source.kind != SourceKind::Cython {
                continue;
            }
            let usage = planner.resolve_uses(written)?;
            let include_dirs = planner.include_dirs(written, &usage);
            let mut start = vec![source.path.clone()];
            start.extend(own_declarations(planner, written, source));
            let module = reader.read(start, &search_path(planner, written, source, &include_dirs));

            let mut completion = Completion {
                planner,
                build_target,
                libraries: usage.libraries().collect(),
                warnings: &mut warnings,
            };
            completion.apply(&module, index);
        }
    }
    Ok(warnings)
}

/// One build target that is being completed.
struct Completion<'c> {
    planner: &'c Planner<'c>,
    build_target: &'c mut BuildTarget,
    /// The project's libraries that it uses.
    libraries: Vec<&'c BuildTarget>,
    warnings: &'c mut Vec<String>,
}

impl Completion<'_> {
    /// Applies the files of the module whose source is at `index` among the build target's.
    fn apply(&mut self, module: &ModuleFiles, index: usize) {
        let mut files = module.files.iter();
        if files.find_map(|file| file.directives.text("language")) == Some("c++") {
            let flags = &mut self.build_target.sources[index].flags;
            flags.cythonflags.push(CXX_FLAG.to_owned());
        }

        let mut compile_flags = Vec::new();
        for (position, file) in module.files.iter().enumerate() {
            // The other keys also apply to each module that imports the file.
            if position == 0 {
                self.add_sources(file);
                self.add_macros(file, &mut compile_flags);
                self.add_objects(file, module);
            }
            extend_flags(&mut compile_flags, self.list(file, "extra_compile_args"));
            self.add_directories(file);
            self.add_link_flags(file);
            for key in file.directives.unknown_keys() {
                self.warn(file, format!("`{key}` is not a key that xbuild knows"));
            }
        }
        self.add_compile_flags(compile_flags);
        extend_distinct(&mut self.build_target.include_dirs, &module.header_dirs);
    }

    fn add_sources(&mut self, file: &ParsedFile) {
        for path in self.paths(file, "sources") {
            let owners = self.libraries.iter().copied().chain([&*self.build_target]);
            if owners.flat_map(|it| &it.sources).any(|it| it.path == path) {
                continue;
            }
            let shown = self.planner.roots.spell(&path);
            match SourceKind::of(&path) {
                Some(SourceKind::Cuda) if self.planner.inputs.toolchain.toolkit().is_none() => {}
                Some(kind) if self.planner.is_file(&path) => {
                    self.build_target.sources.push(SourceFile {
                        path,
                        kind,
                        ..SourceFile::default()
                    });
                }
                Some(_) => self.warn(file, format!("the project has no source {shown}")),
                None => self.warn(file, format!("xbuild cannot compile {shown}")),
            }
        }
    }

    fn add_macros(&mut self, file: &ParsedFile, compile_flags: &mut Vec<String>) {
        let defines = &mut self.build_target.flags.defines;
        for name in file.directives.list("undef_macros") {
            if !defines.contains_key(&name) {
                compile_flags.push(format!("-U{name}"));
            }
        }
        // Going backwards lets the last definition of a name count.
        for definition in file.directives.list("define_macros").iter().rev() {
            let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
            let entry = defines.entry(name.to_owned());
            entry.or_insert_with(|| Some(value.to_owned()));
        }
    }

    /// `ldflags` follow `libraries` in the link, so the libraries come again after the objects,
    /// which may need them.
    fn add_objects(&mut self, file: &ParsedFile, module: &ModuleFiles) {
        let mut words = self.list(file, "extra_objects");
        if words.is_empty() {
            return;
        }
        let mut libraries = self.build_target.libraries.clone();
        for file in &module.files {
            libraries.extend(self.list(file, "libraries"));
        }
        words.extend(libraries.iter().map(|name| format!("-l{name}")));
        extend_flags(&mut self.build_target.ldflags, words);
    }

    fn add_directories(&mut self, file: &ParsedFile) {
        let include_dirs = self.paths(file, "include_dirs");
        extend_distinct(&mut self.build_target.include_dirs, &include_dirs);
        let library_dirs = self.paths(file, "library_dirs");
        extend_distinct(&mut self.build_target.library_dirs, &library_dirs);
    }

    fn add_link_flags(&mut self, file: &ParsedFile) {
        let mut libraries = self.list(file, "libraries");
        // A library of the project is linked by its path, and `-l` would not find it.
        libraries.retain(|name| self.libraries.iter().all(|it| it.name.as_str() != name));
        extend_distinct(&mut self.build_target.libraries, &libraries);

        let runtime_dirs = self.list(file, "runtime_library_dirs");
        let mut flags = Vec::from_iter(runtime_dirs.iter().map(|it| format!("-Wl,-rpath,{it}")));
        flags.extend(self.list(file, "extra_link_args"));
        extend_flags(&mut self.build_target.ldflags, flags);
    }

    /// Puts `flags` before the manifest's own. A `-std=` becomes the `std` of its language.
    fn add_compile_flags(&mut self, mut flags: Vec<String>) {
        let build_target = &mut *self.build_target;
        for standard in flags.iter().rev().filter_map(|it| Standard::in_flag(it)) {
            let key = if standard.is_cxx {
                &mut build_target.cxx_std
            } else {
                &mut build_target.c_std
            };
            key.get_or_insert_with(|| Located::from(standard.to_string().as_str()));
        }
        flags.retain(|flag| Standard::in_flag(flag).is_none());

        let written = &mut build_target.flags;
        for list in [&mut written.cflags, &mut written.cxxflags] {
            list.splice(0..0, missing_from(list, &flags));
        }
    }

    /// The items of a key, without the names that only setup.py's `aliases` could fill in.
    fn list(&mut self, file: &ParsedFile, key: &str) -> Vec<String> {
        let mut items: Vec<String> = Vec::new();
        for item in file.directives.list(key) {
            let is_value = items.last().is_some_and(|it| takes_value(it));
            if looks_like_alias(&item) && !is_value {
                let problem = format!("`{item}` in `{key}` looks like an alias of cythonize()");
                self.warn(file, problem);
            } else {
                items.push(item);
            }
        }
        items
    }

    /// The items of a key as paths, which start at the project's directory.
    fn paths(&mut self, file: &ParsedFile, key: &str) -> Vec<PathBuf> {
        let root = &self.planner.roots.source;
        let items = self.list(file, key).into_iter();
        items.map(|item| normalize(&root.join(item))).collect()
    }

    fn warn(&mut self, file: &ParsedFile, problem: String) {
        self.warnings.push(format!(
            "part of a `# distutils:` comment in {} is left out: {problem}. Correct the comment, \
             or give the setting in the manifest",
            self.planner.roots.spell(&file.path)
        ));
    }
}

/// Whether `item` is written like `GSL_LIBRARIES`.
fn looks_like_alias(item: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    item.contains('_') && item.chars().all(is_allowed)
}

fn extend_distinct<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

fn extend_flags(flags: &mut Vec<String>, more: Vec<String>) {
    flags.extend(missing_from(flags, &more));
}

/// The options among `more` that `flags` lacks. An option stays together with its value.
fn missing_from(flags: &[String], more: &[String]) -> Vec<String> {
    let present = options_in(flags);
    let mut missing = options_in(more);
    // `-Xlinker -z -Xlinker now` makes sense only as a whole.
    if missing.iter().all(|option| present.contains(option)) {
        return Vec::new();
    }
    missing.retain(|option| option[0].starts_with("-X") || !present.contains(option));
    missing.concat()
}

fn options_in(flags: &[String]) -> Vec<&[String]> {
    let mut options = Vec::new();
    let mut rest = flags;
    while let Some(first) = rest.first() {
        let length = if takes_value(first) { 2 } else { 1 };
        let option;
        (option, rest) = rest.split_at(rest.len().min(length));
        options.push(option);
    }
    options
}

fn takes_value(flag: &str) -> bool {
    TAKE_VALUE.contains(&flag)
}
