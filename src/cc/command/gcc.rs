//! The arguments of gcc and clang.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::{CommandLine, RecordedPaths, value_after};
use crate::cc::depfile::{DepfileRequest, Target};
use crate::cc::search_path::DirKind;
use crate::plan::safe_flags::{GCC_DEBUG, is_safe_gcc_flag};

const DIR_OPTIONS: [(&str, DirKind); 4] = [
    ("-I", DirKind::User),
    ("-iquote", DirKind::Quote),
    ("-isystem", DirKind::System),
    ("-idirafter", DirKind::After),
];

/// The suffixes of sources that are preprocessed and then compiled or assembled.
const SUFFIXES: [&str; 10] = ["c", "cc", "cp", "cpp", "cxx", "c++", "C", "CPP", "S", "sx"];
const LANGUAGES: [&str; 3] = ["c", "c++", "assembler-with-cpp"];

pub fn parse(args: &[String]) -> Result<CommandLine> {
    let mut line = CommandLine::default();
    let mut depfile = DepfileFlags::default();
    let mut compiles = false;
    let mut language = None;

    let mut words = args.iter();
    while let Some(word) = words.next() {
        if word == "-c" {
            compiles = true;
        } else if word == "-o" {
            ensure!(line.output.is_empty(), "it has several outputs");
            line.output = value_after(word, &mut words)?.to_owned();
        } else if let Some(output) = joined_output(word) {
            ensure!(line.output.is_empty(), "it has several outputs");
            line.output = output.to_owned();
        } else if !depfile.take(word, &mut words)? {
            let rest = words.as_slice();
            if let Some(value) = value_of("-x", word, &mut words)? {
                ensure!(line.source.is_empty(), "-x follows the source");
                language = Some(value.to_owned());
            } else if word.starts_with('-') {
                take_flag(&mut line, word, &mut words)?;
            } else {
                line.set_source(word)?;
            }
            let values = &rest[..rest.len() - words.len()];
            line.preprocessor_args.push(word.clone());
            line.preprocessor_args.extend_from_slice(values);
        }
    }

    line.complete_paths(compiles)?;
    let is_known = match &language {
        Some(language) => LANGUAGES.contains(&language.as_str()),
        None => SUFFIXES.contains(&line.source_suffix()),
    };
    ensure!(
        is_known,
        "{} is not C, C++ or preprocessed assembly",
        line.source
    );
    line.language = language;

    // The assembler writes such a source's debug information, and old ones take no prefix maps.
    let is_assembly = ["S", "sx"].contains(&line.source_suffix())
        || line.language.as_deref() == Some("assembler-with-cpp");
    if is_assembly && line.has_debug_info {
        line.record_paths(RecordedPaths::Real);
    }
    line.depfile = depfile.into_request(&line)?;
    Ok(line)
}

/// The path in `-opath`. clang has other options that start so.
fn joined_output(word: &str) -> Option<&str> {
    word.strip_prefix("-o").filter(|path| path.ends_with(".o"))
}

/// The value of `option` if `word` is that option, with its value in the same word or the next.
fn value_of<'a>(
    option: &str,
    word: &'a str,
    words: &mut impl Iterator<Item = &'a String>,
) -> Result<Option<&'a str>> {
    match word.strip_prefix(option) {
        Some("") => value_after(option, words).map(Some),
        joined => Ok(joined),
    }
}

/// Takes a flag that says how to compile, with any value that follows it. nvcc's host compiler
/// gets such flags too.
pub fn take_flag<'a>(
    line: &mut CommandLine,
    word: &'a str,
    words: &mut impl Iterator<Item = &'a String>,
) -> Result<()> {
    for (option, kind) in DIR_OPTIONS {
        if let Some(dir) = value_of(option, word, words)? {
            // These start from the sysroot, or are other options, such as `-I-`.
            ensure!(
                !dir.starts_with(['=', '$', '-']),
                "{word} is not known to be safe"
            );
            line.include_dirs.push((kind, dir.to_owned()));
            return Ok(());
        }
    }
    for option in ["-D", "-U"] {
        if let Some(value) = value_of(option, word, words)? {
            line.key.push(format!("{option}{value}"));
            return Ok(());
        }
    }
    for option in ["-include", "-imacros"] {
        if let Some(file) = value_of(option, word, words)? {
            ensure!(!file.starts_with('-'), "{word} is not known to be safe");
            add_forced_include(line, option, file);
            return Ok(());
        }
    }
    // `-B` matters only through the programs and directories that it makes the compiler use.
    if let Some(dir) = value_of("-B", word, words)? {
        ensure!(dir.starts_with('/'), "-B names a relative directory");
        line.toolchain_flags.push(format!("-B{dir}"));
        return Ok(());
    }
    if line.prefix_maps.take(word) {
        return Ok(());
    }

    let flag = match word {
        "-target" | "-arch" | "--param" => vec![word, value_after(word, words)?],
        "-isysroot" | "--sysroot" => {
            let dir = value_after(word, words)?;
            ensure!(dir.starts_with('/'), "{word} names a relative directory");
            vec![word, dir]
        }
        _ if word == "-g0" || GCC_DEBUG.has(word) => {
            line.has_debug_info = word != "-g0";
            vec![word]
        }
        _ => {
            line.record_paths(paths_recorded_by(word)?);
            vec![word]
        }
    };
    let flag = flag.into_iter().map(str::to_owned);
    if !word.starts_with("-W") && !word.starts_with("-frandom-seed") {
        line.toolchain_flags.extend(flag.clone());
    }
    line.key.extend(flag);
    Ok(())
}

