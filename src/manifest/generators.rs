//! Generated and prebuilt files: headers, templates, protoc, CMake, commands and `files`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::apply::Keys;
use super::defines::header_text;
use super::inputs::{Dirs, FileKind};
use super::paths::{Finder, Match, confined, confined_file, required, wheel_dir};
use super::patterns::compile;
use super::place::{Located, Place};
use super::scope::Scope;
use super::settings::{CmakeProject, CustomCommand, FileEntry, Files, Generated, Proto, Scheme};
use super::tables::{CmakeTable, CommandTable, FilesTable, HeaderTable, ProtoTable, TemplateTable};
use super::targets::{file_name, module_name, words};
use crate::sys::glob::Glob;

fn generated(
    place: Place,
    text: String,
    path: Option<Located>,
    output: Option<Located>,
) -> Result<Generated> {
    let path = path
        .map(|path| confined_file(&path, "dirs.generated"))
        .transpose()?;
    let output = output
        .map(|output| confined_file(&output, "the wheel"))
        .transpose()?;
    Ok(Generated {
        place,
        text,
        path,
        output,
    })
}

pub fn header(table: HeaderTable) -> Result<Generated> {
    let path = required(table.path, &table.place, "path")?;
    generated(
        table.place,
        header_text(&table.defines, table.off)?,
        Some(path),
        table.output,
    )
}

pub fn template(table: TemplateTable, scope: &Scope, finder: &Finder) -> Result<Generated> {
    if table.path.is_none() && table.output.is_none() {
        let hint = "add `output` to put it in the wheel, or `path` to put it under dirs.generated";
        return Err(table
            .place
            .error("this template's result goes nowhere", hint));
    }
    let (input, text) = finder.read(&required(table.input, &table.place, "input")?)?;
    let text = scope.render_file(&input, text)?;
    generated(table.place, text, table.path, table.output)
}

/// Checked before any glob is expanded, since globs may match them.
pub fn outputs(
    table: &CommandTable,
    finder: &Finder,
    dirs: &Dirs,
) -> Result<Vec<Located<PathBuf>>> {
    let output = |written: &Located| {
        let path = finder.absolute(written);
        let is_below =
            |dir: &PathBuf| path.starts_with(dir) && path != dirs.generated && path != dirs.build;
        if !is_below(&dirs.generated) && !is_below(&dirs.build) {
            let name = path.file_name().unwrap_or_default().display();
            let hint = format!(
                "write to \"{{{{ dirs.generated }}}}/{name}\", so that the source tree stays clean"
            );
            return Err(written.error(
                format!("`{written}` is not a file in the build directory"),
                hint,
            ));
        }
        Ok(written.place.holding(path))
    };
    required(table.outputs.first(), &table.place, "outputs")?;
    table.outputs.iter().map(output).collect()
}

pub fn command(table: CommandTable, finder: &Finder) -> Result<CustomCommand> {
    required(
        table.run.first().filter(|program| !program.is_empty()),
        &table.place,
        "run",
    )?;
    let outputs: Vec<PathBuf> = table
        .outputs
        .iter()
        .map(|output| finder.absolute(output))
        .collect();
    if let Some(input) = table
        .inputs
        .iter()
        .find(|input| outputs.contains(&finder.absolute(input)))
    {
        return Err(input.error(
            format!("`{input}` is this command's own output"),
            "remove it from `inputs`",
        ));
    }
    let mut inputs = finder.expand_to_files(&table.inputs)?;
    inputs.retain(|input| !outputs.contains(input));
    Ok(CustomCommand {
        place: table.place,
        run: table.run,
        inputs,
        outputs,
    })
}

/// The given name, else one such as `proto1`.
fn name_or_number(
    name: Option<Located>,
    table: &Place,
    kind: &str,
    index: usize,
) -> Result<Located> {
    name.map_or_else(
        || Ok(table.holding(format!("{kind}{}", index + 1))),
        file_name,
    )
}

pub fn proto(table: ProtoTable, index: usize, finder: &Finder) -> Result<Proto> {
    if table.cpp.is_none() && table.python.is_none() {
        let hint = "add `cpp = \"<include prefix>\"`, `python = \"<package>\"` or both; \"\" adds no prefix";
        return Err(table.place.error("this table generates nothing", hint));
    }
    let root = table
        .root
        .as_ref()
        .map_or_else(|| finder.root.to_owned(), |root| finder.absolute(root));
    let mut sources = Vec::new();
    for Match { path, .. } in finder.expand_sources(&table.sources)? {
        if path.extension().is_none_or(|suffix| suffix != "proto") {
            return Err(path.error(
                format!("{} is not a .proto file", path.display()),
                "end the glob with `*.proto`",
            ));
        } else if !path.starts_with(&root) {
            let message = format!(
                "{} is not below `root`, which is {}",
                path.display(),
                root.display()
            );
            return Err(path.error(
                message,
                "set `root` to the directory that `import` statements start from",
            ));
        }
        sources.push(path.value);
    }
    required(sources.first(), &table.place, "sources")?;
    let python = table.python.map(|package| {
        if package.is_empty() {
            Ok(package)
        } else {
            module_name(package)
        }
    });
    Ok(Proto {
        name: name_or_number(table.name, &table.place, "proto", index)?,
        place: table.place,
        root,
        sources,
        cpp: table
            .cpp
            .map(|prefix| confined(&prefix, "dirs.generated"))
            .transpose()?
            .map(|prefix| prefix.value),
        python: python.transpose()?.map(|package| package.value),
    })
}

