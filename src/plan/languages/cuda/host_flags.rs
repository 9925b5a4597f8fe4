//! The flags that nvcc passes on to its host compiler.

const FOR_HOST_COMPILER: [&str; 2] = ["-Xcompiler", "--compiler-options"];
const FORWARD_UNKNOWN: [&str; 2] = ["forward-unknown-to-host-compiler", "forward-unknown-opts"];

/// The host compiler's flags among nvcc's. Where nvcc is told to forward those that it does not
/// know, all are returned.
pub fn among(nvcc_flags: &[String]) -> Vec<String> {
    let forwards_unknown = nvcc_flags
        .iter()
        .any(|flag| FORWARD_UNKNOWN.contains(&flag.trim_start_matches('-')));

    let mut host_flags = Vec::new();
    let mut flags = nvcc_flags.iter().map(String::as_str);
    while let Some(flag) = flags.next() {
        let list = match flag.split_once('=') {
            Some((option, list)) if FOR_HOST_COMPILER.contains(&option) => list,
            None if FOR_HOST_COMPILER.contains(&flag) => flags.next().unwrap_or_default(),
            _ if forwards_unknown => flag,
            _ => continue,
        };
        host_flags.extend(split(list));
    }
    host_flags
}

/// nvcc splits a list at commas outside quotes that are not escaped, and its shell then at blanks.
fn split(list: &str) -> Vec<String> {
    let mut line = String::new();
    let mut is_quoted = false;
    let mut characters = list.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => line.extend(characters.next()),
            '"' => is_quoted = !is_quoted,
            ',' if !is_quoted => line.push(' '),
            _ => line.push(character),
        }
    }
    shlex::split(&line).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_read() {
        for flags in [
            &["-O2", "-Xcompiler", "-Wall,-fsanitize=a\\,b"][..],
            &[
                "-Xcompiler=-Wall",
                "--compiler-options",
                "\"-fsanitize=a,b\"",
            ],
            &["-Xptxas", "-v", "--compiler-options=-Wall -fsanitize=a\\,b"],
        ] {
            let flags: Vec<_> = flags.iter().map(ToString::to_string).collect();
            assert_eq!(among(&flags), ["-Wall", "-fsanitize=a,b"], "{flags:?}");
        }
    }
}
