//! PyPI's rules for the fields of METADATA.

use std::collections::HashSet;

use crate::spec::headers::Headers;
use crate::spec::license;
use crate::spec::name::Name;
use crate::spec::requirement::Requirement;
use crate::spec::version::parse_specifiers;

const LONGEST_SUMMARY: usize = 512;
const LONGEST_LINK_LABEL: usize = 32;
const LONGEST_ADDRESS: usize = 254;
const README_TYPES: [&str; 3] = ["text/markdown", "text/x-rst", "text/plain"];
/// The top-level domains that no mail from the internet reaches.
const RESERVED_DOMAINS: [&str; 6] = ["arpa", "invalid", "local", "localhost", "onion", "test"];
/// The fields that an older `Metadata-Version` may not have. `License-File` is not among them,
/// because uploaders leave it out of what they send for an older one.
const FIELDS_SINCE: [(&str, [u32; 2]); 6] = [
    ("Description-Content-Type", [2, 1]),
    ("Provides-Extra", [2, 1]),
    ("Dynamic", [2, 2]),
    ("License-Expression", [2, 4]),
    ("Import-Name", [2, 5]),
    ("Import-Namespace", [2, 5]),
];
const NEVER_DYNAMIC: [&str; 3] = ["metadata-version", "name", "version"];

/// One sentence for each reason to refuse `metadata`.
pub fn objections(metadata: &Headers) -> Vec<String> {
    [
        format_objections(metadata),
        dependency_objections(metadata),
        description_objections(metadata),
        link_objections(metadata),
        address_objections(metadata),
        license_objections(metadata),
    ]
    .concat()
}

/// Whether the `Metadata-Version` of `metadata` is older than `version`.
pub fn is_older_than(metadata: &Headers, version: [u32; 2]) -> bool {
    let written = metadata.get("Metadata-Version").unwrap_or_default();
    let numbers = written.split('.').map_while(|it| it.parse::<u32>().ok());
    numbers.lt(version)
}

fn format_objections(metadata: &Headers) -> Vec<String> {
    let mut found = Vec::new();
    for (field, since @ [major, minor]) in FIELDS_SINCE {
        if metadata.get(field).is_some() && is_older_than(metadata, since) {
            found.push(format!("{field} needs Metadata-Version {major}.{minor}"));
        }
    }
    for field in metadata.get_all("Dynamic") {
        if NEVER_DYNAMIC.contains(&field.to_lowercase().as_str()) {
            found.push(format!("{field} may not be dynamic"));
        }
    }
    found
}

fn dependency_objections(metadata: &Headers) -> Vec<String> {
    let mut found = Vec::new();
    let fields = ["Requires-Dist", "Provides-Dist", "Obsoletes-Dist"];
    for requirement in fields.iter().flat_map(|field| metadata.get_all(field)) {
        match Requirement::parse(&requirement) {
            Ok(parsed) if parsed.url.is_none() => {}
            Ok(_) => found.push(format!("the dependency `{requirement}` is given by URL")),
            Err(error) => found.push(error.to_string()),
        }
    }
    if let Some(Err(error)) = metadata
        .get("Requires-Python")
        .map(|it| parse_specifiers(&it))
    {
        found.push(format!("in Requires-Python, {error}"));
    }
    for extra in metadata.get_all("Provides-Extra") {
        if Name::parse(&extra).is_err() {
            found.push(format!("`{extra}` is not a valid name for an extra"));
        }
    }
    found
}

fn description_objections(metadata: &Headers) -> Vec<String> {
    let mut found = Vec::new();
    for classifier in metadata.get_all("Classifier") {
        if classifier.starts_with("Private ::") {
            found.push(format!("the classifier `{classifier}` forbids uploading"));
        }
    }
    if metadata.get("Summary").unwrap_or_default().chars().count() > LONGEST_SUMMARY {
        found.push(format!(
            "the summary is longer than {LONGEST_SUMMARY} characters"
        ));
    }
    if let Some(content_type) = metadata.get("Description-Content-Type")
        && !is_readme_type(&content_type)
    {
        found.push(format!(
            "the readme's type `{content_type}` is not GFM, CommonMark, reStructuredText \
             or plain text in UTF-8"
        ));
    }
    found
}

fn is_readme_type(content_type: &str) -> bool {
    let mut parts = content_type.split(';');
    let media_type = parts.next().unwrap_or_default().trim().to_lowercase();
    let mut parameters = parts.filter_map(|part| part.split_once('='));
    README_TYPES.contains(&media_type.as_str())
        && parameters.all(|(name, value)| {
            let value = value.trim().trim_matches('"');
            match name.trim().to_lowercase().as_str() {
                "charset" => value.eq_ignore_ascii_case("utf-8"),
                "variant" if media_type == "text/markdown" => {
                    ["GFM", "CommonMark"].contains(&value)
                }
                _ => true,
            }
        })
}

