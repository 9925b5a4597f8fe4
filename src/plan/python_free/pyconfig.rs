//! Refuses a source of `python-free` that tests a macro of Python's `pyconfig.h`.
//!
//! Without that header, an `#if` would take its other branch and say nothing. The macros cannot be
//! poisoned, because the headers of torch and of the system test and define them too.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;

use super::{HEADERS_DIR, TORCH_PYTHON_HEADER};
use crate::plan::languages::without_comments;
use crate::plan::{Roots, ScanRequest};
use crate::sys::error::failure;

/// The list is fixed, so that the verdict holds for every Python that shares the object.
static MACROS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lines = include_str!("pyconfig_macros.txt").lines();
    let lines = lines.filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
});

pub fn is_pyconfig_macro(name: &str) -> bool {
    MACROS.contains(name)
}

/// Whether `file` is the project's own, or was generated for it.
pub fn is_of_project(file: &Path, roots: &Roots) -> bool {
    // By its closest root, since a virtual environment may lie within the project.
    let is_built =
        file.starts_with(&roots.build) && !file.starts_with(roots.build.join(HEADERS_DIR));
    roots.portable(file).starts_with("<source>") || is_built
}

/// Fails if a file of the user's tests such a macro, and neither a flag nor the project settles it.
pub fn refuse_tests_of_its_macros(request: &ScanRequest) -> Result<()> {
    let ScanRequest { step, roots, .. } = request;
    let mut reported = request.reported.iter();
    if !reported.any(|file| file.ends_with(TORCH_PYTHON_HEADER)) {
        return Ok(());
    }

    let of_user = request.reported.iter().filter(|it| is_users(it, request));
    let mut files = Vec::new();
    for file in step.inputs.iter().take(1).chain(of_user) {
        let text = fs_err::read(file)?;
        files.push((file, MacroUses::in_text(&String::from_utf8_lossy(&text))));
    }
    let is_settled = |name: &str| {
        files
            .iter()
            .any(|(_, uses)| uses.always_defined.contains(name))
            || sets_macro(&step.command, name)
    };
    for (file, uses) in &files {
        if let Some(name) = uses.tested.iter().find(|name| !is_settled(name)) {
            let (file, source) = (roots.spell(file), &step.description);
            return Err(failure(
                format!(
                    "{file} tests {name}, which comes from Python's pyconfig.h, and `python-free` \
                     in [tool.xbuild.torch] compiles {source} without that"
                ),
                format!(
                    "give {name} its value in `defines`, pass -U{name} if it has none, or add \"!{source}\" to the list"
                ),
            ));
        }
    }
    Ok(())
}

/// Whether `file` is neither of an installed package or toolkit, nor one of the compiler's own.
fn is_users(file: &Path, request: &ScanRequest) -> bool {
    let ScanRequest { step, roots, .. } = request;
    if roots.portable(file).starts_with('<') {
        return is_of_project(file, roots);
    }
    let real = file.canonicalize().unwrap_or_default();
    let mut holders =
        (step.search.iter()).filter(|dir| file.starts_with(dir) || real.starts_with(dir));
    let is_given = |dir: &Path| {
        let spelled = roots.spell(dir);
        step.command.iter().any(|word| word.ends_with(&spelled))
    };
    holders.all(|dir| is_given(dir))
}

/// Whether `command` has `-D` or `-U` for the macro, by itself or for nvcc to pass on.
fn sets_macro(command: &[String], name: &str) -> bool {
    let words = Vec::from_iter(command.iter().flat_map(|it| it.split(['=', ','])));
    words.windows(2).any(|pair| {
        let joined = pair[1].strip_prefix("-D").or(pair[1].strip_prefix("-U"));
        joined == Some(name) || (matches!(pair[0], "-D" | "-U") && pair[1] == name)
    })
}

/// What the directives of one file do with the macros of `pyconfig.h`.
#[derive(Default)]
struct MacroUses {
    /// Named in a condition, or in the body of a macro that a condition may use.
    tested: BTreeSet<&'static str>,
    /// Defined under no condition but the file's include guard.
    always_defined: BTreeSet<&'static str>,
}

