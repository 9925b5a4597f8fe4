//! Finds the other files that a source refers to, by reading its lines.
//!
//! No condition is evaluated, because an sdist serves every variant. So this finds more than any
//! one build reads, and most of what it finds, such as `<stdio.h>`, is no file of the project.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::{SourceKind, is_header};

/// The directives of the preprocessor, the assembler and SWIG that read a file. Where one begins
/// another, the longer comes first.
const INCLUDE_DIRECTIVES: [&str; 5] = ["include_next", "include", "import", "embed", "incbin"];
/// The variables by which a CMake file usually means its own directory.
const CMAKE_DIR_VARIABLES: [&str; 4] = [
    "${CMAKE_CURRENT_SOURCE_DIR}/",
    "${CMAKE_CURRENT_LIST_DIR}/",
    "${CMAKE_SOURCE_DIR}/",
    "${PROJECT_SOURCE_DIR}/",
];

#[derive(Debug, PartialEq)]
pub enum Reference {
    /// A file to look for beside the source, and in the include directories.
    Included(PathBuf),
    /// A file's path from the project's directory.
    FromProject(PathBuf),
    /// A header whose name a macro gives.
    AnyHeader,
    /// A path from the source's directory, which may be that of a file or a directory.
    Mentioned(PathBuf),
}

/// The references in `file`. One with an unknown suffix is read as C if it `is_compiled`.
pub fn in_file(file: &Path, is_compiled: bool) -> Result<Vec<Reference>> {
    let suffix = file.extension().unwrap_or_default().to_string_lossy();
    let mut references = Vec::new();
    let in_line: fn(&str, &Path) -> Vec<Reference> = match &*suffix {
        "pyx" | "pxd" | "pxi" => {
            let declarations = file.with_extension("pxd");
            references.extend(declarations.file_name().map(included));
            in_cython_line
        }
        "proto" => in_proto_line,
        _ if suffix == "cmake" || file.ends_with("CMakeLists.txt") => in_cmake_line,
        _ if is_compiled || is_header(file) || SourceKind::of(file).is_some() => in_c_line,
        _ => return Ok(references),
    };
    let bytes = fs_err::read(file)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines();
    references.extend(lines.flat_map(|line| in_line(line.trim(), file)));
    Ok(references)
}

fn included(name: impl AsRef<Path>) -> Reference {
    Reference::Included(name.as_ref().to_owned())
}

/// What is between the quotes or angle brackets that `text` begins with.
fn quoted(text: &str) -> Option<&str> {
    let inside = text.trim_start().strip_prefix(['"', '\'', '<'])?;
    Some(inside.split_once(['"', '\'', '>'])?.0)
}

/// For C, C++, CUDA, assembly and SWIG.
fn in_c_line(line: &str, _: &Path) -> Vec<Reference> {
    let directive = line.strip_prefix(['#', '%', '.']).unwrap_or_default();
    let mut known = INCLUDE_DIRECTIVES.iter();
    let Some(mut operand) = known.find_map(|it| directive.trim_start().strip_prefix(it)) else {
        return Vec::new();
    };
    // SWIG takes options, as in `%import(module="a") "a.i"`, and names without quotes.
    if operand.starts_with('(') {
        operand = operand.split_once(')').unwrap_or_default().1;
    }
    match quoted(operand) {
        Some(name) => vec![included(name)],
        None if line.starts_with('%') => {
            Vec::from_iter(operand.split_whitespace().next().map(included))
        }
        None if line.starts_with('#') && operand.starts_with([' ', '\t']) => {
            vec![Reference::AnyHeader]
        }
        None => Vec::new(),
    }
}

fn in_proto_line(line: &str, _: &Path) -> Vec<Reference> {
    let operand = line.strip_prefix("import").unwrap_or_default();
    let name = quoted(operand.trim_start_matches(|c: char| c.is_alphabetic() || c == ' '));
    Vec::from_iter(name.map(included))
}

fn in_cython_line(line: &str, file: &Path) -> Vec<Reference> {
    if let Some(operand) = ["include ", "cdef extern from "]
        .iter()
        .find_map(|it| line.strip_prefix(it))
    {
        return Vec::from_iter(quoted(operand).map(|name| included(name.trim_matches('<'))));
    }
    if let Some(comment) = line.strip_prefix('#')
        && let Some(setting) = comment.trim_start().strip_prefix("distutils:")
    {
        let words = setting.split([' ', ',', '=', '[', ']', '"', '\'']);
        let both = |word: &str| [Reference::FromProject(word.into()), included(word)];
        return words
            .filter(|word| word.contains('.'))
            .flat_map(both)
            .collect();
    }

    let code = line.split('#').next().unwrap_or_default();
    let words: Vec<&str> = code
        .split([' ', '\t', ',', '(', ')'])
        .filter(|it| !it.is_empty())
        .collect();
    let modules = match words[..] {
        ["cimport", ref modules @ ..] => modules.iter().map(|it| it.to_string()).collect(),
        ["from", package, "cimport", ref names @ ..] => {
            let dot = if package.ends_with('.') { "" } else { "." };
            let members = names.iter().map(|name| format!("{package}{dot}{name}"));
            members.chain([package.to_owned()]).collect()
        }
        _ => Vec::new(),
    };
    modules
        .iter()
        .flat_map(|it| declarations_of(it, file))
        .collect()
}