fn link_objections(metadata: &Headers) -> Vec<String> {
    let mut found = Vec::new();
    let mut urls = [
        metadata.get_all("Home-page"),
        metadata.get_all("Download-URL"),
    ]
    .concat();
    urls.retain(|url| !url.is_empty());
    let mut labels = HashSet::new();
    for link in metadata.get_all("Project-URL") {
        let (label, url) = link.split_once(',').unwrap_or(("", &link));
        let (label, url) = (label.trim(), url.trim());
        if label.is_empty() {
            found.push(format!("the link `{url}` has no label"));
        } else if label.chars().count() > LONGEST_LINK_LABEL {
            found.push(format!(
                "the link label `{label}` is over {LONGEST_LINK_LABEL} characters"
            ));
        } else if !labels.insert(label.to_owned()) {
            found.push(format!("two links have the label `{label}`"));
        }
        urls.push(url.to_owned());
    }

    for url in urls {
        found.extend(fault_of_url(&url).map(|fault| format!("the link `{url}` {fault}")));
    }
    found
}

fn fault_of_url(url: &str) -> Option<&'static str> {
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    if !["http", "https"].contains(&scheme.to_lowercase().as_str()) {
        return Some("does not begin with https:// or http://");
    }
    let before_fragment = rest.split('#').next()?.trim_start_matches('/');
    let (_host, path_and_query) = before_fragment.split_once(['/', '?'])?;
    path_and_query
        .contains(['[', ']'])
        .then_some("has a square bracket, which must be written %5B or %5D")
}

fn address_objections(metadata: &Headers) -> Vec<String> {
    let fields = ["Author-email", "Maintainer-email"];
    let values = fields.iter().filter_map(|field| metadata.get(field));
    values
        .filter_map(|value| {
            let address = sole_address(&value)?;
            (!is_public_address(address))
                .then(|| format!("`{address}` is not an email address on the internet"))
        })
        .collect()
}

/// The address in `address` or `Name <address>`. PyPI checks none in a list of several.
fn sole_address(field: &str) -> Option<&str> {
    let mut outside_quotes = field.split('"').step_by(2);
    if outside_quotes.any(|text| text.contains(',')) {
        return None;
    }
    let address = match field.rsplit_once('<') {
        Some((_name, rest)) => rest.split('>').next()?,
        // What follows in parentheses is a comment.
        None => field.split('(').next()?,
    };
    Some(address.trim()).filter(|address| !address.is_empty())
}

/// Whether `address` is `user@domain` with no quoting, at a domain that could be registered.
fn is_public_address(address: &str) -> bool {
    let Some((user, domain)) = address.rsplit_once('@') else {
        return false;
    };
    let is_user_char =
        |c: char| c.is_alphanumeric() || !c.is_ascii() || "!#$%&'*+-/=?^_`{|}~".contains(c);
    let is_user_part = |part: &str| !part.is_empty() && part.chars().all(is_user_char);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .chars()
                .all(|c| c.is_alphanumeric() || !c.is_ascii() || c == '-')
    };
    let is_public_top_level = |top: &str| {
        !top.ends_with(|c: char| c.is_ascii_digit())
            && !RESERVED_DOMAINS.contains(&top.to_lowercase().as_str())
    };
    address.len() <= LONGEST_ADDRESS
        && user.split('.').all(is_user_part)
        && domain.split('.').all(is_label)
        && domain
            .rsplit_once('.')
            .is_some_and(|(_, top)| is_public_top_level(top))
}

fn license_objections(metadata: &Headers) -> Vec<String> {
    let Some(expression) = metadata.get("License-Expression") else {
        return Vec::new();
    };
    let mut found = Vec::new();
    if let Err(error) = license::normalize(&expression) {
        found.push(error.to_string());
    } else if let Some(word) = expression.split([' ', '(', ')']).find(is_spdx_only) {
        found.push(format!(
            "`{word}` is neither a listed licence nor `LicenseRef-` and a name"
        ));
    }
    if metadata.get("License").is_some_and(|text| !text.is_empty()) {
        found.push("there is both a License and a License-Expression".to_owned());
    }
    found
}

/// Whether a word of a licence expression is valid in SPDX's own documents, but not in PEP 639.
fn is_spdx_only(word: &&str) -> bool {
    let word = word.to_lowercase();
    word.starts_with("documentref-")
        || word.starts_with("additionref-")
        || ["noassertion", "licenseref-"].contains(&word.as_str())
}
