//! Adds the user's flags to those that xbuild gives CMake, in the order that any build target has:
//! xbuild's, the manifest's, the environment's.

use anyhow::Result;

use super::hints::Hints;
use super::overrides::Overrides;
use crate::manifest::CmakeProject;
use crate::plan::link::split_libraries;
use crate::sys::process::shell_line;

/// The languages that xbuild tells CMake about, by CMake's names.
pub(super) const LANGUAGES: [&str; 3] = ["C", "CXX", "CUDA"];

/// The flags of CMake's profiles for gcc and clang. nvcc's differ only in having no `-Os`.
const PROFILES: [(&str, &str); 4] = [
    ("DEBUG", "-g"),
    ("RELEASE", "-O3 -DNDEBUG"),
    ("RELWITHDEBINFO", "-O2 -g -DNDEBUG"),
    ("MINSIZEREL", "-Os -DNDEBUG"),
];

pub(super) fn add_users_flags(
    hints: &mut Hints,
    overrides: &mut Overrides,
    project: &CmakeProject,
) -> Result<()> {
    for (language, flags) in overrides.compile_flags.clone() {
        let defined = add(hints, overrides, &format!("CMAKE_{language}_FLAGS"), &flags);
        override_profiles(hints, overrides, language, &defined, &flags);
    }
    add(hints, overrides, "CMAKE_ASM_FLAGS", &[]);

    // CMake puts the linker's flags before the objects, where a library would be passed over.
    let (options, libraries) = split_libraries(&project.ldflags);
    let options = [options, overrides.env.words("LDFLAGS")?].concat();
    for kind in ["EXE", "SHARED", "MODULE"] {
        let name = format!("CMAKE_{kind}_LINKER_FLAGS");
        add(hints, overrides, &name, &options);
    }
    for language in LANGUAGES {
        // These come before the libraries of `uses`, which they may need.
        let name = format!("CMAKE_{language}_STANDARD_LIBRARIES");
        let defined = overrides.take(&name).unwrap_or_default();
        let of_uses = hints.get(&name).to_owned();
        hints.set_parts(&name, " ", [defined, shell_line(&libraries), of_uses]);
    }
    pass_to_external_projects(hints, overrides, project)
}

/// Appends the user's define of `name`, and then `flags`, to xbuild's. Returns that define.
fn add(hints: &mut Hints, overrides: &mut Overrides, name: &str, flags: &[String]) -> String {
    let defined = overrides.take(name).unwrap_or_default();
    let ours = hints.get(name).to_owned();
    hints.set_parts(name, " ", [ours, defined.clone(), shell_line(flags)]);
    defined
}

/// CMake puts a profile's flags after the general ones. So that the user's `-O0` or `-UNDEBUG` wins,
/// it takes the place of its opposite there.
///
/// The user's other flags are not repeated: conda's `-std=c++14` must not undo a project's own.
fn override_profiles(
    hints: &mut Hints,
    overrides: &mut Overrides,
    language: &str,
    defined_for_all: &str,
    flags: &[String],
) {
    let words = |line: &str| shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]);
    for (profile, defaults) in PROFILES {
        let name = format!("CMAKE_{language}_FLAGS_{profile}");
        let defined = overrides.take(&name);
        let (mut profile_flags, users) = match &defined {
            Some(line) => (words(line), flags.to_vec()),
            None if language == "CUDA" => (
                words(&defaults.replace("-Os", "-O1")),
                [&words(defined_for_all), flags].concat(),
            ),
            None => (words(defaults), [&words(defined_for_all), flags].concat()),
        };
        let level = optimisation_level(&users).map(|index| users[index].clone());
        let keeps_asserts = users.iter().any(|flag| flag == "-UNDEBUG");
        if defined.is_none() && level.is_none() && !keeps_asserts {
            continue;
        }

        profile_flags.retain(|flag| !(keeps_asserts && flag == "-DNDEBUG"));
        if let Some(level) = level {
            // nvcc warns if it is given two levels.
            if let Some(index) = optimisation_level(&profile_flags) {
                profile_flags.remove(index);
            }
            profile_flags.push(level);
        }
        let prefix_maps = hints.get(&format!("{name}_INIT")).to_owned();
        hints.set_parts(&name, " ", [prefix_maps, shell_line(profile_flags)]);
    }
}

/// The position of the last `-O` that is for the compiler itself, and not after `-Xptxas` or its
/// like.
fn optimisation_level(flags: &[String]) -> Option<usize> {
    let forwards = |flag: &String| {
        (flag.starts_with("-X") || flag.ends_with("-options")) && !flag.contains('=')
    };
    (0..flags.len()).rfind(|&index| {
        let is_level = flags[index].starts_with("-O") && !flags[index].starts_with("-ObjC");
        is_level && !flags[..index].last().is_some_and(forwards)
    })
}

/// Puts the table's flags in the environment too. No define reaches an `ExternalProject`.
fn pass_to_external_projects(
    hints: &mut Hints,
    overrides: &Overrides,
    project: &CmakeProject,
) -> Result<()> {
    let table = &project.flags;
    for (language, in_table) in [
        ("C", &table.cflags),
        ("CXX", &table.cxxflags),
        ("CUDA", &table.nvccflags),
    ] {
        if !in_table.is_empty() {
            let flags = shell_line(&overrides.compile_flags[language]);
            hints.env.insert(format!("{language}FLAGS"), flags);
        }
    }
    if !project.ldflags.is_empty() {
        let flags = [project.ldflags.clone(), overrides.env.words("LDFLAGS")?].concat();
        hints.env.insert("LDFLAGS".to_owned(), shell_line(flags));
    }
    Ok(())
}
