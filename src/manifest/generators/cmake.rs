//! `cmake` tables.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::name_or_number;
use crate::manifest::expressions::{Evaluator, KeyFilter};
use crate::manifest::inputs::{Dirs, FileKind};
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::paths::{confined, confined_file, wheel_dir};
use crate::manifest::patterns::compile_glob;
use crate::manifest::place::Located;
use crate::manifest::settings::{CmakeProject, Flags};
use crate::manifest::tables::CmakeTable;
use crate::manifest::values::non_empty;
use crate::sys::env::Env;
use crate::sys::glob::Glob;

pub fn read_all(
    evaluator: &Evaluator,
    paths: &PathResolver,
    dirs: &Dirs,
) -> Result<Vec<CmakeProject>> {
    let mut projects = Vec::new();
    for (index, written) in evaluator
        .unevaluated_tables("cmake")?
        .into_iter()
        .enumerate()
    {
        // The name is read first, because the other keys may read `dirs.cmake`, which holds it.
        let only_name = KeyFilter::Only(&["name"]);
        let Some(named) = evaluator.read_table::<CmakeTable>(written, only_name)? else {
            continue;
        };
        let name = name_or_number(named.name, &named.place, "cmake", index)?;
        let build_dir = dirs.build.join("cmake").join(name.as_str()).join("build");

        let mut evaluator = evaluator.clone();
        evaluator.define_dir("cmake", &build_dir);
        let table = evaluator
            .read_table(written, KeyFilter::All)?
            .unwrap_or_default();
        projects.push(read(table, name, build_dir, evaluator.env, paths)?);
    }
    Ok(projects)
}

fn read(
    table: CmakeTable,
    name: Located,
    build_dir: PathBuf,
    env: &Env,
    paths: &PathResolver,
) -> Result<CmakeProject> {
    let source = source_dir(&table, paths)?;
    check_variable_names(&table)?;
    let defines = cache_variables(&table, env);
    let mut build_env = IndexMap::new();
    for (name, value) in table.env.0 {
        build_env.insert(name.value, value.to_text("1", "0").to_owned());
    }

    let dest = table.dest.as_ref().map(wheel_dir).transpose()?;
    let mut collect = Vec::new();
    for (glob, dir) in &table.collect.0 {
        collect.push((glob_in_build_tree(glob, &build_dir)?, wheel_dir(dir)?.value));
    }

    let generated = non_empty(table.generated).into_iter();
    let generated = generated.map(|path| confined_file(&path, "the build tree"));
    let generated = generated.collect::<Result<_>>()?;

    let components = non_empty(table.components);
    if !components.is_empty() && !collect.is_empty() {
        return Err(table.place.error(
            "`components` chooses what to install, and with `collect` nothing is installed",
            "remove one of the two",
        ));
    }

    Ok(CmakeProject {
        place: table.place,
        name,
        source,
        build_dir,
        defines,
        generated,
        args: non_empty(table.args),
        env: build_env,
        uses: non_empty(table.uses),
        flags: Flags {
            cflags: non_empty(table.cflags),
            cxxflags: non_empty(table.cxxflags),
            nvccflags: non_empty(table.nvccflags),
            ..Flags::default()
        },
        ldflags: non_empty(table.ldflags),
        components,
        scheme: table.scheme,
        targets: non_empty(table.targets),
        dest: if collect.is_empty() { dest } else { None },
        collect,
    })
}

/// The directory that `source` names, checked to hold a `CMakeLists.txt`.
fn source_dir(table: &CmakeTable, paths: &PathResolver) -> Result<PathBuf> {
    let default = table.place.holding(".".to_owned());
    let written = table.source.as_ref().unwrap_or(&default);
    let source = paths.existing(written, FileKind::Directory)?;
    if !paths.exists(&source.join("CMakeLists.txt")) {
        return Err(written.error(
            format!("there is no CMakeLists.txt in {}", source.display()),
            "set `source` to the directory that holds it; a git submodule may need checking out",
        ));
    }
    Ok(source)
}

fn check_variable_names(table: &CmakeTable) -> Result<()> {
    let in_defines = table.defines.0.iter().map(|(name, _)| name);
    let in_env = table.env.0.iter().map(|(name, _)| name);
    for name in in_defines.chain(in_env).chain(&table.pass_env) {
        if name.is_empty() || name.contains(['=', '\0']) {
            let message = format!("`{name}` cannot name a variable");
            return Err(name.error(message, "give the name alone"));
        }
    }
    Ok(())
}

/// `defines` in CMake's spelling, then the `pass-env` variables that are set, which override them.
fn cache_variables(table: &CmakeTable, env: &Env) -> IndexMap<String, String> {
    let mut variables = IndexMap::new();
    for (name, values) in &table.defines.0 {
        let items: Vec<&str> = values
            .0
            .iter()
            .map(|value| value.to_text("ON", "OFF"))
            .collect();
        // CMake pastes its own variables for flags into commands, where `;` would end them.
        let is_flags = name.starts_with("CMAKE_") && name.contains("_FLAGS");
        let text = if is_flags && items.len() > 1 {
            items.join(" ")
        } else {
            items.join(";")
        };
        variables.insert(name.value.clone(), text);
    }
    for name in &table.pass_env {
        if let Some(value) = env.get(name) {
            variables.insert(name.value.clone(), value.to_owned());
        }
    }
    variables
}

/// A glob of `collect`, relative to the build tree. It may be written with `dirs.cmake` in front.
fn glob_in_build_tree(written: &Located, build_dir: &Path) -> Result<Located<Glob>> {
    let path = Path::new(written.as_str());
    let relative = path.strip_prefix(build_dir).unwrap_or(path);
    let relative = written
        .place
        .holding(relative.to_string_lossy().into_owned());
    let glob = compile_glob(&confined(&relative, "the build tree")?, written)?;
    Ok(written.place.holding(glob))
}
