//! The lines of preprocessed text that say where the rest came from, as in `# 1 "a.h" 1 3`.

use anyhow::{Context, Result};
use indexmap::IndexSet;

/// A file that the preprocessor has entered.
pub struct Included<'a> {
    pub name: &'a str,
    pub is_system_header: bool,
}

pub fn is_marker(line: &[u8]) -> bool {
    matches!(line, [b'#', b' ', b'0'..=b'9', ..])
}

/// Each file that was entered to give `text`, as often as it was.
pub fn included(text: &[u8]) -> Result<Vec<Included<'_>>> {
    let mut files = Vec::new();
    for start in memchr::memmem::find_iter(text, b"\n# 1 \"") {
        let rest = &text[start + "\n# 1 \"".len()..];
        let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
        let (name, flags) = (std::str::from_utf8(line).ok())
            .and_then(|line| line.rsplit_once('"'))
            .filter(|(name, _)| !name.contains('\\'))
            .context("a header's name has characters that the preprocessor escapes")?;
        if flags.starts_with(" 1") {
            files.push(Included {
                name,
                is_system_header: flags.contains('3'),
            });
        }
    }
    Ok(files)
}

/// What nvcc is asked to put in its depfile.
pub struct DepfileOptions {
    /// `-MT`. The default is the object.
    pub target: Option<String>,
    /// `-MMD`, as opposed to `-MD`.
    pub omits_system_headers: bool,
    /// `-MP`.
    pub has_phony_targets: bool,
}

/// nvcc's depfile, which lists what was entered in any of the `preprocessed` texts.
pub fn depfile(
    options: &DepfileOptions,
    source: &str,
    object: &str,
    preprocessed: impl Iterator<Item = Result<Vec<u8>>>,
) -> Result<String> {
    let escape = |name: &str| name.replace(' ', "\\ ");
    let mut names = IndexSet::from([escape(source)]);
    for text in preprocessed {
        for file in included(&text?)? {
            if !(file.is_system_header && options.omits_system_headers) {
                names.insert(escape(file.name));
            }
        }
    }

    let names = Vec::from_iter(names);
    let target = options.target.as_deref().unwrap_or(object);
    let mut text = format!("{target} : {}\n", names.join(" \\\n    "));
    if options.has_phony_targets {
        text.extend(names[1..].iter().flat_map(|name| ["\n", name, ":\n"]));
    }
    Ok(text)
}
