//! Picks what the user should read out of all that CMake, its build tool and the `cmake` crate
//! print.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

/// The format of ninja's progress lines, which is fixed so that `PROGRESS` matches them.
pub const NINJA_STATUS: &str = "[%f/%t] ";

/// The lines that the `cmake` crate prints for cargo.
static CRATE_OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    line_starting_with(&[
        "cargo:",
        "running: ",
        r"[\w.-]+ = (None|Some\(.*\))$",
        "CMake project was already",
        "detected home dir",
    ])
});

/// The lines in which CMake, ninja and make say only how far they are.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    line_starting_with(&[
        r"\[\d+/\d+\] ",
        r"\[ *\d+%\] ",
        "ninja: no work",
        "Not searching for unused",
        "The --no-warn-unused-cli option",
        "Consolidate compiler",
        "Scanning dep",
    ])
});

fn line_starting_with(patterns: &[&str]) -> Regex {
    Regex::new(&format!("^({})", patterns.join("|"))).expect("the patterns are valid")
}

/// The lines that explain a failure. CMake's status lines stay, since they say what was and was not
/// found.
pub fn failure(printed: &str) -> String {
    join_lines(messages(printed))
}

/// The lines that are worth reading after a success.
pub fn warnings(printed: &str) -> String {
    join_lines(messages(printed).filter(|line| !line.starts_with("-- ")))
}

/// The lines that are neither progress nor the crate's.
fn messages(printed: &str) -> impl Iterator<Item = &str> {
    printed
        .lines()
        .filter(|line| !CRATE_OUTPUT.is_match(line) && !PROGRESS.is_match(line))
}

fn join_lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let text = lines.collect::<Vec<_>>().join("\n");
    text.trim_matches('\n').to_owned()
}

/// The remedy, if `printed` shows a well-known failure of the project in `source`.
pub fn hint(printed: &str, source: &Path) -> Option<&'static str> {
    if printed.contains(".cu.o") && source.to_string_lossy().contains([',', '\'']) {
        Some(
            "nvcc misreads the paths that CMake gives it if they hold a comma or a quote: \
             move the project",
        )
    } else if missing_python_parts(printed).any(|part| part == "Development.SABIModule") {
        Some(
            "the component `Development.SABIModule`, which `abi3` asks for, needs CMake 3.26 or \
             later: install one with `pip install cmake`, or list it in [build-system].requires",
        )
    } else if missing_python_parts(printed).any(is_libpython) {
        Some(
            "this Python has no libpython, and an extension must not link one: \
             ask find_package(Python) for the component `Development.Module` \
             in place of `Development`",
        )
    } else {
        None
    }
}

/// The parts in `Could NOT find Python (missing: ...)`.
fn missing_python_parts(printed: &str) -> impl Iterator<Item = &str> {
    printed
        .split("Could NOT find Python")
        .skip(1)
        .filter_map(|rest| rest.split(')').next())
        .flat_map(str::split_whitespace)
}

fn is_libpython(part: &str) -> bool {
    part == "Development.Embed" || part.ends_with("_LIBRARIES")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = r#"CMAKE_PREFIX_PATH_x86_64-unknown-linux-gnu = None
CMAKE = Some("/bin/cmake")
running: cd "/b" && "cmake"
-- Found ZLIB
[1/2] Building a.o
a.c:1: warning: unused
[ 50%] Built target a
cargo:root=/b
"#;

    #[test]
    fn only_diagnostics_are_shown() {
        assert_eq!(warnings(PRINTED), "a.c:1: warning: unused");
        assert_eq!(failure(PRINTED), "-- Found ZLIB\na.c:1: warning: unused");
    }

    #[test]
    fn only_a_missing_libpython_points_to_the_module_component() {
        let source = Path::new("/p");
        let libpython = "  Could NOT find Python3 (missing: Python3_LIBRARIES Development\n  \
                         Development.Embed) (found)";
        let remedy = hint(libpython, source).unwrap();
        assert!(remedy.contains("Development.Module"));

        let others = "Could NOT find Python (missing: NumPy)\n\
                      Could NOT find Z (missing: Z_LIBRARIES)";
        assert_eq!(hint(others, source), None);
    }

    #[test]
    fn a_comma_in_the_path_explains_a_failure_of_nvcc_only() {
        let source = Path::new("/a,b");
        let remedy = hint("FAILED: CMakeFiles/a.dir/k.cu.o", source).unwrap();
        assert!(remedy.contains("comma"));
        assert_eq!(hint("FAILED: CMakeFiles/a.dir/k.c.o", source), None);
    }
}
