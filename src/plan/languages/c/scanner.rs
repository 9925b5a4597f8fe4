//! What a compile depends on that the C preprocessor leaves out of its depfile.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::Result;
use foldhash::HashMap;
use memchr::memmem;
use regex_lite::Regex;

use super::duplicates::skipped_duplicates;
use crate::plan::{FileQueries, ImplicitInputs, InputScanner, ScanRequest};
use crate::sys::digest::Digest;

/// An embedded file of this size or more is taken for data, which includes nothing further.
const LARGEST_EMBEDDED_TEXT: u64 = 1 << 20;

/// How many bytes are read in search of the end of a file's name.
const LONGEST_NAME: usize = 512;

/// Scans a source and every header that it read, for any language with C's preprocessor.
pub struct PreprocessorScanner;

impl InputScanner for PreprocessorScanner {
    fn scan(&self, request: &ScanRequest) -> Result<ImplicitInputs> {
        let mut found = ImplicitInputs::default();
        let mut seen: HashSet<PathBuf> = request.reported.iter().cloned().collect();
        let mut unscanned = request.reported.to_vec();
        if let Some(source) = request.step.inputs.first() {
            unscanned.push(source.clone());
        }

        // A `-D` can hold whatever a header can.
        let in_flags = Directives::in_text(request.step.command.join("\n#").as_bytes());
        let mut follow = |directives: &Directives, unscanned: &mut Vec<PathBuf>| -> Result<()> {
            found.names.extend(directives.probes.iter().cloned());
            found.names.extend(directives.embeds.iter().cloned());
            found.reads_the_date |= directives.reads_the_date;
            found.reads_file_times |= directives.reads_file_times;
            found.is_incomplete |= directives.has_computed_name;
            for name in &directives.embeds {
                let Some(embedded) = find_embedded(name, request) else {
                    continue;
                };
                found.files.push(embedded.reached_as);
                let may_be_text = embedded.path.metadata()?.len() < LARGEST_EMBEDDED_TEXT;
                let is_new = seen.insert(embedded.path.clone());
                if is_new && may_be_text {
                    unscanned.push(embedded.path);
                }
            }
            Ok(())
        };
        follow(&in_flags, &mut unscanned)?;

        let mut scanned = Vec::new();
        while let Some(file) = unscanned.pop() {
            let directives = Directives::in_file(&file, request.files)?;
            follow(&directives, &mut unscanned)?;
            scanned.push((file, directives));
        }
        look_for_users_precompiled_header(request, &mut found)?;

        for duplicate in skipped_duplicates(&scanned, &request.step.search, request.files) {
            found.files.push(duplicate.path);
            if duplicate.differs_in_mtime {
                found
                    .at_risk_from_optional_input
                    .push(duplicate.included_by);
            }
        }
        Ok(found)
    }
}

/// gcc takes `x.h.gch` in place of a forced include or of the source's first, and reports neither.
fn look_for_users_precompiled_header(
    request: &ScanRequest,
    found: &mut ImplicitInputs,
) -> Result<()> {
    let step = request.step;
    let Some(source) = step.inputs.first() else {
        return Ok(());
    };
    let directives = Directives::in_file(source, request.files)?;
    let forced = step.command.windows(2).filter(|pair| pair[0] == "-include");
    let headers = forced
        .map(|pair| &pair[1])
        .chain(directives.includes.first());
    let names: BTreeSet<_> = headers.map(|header| format!("{header}.gch")).collect();

    let mut dirs = vec![request.roots.source.clone()];
    dirs.extend(source.parent().map(Path::to_owned));
    dirs.extend_from_slice(&step.search);
    found.is_incomplete |= !request.files.find_all(names.clone(), &dirs).is_empty();
    found.names.extend(names);
    Ok(())
}

/// A file that the assembler reads for `.incbin` or `.include`.
struct EmbeddedFile {
    /// The path by which the assembler gets to the file, which may hold `..`.
    reached_as: PathBuf,
    path: PathBuf,
}

