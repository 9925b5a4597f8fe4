//! Picks out of all that CMake, its build tool and the `cmake` crate print what the user should read.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

pub const NINJA_STATUS: &str = "[%f/%t] ";

static CRATE_CHATTER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"^(cargo:|running: |[\w.-]+ = (None|Some\(.*\))$|CMake project was already|detected home dir)"#;
    Regex::new(pattern).expect("the pattern is valid")
});
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(\[\d+/\d+\] |\[ *\d+%\] |ninja: no work|Not searching for unused|The --no-warn-unused-cli option|Consolidate compiler|Scanning dep)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// What explains a failure. CMake's status lines stay, since they say what was and was not found.
pub fn failure(printed: &str) -> String {
    keep(printed, |_| true)
}

/// What is worth reading after a success.
pub fn warnings(printed: &str) -> String {
    keep(printed, |line| !line.starts_with("-- "))
}

fn keep(printed: &str, wanted: impl Fn(&str) -> bool) -> String {
    let lines = printed
        .lines()
        .filter(|line| !CRATE_CHATTER.is_match(line) && !PROGRESS.is_match(line) && wanted(line));
    lines
        .collect::<Vec<_>>()
        .join("\n")
        .trim_matches('\n')
        .to_owned()
}

/// The remedy for a failure that we know.
pub fn hint(printed: &str, source: &Path) -> Option<&'static str> {
    if printed.contains(".cu.o") && source.to_string_lossy().contains([',', '\'']) {
        return Some(
            "nvcc misreads the paths that CMake gives it if they hold a comma or a quote: move the project",
        );
    }
    let missing = printed
        .split("Could NOT find Python")
        .skip(1)
        .filter_map(|rest| rest.split(')').next());
    let needs_libpython = |word: &str| word == "Development.Embed" || word.ends_with("_LIBRARIES");
    missing
        .flat_map(str::split_whitespace)
        .any(needs_libpython)
        .then_some(
            "this Python has no libpython, and an extension must not link one: \
         ask find_package(Python) for the component `Development.Module` in place of `Development`",
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = "CMAKE_PREFIX_PATH_x86_64-unknown-linux-gnu = None\nCMAKE = Some(\"/bin/cmake\")\n\
        running: cd \"/b\" && \"cmake\"\n-- Found ZLIB\n[1/2] Building a.o\na.c:1: warning: unused\n\
        [ 50%] Built target a\ncargo:root=/b\n";

    #[test]
    fn only_diagnostics_are_shown() {
        assert_eq!(warnings(PRINTED), "a.c:1: warning: unused");
        assert_eq!(failure(PRINTED), "-- Found ZLIB\na.c:1: warning: unused");
    }

    #[test]
    fn only_a_missing_libpython_points_to_the_module_component() {
        let printed = "  Could NOT find Python3 (missing: Python3_LIBRARIES Development\n  Development.Embed) (found)";
        assert!(
            hint(printed, Path::new("/p"))
                .unwrap()
                .contains("Development.Module")
        );
        assert_eq!(
            hint(
                "Could NOT find Python (missing: NumPy)\nCould NOT find Z (missing: Z_LIBRARIES)",
                Path::new("/p")
            ),
            None
        );
    }

    #[test]
    fn a_comma_in_the_path_explains_a_failure_of_nvcc_only() {
        assert!(
            hint("FAILED: CMakeFiles/a.dir/k.cu.o", Path::new("/a,b"))
                .unwrap()
                .contains("comma")
        );
        assert_eq!(
            hint("FAILED: CMakeFiles/a.dir/k.c.o", Path::new("/a,b")),
            None
        );
    }
}
