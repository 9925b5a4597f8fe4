//! Moves protoc's C++ code into a shared library if several binaries would each hold a copy.
//!
//! That code registers its files with libprotobuf as it loads, and libprotobuf ends the process
//! when a file is registered twice.

use std::collections::HashSet;

use crate::manifest::place::Located;
use crate::manifest::settings::{BuildTarget, BuildTargetKind, Linkage, Settings, WrapperLanguage};

const SHARED: BuildTargetKind = BuildTargetKind::Library(Linkage::Shared);

/// Adds the library if it is needed, and makes every user of a `proto` table use it.
///
/// The library takes all tables that are used, because the files of one may import another's.
pub fn add_library_if_needed(settings: &mut Settings) {
    let generate_cxx = settings.protos.iter().filter(|proto| proto.cpp.is_some());
    let mut tables: Vec<Located> = generate_cxx.map(|proto| proto.name.clone()).collect();
    tables.retain(|table| settings.targets.iter().any(|it| it.uses.contains(table)));

    let mut holders = tables.iter().map(|table| holders(table, &settings.targets));
    let Some(holders) = holders.find(|holders| holders.len() > 1) else {
        return;
    };
    let library = library_of(&tables, holders[0], unused_name(settings));

    for user in &mut settings.targets {
        if user.uses.iter().any(|name| tables.contains(name)) {
            user.uses.push(library.name.clone());
        }
    }
    settings.targets.insert(0, library);
}

/// The modules and shared libraries that would hold the code of `table`.
fn holders<'t>(table: &Located, all: &'t [BuildTarget]) -> Vec<&'t BuildTarget> {
    let holds_code = |binary: &&BuildTarget| {
        let libraries = libraries_of(binary, all);
        let mut users = libraries.iter().filter(|it| it.uses.contains(table));
        let is_used = binary.uses.contains(table) || users.clone().next().is_some();
        is_used && !users.any(|library| library.kind == SHARED)
    };
    all.iter()
        .filter(|it| [BuildTargetKind::Extension, SHARED].contains(&it.kind))
        .filter(holds_code)
        .collect()
}

/// The project's libraries that `user` uses, directly or through others.
fn libraries_of<'t>(user: &'t BuildTarget, all: &'t [BuildTarget]) -> Vec<&'t BuildTarget> {
    let mut libraries = Vec::new();
    let mut seen = HashSet::new();
    let mut pending: Vec<_> = user.uses.iter().collect();
    while let Some(name) = pending.pop() {
        if seen.insert(name.as_str())
            && let Some(library) = all.iter().find(|it| it.name == *name)
        {
            pending.extend(&library.uses);
            libraries.push(library);
        }
    }
    libraries
}

/// A library of `tables`, which lies beside `model` and is compiled with its settings.
fn library_of(tables: &[Located], model: &BuildTarget, name: String) -> BuildTarget {
    let mut flags = model.flags.clone();
    flags.cxxflags.push("-fvisibility=default".to_owned());
    BuildTarget {
        place: tables[0].place.clone(),
        kind: SHARED,
        name: tables[0].place.holding(name),
        dest: model.dest.clone(),
        language: WrapperLanguage::Cxx,
        uses: tables.to_vec(),
        include_dirs: model.include_dirs.clone(),
        cxx_std: model.cxx_std.clone(),
        flags,
        ..BuildTarget::default()
    }
}

/// `<project>_protos`, made longer until no table has that name.
fn unused_name(settings: &Settings) -> String {
    let build_targets = settings.targets.iter().map(|table| &table.name);
    let protos = settings.protos.iter().map(|table| &table.name);
    let cmake_projects = settings.cmake.iter().map(|table| &table.name);
    let names = build_targets.chain(protos).chain(cmake_projects);
    let taken: HashSet<_> = names.map(|name| name.as_str()).collect();

    let mut name = format!("{}_protos", settings.metadata.name.escaped());
    while taken.contains(name.as_str()) {
        name.push('_');
    }
    name
}