/// Looks for `name` as the assembler does: in the working directory, then on the include path.
fn find_embedded(name: &str, request: &ScanRequest) -> Option<EmbeddedFile> {
    let mut dirs = std::iter::once(&request.roots.source).chain(&request.step.search);
    dirs.find_map(|dir| {
        let reached_as = dir.join(name);
        let path = request.files.locate(&reached_as)?;
        Some(EmbeddedFile { reached_as, path })
    })
}

/// What the text of one source or header asks for, as far as a depfile does not tell.
///
/// The text is searched, not parsed, so comments count too. A false find costs only a lookup.
#[derive(Default, Debug, PartialEq)]
pub struct Directives {
    /// The names that the file tests with `__has_include`, or includes from a parent directory.
    pub probes: Vec<String>,
    /// The names that the file has the assembler read.
    pub embeds: Vec<String>,
    /// Whether the file tests or embeds a name that a macro makes.
    pub has_computed_name: bool,
    /// Whether the file uses `__DATE__`, `__TIME__` or `__TIMESTAMP__`.
    pub reads_the_date: bool,
    /// Whether the file uses `__TIMESTAMP__`, which is a file's modification time to most compilers.
    pub reads_file_times: bool,
    /// The names in the file's `#include` lines, whether or not they were followed.
    pub includes: Vec<String>,
    pub has_pragma_once: bool,
}

impl Directives {
    /// The directives of `file`. Most sources read the same headers, so each is scanned once.
    pub fn in_file(file: &Path, files: &dyn FileQueries) -> Result<Arc<Self>> {
        static BY_CONTENT: LazyLock<Mutex<HashMap<Digest, Arc<Directives>>>> =
            LazyLock::new(Mutex::default);

        let digest = files.digest(file)?;
        let mut known = BY_CONTENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(directives) = known.get(&digest) {
            return Ok(directives.clone());
        }
        let directives = Arc::new(Self::in_text(&fs_err::read(file)?));
        known.insert(digest, directives.clone());
        Ok(directives)
    }

    fn in_text(text: &[u8]) -> Self {
        let mut probes = arguments_of("has_include", text);
        probes.extend(arguments_of("HAS_INCLUDE", text));
        probes.extend(names_in_parent_dirs(text));

        let mut embeds = arguments_of(".incbin", text);
        let embeds_computed_name = count_embeds(text) > embeds.len();
        embeds.extend(arguments_of(".include", text));

        let mentions = |word: &str| memmem::find(text, word.as_bytes()).is_some();
        let reads_file_times = mentions("__TIMESTAMP__");
        Self {
            probes,
            embeds,
            has_computed_name: embeds_computed_name || tests_computed_name(text),
            reads_the_date: mentions("__DATE__") || mentions("__TIME__") || reads_file_times,
            reads_file_times,
            includes: included_names(text),
            has_pragma_once: has_pragma_once(text),
        }
    }
}

/// The file name after each `keyword`, as in `keyword(<a.h>)`, `keyword "a.h"`, or the latter
/// escaped inside a string literal.
fn arguments_of(keyword: &str, text: &[u8]) -> Vec<String> {
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:_next|_NEXT)?\s*\(?\s*\\?["<]([^">\\\n]+)"#)
            .expect("the pattern is valid")
    });
    let mut names = Vec::new();
    for at in memmem::find_iter(text, keyword) {
        let rest = &text[at + keyword.len()..];
        let rest = String::from_utf8_lossy(&rest[..rest.len().min(LONGEST_NAME)]);
        if let Some(argument) = ARGUMENT.captures(&rest) {
            names.push(argument[1].to_owned());
        }
    }
    names
}

/// How many `.incbin` directives `text` has. A word such as `.incbin_size` is none.
fn count_embeds(text: &[u8]) -> usize {
    let rests = memmem::find_iter(text, ".incbin").map(|at| &text[at + ".incbin".len()..]);
    let is_directive = |rest: &&[u8]| matches!(rest.first(), Some(b' ' | b'\t' | b'"' | b'\\'));
    rests.filter(is_directive).count()
}