/// The `.pxd` files that `importer` may mean by the dotted `module`.
fn declarations_of(module: &str, importer: &Path) -> Vec<Reference> {
    let name = module.trim_start_matches('.');
    let is_package = |dir: &&Path| {
        ["__init__.py", "__init__.pxd"]
            .iter()
            .any(|it| dir.join(it).exists())
    };
    let levels_up = match module.len() - name.len() {
        0 => vec![
            0,
            importer.ancestors().skip(1).take_while(is_package).count(),
        ],
        dots => vec![dots - 1],
    };
    let mut files = Vec::new();
    for levels in levels_up {
        let path = PathBuf::from("../".repeat(levels)).join(name.replace('.', "/"));
        files.extend([path.with_extension("pxd"), path.join("__init__.pxd")].map(included));
    }
    files
}

/// The paths that lead up, and those of sources and headers, which git may ignore.
fn in_cmake_line(line: &str, _: &Path) -> Vec<Reference> {
    let code = line.split('#').next().unwrap_or_default();
    // What follows this word is a place to install to.
    let code = code.split("DESTINATION").next().unwrap_or_default();
    let mut references = Vec::new();
    for (index, part) in code.split('"').enumerate() {
        let is_quoted = index % 2 == 1;
        let ends_word = |c: char| ";:>".contains(c) || (!is_quoted && " \t()".contains(c));
        for word in part.split(ends_word) {
            let mut variables = CMAKE_DIR_VARIABLES.iter();
            let path = variables
                .find_map(|it| word.strip_prefix(it))
                .unwrap_or(word);
            // A glob or a variable stands for anything in the directory before it.
            let known = path
                .split('/')
                .take_while(|it| !it.contains(['*', '?', '$']));
            let known = PathBuf::from_iter(known);
            let is_code = is_header(&known) || SourceKind::of(&known).is_some();
            if known.starts_with("..") || (is_code && !path.starts_with('/')) {
                references.push(Reference::Mentioned(known));
            }
        }
    }
    references
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(file_name: &str, text: &str) -> Vec<Reference> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(file_name), text).unwrap();
        in_file(&dir.path().join(file_name), false).unwrap()
    }

    #[test]
    fn each_language_names_files_in_its_own_way() {
        for (file, text, name) in [
            ("a.c", "\u{feff}  #  include <x/y.h> // z\r\n", "x/y.h"),
            ("a.cuh", "#include\"a b.h\"", "a b.h"),
            ("a.S", "\t.incbin \"blob\"", "blob"),
            ("a.i", "%import(module=\"m\") \"m.i\"", "m.i"),
            ("a.i", "%include m.i", "m.i"),
            ("a.proto", "import public \"x/b.proto\";", "x/b.proto"),
            ("a.pyx", "", "a.pxd"),
            ("a.pyx", "include 'b.pxi'", "b.pxi"),
            ("a.pxd", "cdef extern from \"<b.h>\" nogil:", "b.h"),
            ("a.pyx", "cimport x.y as z", "x/y.pxd"),
            ("a.pyx", "from .. cimport (b, c)", "../c.pxd"),
            ("a.pyx", "# distutils: sources = [one.c, two.c]", "two.c"),
        ] {
            assert!(found(file, text).contains(&included(name)), "{text}");
        }
        assert_eq!(found("a.c", "#include CONFIG_H"), [Reference::AnyHeader]);
        assert_eq!(found("a.md", "# include <a.h>"), []);
    }

    #[test]
    fn a_cmake_file_mentions_sources_and_the_paths_that_lead_up() {
        let text = "add_subdirectory(../core core) # ../not\n\
            file(GLOB all \"${CMAKE_CURRENT_LIST_DIR}/../a b/*.c\" here.c)\n\
            install(TARGETS core DESTINATION ..)\n\
            set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)";
        let expected = ["../core", "../a b", "here.c"].map(|it| Reference::Mentioned(it.into()));
        assert_eq!(found("CMakeLists.txt", text), expected);
    }
}
