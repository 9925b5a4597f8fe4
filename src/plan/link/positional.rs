//! Linker options that act only on the libraries that follow them, such as `--no-as-needed`.
//!
//! `ldflags` and `LDFLAGS` come after the libraries of `uses` and `libraries`, since they may name
//! more. There such an option would do nothing, so it is repeated in front.

use crate::detect::linker_words;

/// Options that decide whether a shared library is recorded, each with its opposite. They do no
/// harm to the C library, so they may stay in effect.
const MODES: [[&str; 2]; 2] = [
    ["-as-needed", "-no-as-needed"],
    ["-copy-dt-needed-entries", "-no-copy-dt-needed-entries"],
];

/// The flags between which every archive is linked whole.
pub const WHOLE_ARCHIVE: [&str; 2] = ["-Wl,--whole-archive", "-Wl,--no-whole-archive"];

/// Options that open a run of libraries, which must end before the compiler's own.
const BRACKETS: [Bracket; 3] = [
    Bracket {
        open: &["-whole-archive"],
        close: &["-no-whole-archive"],
        flags: WHOLE_ARCHIVE,
    },
    Bracket {
        open: &["-start-group", "-("],
        close: &["-end-group", "-)"],
        flags: ["-Wl,--start-group", "-Wl,--end-group"],
    },
    Bracket {
        open: &["-Bstatic", "-dn", "-non_shared"],
        close: &["-Bdynamic", "-dy", "-call_shared"],
        flags: ["-Wl,-Bstatic", "-Wl,-Bdynamic"],
    },
];

/// Options here are spelled with one dash. The linker takes one or two.
struct Bracket {
    open: &'static [&'static str],
    close: &'static [&'static str],
    /// The compiler's flags that open and close it.
    flags: [&'static str; 2],
}

/// The flags that go around the libraries.
#[derive(Debug, Default, PartialEq)]
pub struct Enclosure {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Enclosure {
    /// Adds the options of one list of flags. A bracket in a list that names libraries is meant
    /// for those.
    pub fn add(&mut self, flags: &[String]) {
        self.add_modes(flags);
        let words = Words::of(flags);
        if words.0.iter().any(|word| names_library(word)) {
            return;
        }
        for bracket in BRACKETS {
            let [open, close] = bracket.flags.map(String::from);
            if words.leave_on(bracket.open, bracket.close) && !self.before.contains(&open) {
                self.before.push(open);
                self.after.push(close);
            }
        }
    }

    /// Like [`Self::add`], without the brackets.
    pub fn add_modes(&mut self, flags: &[String]) {
        let words = Words::of(flags);
        for [first, second] in MODES {
            for (option, opposite) in [(first, second), (second, first)] {
                if words.leave_on(&[option], &[opposite]) {
                    self.before.push(format!("-Wl,-{option}"));
                }
            }
        }
    }

    /// The flags that must follow `flags` in their own place, where they open the brackets again.
    pub fn closing(flags: &[String]) -> Vec<String> {
        let mut enclosure = Self::default();
        enclosure.add(flags);
        enclosure.after
    }
}

/// Splits link flags for a build system that puts options before the objects. Returns the options,
/// and then the libraries among the options that act on them.
pub fn split_libraries(flags: &[String]) -> (Vec<String>, Vec<String>) {
    let is_bracket = |word: &str| {
        let has = |it: &Bracket| it.open.contains(&word) || it.close.contains(&word);
        BRACKETS.iter().any(has) || ["-push-state", "-pop-state"].contains(&word)
    };
    let is_mode = |word: &&str| MODES.as_flattened().contains(word);

    let mut options = Vec::new();
    let mut libraries = Vec::new();
    let mut rest = flags;
    while let [first, ..] = rest {
        let length = if first == "-Xlinker" { 2 } else { 1 };
        let (flag, later) = rest.split_at(length.min(rest.len()));
        rest = later;

        let words = Words::of(flag).0;
        // A file after `-Xlinker` may be the value of an option, such as `-soname`.
        let is_library = names_library(first) || words.iter().any(|word| word.starts_with("-l"));
        if is_library || words.iter().any(|word| is_bracket(word)) {
            libraries.extend_from_slice(flag);
            continue;
        }
        if words.iter().all(is_mode) && !words.is_empty() {
            libraries.extend_from_slice(flag);
        }
        options.extend_from_slice(flag);
    }
    libraries.extend(Enclosure::closing(flags));
    (options, libraries)
}

/// What the linker gets of a list of flags.
struct Words<'f>(Vec<&'f str>);

impl<'f> Words<'f> {
    fn of(flags: &'f [String]) -> Self {
        Self(linker_words(flags).map(with_one_dash).collect())
    }

    /// Whether the list has one of `spellings` and does not undo it. If it does, the option is meant
    /// for the libraries in between.
    fn leave_on(&self, spellings: &[&str], opposites: &[&str]) -> bool {
        let has_any = |options: &[&str]| self.0.iter().any(|word| options.contains(word));
        has_any(spellings) && !has_any(opposites) && !has_any(&["-pop-state"])
    }
}

fn with_one_dash(word: &str) -> &str {
    if word.starts_with("--") {
        &word[1..]
    } else {
        word
    }
}

fn names_library(word: &str) -> bool {
    let is_file = word.ends_with(".a") || word.ends_with(".so") || word.contains(".so.");
    word.starts_with("-l") || (is_file && !word.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(line: &str) -> String {
        let mut enclosure = Enclosure::default();
        enclosure.add(&shlex::split(line).unwrap());
        format!(
            "{} | {}",
            enclosure.before.join(" "),
            enclosure.after.join(" ")
        )
    }

    #[test]
    fn an_option_that_stays_in_effect_is_repeated() {
        for line in [
            "-Wl,--no-as-needed",
            "-Wl,-O1,-no-as-needed -lz",
            "-Xlinker --no-as-needed",
        ] {
            assert_eq!(around(line), "-Wl,--no-as-needed | ", "{line}");
        }
        assert_eq!(around("-Wl,-dn -Llib"), "-Wl,-Bstatic | -Wl,-Bdynamic");
    }

    #[test]
    fn an_option_for_the_lists_own_libraries_is_left_alone() {
        for line in [
            "-Wl,--no-as-needed -lz -Wl,--as-needed",
            "-Wl,--push-state,--no-as-needed -lz -Wl,--pop-state",
            "-Wl,--whole-archive,libz.a,--no-whole-archive",
            "-Wl,-Bstatic -lz",
        ] {
            assert_eq!(around(line), " | ", "{line}");
        }
    }
}
