//! Lists the paths that the manifest names for any variant, which an sdist must hold.
//!
//! No variant is resolved, since that takes its tools. Instead every branch counts, and an
//! expression stands for each of its possible values. A path that is absolute belongs to the
//! machine that builds, and is passed over.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::packages;
use crate::manifest::Manifest;
use crate::manifest::build_targets::each;
use crate::manifest::expressions::{FileUse, call_arguments, has_expression, possible_values};
use crate::manifest::inputs::FileKind;
use crate::manifest::metadata::RequirementsFile;
use crate::manifest::node::{TomlNode, TomlValue};
use crate::manifest::path_resolver::{PathPattern, PathResolver};
use crate::manifest::place::Located;
use crate::manifest::settings::{NamedPath, NamedPaths, PathRole};
use crate::manifest::tables::BUILD_TARGET_KEYS;
use crate::sys::glob::{Glob, IgnoreList};
use crate::sys::paths::{normalize, relative};

/// The keys of a build target, or of one of its `files` tables, that hold a tool's flags.
const FLAG_KEYS: [&str; 6] = [
    "cflags",
    "cxxflags",
    "nvccflags",
    "ldflags",
    "swigflags",
    "cythonflags",
];
const INCLUDE_OPTIONS: [&str; 5] = ["-I", "-isystem", "-iquote", "-idirafter", "--include-path"];

/// What the manifest names, apart from the paths that `allow_missing` matches.
pub fn of_any_variant(
    manifest: &Manifest,
    paths: &PathResolver,
    allow_missing: &IgnoreList,
) -> Result<NamedPaths> {
    let mut lister = PathLister {
        manifest,
        paths,
        allow_missing,
        named: NamedPaths {
            paths: Vec::new(),
            top: paths.root.to_owned(),
        },
    };
    let tool = &manifest.tool;
    lister.add_packages(tool)?;
    for table in BUILD_TARGET_KEYS.iter().flat_map(|key| tables(tool, key)) {
        lister.add_build_target(table)?;
    }
    lister.add_generators(tool)?;
    lister.add_files_of_calls(tool)?;
    for table in tables(tool, "metadata") {
        lister.add_metadata(table)?;
    }
    Ok(lister.named)
}

/// Every value that `table` or a branch of it gives to `key`. None if the table is switched off.
fn values<'a>(table: &'a TomlNode, key: &str) -> Vec<&'a TomlNode> {
    let when = table.get("when").map(|when| &when.value);
    if matches!(when, Some(TomlValue::Bool(false))) {
        return Vec::new();
    }
    table.in_any_branch(key)
}

/// Like [`values`], with each list replaced by its items.
fn tables<'a>(table: &'a TomlNode, key: &str) -> Vec<&'a TomlNode> {
    let lists = values(table, key).into_iter();
    lists.flat_map(TomlNode::items).collect()
}

/// The strings in `node`, at any depth, as written.
fn strings(node: &TomlNode) -> Vec<Located> {
    match &node.value {
        TomlValue::Text(text) => vec![node.place.holding(text.clone())],
        TomlValue::List(items) => items.iter().flat_map(strings).collect(),
        _ => {
            let entries = node.entries().filter(|(key, _)| *key != "when");
            entries.flat_map(|(_, it)| strings(&it.node)).collect()
        }
    }
}

struct PathLister<'a> {
    manifest: &'a Manifest,
    paths: &'a PathResolver<'a>,
    allow_missing: &'a IgnoreList,
    named: NamedPaths,
}

