//! pip's requirements files, as far as a wheel's metadata can express them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::paths::Finder;
use super::place::{Document, Located, Place};
use crate::spec::requirement::Requirement;

/// Options that tell an installer where and how to look, and mean nothing in metadata.
const INSTALLER_OPTIONS: [&str; 16] = [
    "-i",
    "--index-url",
    "--extra-index-url",
    "--no-index",
    "-c",
    "--constraint",
    "-f",
    "--find-links",
    "--no-binary",
    "--only-binary",
    "--prefer-binary",
    "--require-hashes",
    "--pre",
    "--trusted-host",
    "--use-feature",
    "--use-deprecated",
];

#[derive(Default)]
pub struct RequirementsFile {
    pub requirements: Vec<Requirement>,
    /// The file and those that it includes.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl RequirementsFile {
    pub fn read(file: &Located, finder: &Finder) -> Result<Self> {
        let mut result = Self::default();
        result.include(file, finder)?;
        Ok(result)
    }

    fn include(&mut self, file: &Located, finder: &Finder) -> Result<()> {
        let (path, text) = finder.read(file)?;
        if self.files.contains(&path) {
            return Ok(());
        }
        self.files.push(path.clone());
        for line in logical_lines(&Arc::new(Document {
            path: path.clone(),
            text,
        })) {
            match split_option(&line) {
                None => self.requirements.push(requirement(&line)?),
                Some(("-r" | "--requirement", name)) if !name.contains("://") => {
                    let included = path.with_file_name(name.trim_matches(['"', '\'']));
                    self.include(
                        &line.place.holding(included.to_string_lossy().into_owned()),
                        finder,
                    )?;
                }
                Some((
                    option @ ("-i" | "--index-url" | "--extra-index-url" | "-f" | "--find-links"),
                    _,
                )) => {
                    self.warnings.push(format!(
                        "{}: a wheel cannot say where its dependencies come from, so its users must pass {option} themselves",
                        line.place
                    ));
                }
                Some((option, _)) if INSTALLER_OPTIONS.contains(&option) => {}
                Some((option, _)) => {
                    let hint = "a wheel's dependencies are names, such as `numpy>=2` or `demo @ https://...`";
                    return Err(line.error(
                        format!("`{option}` cannot be expressed in a wheel's metadata"),
                        hint,
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Lines joined at `\`, without comments and blanks, each at the place where it starts.
fn logical_lines(document: &Arc<Document>) -> Vec<Located> {
    let mut lines: Vec<Located> = Vec::new();
    let (mut start, mut is_continued) = (0, false);
    for physical in document.text.split(['\n', '\r']) {
        let mut hashes = physical.match_indices('#').map(|(index, _)| index);
        let comment =
            hashes.find(|&index| index == 0 || physical[..index].ends_with(char::is_whitespace));
        let code = physical[..comment.unwrap_or(physical.len())].trim_end();
        let piece = code.strip_suffix('\\').unwrap_or(code);
        match lines.last_mut().filter(|_| is_continued) {
            Some(line) => line.value.push_str(piece),
            None => lines
                .push(Place::new(document, start..start + code.len()).holding(piece.to_owned())),
        }
        is_continued = piece.len() < code.len();
        start += physical.len() + 1;
    }
    let trimmed = lines
        .into_iter()
        .map(|line| line.place.holding(line.trim().to_owned()));
    trimmed.filter(|line| !line.is_empty()).collect()
}

/// `-rx`, `-r x` and `--requirement=x` each give the option and `x`.
fn split_option(line: &str) -> Option<(&str, &str)> {
    let (option, value) = match line.strip_prefix('-')?.starts_with('-') {
        true => line.split_once(['=', ' ', '\t']).unwrap_or((line, "")),
        false => line.split_at_checked(2).unwrap_or((line, "")),
    };
    Some((option, value.trim()))
}

/// Options after it, such as `--hash`, are dropped.
fn requirement(line: &Located) -> Result<Requirement> {
    let mut options = line.match_indices("--").map(|(index, _)| index);
    let text = &line[..options
        .find(|&index| line[..index].ends_with(char::is_whitespace))
        .unwrap_or(line.len())];
    if text.starts_with(['.', '/'])
        || text
            .split('@')
            .next()
            .is_some_and(|head| head.contains("://"))
    {
        return Err(line.error(
            "a dependency needs a name, not just a path or URL",
            "write `<name> @ <URL>`",
        ));
    }
    Requirement::parse(text).map_err(|error| line.place.blame(error))
}
