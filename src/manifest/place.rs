//! Where in the manifest something was written, for errors that point at it.

use std::fmt;
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::sys::error::{Problem, usage};

/// A file that errors can quote.
pub(super) struct Document {
    pub path: PathBuf,
    pub text: String,
}

/// A range of bytes in a file. The default is nowhere: its errors carry no excerpt.
#[derive(Clone, Default)]
pub struct Place {
    document: Option<Arc<Document>>,
    span: Range<usize>,
}

/// Two places in the one manifest are equal if they span the same text.
impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.span == other.span
    }
}

impl Place {
    pub(super) fn new(document: &Arc<Document>, span: Range<usize>) -> Self {
        Self {
            document: Some(document.clone()),
            span,
        }
    }

    /// The place that a parser reports. A span that is missing or invalid is the start of the file.
    pub(super) fn reported(document: &Arc<Document>, span: Option<Range<usize>>) -> Self {
        let span = span.filter(|span| document.text.get(span.clone()).is_some());
        Self::new(document, span.unwrap_or_default())
    }

    /// The offset in the file of the place's first byte.
    pub(super) fn start(&self) -> usize {
        self.span.start
    }

    /// A usage error (exit status 2) that shows this place.
    pub fn error(&self, message: impl fmt::Display, hint: impl Into<String>) -> anyhow::Error {
        usage(self.annotate(message), hint)
    }

    /// `message`, followed by an excerpt of the file that marks this place.
    pub fn annotate(&self, message: impl fmt::Display) -> String {
        let Some(document) = &self.document else {
            return message.to_string();
        };
        let first_line = document.text[self.span.clone()]
            .lines()
            .next()
            .unwrap_or_default();
        let mark =
            AnnotationKind::Primary.span(self.span.start..self.span.start + first_line.len());
        let snippet = Snippet::source(&document.text)
            .path(document.path.to_string_lossy())
            .annotation(mark);
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        format!("{message}\n{}", excerpt.trim_end())
    }

    /// `error` as a usage error that shows this place, for when what is written here is wrong.
    pub fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        let hint = Problem::of(&error).map_or("", |problem| &problem.hint);
        self.error(format!("{error:#}"), hint)
    }

    /// `error` with an excerpt of this place, for when what is asked for here cannot be had. It
    /// keeps its exit status, because the manifest is not at fault.
    pub fn annotate_error(&self, error: anyhow::Error) -> anyhow::Error {
        let mut problem = Problem::summarizing(&error);
        problem.message = self.annotate(&problem.message);
        problem.into()
    }

    /// `value`, as written at this place.
    pub(super) fn holding<T>(&self, value: T) -> Located<T> {
        Located {
            value,
            place: self.clone(),
        }
    }
}

/// Prints as `path:line`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(document) = &self.document else {
            return f.write_str("the manifest");
        };
        let line = 1 + document.text[..self.span.start].matches('\n').count();
        write!(f, "{}:{line}", document.path.display())
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A value and where it was written. It reads, prints and compares as the value alone.
#[derive(Clone, Default)]
pub struct Located<T = String> {
    pub value: T,
    pub place: Place,
}

impl<T> Located<T> {
    /// A usage error (exit status 2) that shows where this value was written.
    pub fn error(&self, message: impl fmt::Display, hint: impl Into<String>) -> anyhow::Error {
        self.place.error(message, hint)
    }
}

impl Located {
    /// Parses the text, and shows its place if that fails.
    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> anyhow::Result<T>) -> anyhow::Result<T> {
        parser(&self.value).map_err(|error| self.place.blame(error))
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl AsRef<str> for Located {
    fn as_ref(&self) -> &str {
        &self.value
    }
}

/// A value that comes from no file, such as a flag's.
impl From<&str> for Located {
    fn from(value: &str) -> Self {
        Place::default().holding(value.to_owned())
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: fmt::Display> fmt::Display for Located<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for Located<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
