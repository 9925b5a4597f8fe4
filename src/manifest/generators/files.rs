//! `files` tables.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::path_resolver::{PathMatch, PathResolver};
use crate::manifest::paths::wheel_dir;
use crate::manifest::place::Located;
use crate::manifest::settings::{FileMapping, FileSet, Scheme};
use crate::manifest::tables::FilesTable;
use crate::manifest::values::required;
use crate::sys::glob::Glob;

pub fn read_all(tables: Vec<FilesTable>, paths: &PathResolver) -> Result<Vec<FileSet>> {
    tables.into_iter().map(|table| read(table, paths)).collect()
}

fn read(table: FilesTable, paths: &PathResolver) -> Result<FileSet> {
    let dest = if table.dest.is_none() && table.scheme != Scheme::Packages {
        String::new()
    } else {
        wheel_dir(required(table.dest.as_ref(), &table.place, "dest")?)?.value
    };

    let mut entries = Vec::new();
    let mut known_now = Vec::new();
    for written in &table.from.0 {
        match later_glob(written, &dest, &table, paths)? {
            Some(entry) => entries.push(entry),
            None => known_now.push(written.clone()),
        }
    }
    for PathMatch { path, glob_base } in paths.expand(&known_now, table.hint.as_deref())? {
        if let Some(base) = glob_base {
            entries.push(file_below(path, &base, &dest));
        } else if paths.is_directory(&path) {
            entries.extend(directory_contents(path, &dest, &table, paths)?);
        } else {
            let dest = dest.clone();
            entries.push(FileMapping {
                from: path,
                glob: None,
                dest,
            });
        }
    }
    required(entries.first(), &table.place, "from")?;

    Ok(FileSet {
        scheme: table.scheme,
        entries,
    })
}

/// What ships a glob whose files a command has yet to write, if `written` is one.
fn later_glob(
    written: &Located,
    dest: &str,
    table: &FilesTable,
    paths: &PathResolver,
) -> Result<Option<FileMapping>> {
    if written.starts_with('!') {
        return Ok(None);
    }
    let pattern = paths.pattern(written, written)?;
    if !paths.needs_unlisted_outputs(&pattern) {
        return Ok(None);
    }
    if let Some(exception) = table.from.0.iter().find(|it| it.starts_with('!')) {
        return Err(exception.error(
            format!("`!` cannot take files out of `{written}`, which a command has yet to write"),
            "use [tool.xbuild] exclude",
        ));
    }
    Ok(Some(FileMapping {
        from: written.place.holding(pattern.base().to_owned()),
        glob: pattern.glob().cloned(),
        dest: dest.to_owned(),
    }))
}

/// What ships the contents of a directory that `from` spells out.
fn directory_contents(
    directory: Located<PathBuf>,
    dest: &str,
    table: &FilesTable,
    paths: &PathResolver,
) -> Result<Vec<FileMapping>> {
    if table.from.0.iter().any(|pattern| pattern.starts_with('!')) {
        return Err(directory.error(
            "`!` cannot take files out of a whole directory",
            "write `<directory>/**/*`, or use [tool.xbuild] exclude",
        ));
    }

    // Files that the build writes are named one by one, so that leftovers beside them stay out.
    let outputs: Vec<FileMapping> = paths
        .build_outputs
        .iter()
        .filter(|output| output.starts_with(&directory.value))
        .map(|output| file_below(directory.place.holding(output.clone()), &directory, dest))
        .collect();
    let holds_project = paths.root.starts_with(&directory.value);
    let is_unlisted = paths.holds_unlisted_outputs(&directory) && !holds_project;
    if !outputs.is_empty() && !holds_project && !is_unlisted {
        return Ok(outputs);
    }

    if !is_unlisted
        && paths
            .files
            .glob(&directory, &Glob::new("**/*")?)?
            .is_empty()
    {
        return Err(directory.error(
            format!("{} holds no files", directory.display()),
            table.hint.as_deref().unwrap_or_default(),
        ));
    }
    Ok(vec![FileMapping {
        from: directory,
        glob: None,
        dest: dest.to_owned(),
    }])
}

/// Ships `file` at the same path below `dest` as it has below `base`.
fn file_below(file: Located<PathBuf>, base: &Path, dest: &str) -> FileMapping {
    let subdirectory = file.parent().and_then(|dir| dir.strip_prefix(base).ok());
    let dest = Path::new(dest).join(subdirectory.unwrap_or(Path::new("")));
    FileMapping {
        from: file,
        glob: None,
        dest: dest.to_string_lossy().trim_end_matches('/').to_owned(),
    }
}
