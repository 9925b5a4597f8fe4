//! Compiles the host's half of a source without waiting for the device code, and without doing so
//! again when only that changes.
//!
//! The device code reaches the host compiler as data in an `asm` statement, which gcc copies to its
//! assembly unread. So the host's half is compiled to assembly with an empty fatbin, and the real
//! data is put in its place before assembling. Where any of that does not hold, nvcc's own command
//! runs.

use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use anstream::adapter::strip_str;
use anyhow::{Context, Result};
use memchr::memmem;
use regex_lite::Regex;

use super::Compile;
use super::dry_run::Phase;
use super::line_markers::{self, Marker};
use crate::phases::PhaseOutput;
use crate::phases::store::PhaseResult;
use crate::phases::tasks::{Done, Work};
use crate::sys::digest::{Digest, Hasher};
use crate::sys::fingerprints::{FileClock, Signature};

/// The starts of gcc's flags that record lines, the command or the `asm` statement in the object, or
/// that write other files.
const FLAGS_THAT_NEED_THE_REAL_COMMAND: [&str; 7] = [
    "-g",
    "-flto",
    "-fsanitize",
    "-fprofile",
    "-frecord",
    "-finstrument",
    "--coverage",
];
/// What tells the compiler proper a position, after the preprocessor has dealt with `__LINE__`.
const POSITION_BUILTINS: [&str; 3] = [
    "__builtin_LINE",
    "__builtin_FILE",
    "__builtin_source_location",
];

const DATA_LABEL: &str = "fatbinData:\n";

/// The C file that `fatbinary` writes.
struct EmbeddedFatbin {
    /// The `.quad` directives, as the assembler gets them.
    data: String,
    /// The rest, without the data's length.
    frame: String,
}

impl EmbeddedFatbin {
    fn parse(text: &str) -> Self {
        let (mut data, mut frame) = (String::new(), String::new());
        for line in text.lines() {
            let quoted = line
                .strip_prefix('"')
                .and_then(|it| it.strip_suffix("\\n\""));
            match quoted.filter(|it| it.starts_with(".quad ")) {
                Some(directive) => data.extend([directive, "\n"]),
                None if line.starts_with("extern const unsigned long long fatbinData[") => {}
                None => frame.extend([line, "\n"]),
            }
        }
        Self { data, frame }
    }
}

/// The host's half, compiled with an empty fatbin.
struct Draft {
    empty: EmbeddedFatbin,
    /// Its files are the assembly, and the lines of source that its warnings quote.
    result: PhaseResult,
}

pub struct HostHalf<'a> {
    compile: &'a Compile<'a>,
    /// nvcc's own command.
    phase: &'a Phase,
    fatbinary: &'a Phase,
    draft: OnceLock<Draft>,
}

impl<'a> HostHalf<'a> {
    pub fn new(compile: &'a Compile<'a>, phase: &'a Phase, fatbinary: &'a Phase) -> Self {
        Self {
            compile,
            phase,
            fatbinary,
            draft: OnceLock::new(),
        }
    }

    /// Whether the command's flags allow a draft, and mean the same on every machine.
    pub fn can_be_drafted(&self) -> bool {
        let starts = FLAGS_THAT_NEED_THE_REAL_COMMAND;
        let needs_it = |word: &String| {
            word.ends_with("=native")
                || (word != "-g0" && starts.iter().any(|it| word.starts_with(it)))
        };
        !self.phase.argv[1..].iter().any(needs_it)
    }

    fn fatbin_path(&self) -> Result<&str> {
        let path = self.fatbinary.joined_value("--embedded-fatbin=");
        path.context("fatbinary is not given --embedded-fatbin")
    }

    fn read_fatbin(&self) -> Result<EmbeddedFatbin> {
        let text = String::from_utf8(self.compile.read(self.fatbin_path()?)?)?;
        Ok(EmbeddedFatbin::parse(&text))
    }

    /// The command, stopping at `stage` and writing the temporary file with `suffix`.
    fn stopping_at(&self, stage: &str, suffix: &str) -> Result<(Phase, String)> {
        let path = format!("{}{suffix}", self.phase.input()?);
        let mut phase = self.phase.replacing("-c", stage);
        phase.argv.pop();
        phase.argv.push(path.clone());
        self.compile.temporaries.add(&path);
        Ok((phase, path))
    }

    /// Compiles to assembly, or restores that. A failure leaves no draft, and [`Self::finish`] then
    /// meets it again with nvcc's own command.
    pub fn draft(&self) -> Result<Done> {
        let compile = self.compile;
        let mut without_images = self.fatbinary.clone();
        without_images.argv.retain(|it| !it.starts_with("--image"));
        let (preprocess, text_path) = self.stopping_at("-E", ".ii")?;
        let started = FileClock::after(compile.began);
        if !compile.run(&without_images)?.status.success() {
            return Ok(Done::default());
        }
        let preprocessed = compile.run(&preprocess)?;
        if !preprocessed.status.success() {
            return Ok(Done::default());
        }

        let text = compile.read(&text_path)?;
        let (exact_key, loose_key) = self.keys(&text)?;
        let cache = compile.context.cache;
        let keys = [exact_key].into_iter().chain(loose_key);
        let mut stored = keys.filter_map(|key| PhaseResult::load(cache, key));
        let is_current =
            |it: &PhaseResult| it.files.get(1) == Some(&self.lines_named_in(&it.output));
        let (result, work) = match stored.find(is_current) {
            Some(result) => (result, Work::Restored),
            None => {
                let (to_assembly, assembly_path) = self.stopping_at("-S", ".s")?;
                let output = compile.run(&to_assembly)?;
                if !output.status.success() {
                    return Ok(Done::default());
                }
                // Warnings name lines.
                let is_silent = output.stdout.is_empty() && output.stderr.is_empty();
                let mut keys = vec![exact_key];
                keys.extend(loose_key.filter(|_| is_silent));

                let files = vec![compile.read(&assembly_path)?, self.lines_named_in(&output)];
                let result = PhaseResult { output, files };
                if self.headers_held_still(&text, started)? {
                    result.store(cache, &keys);
                }
                (result, Work::Ran)
            }
        };

        let empty = self.read_fatbin()?;
        self.draft.get_or_init(|| Draft { empty, result });
        let output = Default::default();
        Ok(Done { output, work })
    }

