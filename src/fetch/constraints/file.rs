//! Reads a constraints file, as far as it takes to tell what each line is about.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::spec::name::Name;
use crate::sys::env::Env;

static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)(^|[ \t])#.*$"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\{([A-Z0-9_]+)\}"));
static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"^([\w.-]+)($|[\s\[(<>=!~;@])"));
static EXTRAS: LazyLock<Regex> = LazyLock::new(|| regex(r"^([\w.-]+)\s*\[[^\]]*\]"));
static NESTED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:-[cr]|--constraints?|--requirements?)[\s=]*(.+)"));
static FIND_LINKS: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:-f|--find-links)[\s=]*(.+)"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub struct Line {
    /// What an installer is given. It holds wherever its file is.
    pub text: String,
    /// The line with its variables replaced, and without blanks.
    pub meaning: String,
    pub subject: Subject,
}

#[derive(Debug, PartialEq)]
pub enum Subject {
    /// A distribution, by its normalised name.
    Distribution(String),
    /// An option, such as `--index-url`.
    Installer,
    /// It may be anything, as for a file on a server.
    Unknown,
}

impl Line {
    pub fn new(text: &str, env: &Env) -> Self {
        let expanded = expand(text, env);
        let name = NAME
            .captures(&expanded)
            .and_then(|it| Name::parse(&it[1]).ok());
        let subject = match name {
            Some(name) => Subject::Distribution(name.normalized()),
            None if text.starts_with('-') && !NESTED.is_match(text) => Subject::Installer,
            None => Subject::Unknown,
        };
        Self {
            // uv ignores the extras of a constraint, and pip refuses them.
            text: EXTRAS.replace(text, "$1").into_owned(),
            meaning: expanded.split_whitespace().collect(),
            subject,
        }
    }
}

/// The lines of the file at `location`, a path or an address, with those of the files that it names.
pub fn read(location: &str, env: &Env) -> Vec<Line> {
    let mut lines = Vec::new();
    read_into(&mut lines, location, env.cwd(), env, &mut Vec::new());
    lines
}

fn read_into(
    lines: &mut Vec<Line>,
    location: &str,
    base: &Path,
    env: &Env,
    seen: &mut Vec<PathBuf>,
) {
    // What cannot be read here is left to the installer, which downloads it or says what is wrong.
    let Some(path) = local_path(&expand(location, env), base) else {
        return lines.push(Line::new(&format!("-c {location}"), env));
    };
    let (Ok(real), Ok(text)) = (path.canonicalize(), std::fs::read_to_string(&path)) else {
        return lines.push(Line::new(&format!("-c {}", address_of(&path)), env));
    };
    if seen.contains(&real) {
        return;
    }
    seen.push(real);

    let dir = path.parent().unwrap_or(base);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let text = COMMENT.replace_all(&text, "").replace("\\\n", "");
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let argument = |option: &Regex| {
            Some(
                option.captures(line)?[1]
                    .trim_matches(['"', '\''])
                    .to_owned(),
            )
        };
        let links = argument(&FIND_LINKS).map(|it| dir.join(it));
        if let Some(nested) = argument(&NESTED) {
            read_into(lines, &nested, dir, env, seen);
        } else if let Some(links) = links.filter(|it| it.exists()) {
            lines.push(Line::new(
                &format!("--find-links {}", address_of(&links)),
                env,
            ));
        } else {
            lines.push(Line::new(line, env));
        }
    }
}

fn expand(text: &str, env: &Env) -> String {
    let value = |found: &Captures| env.get(&found[1]).unwrap_or(&found[0]).to_owned();
    VARIABLE.replace_all(text, value).into_owned()
}

/// `None` for an address on a server.
fn local_path(location: &str, base: &Path) -> Option<PathBuf> {
    let Some(encoded) = location.strip_prefix("file://") else {
        return (!location.contains("://")).then(|| base.join(location));
    };
    let mut parts = encoded.trim_start_matches("localhost").split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(OsString::from_vec(bytes).into())
}

/// The `file://` address of an absolute path.
pub fn address_of(path: &Path) -> String {
    let encode = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    let encoded: String = path.as_os_str().as_bytes().iter().map(encode).collect();
    format!("file://{encoded}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_files_comments_and_variables_are_read_as_pip_does() {
        let dir = tempfile::Builder::new().prefix("a b%").tempdir().unwrap();
        let top =
            "# pins\r\nMy_Lib==${V} # why\r\n-c more.txt\n--pre\n-c https://example.org/c.txt\n";
        std::fs::write(dir.path().join("top.txt"), top).unwrap();
        std::fs::write(dir.path().join("more.txt"), "torch \\\n  < 3\n-r top.txt").unwrap();

        let env = Env::default().with("V", "1.0");
        let lines = read(&address_of(&dir.path().join("top.txt")), &env);
        let read = Vec::from_iter(lines.iter().map(|it| (it.meaning.as_str(), &it.subject)));
        let expected = [
            ("My_Lib==1.0", &Subject::Distribution("my-lib".into())),
            ("torch<3", &Subject::Distribution("torch".into())),
            ("--pre", &Subject::Installer),
            ("-chttps://example.org/c.txt", &Subject::Unknown),
        ];
        assert_eq!(read, expected);
        assert_eq!(lines[0].text, "My_Lib==${V}");
    }
}