/// Adds `-include <file>`. The directory of an absolute path is left to the evidence.
pub fn add_forced_include(line: &mut CommandLine, option: &str, file: &str) {
    let keyed = match file.rsplit_once('/') {
        Some((_, name)) if file.starts_with('/') => format!("/{name}"),
        _ => file.to_owned(),
    };
    line.key.extend([option.to_owned(), keyed]);
    line.forced_includes.push(file.to_owned());
}

/// What a flag of one word makes the object record. It is an error if the flag is not safe.
fn paths_recorded_by(flag: &str) -> Result<RecordedPaths> {
    let name = flag.split('=').next().unwrap_or(flag);
    if name == "-flto" {
        return Ok(RecordedPaths::Mapped);
    }
    if name == "-fsanitize" {
        return Ok(RecordedPaths::Real);
    }

    // Without a name after it, the flag would take the next word.
    if !is_safe_gcc_flag(flag) || ["-L", "-l", "-fdebug-compilation-dir"].contains(&flag) {
        bail!("{flag} is not known to be safe");
    }
    Ok(RecordedPaths::OnRequest)
}

/// The flags that ask for a depfile, as they come.
#[derive(Default)]
struct DepfileFlags {
    /// For each `-MD` or `-MMD`, whether it was `-MD`.
    lists_system_headers: Vec<bool>,
    path: Option<String>,
    /// The path in `-Wp,-MD,<path>`.
    preprocessor_path: Option<String>,
    targets: Vec<Target>,
    has_phony_targets: bool,
}

impl DepfileFlags {
    /// Takes `word` and its value if it is such a flag, and says whether it was.
    fn take<'a>(
        &mut self,
        word: &'a str,
        words: &mut impl Iterator<Item = &'a String>,
    ) -> Result<bool> {
        if let ["-Wp", mode @ ("-MD" | "-MMD"), path] = word.split(',').collect::<Vec<_>>()[..] {
            self.lists_system_headers.push(mode == "-MD");
            self.preprocessor_path = Some(path.to_owned());
        } else if word == "-MD" || word == "-MMD" {
            self.lists_system_headers.push(word == "-MD");
        } else if word == "-MP" {
            self.has_phony_targets = true;
        } else if let Some(path) = value_of("-MF", word, words)? {
            self.path = Some(path.to_owned());
        } else if let Some(target) = value_of("-MT", word, words)? {
            self.targets.push(Target::Verbatim(target.to_owned()));
        } else if let Some(target) = value_of("-MQ", word, words)? {
            self.targets.push(Target::Quoted(target.to_owned()));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn into_request(self, line: &CommandLine) -> Result<Option<DepfileRequest>> {
        let modes = &self.lists_system_headers;
        let Some(&lists_system_headers) = modes.first() else {
            let is_silent = self.path.is_none() && self.targets.is_empty();
            ensure!(is_silent && !self.has_phony_targets, "it lacks -MD or -MMD");
            return Ok(None);
        };
        let is_clear = match self.preprocessor_path {
            Some(_) => modes.len() == 1 && self.path.is_none(),
            None => !modes.contains(&!lists_system_headers),
        };
        ensure!(is_clear, "it asks for a depfile in several ways");

        let beside_output = || {
            Path::new(&line.output)
                .with_extension("d")
                .display()
                .to_string()
        };
        Ok(Some(DepfileRequest {
            preprocessors_target: self
                .preprocessor_path
                .is_some()
                .then(|| line.default_output()),
            path: self
                .preprocessor_path
                .or(self.path)
                .unwrap_or_else(beside_output),
            lists_system_headers,
            targets: self.targets,
            output: line.output.clone(),
            has_phony_targets: self.has_phony_targets,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(command: &str) -> Result<CommandLine> {
        parse(&shlex::split(command).unwrap())
    }

    #[test]
    fn paths_stay_out_of_the_key() {
        let line = parsed("-O2 -I /i -isystem/s -D A=1 -include /p/f.h -MD -MT t -c a.c -o o/b.o");
        let line = line.unwrap();
        assert_eq!(line.key, ["-O2", "-DA=1", "-include", "/f.h"]);
        assert_eq!(
            line.preprocessor_args.join(" "),
            "-O2 -I /i -isystem/s -D A=1 -include /p/f.h a.c"
        );
        assert_eq!(line.depfile.unwrap().path, "o/b.d");
    }

    #[test]
    fn only_known_flags_are_accepted() {
        for flags in [
            "--coverage",
            "-gsplit-dwarf",
            "-fprofile-use",
            "-fplugin=x.so",
            "-fstack-usage",
            "-save-temps",
            "-specs=x",
            "-include-pch x",
            "-Xclang -load",
            "-mllvm -x",
            "-Wa,-mx,-adhln=x",
            "-Wp,-DX,-MD,x",
            "-frecord-gcc-switches",
            "-fsome-future-flag",
            "-I-",
            "-E",
            "-S",
            "-M",
            "-MF x.d",
            "-MD -MMD",
            "b.c",
        ] {
            assert!(parsed(&format!("{flags} -c a.c")).is_err(), "{flags}");
        }
    }
}
