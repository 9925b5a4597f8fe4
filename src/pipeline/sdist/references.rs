//! Finds the other files that a source refers to, by reading its lines.
//!
//! No condition is evaluated, because an sdist serves every variant. So this finds more than any
//! one build reads, and most of what it finds, such as `<stdio.h>`, is no file of the project.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::{SourceKind, is_header};
use crate::plan::{CythonDirectives, CythonReferences, proto_imports};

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
    /// The like of it inside an `#if`, so that a build may do without.
    IncludedIf(PathBuf),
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
    let in_text: fn(&str, &Path) -> Vec<Reference> = match &*suffix {
        "pyx" | "pxd" | "pxi" => in_cython,
        "py" if is_compiled => in_cython,
        "proto" => |text, _| proto_imports(text).map(included).collect(),
        _ if suffix == "cmake" || file.ends_with("CMakeLists.txt") => {
            |text, _| text.lines().flat_map(in_cmake_line).collect()
        }
        _ if is_compiled || is_header(file) || SourceKind::of(file).is_some() => {
            |text, _| in_c(text)
        }
        _ => return Ok(Vec::new()),
    };
    let bytes = fs_err::read(file)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(in_text(text.trim_start_matches('\u{feff}'), file))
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
fn in_c(text: &str) -> Vec<Reference> {
    let mut references = Vec::new();
    // For each `#if` that is open, whether it is an include guard, which is no real condition.
    let mut open = Vec::new();
    let mut previous = Vec::new();
    for line in text.lines().map(str::trim) {
        let directive = line.strip_prefix('#').unwrap_or_default();
        let is_outside_name = |c: char| !c.is_alphanumeric() && c != '_';
        let words = directive.split(is_outside_name).filter(|it| !it.is_empty());
        let words: Vec<&str> = words.collect();
        match words[..] {
            ["if" | "ifdef" | "ifndef", ..] => open.push(false),
            ["define", name] if previous == ["ifndef", name] && open.len() == 1 => open[0] = true,
            ["endif", ..] => drop(open.pop()),
            _ => references.extend(in_c_line(line).into_iter().map(|it| match it {
                Reference::Included(name) if open.contains(&false) => Reference::IncludedIf(name),
                other => other,
            })),
        }
        if !words.is_empty() {
            previous = words;
        }
    }
    references
}

fn in_c_line(line: &str) -> Vec<Reference> {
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

fn in_cython(text: &str, file: &Path) -> Vec<Reference> {
    let own_declarations = file.with_extension("pxd");
    let mut references = Vec::from_iter(own_declarations.file_name().map(included));

    let statements = CythonReferences::parse(text);
    for name in statements.includes.iter().chain(&statements.headers) {
        references.push(included(name.trim_matches(['<', '>'])));
    }
    for module in &statements.cimports {
        references.extend(declarations_of(module, file));
    }
    for value in CythonDirectives::parse(text).values() {
        let words = value.split([' ', ',', '=', '[', ']', '"', '\'']);
        for word in words.filter(|word| word.contains('.')) {
            references.extend([Reference::FromProject(word.into()), included(word)]);
        }
    }
    references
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
fn in_cmake_line(line: &str) -> Vec<Reference> {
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
            ("a.proto", "import 'a.proto'; import 'b.proto';", "b.proto"),
            ("a.pyx", "", "a.pxd"),
            ("a.pyx", "include 'b.pxi'", "b.pxi"),
            ("a.pxd", "cdef extern from \"<b.h>\" nogil:", "b.h"),
            ("a.pyx", "cimport x.y as z", "x/y.pxd"),
            ("a.pyx", "from .. cimport (b,\n c)", "../c.pxd"),
            ("a.pyx", "from cython.cimports.b import c", "b.pxd"),
            ("a.pyx", "# distutils: sources = [one.c, two.c]", "two.c"),
        ] {
            assert!(found(file, text).contains(&included(name)), "{text}");
        }
        assert_eq!(found("a.c", "#include CONFIG_H"), [Reference::AnyHeader]);
        assert_eq!(found("a.md", "# include <a.h>"), []);
    }

    #[test]
    fn an_include_guard_is_no_condition() {
        let text =
            "#ifndef A_H\n#define A_H\n#if(X)\n#include <b.h>\n#endif\n#include <c.h>\n#endif";
        let expected = [Reference::IncludedIf("b.h".into()), included("c.h")];
        assert_eq!(found("a.h", text), expected);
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