/// Whether a preprocessor line has `__has_include(NAME)`. The definition of a macro that is itself
/// called `..has_include` does not count, since its uses are searched for like the operator's.
fn tests_computed_name(text: &[u8]) -> bool {
    static NAME_FOLLOWS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:_next|_NEXT)?\s*\(\s*[A-Za-z_]").expect("the pattern is valid")
    });
    static DEFINES_ALIAS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^#\s*(?:define\s+|-D)\w*(?:has_include|HAS_INCLUDE)(?:_next|_NEXT)?\(")
            .expect("the pattern is valid")
    });
    let keywords = ["has_include", "HAS_INCLUDE"];
    let mut places = keywords.iter().flat_map(|it| memmem::find_iter(text, it));
    places.any(|at| {
        let end = at + keywords[0].len();
        let stop = text.len().min(end + LONGEST_NAME);
        if !NAME_FOLLOWS.is_match(&String::from_utf8_lossy(&text[end..stop])) {
            return false;
        }
        let start = start_of_logical_line(text, at);
        let before = text[start..at].trim_ascii_start();
        let line = String::from_utf8_lossy(text[start..stop].trim_ascii_start());
        before.starts_with(b"#")
            && memmem::find(before, b"//").is_none()
            && !DEFINES_ALIAS.is_match(&line)
    })
}

/// Where the line that holds `at` starts, if a backslash joins a line to the next.
fn start_of_logical_line(text: &[u8], at: usize) -> usize {
    let mut breaks = memchr::memrchr_iter(b'\n', &text[..at]);
    let is_joined = |before: &[u8]| before.ends_with(b"\\") || before.ends_with(b"\\\r");
    let last = breaks.find(|&index| !is_joined(&text[..index]));
    last.map_or(0, |index| index + 1)
}

/// Each `"../x.h"` and `<../x.h>` in `text`.
fn names_in_parent_dirs(text: &[u8]) -> impl Iterator<Item = String> {
    memmem::find_iter(text, "../").filter_map(|at| {
        let opening_quote = at.checked_sub(1)?;
        leading_name(&text[opening_quote..])
    })
}

fn included_names(text: &[u8]) -> Vec<String> {
    memmem::find_iter(text, "include")
        .filter_map(|at| leading_name(text[at + "include".len()..].trim_ascii_start()))
        .collect()
}

/// Whether `text` has `#pragma once` or `_Pragma("once")`.
fn has_pragma_once(text: &[u8]) -> bool {
    memmem::find_iter(text, "once").any(|at| {
        let before = text[..at].trim_ascii_end();
        before.ends_with(b"pragma") || before.ends_with(b"Pragma(\"")
    })
}

/// The name in `"x.h"` or `<x.h>`, if `text` starts with one.
fn leading_name(text: &[u8]) -> Option<String> {
    let [b'"' | b'<', rest @ ..] = text else {
        return None;
    };
    let mut bytes = rest.iter().take(LONGEST_NAME);
    let length = bytes.position(|byte| b"\">\n".contains(byte))?;
    Some(String::from_utf8_lossy(&rest[..length]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_dependency_files_leave_out() {
        let text =
            br#"#if __has_include( <a/b.h>) || _CCCL_HAS_INCLUDE("c.h") || defined(__has_include)
            #  pragma  once
            #include "../up.h"
            asm(".incbin \"table.bin\""); const char* built = __DATE__;"#;
        let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let expected = Directives {
            probes: names(&["a/b.h", "c.h", "../up.h"]),
            embeds: names(&["table.bin"]),
            reads_the_date: true,
            includes: names(&["../up.h"]),
            has_pragma_once: true,
            ..Directives::default()
        };
        assert_eq!(Directives::in_text(text), expected);
    }

    #[test]
    fn tells_a_computed_name_from_an_alias_or_a_comment() {
        for (text, is_computed) in [
            ("#if __has_include(NAME)", true),
            ("#if A && \\\r\n  FMT_HAS_INCLUDE( STR(a.h))", true),
            ("#define HAVE(x) __has_include(x)", true),
            (r#"asm(".incbin \"" FILE "\"");"#, true),
            ("#  define FMT_HAS_INCLUDE(x) __has_include(x)", false),
            ("#define __has_include(x) 0", false),
            (
                "#endif // __has_include(optional)\n * __has_include(x)",
                false,
            ),
        ] {
            let found = Directives::in_text(text.as_bytes()).has_computed_name;
            assert_eq!(found, is_computed, "{text}");
        }
    }
}
