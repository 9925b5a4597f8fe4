//! Writes the depfile of a hit, byte for byte as the compiler would in this directory.
//!
//! A result is stored only if this file gives back the very depfile that the compiler wrote. So a
//! compiler with other habits costs hits, and never gives a wrong file.

use serde::{Deserialize, Serialize};

use crate::exec::prerequisites;
use crate::phases::nvcc;

/// What a command says of its depfile.
#[derive(Debug)]
pub struct DepfileRequest {
    pub path: String,
    /// `-MD`, as opposed to `-MMD`.
    pub lists_system_headers: bool,
    pub targets: Vec<Target>,
    /// The object, which is the target if `targets` is empty.
    pub output: String,
    /// With `-Wp,-MD`, the target that gcc's preprocessor makes up, since it knows no output.
    pub preprocessors_target: Option<String>,
    /// `-MP`.
    pub has_phony_targets: bool,
}

#[derive(Debug)]
pub enum Target {
    /// `-MT`.
    Verbatim(String),
    /// `-MQ`, which is escaped for make.
    Quoted(String),
}

/// Whose layout a depfile has.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Dialect {
    Gcc,
    Clang,
    Nvcc,
}

/// A depfile, apart from what the command says of it.
#[derive(Serialize, Deserialize)]
pub struct Depfile {
    dialect: Dialect,
    /// Whether an empty line comes before each phony target, as in older compilers.
    spaces_phony_targets: bool,
    pub names: Vec<String>,
}

impl DepfileRequest {
    /// The part of the request that is in the cache key: all but the names.
    pub fn shape(&self) -> impl std::hash::Hash + use<> {
        let is_quoted = |target: &Target| matches!(target, Target::Quoted(_));
        (
            self.lists_system_headers,
            self.has_phony_targets,
            self.preprocessors_target.is_some(),
            self.targets.iter().map(is_quoted).collect::<Vec<_>>(),
        )
    }

    /// The names among the targets that `escape` has to get right.
    pub fn names_to_escape(&self) -> impl Iterator<Item = &String> {
        self.targets.iter().filter_map(|target| match target {
            Target::Quoted(name) => Some(name),
            Target::Verbatim(_) => None,
        })
    }

    /// The targets as they are written.
    fn written_targets(&self, dialect: Dialect) -> Vec<String> {
        let written = |target: &Target| match (target, dialect) {
            (Target::Verbatim(name), Dialect::Gcc) => without_leading_dot(name).to_owned(),
            (Target::Quoted(name), Dialect::Gcc) => escape(without_leading_dot(name)),
            (Target::Quoted(name), Dialect::Clang) => escape(name),
            (Target::Verbatim(name) | Target::Quoted(name), _) => name.clone(),
        };
        if self.targets.is_empty() {
            let made_up = self
                .preprocessors_target
                .as_ref()
                .filter(|_| dialect == Dialect::Gcc);
            return vec![written(&Target::Quoted(
                made_up.unwrap_or(&self.output).clone(),
            ))];
        }
        if dialect != Dialect::Gcc {
            return self.targets.iter().map(written).collect();
        }

        // gcc takes the quoted ones first, and then swaps each other one with the first quoted.
        let (quoted, verbatim): (Vec<_>, Vec<_>) = self
            .targets
            .iter()
            .partition(|it| matches!(it, Target::Quoted(_)));
        let mut targets: Vec<_> = quoted.into_iter().map(written).collect();
        for (index, target) in verbatim.into_iter().enumerate() {
            targets.push(written(target));
            let last = targets.len() - 1;
            targets.swap(index, last);
        }
        targets
    }
}

impl Depfile {
    /// Reads what a compiler wrote for `request`, or gives `None` if it could not be written again.
    pub fn read(text: &str, request: &DepfileRequest, dialect: Dialect) -> Option<Self> {
        let mut depfile = Self {
            dialect,
            spaces_phony_targets: false,
            names: prerequisites(text),
        };
        depfile.spaces_phony_targets = depfile.text(request, |name| name) != text;
        (depfile.text(request, |name| name) == text).then_some(depfile)
    }

    /// The file for `request`, with each name passed through `respell`.
    pub fn text<'a>(
        &'a self,
        request: &DepfileRequest,
        respell: impl Fn(&'a str) -> &'a str,
    ) -> String {
        let targets = request.written_targets(self.dialect);
        let names: Vec<_> = self.names.iter().map(|name| respell(name)).collect();
        let mut text = match self.dialect {
            Dialect::Gcc => gcc_rule(&targets, &names),
            Dialect::Clang => clang_rule(&targets, &names),
            Dialect::Nvcc => {
                return nvcc::depfile_text(&targets.join(" "), &names, request.has_phony_targets);
            }
        };
        text.push('\n');

        if request.has_phony_targets {
            let gap = if self.spaces_phony_targets { "\n" } else { "" };
            for name in names.iter().skip(1) {
                text.extend([gap, &escape(name), ":\n"]);
            }
        }
        text
    }
}

fn gcc_rule(targets: &[String], names: &[&str]) -> String {
    const WIDTH: usize = 72;
    let mut text = String::new();
    let mut column = 0;
    let words = names.iter().map(|name| escape(name));
    for (index, word) in targets.iter().cloned().chain(words).enumerate() {
        if column > 0 {
            if column + word.len() > WIDTH {
                text.push_str(" \\\n");
                column = 0;
            }
            text.push(' ');
            column += 1;
        }
        text.push_str(&word);
        column += word.len();
        if index + 1 == targets.len() {
            text.push(':');
            column += 1;
        }
    }
    text
}

fn clang_rule(targets: &[String], names: &[&str]) -> String {
    const WIDTH: usize = 75;
    let mut text = String::new();
    let mut column = 0;
    for target in targets {
        if column > 0 && column + target.len() + 2 > WIDTH {
            text.push_str(" \\\n  ");
            column = 2;
        } else if column > 0 {
            text.push(' ');
            column += 1;
        }
        text.push_str(target);
        column += target.len();
    }
    text.push(':');
    column += 1;

    // clang counts a name's length before it is escaped.
    for name in names {
        if column + name.len() + 3 > WIDTH {
            text.push_str(" \\\n ");
            column = 2;
        }
        text.extend([" ", &escape(name)]);
        column += name.len() + 1;
    }
    text
}

/// `name` as gcc and clang write it for make.
fn escape(name: &str) -> String {
    let mut escaped = String::with_capacity(name.len());
    for character in name.chars() {
        match character {
            ' ' | '#' => escaped.push('\\'),
            '$' => escaped.push('$'),
            _ => {}
        }
        escaped.push(character);
    }
    escaped
}

/// `path` without `./` at its start, as gcc and clang list it.
pub fn without_leading_dot(mut path: &str) -> &str {
    while let Some(rest) = path.strip_prefix("./") {
        path = rest.trim_start_matches('/');
    }
    path
}
