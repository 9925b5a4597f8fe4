//! The `# distutils:` comments at the top of a Cython file, which Cython leaves to the build system.

use indexmap::IndexMap;

/// Each key's value as written. Of two lines for one key, the later counts.
#[derive(Default)]
pub struct Directives(IndexMap<String, String>);

/// The keys that are applied, or that need nothing: the manifest names the module, headers are
/// tracked without being listed, and only Windows has a list of exports.
const KNOWN_KEYS: [&str; 14] = [
    "language",
    "sources",
    "define_macros",
    "undef_macros",
    "include_dirs",
    "libraries",
    "library_dirs",
    "runtime_library_dirs",
    "extra_objects",
    "extra_compile_args",
    "extra_link_args",
    "name",
    "depends",
    "export_symbols",
];

impl Directives {
    /// Reads the comments before the first line of code.
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut values = IndexMap::new();
        for comment in lines.map_while(|line| line.strip_prefix('#')) {
            let Some((tool, setting)) = comment.split_once(':') else {
                continue;
            };
            let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
            let key = key.trim();
            // cythonize also takes its keys from among the compiler's directives.
            if tool.trim() == "distutils" || (tool.trim() == "cython" && KNOWN_KEYS.contains(&key))
            {
                values.insert(key.to_owned(), value.trim().to_owned());
            }
        }
        Self(values)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The items of a value that is written `a b` or `[a, b]`. Quotes protect the separator.
    pub fn list(&self, key: &str) -> Vec<String> {
        let value = self.text(key).unwrap_or_default();
        let (items, separator) = match value.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(inside) => (inside, ','),
            None => (value, ' '),
        };
        let mut open_quote = None;
        let is_separator = |character: char| {
            match open_quote {
                None if character == '"' || character == '\'' => open_quote = Some(character),
                Some(quote) if character == quote => open_quote = None,
                _ => {}
            }
            open_quote.is_none() && character == separator
        };
        let items = items.split(is_separator).map(|item| unquoted(item.trim()));
        items
            .filter(|it| !it.is_empty())
            .map(String::from)
            .collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    pub fn unknown_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.0.keys().map(String::as_str);
        keys.filter(|key| !KNOWN_KEYS.contains(key))
    }
}

fn unquoted(item: &str) -> &str {
    let inside = |quote| item.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(item)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_have_two_spellings_and_quotes() {
        let directives = Directives::parse(
            "#distutils:a= x  'y z' N=\"1 2\"\n\n # distutils: b = [x, \"y, z\", ]\npass\n\
             # distutils: c = late",
        );
        assert_eq!(directives.list("a"), ["x", "y z", "N=\"1 2\""]);
        assert_eq!(directives.list("b"), ["x", "y, z"]);
        assert_eq!(directives.text("c"), None);
    }
}