/// Each table's name is read first, because `dirs.cmake` depends on it.
pub fn cmake_projects(scope: &Scope, finder: &Finder, dirs: &Dirs) -> Result<Vec<CmakeProject>> {
    let mut projects = Vec::new();
    for (index, written) in scope.written("cmake")?.into_iter().enumerate() {
        let Some(named) = scope.read::<CmakeTable>(written, Keys::Only(&["name"]))? else {
            continue;
        };
        let name = name_or_number(named.name, &named.place, "cmake", index)?;
        let build_dir = dirs.build.join("cmake").join(name.as_str()).join("build");
        let mut scope = scope.clone();
        scope.set_dir("cmake", &build_dir);
        let table = scope.read(written, Keys::All)?.unwrap_or_default();
        projects.push(cmake(table, name, build_dir, &scope, finder)?);
    }
    Ok(projects)
}

fn cmake(
    table: CmakeTable,
    name: Located,
    build_dir: PathBuf,
    scope: &Scope,
    finder: &Finder,
) -> Result<CmakeProject> {
    let written_source = table
        .source
        .unwrap_or_else(|| table.place.holding(".".to_owned()));
    let source = finder.existing(&written_source, FileKind::Directory)?;
    if finder.kind(&source.join("CMakeLists.txt")).is_none() {
        let hint =
            "set `source` to the directory that holds it; a git submodule may need checking out";
        return Err(written_source.error(
            format!("there is no CMakeLists.txt in {}", source.display()),
            hint,
        ));
    }
    let variables = table
        .defines
        .0
        .iter()
        .map(|(name, _)| name)
        .chain(table.env.0.iter().map(|(name, _)| name));
    if let Some(name) = variables
        .chain(&table.pass_env)
        .find(|it| it.is_empty() || it.contains(['=', '\0']))
    {
        return Err(name.error(
            format!("`{name}` cannot name a variable"),
            "give the name alone",
        ));
    }
    let defines = table.defines.0.into_iter().map(|(name, values)| {
        (
            name.value,
            values
                .0
                .iter()
                .map(|value| value.spelled("ON", "OFF"))
                .collect::<Vec<_>>()
                .join(";"),
        )
    });
    let passed = table
        .pass_env
        .iter()
        .filter_map(|name| Some((name.value.clone(), scope.env.get(name)?.to_owned())));
    let collect = |(glob, dir): (Located, Located)| {
        let below = Path::new(glob.as_str())
            .strip_prefix(&build_dir)
            .unwrap_or(glob.as_ref());
        let below = confined(
            &glob.place.holding(below.to_string_lossy().into_owned()),
            "the build tree",
        )?;
        Ok((
            glob.place.holding(compile(&below, &glob)?),
            wheel_dir(&dir)?.value,
        ))
    };
    Ok(CmakeProject {
        place: table.place,
        name,
        source,
        defines: defines.chain(passed).collect(),
        args: words(table.args),
        env: table
            .env
            .0
            .into_iter()
            .map(|(name, value)| (name.value, value.spelled("1", "0").to_owned()))
            .collect(),
        targets: words(table.targets),
        dest: table
            .dest
            .as_ref()
            .map(wheel_dir)
            .transpose()?
            .filter(|_| table.collect.0.is_empty()),
        collect: table
            .collect
            .0
            .into_iter()
            .map(collect)
            .collect::<Result<_>>()?,
        build_dir,
    })
}

pub fn files(table: FilesTable, finder: &Finder) -> Result<Files> {
    let dest = match (table.dest, table.scheme) {
        (None, scheme) if scheme != Scheme::Packages => String::new(),
        (dest, _) => wheel_dir(&required(dest, &table.place, "dest")?)?.value,
    };
    let hint = table.hint.as_deref();
    let mut entries = Vec::new();
    for Match { path, glob_base } in finder.expand(&table.from.0, hint)? {
        let is_directory = glob_base.is_none() && finder.kind(&path) == Some(FileKind::Directory);
        let has_removals = || table.from.0.iter().any(|pattern| pattern.starts_with('!'));
        if is_directory && has_removals() {
            let hint = "write `<directory>/**/*`, or use [tool.xbuild] exclude";
            return Err(path.error("`!` cannot take files out of a whole directory", hint));
        }
        // Files that the build writes are named one by one, so that leftovers beside them stay out.
        let promised: Vec<_> = finder
            .promised
            .iter()
            .filter(|file| is_directory && file.starts_with(&*path))
            .collect();
        let mut add = |file: &Path, base: Option<&Path>| {
            let below = base
                .and_then(|base| file.parent()?.strip_prefix(base).ok())
                .unwrap_or(Path::new(""));
            let dest = Path::new(&dest)
                .join(below)
                .to_string_lossy()
                .trim_end_matches('/')
                .to_owned();
            entries.push(FileEntry {
                from: path.place.holding(file.to_owned()),
                dest,
            });
        };
        if !promised.is_empty() && !finder.root.starts_with(&*path) {
            promised.into_iter().for_each(|file| add(file, Some(&path)));
        } else if is_directory && finder.files.glob(&path, &Glob::new("**/*")?)?.is_empty() {
            return Err(path.error(
                format!("{} holds no files", path.display()),
                hint.unwrap_or_default(),
            ));
        } else {
            add(&path, glob_base.as_deref());
        }
    }
    required(entries.first(), &table.place, "from")?;
    Ok(Files {
        scheme: table.scheme,
        entries,
    })
}
