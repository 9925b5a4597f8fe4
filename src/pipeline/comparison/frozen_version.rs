//! Finds today's version written out in a manifest. The builds agree on it only until the next release.

use anyhow::Result;
use regex_lite::Regex;
use toml::Value;

use super::ComparisonRequest;
use super::report::Comparison;
use crate::init::Severity;
use crate::spec::version::Version;

/// The keys of `[tool.xbuild]` whose values reach the code or a file of the wheel.
const KEYS_THAT_REACH_CODE: [&str; 4] = ["defines", "args", "env", "run"];

pub fn find(
    request: &ComparisonRequest,
    version: &Version,
    comparison: &mut Comparison,
) -> Result<()> {
    let manifest = Value::Table(request.draft.manifest.parse()?);
    let Some(tool) = manifest.get("tool").and_then(|it| it.get("xbuild")) else {
        return Ok(());
    };
    let mut texts = Vec::new();
    collect_texts(tool, "", false, request, &mut texts);

    let version = version.clone().without_local();
    let pattern = format!(
        r"(^|[^\w.])v?{}($|[^\w.])",
        regex_lite::escape(&version.to_string())
    );
    let has_version = Regex::new(&pattern)?;
    for (place, text) in texts {
        // A number such as 1.0 may be anything.
        let may_be_version = |line: &str| {
            version.release().len() > 2 || format!("{place} {line}").to_lowercase().contains("vers")
        };
        if text
            .lines()
            .any(|line| has_version.is_match(line) && may_be_version(line))
        {
            let text = format!(
                "the version {version} is written out, and would not follow a release; \
                 write {{{{ project.version }}}}"
            );
            comparison.add(Severity::Stale, text, &place);
        }
    }
    Ok(())
}

/// Gathers the strings below `value` that reach the wheel, and the text of templates. Each comes with
/// its key or file.
fn collect_texts(
    value: &Value,
    key: &str,
    reaches_code: bool,
    request: &ComparisonRequest,
    texts: &mut Vec<(String, String)>,
) {
    match value {
        Value::String(path) if key == "input" => {
            let drafted = request.draft.new_files.get(path).cloned();
            let text = drafted.or_else(|| std::fs::read_to_string(request.root.join(path)).ok());
            texts.extend(text.map(|text| (path.clone(), text)));
        }
        Value::String(text) if reaches_code => texts.push((key.to_owned(), text.clone())),
        Value::Array(items) => {
            for item in items {
                collect_texts(item, key, reaches_code, request, texts);
            }
        }
        Value::Table(table) => {
            for (key, item) in table {
                let is_such_key =
                    key.ends_with("flags") || KEYS_THAT_REACH_CODE.contains(&key.as_str());
                collect_texts(item, key, reaches_code || is_such_key, request, texts);
            }
        }
        _ => {}
    }
}
