//! Translates patterns of `.gitignore`, as scikit-build-core reads them, into the manifest's.

use crate::sys::glob::Glob;

/// The manifest's pattern for `line`. `None` for a comment or a blank line.
pub fn translate(line: &str) -> Option<String> {
    let line = if line.ends_with("\\ ") {
        line
    } else {
        line.trim_end()
    };
    if line.is_empty() || line.starts_with('#') {
        return None;
    }
    let (sign, pattern) = line.split_at(usize::from(line.starts_with('!')));
    let names = Vec::from_iter(pattern.split('/').map(translate_name));
    Some(format!("{sign}{}", names.join("/")))
}

/// Within a name, git reads `**` as `*`. It escapes with a backslash, and the manifest with `[ ]`.
fn translate_name(name: &str) -> String {
    if name == "**" {
        return name.to_owned();
    }
    let mut glob = String::new();
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => glob += &Glob::escape(&String::from_iter(characters.next())),
            '[' if characters.next_if_eq(&'^').is_some() => glob += "[!",
            '*' if characters.peek() == Some(&'*') => {}
            _ => glob.push(character),
        }
    }
    glob
}

/// Whether a pattern matches only from the top, and not at any depth.
pub fn is_anchored(pattern: &str) -> bool {
    pattern.trim_end_matches('/').contains('/')
}

/// The pattern that matches below `directory` what `pattern` matches from the top.
pub fn below(directory: &str, pattern: &str) -> String {
    let (sign, pattern) = pattern.split_at(usize::from(pattern.starts_with('!')));
    let depth = if is_anchored(pattern) { "" } else { "**/" };
    format!(
        "{sign}{directory}/{depth}{}",
        pattern.trim_start_matches('/')
    )
}

/// The pattern that takes back what `pattern` selects.
pub fn negated(pattern: &str) -> String {
    match pattern.strip_prefix('!') {
        Some(positive) => positive.to_owned(),
        None => format!("!{pattern}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gits_spellings_become_the_manifests() {
        for (line, pattern) in [
            ("**.pyx", "*.pyx"),
            ("!**/a***b/** ", "!**/a*b/**"),
            (r"\#a\*[^b]", "#a[*][!b]"),
            ("/lib/", "/lib/"),
        ] {
            assert_eq!(translate(line).as_deref(), Some(pattern));
        }
        assert_eq!(translate("# why"), None);
    }
}