impl PathLister<'_> {
    /// Adds the packages that any branch lists, and the default ones if a variant may list none.
    fn add_packages(&mut self, tool: &TomlNode) -> Result<()> {
        self.add_patterns(values(tool, "packages"), PathRole::Package)?;
        if tool.get("packages").is_none() {
            let extensions = self.extension_names(tool)?;
            let written = tool.place.holding(String::new());
            for package in packages::by_default(self.manifest, &extensions, self.paths)?.paths {
                self.add(&written, package, PathRole::Package);
            }
        }
        Ok(())
    }

    /// The names of the extensions of any variant, as far as the default packages follow from them.
    fn extension_names(&self, tool: &TomlNode) -> Result<Vec<Located>> {
        let mut names = self.texts(tool.nested_in_any_branch("extension", "name"))?;
        for table in tables(tool, "extension") {
            let mut files = Vec::new();
            let patterns = self.texts(values(table, "each"))?.into_iter();
            for written in patterns.filter(|it| is_relative(it) && !it.starts_with('!')) {
                files.extend(
                    self.paths
                        .matching(&self.paths.pattern(&written, &written)?)?,
                );
            }
            let written = self.texts(values(table, "name"))?;
            let unnamed = table.get("name").is_none().then_some(None);
            for pattern in written.iter().map(Some).chain(unnamed) {
                for file in &files {
                    let name = each::provisional_name(file, pattern, self.paths);
                    names.extend(name.map(|name| table.place.holding(name)));
                }
            }
        }
        Ok(names)
    }

    fn add_build_target(&mut self, table: &TomlNode) -> Result<()> {
        self.add_patterns(values(table, "each"), PathRole::Source)?;
        self.add_patterns(values(table, "sources"), PathRole::Source)?;
        for dir in self.texts(values(table, "include-dirs"))? {
            self.add_directory(&dir, PathRole::IncludeDir)?;
        }

        let per_file = values(table, "files")
            .into_iter()
            .flat_map(TomlNode::entries);
        let mut flags = Vec::new();
        for table in per_file.map(|(_, entry)| &entry.node).chain([table]) {
            for key in FLAG_KEYS {
                flags.extend(self.texts(values(table, key))?);
            }
        }
        self.add_arguments(&flags, &[FileKind::File])?;

        // A static library hands its `libraries` on, so they may lie in another target's directory.
        let mut libraries = option_values(&flags, "-l");
        for key in BUILD_TARGET_KEYS {
            let lists = self.manifest.tool.nested_in_any_branch(key, "libraries");
            libraries.extend(self.texts(lists)?);
        }
        let mut library_dirs = self.texts(values(table, "library-dirs"))?;
        library_dirs.extend(option_values(&flags, "-L"));
        for dir in library_dirs.iter().filter(|dir| is_relative(dir)) {
            for library in &libraries {
                let file = match library.strip_prefix(':') {
                    Some(file) => format!("{dir}/{file}"),
                    None => format!("{dir}/lib{library}.*"),
                };
                self.add_matches(&dir.place.holding(file), PathRole::Input)?;
            }
        }
        Ok(())
    }

    fn add_generators(&mut self, tool: &TomlNode) -> Result<()> {
        for table in tables(tool, "template") {
            self.add_template(table)?;
        }
        for table in tables(tool, "proto") {
            self.add_patterns(values(table, "sources"), PathRole::Source)?;
            for root in self.texts_or_project(table, "root")? {
                self.add_directory(&root, PathRole::IncludeDir)?;
            }
        }
        for table in tables(tool, "command") {
            self.add_command(table)?;
        }
        for table in tables(tool, "dependency") {
            self.add_dependency(table)?;
        }
        for table in tables(tool, "cmake") {
            self.add_cmake(table)?;
        }
        for table in tables(tool, "files") {
            let first = self.named.paths.len();
            self.add_patterns(values(table, "from"), PathRole::Input)?;
            if !values(table, "hint").is_empty() {
                let added = self.named.paths[first..].iter_mut();
                for missing in added.filter(|it| it.role == PathRole::Missing) {
                    missing.role = PathRole::NotBuiltYet;
                }
            }
        }
        Ok(())
    }

    /// Adds the files of a library whose `root` is a path from the project.
    fn add_dependency(&mut self, table: &TomlNode) -> Result<()> {
        let roots = self.texts(values(table, "root"))?;
        for root in roots.iter().filter(|it| is_relative(it)) {
            let below = |path: &str| root.place.holding(format!("{root}/{path}"));
            self.add_directory(&below("include"), PathRole::IncludeDir)?;
            self.add_directory(root, PathRole::IncludeDir)?;
            // The search for the library needs this header, though no source may include it.
            for header in self.texts(values(table, "header"))? {
                for dir in ["", "include/"] {
                    self.add_matches(&below(&format!("{dir}{header}")), PathRole::Input)?;
                }
            }
            for library in self.texts(values(table, "libraries"))? {
                for dir in ["", "lib*/**/"] {
                    self.add_matches(&below(&format!("{dir}lib{library}.*")), PathRole::Input)?;
                }
            }
            if !values(table, "cmake").is_empty() {
                self.add_directory(root, PathRole::CmakeDir)?;
                let configs = self.paths_for(&below("**/*[Cc]onfig.cmake"));
                if let Some(config) = configs.into_iter().next() {
                    self.add(root, config, PathRole::TestedFor);
                }
            }
        }
        Ok(())
    }

    fn add_template(&mut self, table: &TomlNode) -> Result<()> {
        let first = self.named.paths.len();
        self.add_patterns(values(table, "input"), PathRole::Input)?;
        let inputs = self.named.paths[first..].to_vec();
        for NamedPath { path, .. } in inputs {
            if let Some(text) = self.text_of(&path).filter(|it| has_expression(it)) {
                self.add_call_arguments(&path.place.holding(text))?;
            }
        }
        Ok(())
    }

    /// Adds the files that functions are given in any value or condition below `node`.
    fn add_files_of_calls(&mut self, node: &TomlNode) -> Result<()> {
        let branches = node.branches();
        let mut code = Vec::from_iter(branches.map(|(it, at)| at.key_place.holding(it.clone())));
        let conditions = ["when", "needs"].into_iter().filter_map(|it| node.get(it));
        code.extend(conditions.flat_map(strings));
        if node.text().is_some_and(has_expression) {
            code.extend(strings(node));
        }
        code.iter().try_for_each(|it| self.add_call_arguments(it))?;

        if let TomlValue::List(items) = &node.value {
            for item in items {
                self.add_files_of_calls(item)?;
            }
        }
        node.entries()
            .try_for_each(|(_, entry)| self.add_files_of_calls(&entry.node))
    }

    fn add_call_arguments(&mut self, code: &Located) -> Result<()> {
        for argument in call_arguments(code) {
            let values = self.argument_values(&code.place.holding(argument.expression));
            let role = match argument.file_use {
                FileUse::Read => PathRole::Input,
                FileUse::TestedFor => PathRole::TestedFor,
                FileUse::PassedToProgram => {
                    self.add_arguments(&values, &[FileKind::File])?;
                    continue;
                }
            };
            for written in &values {
                for path in self.paths_for(written) {
                    if role == PathRole::TestedFor || !self.paths.is_directory(&path) {
                        self.add(written, path, role);
                    }
                }
            }
        }
        Ok(())
    }

    /// The possible values of a call's argument. None if it is no expression alone, as `*list`.
    fn argument_values(&self, argument: &Located) -> Vec<Located> {
        self.possible_values(argument).unwrap_or_default()
    }

    /// What a possible value matches in the project. It need not be meant as a path at all.
    fn paths_for(&self, value: &Located) -> Vec<PathBuf> {
        let pattern = self.paths.pattern(value, value).ok();
        let pattern = pattern.filter(|_| is_relative(value));
        let found = pattern.and_then(|it| self.paths.matching(&it).ok());
        found.unwrap_or_default()
    }

    /// `None` for a file that is no text. A build that reads it says so.
    fn text_of(&self, path: &Path) -> Option<String> {
        let written = Located::from(&*path.to_string_lossy());
        self.paths.read(&written).ok().map(|(_, text)| text)
    }

    /// What `written` may come to, also if it takes paths from a file that lists them.
    fn possible_values(&self, written: &Located) -> Result<Vec<Located>> {
        let arguments = call_arguments(written).into_iter();
        let file_texts = arguments
            .filter(|it| it.file_use == FileUse::Read)
            .flat_map(|it| self.argument_values(&written.place.holding(it.expression)))
            .flat_map(|value| self.paths_for(&value))
            .filter_map(|path| self.text_of(&path));
        possible_values(written, self.manifest.name(), &Vec::from_iter(file_texts))
    }

    fn add_command(&mut self, table: &TomlNode) -> Result<()> {
        let first = self.named.paths.len();
        self.add_patterns(values(table, "inputs"), PathRole::Input)?;
        // A directory stands for its files that are not hidden, and the command may read only some.
        for input in self.named.paths.split_off(first) {
            if !self.paths.is_directory(&input.path) {
                self.named.paths.push(input);
                continue;
            }
            let contents = PathPattern::glob_below(&input.path, Glob::new("**/*")?);
            let written = input.path.place.holding(String::new());
            for file in self.paths.matching(&contents)? {
                self.add(&written, file, PathRole::Mentioned);
            }
        }
        self.add_arguments(&self.texts(values(table, "run"))?, &[FileKind::File])
    }

    fn add_cmake(&mut self, table: &TomlNode) -> Result<()> {
        for source in self.texts_or_project(table, "source")? {
            self.add_directory(&source, PathRole::CmakeDir)?;
            let list = source.place.holding(format!("{source}/CMakeLists.txt"));
            let is_literal = values(table, "source")
                .iter()
                .any(|it| it.text() == Some(&source));
            if is_relative(&source) && !self.add_matches(&list, PathRole::Input)? && is_literal {
                self.add(&list, self.paths.absolute(&list), PathRole::Missing);
            }
        }
        for key in ["defines", "args", "env"].into_iter().chain(FLAG_KEYS) {
            let mut words = self.texts(values(table, key))?;
            // A bare word is a switch or a name, whatever the project may hold under that name.
            words.retain(|word| word.contains(['/', '.']));
            self.add_arguments(&words, &[FileKind::File, FileKind::Directory])?;
        }
        Ok(())
    }

    /// Adds the files that metadata is read from under some condition.
    fn add_metadata(&mut self, table: &TomlNode) -> Result<()> {
        let mut files = values(table, "license-files");
        files.extend(
            values(table, "readme")
                .iter()
                .filter(|it| it.text().is_some()),
        );
        for key in ["readme", "license"] {
            files.extend(table.nested_in_any_branch(key, "file"));
        }
        self.add_patterns(files, PathRole::Input)?;

        let first = self.named.paths.len();
        for key in ["dependencies-file", "optional-dependencies-file"] {
            self.add_patterns(values(table, key), PathRole::Input)?;
        }
        let mut lists = self.named.paths[first..].to_vec();
        lists.retain(|list| list.role == PathRole::Input);
        for NamedPath { path, .. } in lists {
            let written = path.place.holding(path.to_string_lossy().into_owned());
            for included in RequirementsFile::read(&written, self.paths)?.files {
                self.add(&written, included, PathRole::Input);
            }
        }
        Ok(())
    }

    /// Adds what lists of paths and globs select. A `!` takes only from its own list, since the
    /// others may count in variants where this one does not.
    fn add_patterns(&mut self, lists: Vec<&TomlNode>, role: PathRole) -> Result<()> {
        for list in lists {
            let first = self.named.paths.len();
            for written in strings(list) {
                if has_expression(&written) {
                    // Not every possible value is that of a real variant, so none has to match.
                    for value in self.possible_values(&written)? {
                        self.add_matches(&value, role)?;
                    }
                } else if let Some(removal) = written.strip_prefix('!') {
                    let pattern = self.paths.pattern(removal, &written)?;
                    let mut added = self.named.paths.split_off(first);
                    added.retain(|it| !pattern.matches(&it.path));
                    self.named.paths.extend(added);
                } else if is_relative(&written) && !self.add_matches(&written, role)? {
                    self.add(&written, self.paths.absolute(&written), PathRole::Missing);
                }
            }
        }
        Ok(())
    }

    /// Adds what one path or glob matches, and returns whether there is any.
    fn add_matches(&mut self, written: &Located, role: PathRole) -> Result<bool> {
        if !is_relative(written) || written.starts_with('!') {
            return Ok(false);
        }
        let found = self
            .paths
            .matching(&self.paths.pattern(written, written)?)?;
        for path in &found {
            self.add(written, path.clone(), role);
        }
        Ok(!found.is_empty())
    }

    /// Adds the directories that `written` names. It has a wildcard only if it was computed.
    fn add_directory(&mut self, written: &Located, role: PathRole) -> Result<()> {
        if !is_relative(written) {
            return Ok(());
        }
        if !written.contains('*') {
            self.add(written, self.paths.absolute(written), role);
            return Ok(());
        }
        let pattern = self.paths.pattern(written, written)?;
        let contents = self.paths.pattern(&format!("{written}/**/*"), written)?;
        let files = self.paths.matching(&contents)?;
        let dirs = files.iter().flat_map(|file| file.ancestors());
        let mut dirs: Vec<&Path> = dirs.filter(|dir| pattern.matches(dir)).collect();
        dirs.dedup();
        for dir in dirs {
            self.add(written, dir.to_owned(), role);
        }
        Ok(())
    }

    /// Adds the include directories in a tool's arguments, and the things of these `kinds` that the
    /// other arguments happen to name, as `-Wl,--version-script=a.map` does.
    fn add_arguments(&mut self, arguments: &[Located], kinds: &[FileKind]) -> Result<()> {
        for option in INCLUDE_OPTIONS {
            for dir in option_values(arguments, option) {
                self.add_directory(&dir, PathRole::IncludeDir)?;
            }
        }
        for word in words(arguments) {
            let file = word.trim_start_matches('@').trim_start_matches("-T");
            let path = self.paths.absolute(file);
            let kind = self.paths.kind(&path);
            if is_relative(file) && kind.is_some_and(|kind| kinds.contains(&kind)) {
                let written = word.place.holding(file.to_owned());
                self.add(&written, path, PathRole::Mentioned);
            }
        }
        Ok(())
    }

    fn add(&mut self, written: &Located, path: PathBuf, role: PathRole) {
        let root = self.paths.root;
        // A name below the path lets a pattern such as `vendor/` match a directory.
        if self.allow_missing.matches(relative(root, &path).join("*"))
            || self.allow_missing.matches(relative(root, &path))
        {
            return;
        }
        // `../python/a.c` leads back into the project, but only by way of the directory above it.
        let steps = normalize(Path::new(written.as_str()));
        let levels_up = steps.components().filter(|it| *it == Component::ParentDir);
        if let Some(above) = root.ancestors().nth(levels_up.count())
            && self.named.top.starts_with(above)
            && self.paths.exists(&path)
            && !matches!(role, PathRole::Mentioned | PathRole::TestedFor)
        {
            self.named.top = above.to_owned();
        }
        let path = written.place.holding(path);
        self.named.paths.push(NamedPath { path, role });
    }

    /// The strings in `nodes`, with each expression replaced by its possible values.
    fn texts(&self, nodes: Vec<&TomlNode>) -> Result<Vec<Located>> {
        let mut texts = Vec::new();
        for written in nodes.into_iter().flat_map(strings) {
            if has_expression(&written) {
                texts.extend(self.possible_values(&written)?);
            } else {
                texts.push(written);
            }
        }
        Ok(texts)
    }

    /// The values of a `key` whose default is the project's directory.
    fn texts_or_project(&self, table: &TomlNode, key: &str) -> Result<Vec<Located>> {
        let mut texts = self.texts(values(table, key))?;
        if table.get(key).is_none() {
            texts.push(table.place.holding(".".to_owned()));
        }
        Ok(texts)
    }
}

fn is_relative(written: &str) -> bool {
    !written.is_empty() && !written.starts_with('/')
}

/// The parts of `arguments` that may each be an option or a path.
fn words(arguments: &[Located]) -> Vec<Located> {
    let mut words = Vec::new();
    for argument in arguments {
        let parts = argument.split([',', '=', ';']);
        words.extend(parts.map(|part| argument.place.holding(part.to_owned())));
    }
    words
}

/// The values of `option` among `arguments`, whether they are joined to it or follow it.
fn option_values(arguments: &[Located], option: &str) -> Vec<Located> {
    let words = words(arguments);
    let mut values = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.strip_prefix(option) {
            Some("") => values.extend(words.get(index + 1).cloned()),
            Some(unknown) if unknown.starts_with('*') => {}
            Some(joined) => values.push(word.place.holding(joined.to_owned())),
            None => {}
        }
    }
    values
}
