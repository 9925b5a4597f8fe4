//! The versions of C and C++, as `-std=` names them.

use std::fmt;

/// A language standard, such as `c11` or `gnu++2a`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Standard {
    pub is_cxx: bool,
    /// GNU's extensions are on.
    pub is_gnu: bool,
    /// The year of publication, such as 2020 for `c++2a`.
    pub year: u32,
    /// The end of the name as written. An older compiler knows `2a`, and not `20`.
    suffix: String,
}

impl Standard {
    /// The standard that a value of `-std=` names, or `None` for one that is not known.
    pub fn parse(name: &str) -> Option<Self> {
        let is_gnu = name.starts_with("gnu");
        let rest = name.strip_prefix(if is_gnu { "gnu" } else { "c" })?;
        let is_cxx = rest.starts_with("++");
        let suffix = rest.strip_prefix("++").unwrap_or(rest);
        let year = match (is_cxx, suffix) {
            (false, "9x") => 1999,
            (true, "0x") | (false, "1x") => 2011,
            (true, "1y") => 2014,
            (true, "1z") => 2017,
            (true, "2a") => 2020,
            (true, "2b") | (false, "2x") => 2023,
            (true, "2c") => 2026,
            // The C after C23 has no year yet.
            (false, "2y") => 2029,
            _ if suffix.len() == 2 => full_year(suffix.parse().ok()?),
            _ => return None,
        };
        Some(Self {
            is_cxx,
            is_gnu,
            year,
            suffix: suffix.to_owned(),
        })
    }

    /// The standard that `-std=NAME` or `--std=NAME` chooses. `None` for any other flag.
    pub fn in_flag(flag: &str) -> Option<Self> {
        Self::parse(flag.strip_prefix("-std=").or(flag.strip_prefix("--std="))?)
    }

    /// ISO C++ by the last two digits of its year, as 17 for `c++17`.
    pub fn iso_cxx(short_year: u32) -> Self {
        Self {
            is_cxx: true,
            is_gnu: false,
            year: full_year(short_year),
            suffix: format!("{short_year:02}"),
        }
    }

    /// The name that nvcc knows, which has no GNU dialects, no drafts and no C++98.
    pub fn for_nvcc(&self) -> String {
        Self::iso_cxx(self.year.max(2003) % 100).to_string()
    }

    pub fn with_gnu(self, is_gnu: bool) -> Self {
        Self { is_gnu, ..self }
    }
}

fn full_year(short_year: u32) -> u32 {
    // The first standard is C89.
    short_year + if short_year >= 89 { 1900 } else { 2000 }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dialect = if self.is_gnu { "gnu" } else { "c" };
        let language = if self.is_cxx { "++" } else { "" };
        write!(f, "{dialect}{language}{}", self.suffix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_keeps_its_name_and_has_the_year_of_its_standard() {
        for (name, year) in [("gnu++2a", 2020), ("c++98", 1998), ("c2x", 2023)] {
            let standard = Standard::parse(name).unwrap();
            assert_eq!((standard.to_string().as_str(), standard.year), (name, year));
        }
        assert_eq!(Standard::parse("c++latest"), None);
    }

    #[test]
    fn nvcc_gets_the_names_that_it_knows() {
        let names = ["gnu++1z", "c++2a", "c++98"].map(|it| Standard::parse(it).unwrap().for_nvcc());
        assert_eq!(names, ["c++17", "c++20", "c++03"]);
    }
}
