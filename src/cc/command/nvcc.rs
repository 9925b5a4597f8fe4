//! The arguments of nvcc.
//!
//! An option has a long and a short name, and its value follows `=` or a blank. Commas separate the
//! items of a list. nvcc pastes values into shell commands, so a second round of quoting applies.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::response_files::{ResponseFiles, split_for_nvcc};
use super::{CommandLine, RecordedPaths, gcc, refuse_variables, value_after};
use crate::cc::depfile::{DepfileRequest, Target};
use crate::cc::search_path::DirKind;
use crate::plan::safe_flags::{
    NVCC_FORWARDED, NVCC_OPTIONS, NVCC_PROFILE_VARIABLES, NVCC_SWITCHES,
};
use crate::sys::env::Env;

/// The options that take a value and that the parser acts on, by short and long name.
const OPTIONS: [(&str, &str); 18] = [
    ("o", "output-file"),
    ("x", "x"),
    ("I", "include-path"),
    ("isystem", "system-include"),
    ("include", "pre-include"),
    ("ccbin", "compiler-bindir"),
    ("MF", "dependency-output"),
    ("MT", "dependency-target-name"),
    ("optf", "options-file"),
    ("t", "threads"),
    ("arch", "gpu-architecture"),
    ("gencode", "generate-code"),
    ("Xcompiler", "compiler-options"),
    ("Xptxas", "ptxas-options"),
    ("Xcudafe", "cudafe-options"),
    ("Xcicc", "cicc-options"),
    ("Xfatbin", "fatbin-options"),
    ("m", "machine"),
];

pub fn parse(args: &[String], env: &Env, files: &mut ResponseFiles) -> Result<CommandLine> {
    refuse_variables(&NVCC_PROFILE_VARIABLES, env)?;
    let variable = |name: &str| {
        split_for_nvcc(env.get(name).unwrap_or_default())
            .with_context(|| format!("{name} has quoting that is not followed"))
    };
    let (before, after) = (
        variable("NVCC_PREPEND_FLAGS")?,
        variable("NVCC_APPEND_FLAGS")?,
    );

    let mut parser = Parser::default();
    parser.take_all(&[&before, args, &after].concat(), files)?;
    parser.finish()
}

#[derive(Default)]
struct Parser {
    line: CommandLine,
    compiles: bool,
    forwards_unknown: bool,
    has_unknown: bool,
    /// The words for the host compiler.
    host_flags: Vec<String>,
    lists_system_headers: Option<bool>,
    depfile_path: Option<String>,
    depfile_target: Option<String>,
    has_phony_targets: bool,
}

