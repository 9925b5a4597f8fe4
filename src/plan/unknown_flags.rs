//! Finds the flags with which a compile may read or write files that its depfile does not show.
//!
//! Such a compile is observed. Any flag that `safe_flags` does not know counts, so a gap in its lists
//! costs a little time and never a stale object.

use super::safe_flags::{GCC_DEBUG, NVCC_FORWARDED, NVCC_OPTIONS, NVCC_SWITCHES, is_safe_gcc_flag};
use super::starts_with_any;

/// Options of every compiler whose value is joined to them or is the next word.
const PREPROCESSOR_OPTIONS: [&str; 8] = [
    "-D",
    "-U",
    "-I",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include",
    "-imacros",
];
/// gcc's and clang's other options whose value is the next word.
const GCC_OPTIONS: [&str; 10] = [
    "-arch",
    "-target",
    "--param",
    "-isysroot",
    "--sysroot",
    "-x",
    "-L",
    "-l",
    "-Xlinker",
    "-MF",
];
/// The starts of flags that put paths in the object or in the depfile, and touch no other file.
const GCC_PATH_FLAGS: [&str; 9] = [
    "-g0",
    "-flto",
    "-fsanitize=",
    "-ffile-prefix-map=",
    "-fdebug-prefix-map=",
    "-fmacro-prefix-map=",
    "-MD",
    "-MMD",
    "-MP",
];
/// nvcc's switches of that kind, and those that only choose what goes into the object.
const NVCC_PATH_SWITCHES: [&str; 14] = [
    "g",
    "debug",
    "G",
    "device-debug",
    "lineinfo",
    "generate-line-info",
    "MD",
    "MMD",
    "MP",
    "dc",
    "device-c",
    "forward-unknown-to-host-compiler",
    "forward-unknown-opts",
    "objdir-as-tempdir",
];

/// The first such flag of gcc or clang.
pub fn first_for_gcc<S: AsRef<str>>(flags: &[S]) -> Option<&str> {
    let mut words = flags.iter().map(AsRef::as_ref);
    while let Some(flag) = words.next() {
        let is_known = if PREPROCESSOR_OPTIONS.contains(&flag) || GCC_OPTIONS.contains(&flag) {
            words.next().is_some()
        } else if flag == "-Xpreprocessor" || flag == "-Xclang" {
            words.next() == Some("-fopenmp")
        } else {
            has_joined_value(flag)
                || starts_with_any(flag, &GCC_PATH_FLAGS)
                || GCC_DEBUG.has(flag)
                || is_safe_gcc_flag(flag)
        };
        if !is_known {
            return Some(flag);
        }
    }
    None
}

/// The first such flag of nvcc, or of a tool to which it hands flags.
pub fn first_for_nvcc(flags: &[String]) -> Option<&str> {
    let mut words = flags.iter().map(String::as_str);
    while let Some(flag) = words.next() {
        let Some(option) = flag.strip_prefix("--").or(flag.strip_prefix('-')) else {
            return Some(flag);
        };
        let (name, joined) = option.split_once(['=', ' ']).unzip();
        let name = name.unwrap_or(option);
        let mut items = || {
            let value = joined.or_else(|| words.next()).unwrap_or_default();
            let items = value
                .split([',', ' '])
                .map(|it| it.trim_matches(['"', '\'']));
            Vec::from_iter(items.filter(|it| !it.is_empty()))
        };

        let is_known = match name {
            "Xcompiler" | "compiler-options" => first_for_gcc(&items()).is_none(),
            "Xptxas" | "ptxas-options" | "Xcudafe" | "Xfatbin" => items().iter().all(|item| {
                let name = item.split('=').next().unwrap_or(item);
                NVCC_FORWARDED.has(name.trim_start_matches('-'))
            }),
            "I" | "isystem" | "include" | "ccbin" | "compiler-bindir" | "t" | "threads" => {
                !items().is_empty()
            }
            _ if NVCC_OPTIONS.has(name) => !items().is_empty(),
            _ => {
                NVCC_SWITCHES.has(name)
                    || NVCC_PATH_SWITCHES.contains(&name)
                    || starts_with_any(flag, &["-D", "-U", "-I", "-L", "-O"])
                    || name.trim_end_matches(|c: char| c.is_ascii_digit()) == "t"
            }
        };
        if !is_known {
            return Some(flag);
        }
    }
    None
}

/// Whether `flag` is like `-Idir`. `-I-` and `-include-pch` are other options, and `-I=dir` starts
/// from the sysroot.
fn has_joined_value(flag: &str) -> bool {
    let mut values = PREPROCESSOR_OPTIONS
        .iter()
        .filter_map(|it| flag.strip_prefix(it));
    values.any(|value| !value.starts_with(['-', '=']))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn the_usual_flags_are_known() {
        let gcc = "-O3 -DA=@x -I dir -isystem /x -std=c++17 -fPIC -Wall -march=native -g -flto=auto \
                   -Wp,-D_FORTIFY_SOURCE=2 -Xpreprocessor -fopenmp -arch arm64 -fvisibility=hidden";
        assert_eq!(first_for_gcc(&words(gcc)), None);
        let nvcc = "-O3 --use_fast_math -U__A__ --threads 4 -t0 -lineinfo -Xptxas -v -rdc=true \
                    --compiler-options '-fPIC -Wall' -Xcudafe --diag_suppress=177 --expt-relaxed-constexpr";
        assert_eq!(first_for_nvcc(&words(nvcc)), None);
    }

    #[test]
    fn flags_that_name_files_are_not() {
        for flag in [
            "@x",
            "--coverage",
            "-fprofile-use=d",
            "-Wa,-Idir",
            "-Bdir",
            "-I-",
            "-gsplit-dwarf",
        ] {
            assert_eq!(first_for_gcc(&["-O2", flag]), Some(flag));
        }
        for line in [
            "-optf x",
            "-keep",
            "-Xcompiler -O2,--coverage",
            "-Xptxas=--options-file=x",
        ] {
            assert!(first_for_nvcc(&words(line)).is_some(), "{line}");
        }
    }
}
