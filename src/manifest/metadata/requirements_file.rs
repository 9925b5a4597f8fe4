//! pip's requirements files, as far as a wheel's metadata can express them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::manifest::path_resolver::PathResolver;
use crate::manifest::place::{Document, Located, Place};
use crate::spec::requirement::Requirement;

/// Options that say where packages come from. They are dropped with a warning, because the wheel's
/// users may need them.
const INDEX_OPTIONS: [&str; 5] = [
    "-i",
    "--index-url",
    "--extra-index-url",
    "-f",
    "--find-links",
];

/// Options that only tell an installer how to work. They are dropped silently.
const INSTALLER_OPTIONS: [&str; 11] = [
    "--no-index",
    "-c",
    "--constraint",
    "--no-binary",
    "--only-binary",
    "--prefer-binary",
    "--require-hashes",
    "--pre",
    "--trusted-host",
    "--use-feature",
    "--use-deprecated",
];

/// A requirements file, together with the files that it includes with `-r`.
#[derive(Default)]
pub struct RequirementsFile {
    pub requirements: Vec<Requirement>,
    /// The paths of the file and of those that it includes.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl RequirementsFile {
    pub fn read(file: &Located, paths: &PathResolver) -> Result<Self> {
        let mut result = Self::default();
        result.include(file, paths)?;
        Ok(result)
    }

    /// Adds the lines of `file`, unless it has been read already.
    fn include(&mut self, file: &Located, paths: &PathResolver) -> Result<()> {
        let (path, text) = paths.read(file)?;
        if self.files.contains(&path) {
            return Ok(());
        }
        self.files.push(path.clone());

        let document = Arc::new(Document { path, text });
        for line in logical_lines(&document) {
            match split_option(&line) {
                None => self.requirements.push(requirement(&line)?),
                Some(("-r" | "--requirement", name)) if !name.contains("://") => {
                    let included = document.path.with_file_name(name.trim_matches(['"', '\'']));
                    let included = line.place.holding(included.to_string_lossy().into_owned());
                    self.include(&included, paths)?;
                }
                Some((option, _)) => self.drop_option(option, &line.place)?,
            }
        }
        Ok(())
    }

    /// Passes over an option that means nothing in metadata, and refuses any other.
    fn drop_option(&mut self, option: &str, place: &Place) -> Result<()> {
        if INDEX_OPTIONS.contains(&option) {
            self.warnings.push(format!(
                "{place}: a wheel cannot say where its dependencies come from, \
                 so its users must pass {option} themselves"
            ));
        } else if !INSTALLER_OPTIONS.contains(&option) {
            return Err(place.error(
                format!("`{option}` cannot be expressed in a wheel's metadata"),
                "a wheel's dependencies are names, such as `numpy>=2` or `demo @ https://...`",
            ));
        }
        Ok(())
    }
}

/// The file's lines, joined at `\` and without comments and blanks, each placed where it starts.
fn logical_lines(document: &Arc<Document>) -> Vec<Located> {
    let mut lines: Vec<Located> = Vec::new();
    let mut offset = 0;
    let mut is_continuation = false;
    for physical in document.text.split(['\n', '\r']) {
        let code = before_word_starting_with(physical, "#").trim_end();
        let piece = code.strip_suffix('\\').unwrap_or(code);
        match lines.last_mut() {
            Some(line) if is_continuation => line.value.push_str(piece),
            _ => {
                let place = Place::new(document, offset..offset + code.len());
                lines.push(place.holding(piece.to_owned()));
            }
        }
        is_continuation = code.ends_with('\\');
        offset += physical.len() + 1;
    }

    lines
        .into_iter()
        .map(|line| line.place.holding(line.trim().to_owned()))
        .filter(|line| !line.is_empty())
        .collect()
}

/// The part of `line` before the first word that starts with `marker`, or all of it.
fn before_word_starting_with<'a>(line: &'a str, marker: &str) -> &'a str {
    line.match_indices(marker)
        .map(|(index, _)| &line[..index])
        .find(|before| before.is_empty() || before.ends_with(char::is_whitespace))
        .unwrap_or(line)
}

/// The option and the value of a line such as `-rx`, `-r x` or `--requirement=x`. `None` if the
/// line is not an option.
fn split_option(line: &str) -> Option<(&str, &str)> {
    let parts = if line.starts_with("--") {
        line.split_once(['=', ' ', '\t'])
    } else if line.starts_with('-') {
        line.split_at_checked(2)
    } else {
        return None;
    };
    let (option, value) = parts.unwrap_or((line, ""));
    Some((option, value.trim()))
}

/// The requirement on `line`. Options after it, such as `--hash`, are dropped.
fn requirement(line: &Located) -> Result<Requirement> {
    let text = before_word_starting_with(line, "--");
    let name = text.split('@').next().unwrap_or_default();
    if name.starts_with(['.', '/']) || name.contains("://") {
        return Err(line.error(
            "a dependency needs a name, not just a path or URL",
            "write `<name> @ <URL>`",
        ));
    }
    Requirement::parse(text).map_err(|error| line.place.blame(error))
}
