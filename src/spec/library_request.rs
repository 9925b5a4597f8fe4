//! The name of a library, perhaps with versions: `cudnn < 9`.

use anyhow::Result;

use super::nvidia::Component;
use super::version::{Version, VersionSpecifiers, parse_specifiers};
use crate::sys::error::usage;
use crate::sys::lists::unique;

/// The parts of CUDA that are no component.
const OTHER_NAMES: [&str; 3] = ["cuda", "cuda-driver", "cuda_driver"];
const OPERATOR_CHARS: [char; 5] = ['<', '>', '=', '!', '~'];
const OPERATORS: [&str; 7] = ["<", "<=", "=", "==", "!=", ">=", ">"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LibraryRequest<'a> {
    pub name: &'a str,
    /// Comparisons as written, with commas between them. Empty if any version will do.
    pub versions: &'a str,
}

impl<'a> LibraryRequest<'a> {
    pub fn of_any(entry: &'a str) -> Self {
        let (name, versions) = entry.split_at(entry.find(OPERATOR_CHARS).unwrap_or(entry.len()));
        let name = name.trim_end();
        Self { name, versions }
    }

    /// `None` if `entry` names no part of CUDA.
    pub fn split(entry: &'a str) -> Option<Self> {
        let is_cuda =
            |it: &Self| OTHER_NAMES.contains(&it.name) || Component::named(it.name).is_some();
        Some(Self::of_any(entry)).filter(is_cuda)
    }

    /// The request as pkg-config takes it: `zlib >= 1, zlib < 2`. A clause that names a package stays.
    pub fn for_pkg_config(&self) -> Result<String> {
        // pkgconf would take any version for a comparison that it does not know.
        self.check_operators(&OPERATORS)?;
        let name = self.name;
        let clauses =
            self.versions.split(',').enumerate().map(|(index, clause)| {
                match split_clause(clause) {
                    ("", rest) if index == 0 => format!("{name} {rest}").trim_end().to_owned(),
                    ("", rest) => rest.to_owned(),
                    (operator, version) => {
                        format!("{name} {} {version}", operator.replace("==", "="))
                    }
                }
            });
        Ok(Vec::from_iter(clauses).join(", "))
    }

    fn check_operators(&self, known: &[&str]) -> Result<()> {
        let mut operators = self.versions.split(',').map(|it| split_clause(it).0);
        match operators.find(|it| !it.is_empty() && !known.contains(it)) {
            None => Ok(()),
            Some(unknown) => Err(usage(
                format!("`{unknown}` cannot compare versions of {}", self.name),
                format!("write it like `{} >= 1.2, < 2`", self.name),
            )),
        }
    }

    /// Whether a library whose version has these numbers is asked for. Versions that only pkg-config
    /// can read, such as `1.1.1w`, match none.
    pub fn is_met_by(&self, numbers: &[u32]) -> Result<bool> {
        let Self { name, versions } = self;
        self.check_operators(&[&OPERATORS[..], &["~="]].concat())?;
        if numbers.is_empty() {
            return Err(usage(
                format!("`{name}` states no version to compare with `{versions}`"),
                "leave the versions out, or give its `dependency` table `version-macros`",
            ));
        }
        Ok(self.accepts(numbers))
    }

    /// One entry for `name` that asks for all that any of `entries` asks of it.
    pub fn joined(name: &str, entries: &[String]) -> String {
        let requests = entries.iter().filter_map(|it| LibraryRequest::split(it));
        let own = requests.filter(|it| it.name == name && !it.versions.is_empty());
        let versions = unique(own.map(|it| it.versions)).join(", ");
        format!("{name} {versions}").trim_end().to_owned()
    }

    /// The range that holds both for the three numbers of a header and for the four of a wheel.
    pub fn range(&self) -> Result<VersionSpecifiers> {
        let clauses = self
            .versions
            .split(',')
            .filter(|_| !self.versions.is_empty());
        let clauses: Option<Vec<_>> = clauses.map(as_pep_440).collect();
        let range = clauses.and_then(|it| parse_specifiers(&it.join(",")).ok());
        range.ok_or_else(|| {
            usage(
                format!(
                    "`{}` is not a range of versions of {}",
                    self.versions, self.name
                ),
                "write it like `cudnn < 9`, `cudnn == 8.9` or `nccl >= 2.19, < 3`, \
                 with up to three numbers",
            )
        })
    }

    /// Whether the release with these numbers is asked for.
    pub fn accepts(&self, numbers: &[u32]) -> bool {
        let release = numbers.iter().chain([&0]).copied().map(u64::from);
        self.range()
            .is_ok_and(|it| it.contains(&Version::new(release)))
    }
}

/// The operator and the version of one comparison.
fn split_clause(clause: &str) -> (&str, &str) {
    let clause = clause.trim();
    let version = clause.trim_start_matches(OPERATOR_CHARS);
    (
        &clause[..clause.len() - version.len()],
        version.trim_start(),
    )
}

/// One comparison. `== 8.9` means any 8.9, and `<= 8.9.7` takes in the wheel 8.9.7.29.
fn as_pep_440(clause: &str) -> Option<String> {
    let (operator, mut version) = split_clause(clause);
    if ["=", "==", "!="].contains(&operator) {
        version = version.trim_end_matches(".*");
    }
    let numbers: Option<Vec<u16>> = version.split('.').map(|it| it.parse().ok()).collect();
    let numbers = numbers.filter(|it| it.len() <= 3)?;
    let part = |index: usize| u32::from(numbers.get(index).copied().unwrap_or(0));
    let next = format!("{}.{}.{}", part(0), part(1), part(2) + 1);
    Some(match operator {
        "=" | "==" => format!("=={version}.*"),
        "!=" => format!("!={version}.*"),
        "<=" => format!("<{next}"),
        ">" => format!(">={next}"),
        "<" | ">=" | "~=" => format!("{operator}{version}"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_and_its_wheel_are_judged_alike() {
        for (entry, expected) in [
            ("cudnn", true),
            ("cudnn<9", true),
            ("cudnn = 8", true),
            ("cudnn == 8.9.7", true),
            ("cudnn <= 8.9.7", true),
            ("cudnn > 8, < 9", true),
            ("cudnn ~= 8.4", true),
            ("cudnn > 8.9.7", false),
            ("cudnn != 8.9.*", false),
            ("cudnn >= 9", false),
        ] {
            let request = LibraryRequest::split(entry).unwrap();
            assert_eq!(request.accepts(&[8, 9, 7]), expected, "{entry}");
            assert_eq!(request.accepts(&[8, 9, 7, 29]), expected, "{entry}");
        }
    }

    #[test]
    fn pkg_config_gets_a_name_for_each_comparison() {
        for (versions, request) in [
            ("", "z"),
            (">=1,==2", "z >= 1, z = 2"),
            (" >= 1, z < 9", "z >= 1, z < 9"),
            (" other", "z other"),
        ] {
            assert_eq!(
                LibraryRequest {
                    name: "z",
                    versions
                }
                .for_pkg_config()
                .unwrap(),
                request
            );
        }
    }

    #[test]
    fn other_libraries_and_bad_ranges_are_told_apart() {
        assert_eq!(LibraryRequest::split("libglog >= 0.5"), None);
        for entry in [
            "cudnn <",
            "cudnn => 9",
            "cudnn < nine",
            "cudnn == 8.9.7.29",
            "cudnn <9,",
            "cudnn <= 8.*",
        ] {
            assert!(
                LibraryRequest::split(entry).unwrap().range().is_err(),
                "{entry}"
            );
        }
    }
}