impl Parser {
    fn take_all(&mut self, args: &[String], files: &mut ResponseFiles) -> Result<()> {
        if let Some(word) = args.iter().find(|word| word.contains(['$', '`'])) {
            bail!("nvcc's shell would expand {word}");
        }
        let mut words = args.iter();
        while let Some(word) = words.next() {
            let Some(name) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
                ensure!(!word.starts_with('@'), "{word} is not known to be safe");
                self.line.set_source(word)?;
                continue;
            };
            if self.take_switch(name, word)? {
                continue;
            }

            match split_option(name) {
                Some((name, value)) => {
                    let value = value.map_or_else(|| value_after(word, &mut words), Ok)?;
                    self.take_option(name, value, files)?;
                }
                None => {
                    // Only a flag of the host compiler has such a start. `-G` is nvcc's, and so on.
                    let starts = ["-f", "-W", "-m", "-pthread", "-pedantic", "-pipe"];
                    let is_hosts = starts.iter().any(|it| word.starts_with(it));
                    ensure!(is_hosts, "{word} is not known to be safe");
                    self.has_unknown = true;
                    self.host_flags.push(word.clone());
                }
            }
        }
        Ok(())
    }

    /// Takes an option that has no value, and says whether `name` is one.
    fn take_switch(&mut self, name: &str, word: &str) -> Result<bool> {
        match name {
            "c" | "compile" | "dc" | "device-c" | "dw" | "device-w" => self.compiles = true,
            "MD" | "generate-dependencies-with-compile" => self.ask_for_depfile(true)?,
            "MMD" | "generate-nonsystem-dependencies-with-compile" => {
                self.ask_for_depfile(false)?
            }
            "MP" | "generate-dependency-targets" => self.has_phony_targets = true,
            "forward-unknown-to-host-compiler" | "forward-unknown-opts" => {
                self.forwards_unknown = true;
            }
            "objtemp" | "objdir-as-tempdir" => self.line.nvcc.has_temporaries_beside_object = true,
            "g" | "debug" => self.line.record_paths(RecordedPaths::Mapped),
            "G" | "device-debug" | "lineinfo" | "generate-line-info" | "dlto"
            | "dlink-time-opt" => {
                self.line.record_paths(RecordedPaths::Real);
            }
            _ if NVCC_SWITCHES.has(name) => {}
            _ => return Ok(false),
        }
        self.line.key.push(word.to_owned());
        Ok(true)
    }

    fn ask_for_depfile(&mut self, lists_system_headers: bool) -> Result<()> {
        let earlier = self.lists_system_headers.replace(lists_system_headers);
        ensure!(earlier.is_none(), "it asks for a depfile in several ways");
        Ok(())
    }

    fn take_option(&mut self, name: &str, value: &str, files: &mut ResponseFiles) -> Result<()> {
        let line = &mut self.line;
        match name {
            "o" => {
                ensure!(line.output.is_empty(), "it has several outputs");
                value.clone_into(&mut line.output);
            }
            "MF" => set_once(&mut self.depfile_path, name, value)?,
            "MT" => set_once(&mut self.depfile_target, name, value)?,
            "x" => set_once(&mut line.language, name, value)?,
            "ccbin" => {
                // The last one counts, and nvcc warns of an earlier one that differs.
                if let Some(earlier) = line.nvcc.host_compiler.replace(value.to_owned()) {
                    line.key
                        .push(format!("second -ccbin, same: {}", earlier == value));
                }
            }
            "t" => {
                ensure!(line.nvcc.threads.is_none(), "it has -t twice");
                line.nvcc.threads = Some(value.parse()?);
            }
            "I" | "isystem" => {
                let kind = if name == "I" {
                    DirKind::User
                } else {
                    DirKind::System
                };
                for dir in paths_in(value)? {
                    line.nvcc.include_dirs.push((kind, dir.to_owned()));
                }
            }
            "include" => {
                for file in paths_in(value)? {
                    gcc::add_forced_include(line, "--pre-include", file);
                }
            }
            "optf" => {
                for file in paths_in(value)? {
                    let words = files.read_for_nvcc(file)?;
                    self.take_all(&words, files)?;
                }
            }
            "Xcompiler" => self.host_flags.extend(shell_words_in(value)?),
            _ => {
                if name.starts_with('X') && name != "Xlinker" {
                    check_forwarded(name, value)?;
                }
                ensure!(value != "native", "-arch=native depends on the GPU");
                line.nvcc.arch_count += u64::from(name == "gencode");
                line.key.push(format!("-{name}={value}"));
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<CommandLine> {
        let mut line = self.line;
        line.complete_paths(self.compiles)?;
        let language = line.language.as_deref().unwrap_or(line.source_suffix());
        ensure!(language == "cu", "{} is not CUDA", line.source);
        ensure!(
            self.forwards_unknown || !self.has_unknown,
            "it has a flag that nvcc lacks"
        );

        line.key.push("for the host compiler:".to_owned());
        let mut words = self.host_flags.iter();
        while let Some(word) = words.next() {
            ensure!(word.starts_with('-'), "the host compiler is given {word}");
            gcc::take_flag(&mut line, word, &mut words)?;
        }
        // nvcc includes this header first, by a name that is looked up like that of `-include`.
        line.forced_includes.push("cuda_runtime.h".to_owned());
        if line.nvcc.has_temporaries_beside_object {
            let name = Path::new(&line.output).file_name().unwrap_or_default();
            line.key.push(name.display().to_string());
            // Debug information names the temporary files with their directory.
            if line.recorded_paths > RecordedPaths::OnRequest {
                line.key.push(line.output.clone());
            }
        }

        let Some(lists_system_headers) = self.lists_system_headers else {
            let is_silent = self.depfile_path.is_none() && self.depfile_target.is_none();
            ensure!(is_silent && !self.has_phony_targets, "it lacks -MD or -MMD");
            return Ok(line);
        };
        let beside_output = Path::new(&line.output).with_extension("d");
        line.depfile = Some(DepfileRequest {
            path: self
                .depfile_path
                .unwrap_or(beside_output.display().to_string()),
            lists_system_headers,
            targets: self
                .depfile_target
                .into_iter()
                .map(Target::Verbatim)
                .collect(),
            output: line.output.clone(),
            preprocessors_target: None,
            has_phony_targets: self.has_phony_targets,
        });
        Ok(line)
    }
}

/// The name of the option that `word` starts with after its dashes, and its value if that is in the
/// same word. The short name stands for each of [`OPTIONS`].
fn split_option(word: &str) -> Option<(&str, Option<&str>)> {
    let known = |name| match OPTIONS
        .iter()
        .find(|(short, long)| [*short, *long].contains(&name))
    {
        Some((short, _)) => Some(*short),
        None => NVCC_OPTIONS.has(name).then_some(name),
    };
    if let Some(name) = known(word) {
        return Some((name, None));
    }
    if let Some((name, value)) = word.split_once('=')
        && let Some(name) = known(name)
    {
        return Some((name, Some(value)));
    }
    // A name of one letter needs nothing between it and its value.
    let (letter, value) = word.split_at_checked(1)?;
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    match letter {
        "I" | "D" | "U" | "L" => Some((letter, Some(value))),
        "O" | "t" if is_number => Some((letter, Some(value))),
        "l" if !value.contains('-') && !["ib", "ink", "to", "toir", "dir"].contains(&value) => {
            Some((letter, Some(value)))
        }
        _ => None,
    }
}

fn set_once(slot: &mut Option<String>, name: &str, value: &str) -> Result<()> {
    ensure!(
        slot.replace(value.to_owned()).is_none(),
        "it has -{name} twice"
    );
    Ok(())
}

/// The items of a list of paths.
fn paths_in(list: &str) -> Result<Vec<&str>> {
    let paths: Vec<_> = list.split(',').collect();
    let is_clear =
        |path: &&str| !path.is_empty() && !path.starts_with('=') && !path.contains(['"', '\\']);
    ensure!(paths.iter().all(is_clear), "nvcc unquotes {list}");
    Ok(paths)
}

/// The words that a tool gets for the value of an option such as `-Xcompiler`: nvcc takes away one
/// level of backslashes and splits at commas, and then a shell splits the rest.
fn shell_words_in(list: &str) -> Result<Vec<String>> {
    let unclear = || format!("{list} has quoting that is not followed");
    let mut text = String::new();
    let mut is_quoted = false;
    let mut chars = list.chars();
    while let Some(next) = chars.next() {
        match next {
            '\\' => text.push(chars.next().with_context(unclear)?),
            '"' => is_quoted = !is_quoted,
            ',' | ' ' if is_quoted => bail!(unclear()),
            ',' => text.push(' '),
            _ => text.push(next),
        }
    }

    let mut is_escaped = false;
    for character in text.chars() {
        ensure!(is_escaped || !";&|<>*?[{(~#".contains(character), unclear());
        is_escaped = !is_escaped && character == '\\';
    }
    shlex::split(&text).with_context(unclear)
}

/// Fails unless all that `-<option>` hands to a part of nvcc is safe.
fn check_forwarded(option: &str, list: &str) -> Result<()> {
    for word in shell_words_in(list)? {
        // A word without a dash is the value of the option before it.
        let name = word
            .trim_start_matches('-')
            .split('=')
            .next()
            .unwrap_or_default();
        let is_value = word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(
            is_value || NVCC_FORWARDED.has(name),
            "-{option} {word} is not known to be safe"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(command: &str) -> Result<CommandLine> {
        let env = Env::default();
        parse(
            &shlex::split(command).unwrap(),
            &env,
            &mut ResponseFiles::new(&env),
        )
    }

    #[test]
    fn host_flags_lose_both_levels_of_quoting() {
        let line = parsed(
            r#"-I/a,/b --compiler-options "'-fPIC'" '-Xcompiler=-Ix\\ y\,z,-O2' -isystem=/s -c k.cu"#,
        );
        let line = line.unwrap();
        assert_eq!(line.include_dirs, [(DirKind::User, "x y,z".to_owned())]);
        assert_eq!(line.nvcc.include_dirs.len(), 3);
        assert_eq!(line.toolchain_flags, ["-fPIC", "-O2"]);
    }

    #[test]
    fn only_known_flags_are_accepted() {
        for flags in [
            "--keep",
            "-arch=native",
            "-ptx",
            "-lib",
            "-ltoir",
            "-time t.csv",
            "-fatbin -forward-unknown-to-host-compiler",
            "-odir o",
            "-Xcompiler --coverage",
            "-Xcompiler -MD",
            "-Xptxas --options-file=x",
            "-DX=`date`",
        ] {
            assert!(parsed(&format!("{flags} -c k.cu")).is_err(), "{flags}");
        }
    }
}
