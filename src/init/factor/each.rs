//! Joins extensions that differ only in their first source into a table with `each`.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::Value;

use crate::init::proposed_table::{Table, in_any_branch, strings};
use crate::manifest::ProjectFiles;
use crate::sys::glob::Glob;

/// With fewer extensions than this, a glob is more likely to match them by chance.
const FEWEST: usize = 3;

/// An extension that is named after its first source.
struct Candidate {
    /// Its place in the list of extensions.
    index: usize,
    /// Relative to the project.
    file: PathBuf,
    /// The value of `name` that gives its name, or `None` if its place in its package does.
    name_pattern: Option<String>,
}

struct Project<'a> {
    root: &'a Path,
    files: &'a dyn ProjectFiles,
    /// The files that some extension lists.
    sources: Vec<PathBuf>,
    /// The globs of which the script makes an extension for each file.
    own_globs: Vec<String>,
}

pub fn join_extensions(
    tool: &mut Table,
    globs: &mut IndexMap<String, String>,
    root: &Path,
    files: &dyn ProjectFiles,
) {
    let packages = tool.get("packages").cloned().unwrap_or_default();
    let Some(Value::Array(extensions)) = tool.get_mut("extension") else {
        return;
    };
    let sources = extensions.iter().flat_map(|it| strings(&it["sources"]));
    let project = Project {
        root,
        files,
        sources: sources.map(PathBuf::from).collect(),
        own_globs: globs.keys().cloned().collect(),
    };

    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (index, extension) in extensions.iter().enumerate() {
        if let Some(table) = extension.as_object()
            && let Some(it) = Candidate::of(index, table, &strings(&packages))
        {
            let suffix = it.file.extension().map(ToOwned::to_owned);
            let alike = (
                other_keys(table).to_string(),
                it.name_pattern.clone(),
                suffix,
            );
            groups.entry(alike).or_default().push(it);
        }
    }

    for (members, each) in groups.values().flat_map(|it| project.globs_for(it)) {
        globs.shift_remove(&each[0]);
        let first = members[0];
        let mut joined = extensions[first.index]
            .as_object()
            .map(other_keys)
            .unwrap_or_default();
        joined["each"] = each.into();
        if let Some(pattern) = &first.name_pattern {
            joined["name"] = pattern.as_str().into();
        }
        for member in &members {
            extensions[member.index] = Value::Null;
        }
        extensions[first.index] = joined;
    }
    extensions.retain(|extension| !extension.is_null());
}

/// What an extension says besides its name and its first source.
fn other_keys(extension: &Table) -> Value {
    let mut table = extension.clone();
    table.shift_remove("name");
    if let Some(Value::Array(sources)) = table.shift_remove("sources")
        && sources.len() > 1
    {
        table.insert("sources".to_owned(), sources[1..].into());
    }
    table.into()
}

impl Candidate {
    fn of(index: usize, extension: &Table, packages: &[&str]) -> Option<Self> {
        // A glob of `files` must match a source of each extension.
        let counts =
            ["name", "sources", "files", "each"].map(|it| in_any_branch(extension, it).len());
        let [file, ref others @ ..] = strings(extension.get("sources")?)[..] else {
            return None;
        };
        let is_literal = |path: &&str| !path.contains(['*', '?', '[', '{', '!']);
        if counts != [1, 1, 0, 0] || !others.iter().chain([&file]).all(is_literal) {
            return None;
        }

        let name = extension.get("name")?.as_str()?;
        let file = PathBuf::from(file);
        let name_pattern = if name_in_package(&file, packages).as_deref() == Some(name) {
            None
        } else {
            let start = name.strip_suffix(file.file_stem()?.to_str()?)?;
            let is_whole_word = start.is_empty() || start.ends_with(['.', '_']);
            Some(is_whole_word.then(|| format!("{start}*"))?)
        };
        Some(Self {
            index,
            file,
            name_pattern,
        })
    }
}

/// The dotted name that `file` has by its place in one of `packages`.
fn name_in_package(file: &Path, packages: &[&str]) -> Option<String> {
    let package = packages
        .iter()
        .map(Path::new)
        .find(|it| file.starts_with(it) && file != *it)?;
    let module = file
        .strip_prefix(package.parent()?)
        .ok()?
        .with_extension("");
    Some(module.to_str()?.replace('/', "."))
}

impl Project<'_> {
    /// The parts of `group` that a glob can stand for, each with its value of `each`: the whole
    /// group, or else those in one directory.
    fn globs_for<'c>(&self, group: &'c [Candidate]) -> Vec<(Vec<&'c Candidate>, Vec<String>)> {
        let with_glob = |members: Vec<&'c Candidate>| {
            let each = self.patterns(&members)?;
            Some((members, each))
        };
        if let Some(whole) = with_glob(group.iter().collect()) {
            return vec![whole];
        }
        let mut by_directory = IndexMap::<_, Vec<_>>::new();
        for member in group {
            let directory = by_directory.entry(member.file.parent());
            directory.or_default().push(member);
        }
        by_directory.into_values().filter_map(with_glob).collect()
    }

    /// The value of `each` for `members`: one of the script's globs, or else a guess.
    fn patterns(&self, members: &[&Candidate]) -> Option<Vec<String>> {
        let files = Vec::from_iter(members.iter().map(|it| it.file.as_path()));
        // Nothing tells how the script names a file in another directory, unless there is one.
        let is_named_by_stem = members.iter().any(|it| it.name_pattern.is_some());
        let may_recurse =
            !is_named_by_stem || files.iter().any(|it| it.parent() != files[0].parent());
        let own = self
            .own_globs
            .iter()
            .filter(|it| may_recurse || !it.contains("**"));
        let mut globs = own.cloned().chain(guessed_glob(&files));
        globs.find_map(|glob| self.with_exceptions(glob, &files))
    }

    /// `glob`, if it matches just `files`. It may be followed by a few exceptions, for files that are
    /// part of other extensions.
    fn with_exceptions(&self, glob: String, files: &[&Path]) -> Option<Vec<String>> {
        let matches = self.files.glob(self.root, &Glob::new(&glob).ok()?).ok()?;
        let matches = matches
            .iter()
            .filter_map(|it| it.strip_prefix(self.root).ok());
        let (ours, mut others): (Vec<_>, Vec<_>) = matches.partition(|it| files.contains(it));
        let are_few = others.len() * FEWEST <= files.len();
        let are_known = others
            .iter()
            .all(|it| self.sources.iter().any(|source| source == it));
        if ours.len() != files.len() || !are_few || !are_known {
            return None;
        }
        others.sort();
        let exceptions = others.iter().map(|it| format!("!{}", it.display()));
        Some([glob].into_iter().chain(exceptions).collect())
    }
}

/// The glob for all files of this suffix, in the directory that holds `files`.
fn guessed_glob(files: &[&Path]) -> Option<String> {
    let first = files.first().filter(|_| files.len() >= FEWEST)?;
    let mut directories = first.ancestors().skip(1);
    let base = directories.find(|dir| files.iter().all(|it| it.starts_with(dir)))?;
    let is_flat = files.iter().all(|it| it.parent() == Some(base));
    // From the top, `**` would also reach environments and other builds' copies.
    if !is_flat && base.as_os_str().is_empty() {
        return None;
    }
    let depth = if is_flat { "" } else { "**/" };
    let pattern = format!("{depth}*.{}", first.extension()?.to_str()?);
    Some(base.join(pattern).display().to_string())
}
