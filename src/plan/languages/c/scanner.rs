//! What a compile depends on that the C preprocessor leaves out of its depfile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::Result;
use foldhash::HashMap;
use regex_lite::Regex;

use super::duplicates::skipped_duplicates;
use crate::plan::{FileQueries, ImplicitInputs, InputScanner, ScanRequest};
use crate::sys::digest::Digest;

/// An embedded file of this size or more is taken for data, which includes nothing further.
const LARGEST_EMBEDDED_TEXT: u64 = 1 << 20;

/// Scans the source and every header that it read. It serves each language with C's preprocessor.
pub struct PreprocessorScanner;

impl InputScanner for PreprocessorScanner {
    fn scan(&self, request: &ScanRequest) -> Result<ImplicitInputs> {
        let mut found = ImplicitInputs::default();
        let mut known: HashSet<PathBuf> = request.reported.iter().cloned().collect();
        let mut unscanned = request.reported.to_vec();
        unscanned.extend(request.step.inputs.first().cloned());

        let mut scanned = Vec::new();
        while let Some(file) = unscanned.pop() {
            let directives = Directives::in_file(&file, request.files)?;
            found.names.extend(directives.probes.iter().cloned());
            found.names.extend(directives.embeds.iter().cloned());
            found.reads_the_date |= directives.reads_the_date;
            for name in &directives.embeds {
                let Some((reached, embedded)) = find_embedded(name, request) else {
                    continue;
                };
                found.files.push(reached);
                let may_be_text = embedded.metadata()?.len() < LARGEST_EMBEDDED_TEXT;
                if known.insert(embedded.clone()) && may_be_text {
                    unscanned.push(embedded);
                }
            }
            scanned.push((file, directives));
        }

        for duplicate in skipped_duplicates(&scanned, &request.step.search, request.files) {
            found.files.push(duplicate.path);
            if duplicate.has_own_time {
                found
                    .at_risk_from_optional_input
                    .push(duplicate.included_by);
            }
        }
        Ok(found)
    }
}

/// The file that the assembler reads for `name`: the path by which it gets there, and the file's own.
fn find_embedded(name: &str, request: &ScanRequest) -> Option<(PathBuf, PathBuf)> {
    let mut dirs = std::iter::once(&request.roots.source).chain(&request.step.search);
    dirs.find_map(|dir| {
        let reached = dir.join(name);
        let file = request.files.locate(&reached)?;
        Some((reached, file))
    })
}

/// What the text of one source or header asks for, as far as a depfile does not tell.
#[derive(Default, Debug, PartialEq)]
pub struct Directives {
    /// Names that it tests for, or includes from a parent directory.
    pub probes: Vec<String>,
    /// Files that it has the assembler read.
    pub embeds: Vec<String>,
    pub reads_the_date: bool,
    /// The names in its `#include` lines, whether or not they were followed.
    pub includes: Vec<String>,
    /// It has `#pragma once`.
    pub is_read_once: bool,
}

impl Directives {
    /// Most sources read the same headers, so each content is scanned once.
    fn in_file(file: &Path, files: &dyn FileQueries) -> Result<Arc<Self>> {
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

    fn in_text(bytes: &[u8]) -> Self {
        static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^(?:_next|_NEXT)?\s*\(?\s*\\?["<]([^">\\\n]+)"#)
                .expect("the pattern is valid")
        });
        let arguments_of = |marker: &str| -> Vec<String> {
            let rests =
                memchr::memmem::find_iter(bytes, marker).map(|at| &bytes[at + marker.len()..]);
            let rests = rests.map(|rest| String::from_utf8_lossy(&rest[..rest.len().min(512)]));
            rests
                .filter_map(|rest| Some(ARGUMENT.captures(&rest)?[1].to_owned()))
                .collect()
        };
        let positions = |marker| memchr::memmem::find_iter(bytes, marker);
        let upward = positions("../")
            .filter_map(|at| name_in(&bytes[at.checked_sub(1)?..]))
            .collect();
        let after_pragma = |at: usize| {
            [&b"pragma"[..], b"Pragma(\""]
                .iter()
                .any(|it| bytes[..at].trim_ascii_end().ends_with(it))
        };
        Self {
            probes: [
                arguments_of("has_include"),
                arguments_of("HAS_INCLUDE"),
                upward,
            ]
            .concat(),
            embeds: [arguments_of(".incbin"), arguments_of(".include")].concat(),
            includes: positions("include")
                .filter_map(|at| name_in(bytes[at + "include".len()..].trim_ascii_start()))
                .collect(),
            is_read_once: positions("once").any(after_pragma),
            reads_the_date: ["__DATE__", "__TIME__"]
                .iter()
                .any(|name| memchr::memmem::find(bytes, name.as_bytes()).is_some()),
        }
    }
}

/// The name in `"x.h"` or `<x.h>`, if `text` starts with one.
fn name_in(text: &[u8]) -> Option<String> {
    let (_, rest) = text
        .split_first()
        .filter(|(opening, _)| b"\"<".contains(opening))?;
    let length = rest
        .iter()
        .take(512)
        .position(|byte| b"\">\n".contains(byte))?;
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
            is_read_once: true,
        };
        assert_eq!(Directives::in_text(text), expected);
    }
}