impl MacroUses {
    fn in_text(text: &str) -> Self {
        // Few files name any, and finding comments is slow.
        if !text.lines().flat_map(identifiers).any(is_pyconfig_macro) {
            return Self::default();
        }
        let code = without_comments(text);
        let directives = code
            .lines()
            .filter_map(|it| it.trim_start().strip_prefix('#'));
        let directives = Vec::from_iter(directives.map(identifiers));

        let known = |names: &[&str]| -> Vec<&'static str> {
            names
                .iter()
                .filter_map(|it| MACROS.get(*it).copied())
                .collect()
        };

        let mut uses = Self::default();
        let mut depth = 0_usize;
        for directive in inside_include_guard(&directives) {
            match directive[..] {
                ["if" | "ifdef" | "ifndef", ref names @ ..] => {
                    depth += 1;
                    uses.tested.extend(known(names));
                }
                ["elif" | "elifdef" | "elifndef", ref names @ ..] => {
                    uses.tested.extend(known(names))
                }
                ["endif", ..] => depth = depth.saturating_sub(1),
                ["define", name, ref body @ ..] => {
                    uses.tested.extend(known(body));
                    if depth == 0 {
                        uses.always_defined.extend(known(&[name]));
                    }
                }
                _ => {}
            }
        }
        uses
    }
}

/// The directives without those of an include guard, whose condition has to span all the others.
fn inside_include_guard<'d, 't>(directives: &'d [Vec<&'t str>]) -> &'d [Vec<&'t str>] {
    let [first, second, inside @ .., _] = directives else {
        return directives;
    };
    let opens_guard = matches!((&first[..], &second[..]), (["ifndef", tested], ["define", defined, ..])
        if tested == defined && !is_pyconfig_macro(tested));
    let mut depth = 1;
    let stays_open = inside.iter().all(|directive| {
        match directive.first().copied() {
            Some("if" | "ifdef" | "ifndef") => depth += 1,
            Some("endif") => depth -= 1,
            Some("else" | "elif") if depth == 1 => return false,
            _ => {}
        }
        depth > 0
    });
    if opens_guard && stays_open {
        inside
    } else {
        directives
    }
}

/// The names and numbers of one line, outside its string literals.
fn identifiers(line: &str) -> Vec<&str> {
    let unquoted = line.split('"').step_by(2);
    let words = unquoted.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_macros_that_a_file_tests_and_does_not_settle() {
        for (text, is_open) in [
            ("\u{feff}#ifdef HAVE_FORK\n#endif", true),
            ("#if A /* or */ || \\\r\n defined(HAVE_FORK)\n#endif", true),
            ("#if A\n # elif HAVE_FORK\n#endif", true),
            ("#define CAN_FORK HAVE_FORK", true),
            ("#ifndef HAVE_FORK\n#define HAVE_FORK 0\n#endif", true),
            (
                "#if A\n#define HAVE_FORK\n#endif\n#if HAVE_FORK\n#endif",
                true,
            ),
            ("#define HAVE_FORK 1\n#if HAVE_FORK\n#endif", false),
            (
                "#ifndef H\n#define H\n#define HAVE_FORK 1\n#if HAVE_FORK\n#endif\n#endif",
                false,
            ),
            ("#if HAVE_CUDA // HAVE_FORK\n#endif /* HAVE_FORK */", false),
            ("#define TEXT \"HAVE_FORK\"", false),
            ("/*\n#ifdef HAVE_FORK\n*/", false),
            ("/*\n#define HAVE_FORK 1\n*/\n#if HAVE_FORK\n#endif", true),
            (
                "#ifndef N\n#define N 1\n#endif\n#if A\n#define HAVE_FORK\n#endif\n#if HAVE_FORK\n#endif",
                true,
            ),
        ] {
            let uses = MacroUses::in_text(text);
            let open = uses.tested.difference(&uses.always_defined);
            assert_eq!(open.count() > 0, is_open, "{text}");
        }
    }
}
