//! Arguments that come from files: gcc's and clang's `@file`, and nvcc's `--options-file`.

use anyhow::{Context, Result, ensure};

use crate::sys::env::Env;

/// The most files that one command may read arguments from, which ends a cycle.
const MOST_FILES: usize = 64;

/// Reads the response files of one command.
pub struct ResponseFiles<'a> {
    env: &'a Env,
    names: Vec<String>,
}

impl<'a> ResponseFiles<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self {
            env,
            names: Vec::new(),
        }
    }

    /// The files that have been read.
    pub fn into_names(self) -> Vec<String> {
        self.names
    }

    /// `args`, with each `@file` replaced by the file's words.
    pub fn expand_for_gcc(&mut self, args: &[String]) -> Result<Vec<String>> {
        let mut expanded = Vec::new();
        for arg in args {
            match arg.strip_prefix('@') {
                Some(name) => {
                    let words = split(&self.read(name)?).with_context(|| unclear(name))?;
                    expanded.extend(self.expand_for_gcc(&words)?);
                }
                None => expanded.push(arg.clone()),
            }
        }
        Ok(expanded)
    }

    /// The words of a file that nvcc is given. nvcc has its own rules for backslashes and commas.
    pub fn read_for_nvcc(&mut self, name: &str) -> Result<Vec<String>> {
        split_for_nvcc(&self.read(name)?).with_context(|| unclear(name))
    }

    fn read(&mut self, name: &str) -> Result<String> {
        ensure!(
            self.names.len() < MOST_FILES,
            "it has too many response files"
        );
        // What is read from a pipe would be gone for the compiler.
        let path = self.env.cwd().join(name);
        ensure!(path.is_file(), "the response file {name} is not a file");
        self.names.push(name.to_owned());
        Ok(fs_err::read_to_string(path)?)
    }
}

fn unclear(name: &str) -> String {
    format!("compilers differ in how they read {name}")
}

/// Splits text as nvcc does, or gives `None` if it has quoting other than plain double quotes.
pub fn split_for_nvcc(text: &str) -> Option<Vec<String>> {
    let has_quoted_comma = text
        .split('"')
        .skip(1)
        .step_by(2)
        .any(|it| it.contains(','));
    if has_quoted_comma || text.contains(['\\', '\'']) {
        return None;
    }
    split(text)
}

/// Splits text at blanks outside quotes. A backslash escapes any character, in quotes too. `None`
/// where gcc and clang disagree: on a byte order mark, an empty word, or an unclosed quote.
fn split(text: &str) -> Option<Vec<String>> {
    if text.contains(['\u{feff}', '\0', '\x0b', '\x0c']) {
        return None;
    }
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars();
    while let Some(next) = chars.next() {
        match (next, quote) {
            ('\\', _) => word.get_or_insert_default().push(chars.next()?),
            ('"' | '\'', None) => {
                word.get_or_insert_default();
                quote = Some(next);
            }
            (_, Some(open)) if next == open => quote = None,
            (' ' | '\t' | '\r' | '\n', None) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(next),
        }
    }
    words.extend(word);
    (quote.is_none() && !words.iter().any(String::is_empty)).then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_as_gcc_does() {
        let words = split("-I\"a b\"\r\n -DX=\\\"y\\\" '-DZ=\\'z' c\\ d").unwrap();
        assert_eq!(words, ["-Ia b", "-DX=\"y\"", "-DZ='z", "c d"]);
        for unclear in ["a ''", "\"a", "a\\", "\u{feff}-c"] {
            assert_eq!(split(unclear), None, "{unclear}");
        }
    }
}