    /// The key of this preprocessed text, and one that holds wherever its lines lie in their files,
    /// if the code cannot tell. A kernel that gains a line moves all that follows it.
    fn keys(&self, text: &[u8]) -> Result<(Digest, Option<Digest>)> {
        static RAW_STRING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\b(u8|u|U|L)?R"[^ ()\\]{0,16}\("#).expect("the pattern is valid")
        });
        let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        let name = file_name(self.phase.input()?);

        let (mut exact, mut loose) = (Hasher::default(), Hasher::default());
        let mut is_in_system_header = false;
        let mut depends_on_lines =
            (POSITION_BUILTINS.iter()).any(|it| memmem::find(text, it.as_bytes()).is_some());
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            if let Some(marker) = Marker::parse(line)? {
                is_in_system_header = marker.is_in_system_header();
                // The directory of the temporary files may be another each time.
                if self.compile.temporaries.has(marker.name) {
                    let marker_text = String::from_utf8_lossy(line);
                    exact.update(
                        marker_text
                            .replace(marker.name, &file_name(marker.name))
                            .as_bytes(),
                    );
                } else {
                    exact.update(line);
                }
                continue;
            }
            exact.update(line);
            if line != b"\n" {
                // A system header draws no warning, and so no error under `-Werror`.
                loose.update(&[u8::from(is_in_system_header)]);
                loose.update(line);
            }
            // A raw string may hold empty lines, and lines that look like markers.
            depends_on_lines |= memmem::find(line, b"R\"").is_some()
                && RAW_STRING.is_match(&String::from_utf8_lossy(line));
        }

        let flags = &self.phase.argv[..self.phase.argv.len() - 3];
        let key = |kind: &str, text: Hasher| self.compile.key(&(kind, flags, &name, text.finish()));
        let loose_key = (!depends_on_lines).then(|| key("host code", loose));
        Ok((key("host code and its lines", exact), loose_key))
    }

    /// The lines of source that gcc's messages point at, as they are now. gcc quotes them from the
    /// files, with the comments that preprocessed text lacks.
    fn lines_named_in(&self, output: &PhaseOutput) -> Vec<u8> {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^([^ \n].*?):(\d+):\d+:").expect("the pattern is valid")
        });
        let printed = strip_str(&String::from_utf8_lossy(&output.stderr)).to_string();
        let places: BTreeSet<_> = (PLACE.captures_iter(&printed))
            .filter_map(|it| Some((it.get(1)?.as_str(), it[2].parse::<usize>().ok()?)))
            .collect();
        let line_at = |(path, number): (&str, usize)| {
            let text = self.compile.read(path).ok()?;
            let mut lines = text.split_inclusive(|byte| *byte == b'\n');
            lines.nth(number.checked_sub(1)?).map(<[u8]>::to_vec)
        };
        places.into_iter().filter_map(line_at).flatten().collect()
    }

    /// Whether the compiler read the same headers as the preprocessor did for `text`.
    fn headers_held_still(&self, text: &[u8], started: FileClock) -> Result<bool> {
        let compile = self.compile;
        let markers = line_markers::first_lines(text)?;
        let mut headers = markers
            .iter()
            .filter(|it| it.enters_file())
            .map(|it| it.name);
        Ok(headers.all(|name| {
            compile.temporaries.has(name)
                || Signature::of(&compile.context.cwd.join(name))
                    .is_ok_and(|it| !started.may_precede_change_of(it))
        }))
    }

    /// Makes the object, once the real fatbin has been written.
    pub fn finish(&self) -> Result<Done> {
        if let Some(draft) = self.draft.get()
            && let Some(assembly) = draft.assembly_with(&self.read_fatbin()?)
        {
            let (_, path) = self.stopping_at("-S", ".s")?;
            self.compile.write(&path, &assembly)?;
            let mut assemble = self.phase.clone();
            let input = assemble.argv.len() - 3;
            let new_input = ["-x".to_owned(), "assembler".to_owned(), path];
            assemble.argv.splice(input..=input, new_input);

            let assembled = self.compile.run(&assemble)?;
            // The assembler's remarks would name a file that plain nvcc does not have.
            if assembled.status.success() && assembled.stderr.is_empty() {
                return Ok(Done::ran(draft.result.output.clone()));
            }
        }
        Ok(Done::ran(self.compile.run(self.phase)?))
    }
}

impl Draft {
    /// The assembly that the compiler would have written with the `real` fatbin.
    fn assembly_with(&self, real: &EmbeddedFatbin) -> Option<Vec<u8>> {
        let assembly = self.result.files.first()?;
        let empty = format!("{DATA_LABEL}{}", self.empty.data);
        let places: Vec<_> = memmem::find_iter(assembly, &empty).collect();
        let (&[start], true) = (&places[..], real.frame == self.empty.frame) else {
            return None;
        };
        let (before, after) = (&assembly[..start], &assembly[start + empty.len()..]);
        Some([before, DATA_LABEL.as_bytes(), real.data.as_bytes(), after].concat())
    }
}
