//! The one value that a wheel's file name, `.dist-info` directory and WHEEL file all derive from.

use std::fmt;

use anyhow::{Context, Result, bail};

use super::headers::Headers;
use super::name::Name;
use super::tags::Tags;
use super::version::{Version, parse_version};
use crate::sys::error::{failure, usage};

/// The parts of a wheel's file name. It prints as that file name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WheelName {
    /// The name of the project.
    pub name: Name,
    pub version: Version,
    pub build: Option<BuildTag>,
    pub tags: Tags,
}

impl WheelName {
    /// Parses a file name, without its directory.
    pub fn parse(file_name: &str) -> Result<Self> {
        Self::parse_parts(file_name).map_err(|why| {
            failure(
                format!("`{file_name}` is not a wheel's file name: {why}"),
                "a wheel is named NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl",
            )
        })
    }

    fn parse_parts(file_name: &str) -> Result<Self> {
        let stem = file_name
            .strip_suffix(".whl")
            .context("it does not end in .whl")?;
        let parts: Vec<_> = stem.split('-').collect();
        let (build, tags) = match parts.len() {
            5 => (None, &parts[2..]),
            6 => (Some(parts[2]), &parts[3..]),
            _ => bail!("it must have five or six parts"),
        };
        Ok(Self {
            name: Name::parse(parts[0])?,
            version: parse_version(parts[1])?,
            build: build.map(BuildTag::parse).transpose()?,
            tags: Tags::parse(&tags.join("-"))?,
        })
    }

    /// The wheel's directory of metadata, such as `my_pkg-1.0.dist-info`.
    pub fn dist_info_dir(&self) -> String {
        format!("{}.dist-info", release_stem(&self.name, &self.version))
    }

    /// The wheel's directory for what is installed outside site-packages, such as
    /// `my_pkg-1.0.data`.
    pub fn data_dir(&self) -> String {
        format!("{}.data", release_stem(&self.name, &self.version))
    }

    /// The text of a new WHEEL file.
    pub fn wheel_file(&self) -> String {
        let mut headers = Headers::default();
        headers.add("Wheel-Version", "1.0");
        headers.add("Generator", concat!("xbuild ", env!("CARGO_PKG_VERSION")));
        headers.add("Root-Is-Purelib", &self.tags.is_pure().to_string());
        self.write_tags(&mut headers);
        headers.to_string()
    }

    /// Makes the headers of a WHEEL file agree with this name.
    pub fn write_tags(&self, wheel_file: &mut Headers) {
        wheel_file.set_all("Build", self.build.iter().map(BuildTag::to_string));
        wheel_file.set_all("Tag", self.tags.expand());
    }
}

impl fmt::Display for WheelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&release_stem(&self.name, &self.version))?;
        if let Some(build) = &self.build {
            write!(f, "-{build}")?;
        }
        write!(f, "-{}.whl", self.tags)
    }
}

/// What begins the names of wheels, sdists and their directories, such as `my_pkg-1.0+cu130`.
pub fn release_stem(name: &Name, version: &Version) -> String {
    format!("{}-{version}", name.escaped())
}

/// A build number, which breaks the tie between two wheels that are otherwise named alike.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct BuildTag(String);

impl BuildTag {
    pub fn parse(text: &str) -> Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
        if text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(is_allowed) {
            return Ok(Self(text.to_owned()));
        }
        Err(usage(
            format!("`{text}` is not a valid build number"),
            "begin it with a digit, and go on with letters, digits, `_` and `.`",
        ))
    }
}

impl fmt::Display for BuildTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plus_of_a_label_stays_literal() {
        let name = WheelName::parse("My.Pkg-0.1+abc-cp311-cp311-linux_x86_64.whl").unwrap();
        assert_eq!(
            name.to_string(),
            "my_pkg-0.1+abc-cp311-cp311-linux_x86_64.whl"
        );
        assert_eq!(name.dist_info_dir(), "my_pkg-0.1+abc.dist-info");
        assert_eq!(name.data_dir(), "my_pkg-0.1+abc.data");
    }

    #[test]
    fn the_wheel_file_lists_the_tags_of_the_file_name() {
        let name =
            WheelName::parse("a-1-7b-cp39-abi3-manylinux2014_x86_64.manylinux_2_17_x86_64.whl")
                .unwrap();
        let headers = Headers::parse(&name.wheel_file());
        assert_eq!(
            headers.get_all("Tag"),
            [
                "cp39-abi3-manylinux2014_x86_64",
                "cp39-abi3-manylinux_2_17_x86_64"
            ]
        );
        assert_eq!(headers.get("Build").as_deref(), Some("7b"));
        assert_eq!(headers.get("Root-Is-Purelib").as_deref(), Some("false"));
    }

    #[test]
    fn malformed_file_names_are_refused() {
        for text in [
            "a-1-py3-none-any.zip",
            "a-1-any.whl",
            "a-x-py3-none-any.whl",
            "a-1-b-py3-none-any.whl",
            ".whl",
        ] {
            assert!(WheelName::parse(text).is_err(), "{text}");
        }
    }
}
