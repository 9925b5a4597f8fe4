//! What a link's command line says about where libraries are.

/// The starts of a compiler's options that can add search directories in ways not followed here.
const OPAQUE_DRIVER_OPTIONS: [&str; 5] = ["-B", "--prefix", "-specs", "--specs", "--gcc-"];

/// The starts of such options that are the linker's, and may also stand inside `-Wl,`.
const OPAQUE_LINKER_OPTIONS: [&str; 5] = ["@", "-T", "--script", "-script", "-Y"];

#[derive(Debug, Default, PartialEq)]
pub struct LinkSearchOptions<'c> {
    /// The values of `-L`, whether given to the compiler or through it to the linker.
    pub dirs: Vec<&'c str>,
    pub sysroots: Vec<&'c str>,
    /// Some option moves the search in a way that is not followed here.
    pub has_unknown_dirs: bool,
}

impl<'c> LinkSearchOptions<'c> {
    pub fn in_command(command: &'c [String]) -> Self {
        let mut options = Self {
            has_unknown_dirs: command
                .iter()
                .any(|word| starts_with_any(word, &OPAQUE_DRIVER_OPTIONS)),
            ..Self::default()
        };

        let mut words = linker_words(command);
        while let Some(word) = words.next() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("--sysroot", "") => options.sysroots.extend(words.next()),
                ("--sysroot", sysroot) => options.sysroots.push(sysroot),
                ("-L" | "--library-path" | "--library-directory", "") => {
                    options.dirs.extend(words.next());
                }
                ("--library-path" | "--library-directory", dir) => options.dirs.push(dir),
                _ if word.starts_with("-L") => options.dirs.push(&word["-L".len()..]),
                _ => options.has_unknown_dirs |= starts_with_any(word, &OPAQUE_LINKER_OPTIONS),
            }
        }

        // The linker replaces these starts with a sysroot, which it may have built in.
        let is_in_sysroot = |dir: &&str| starts_with_any(dir, &["=", "$SYSROOT"]);
        options.has_unknown_dirs |= options.dirs.iter().any(is_in_sysroot);
        options
    }
}

/// The words of a link's `flags`, with those for the linker itself taken out of `-Wl,` and `-Xlinker`.
pub fn linker_words(flags: &[String]) -> impl Iterator<Item = &str> {
    flags
        .iter()
        .filter(|flag| *flag != "-Xlinker")
        .flat_map(|flag| match flag.strip_prefix("-Wl,") {
            Some(for_linker) => for_linker.split(',').collect(),
            None => vec![flag.as_str()],
        })
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    #[test]
    fn follows_each_spelling_of_a_search_directory() {
        let command = words(
            "cc -La=1 -L b -Wl,-Lc,-L,d,-Bsymbolic -Xlinker -L -Xlinker e -Wl,--library-path=f \
             --sysroot=g --sysroot h",
        );
        let expected = LinkSearchOptions {
            dirs: vec!["a=1", "b", "c", "d", "e", "f"],
            sysroots: vec!["g", "h"],
            has_unknown_dirs: false,
        };
        assert_eq!(LinkSearchOptions::in_command(&command), expected);
    }

    #[test]
    fn gives_up_on_what_it_cannot_follow() {
        for flag in [
            "-Bdir",
            "@flags",
            "-Wl,@flags",
            "-Wl,-T,x.ld",
            "-specs=x",
            "-L=/lib",
        ] {
            let command = words(&format!("cc {flag} a.o"));
            let options = LinkSearchOptions::in_command(&command);
            assert!(options.has_unknown_dirs, "{flag}");
        }
    }
}
