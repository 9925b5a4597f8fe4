//! The lines of preprocessed text that say where the rest came from, as in `# 1 "a.h" 1 3`.

use anyhow::{Context, Result};
use indexmap::IndexSet;

/// One such line.
pub struct Marker<'a> {
    pub name: &'a str,
    flags: &'a str,
}

impl<'a> Marker<'a> {
    /// `None` for any other line.
    pub fn parse(line: &'a [u8]) -> Result<Option<Self>> {
        if !matches!(line, [b'#', b' ', b'0'..=b'9', ..]) {
            return Ok(None);
        }
        let quoted = std::str::from_utf8(line)
            .ok()
            .and_then(|it| it.split_once('"'));
        let (name, flags) = (quoted.and_then(|(_, rest)| rest.rsplit_once('"')))
            .filter(|(name, _)| !name.contains('\\'))
            .context("a header's name has characters that the preprocessor escapes")?;
        Ok(Some(Self { name, flags }))
    }

    /// Whether the preprocessor opened the file here. A `#line` directive can give any name.
    pub fn enters_file(&self) -> bool {
        self.flags.starts_with(" 1")
    }

    pub fn is_in_system_header(&self) -> bool {
        self.flags.contains('3')
    }
}

/// The markers in `text` that are for the first line of a file.
pub fn first_lines(text: &[u8]) -> Result<Vec<Marker<'_>>> {
    let mut markers = Vec::new();
    for start in memchr::memmem::find_iter(text, b"\n# 1 \"") {
        let rest = &text[start + 1..];
        let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
        markers.extend(Marker::parse(line)?);
    }
    // gcc also marks its own macros, as `<built-in>`, and the working directory.
    markers.retain(|it| !it.name.starts_with('<') && !it.name.ends_with("//"));
    Ok(markers)
}

/// What nvcc is asked to put in its depfile.
pub struct DepfileOptions {
    /// `-MT`. The default is the object.
    pub target: Option<String>,
    /// `-MMD`, as opposed to `-MD`.
    pub omits_system_headers: bool,
    /// `-MP`.
    pub has_phony_targets: bool,
    /// Unlike nvcc, leave out a name that only a `#line` directive gives. There may be no such file.
    pub omits_unopened_files: bool,
}

/// nvcc's depfile, which lists each file whose first line is in any of the `preprocessed` texts.
pub fn depfile(
    options: &DepfileOptions,
    source: &str,
    object: &str,
    preprocessed: impl Iterator<Item = Result<Vec<u8>>>,
) -> Result<String> {
    let mut names = IndexSet::from([source.to_owned()]);
    for text in preprocessed {
        for file in first_lines(&text?)? {
            let is_omitted = (options.omits_system_headers && file.is_in_system_header())
                || (options.omits_unopened_files && !file.enters_file());
            if !is_omitted {
                names.insert(file.name.to_owned());
            }
        }
    }

    let target = options.target.as_deref().unwrap_or(object);
    let names = Vec::from_iter(names.iter().map(String::as_str));
    Ok(depfile_text(target, &names, options.has_phony_targets))
}

/// A depfile in nvcc's layout. The first of `names` is the source.
pub fn depfile_text(target: &str, names: &[&str], has_phony_targets: bool) -> String {
    let names = Vec::from_iter(names.iter().map(|name| name.replace(' ', "\\ ")));
    let mut text = format!("{target} : {}\n", names.join(" \\\n    "));
    if has_phony_targets {
        text.extend(names.iter().skip(1).flat_map(|name| ["\n", name, ":\n"]));
    }
    text
}
