//! The package that installed a library: a wheel's, conda's or the system's.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::options::Host;
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Signature;
use crate::sys::glob;
use crate::sys::process::stdout_of;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// The start of its package URL, such as `pypi` or `deb/debian`.
    pub ecosystem: String,
    pub name: String,
    pub version: String,
}

impl Package {
    pub fn purl(&self) -> String {
        let escape = |text: &str| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_~:".contains(&byte);
            text.bytes()
                .map(|it| {
                    if is_plain(it) {
                        char::from(it).into()
                    } else {
                        format!("%{it:02X}")
                    }
                })
                .collect::<String>()
        };
        format!(
            "pkg:{}/{}@{}",
            self.ecosystem,
            escape(&self.name),
            escape(&self.version)
        )
    }
}

/// `file` must be canonical. Installing it again changes its signature, so the answer can be cached by that.
pub fn package_of(file: &Path, host: &Host) -> Option<Package> {
    const KIND: &str = "provenance";
    let key = Digest::of_value(&(file, Signature::of(file).ok()?));
    host.cache.get(KIND, key).unwrap_or_else(|| {
        let package = python_distribution(file)
            .or_else(|| conda_package(file))
            .or_else(|| system_package(file, host));
        host.cache.put(KIND, key, &package);
        package
    })
}

pub fn python_distribution(file: &Path) -> Option<Package> {
    let site = file
        .ancestors()
        .find(|dir| dir.ends_with("site-packages") || dir.ends_with("dist-packages"))?;
    let row = format!("{},", file.strip_prefix(site).ok()?.display());
    let lists_it = |record: &PathBuf| text(record).lines().any(|line| line.starts_with(&row));
    let record = glob::expand(site, "*.dist-info/RECORD")
        .into_iter()
        .find(lists_it)?;
    distribution_at(record.parent()?)
}

pub fn distribution_at(dist_info: &Path) -> Option<Package> {
    let metadata = Headers::parse(&text(&dist_info.join("METADATA")));
    let name = Name::parse(&metadata.get("Name")?).ok()?.normalized();
    Some(Package {
        ecosystem: "pypi".into(),
        name,
        version: metadata.get("Version")?,
    })
}

fn conda_package(file: &Path) -> Option<Package> {
    #[derive(Deserialize)]
    struct Record {
        name: String,
        version: String,
        files: Vec<PathBuf>,
    }
    let prefix = file
        .ancestors()
        .find(|dir| dir.join("conda-meta").is_dir())?;
    let relative = file.strip_prefix(prefix).ok()?;
    let texts = glob::expand(prefix, "conda-meta/*.json")
        .into_iter()
        .map(|record| text(&record));
    let records = texts.filter(|text| text.contains(&*relative.to_string_lossy()));
    let mut records = records.filter_map(|text| serde_json::from_str::<Record>(&text).ok());
    let Record { name, version, .. } =
        records.find(|record| record.files.iter().any(|listed| listed == relative))?;
    Some(Package {
        ecosystem: "conda".into(),
        name,
        version,
    })
}

fn system_package(file: &Path, host: &Host) -> Option<Package> {
    // Finding that no package owns a file means reading every package's list.
    if !["/usr", "/lib", "/lib32", "/lib64", "/opt"]
        .iter()
        .any(|dir| file.starts_with(dir))
    {
        return None;
    }
    let root = Path::new("/");
    let (kind, (name, version)) = (dpkg_owner(file, root).map(|owner| ("deb", owner)))
        .or_else(|| Some(("apk", apk_owner(file, root)?)))
        .or_else(|| Some(("rpm", rpm_owner(file, host)?)))?;
    let release = text(&root.join("etc/os-release"));
    let system = release
        .lines()
        .find_map(|line| line.strip_prefix("ID="))
        .unwrap_or("linux")
        .trim_matches('"');
    Some(Package {
        ecosystem: format!("{kind}/{system}"),
        name,
        version,
    })
}

/// Reads dpkg's lists itself, which takes a tenth of the time of `dpkg --search`.
fn dpkg_owner(file: &Path, root: &Path) -> Option<(String, String)> {
    // Where /lib is a link to /usr/lib, a package may list either.
    let line = format!(
        "/{}\n",
        file.strip_prefix("/usr")
            .or(file.strip_prefix("/"))
            .ok()?
            .display()
    );
    let lines = [format!("\n{line}"), format!("\n/usr{line}")];
    let lists = root
        .join("var/lib/dpkg/info")
        .read_dir()
        .ok()?
        .flatten()
        .map(|entry| entry.path());
    let mut lists: Vec<_> = lists
        .filter(|path| path.extension().is_some_and(|ending| ending == "list"))
        .collect();
    // A library's package is nearly always named like it.
    let name = file.file_name()?.as_encoded_bytes().to_ascii_lowercase();
    lists.sort_by_cached_key(|list| {
        let package = list.file_name().unwrap_or_default().as_encoded_bytes();
        (
            std::cmp::Reverse(
                package
                    .iter()
                    .zip(&name)
                    .take_while(|(a, b)| a == b)
                    .count(),
            ),
            list.clone(),
        )
    });
    let list = lists.iter().find(|list| {
        let listed = std::fs::read(list).unwrap_or_default();
        lines
            .iter()
            .any(|line| memchr::memmem::find(&listed, line.as_bytes()).is_some())
    })?;
    let package = list.file_stem()?.to_str()?.split(':').next()?;
    let status = format!("\n{}", text(&root.join("var/lib/dpkg/status")));
    let entry = &status[memchr::memmem::find(
        status.as_bytes(),
        format!("\nPackage: {package}\n").as_bytes(),
    )?..];
    Some((
        package.to_owned(),
        entry
            .lines()
            .find_map(|line| line.strip_prefix("Version: "))?
            .to_owned(),
    ))
}

fn apk_owner(file: &Path, root: &Path) -> Option<(String, String)> {
    let (mut name, mut version, mut directory) = ("", "", Path::new(""));
    for line in text(&root.join("lib/apk/db/installed")).lines() {
        match line.split_once(':') {
            Some(("P", value)) => name = value,
            Some(("V", value)) => version = value,
            Some(("F", value)) => directory = Path::new(value),
            Some(("R", value)) if Path::new("/").join(directory).join(value) == file => {
                return Some((name.to_owned(), version.to_owned()));
            }
            _ => {}
        }
    }
    None
}

fn rpm_owner(file: &Path, host: &Host) -> Option<(String, String)> {
    let mut query = host.env.command(host.env.which("rpm")?);
    query
        .args([
            "--query",
            "--queryformat",
            "%{NAME} %{VERSION}-%{RELEASE}\n",
            "--file",
        ])
        .arg(file);
    let answer = stdout_of(&mut query).ok()?;
    let (name, version) = answer.lines().next()?.split_once(' ')?;
    Some((name.to_owned(), version.to_owned()))
}

/// A database that is absent or unreadable owns nothing.
fn text(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_database_names_the_owner() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path();
        let write =
            |name: &str, text: &str| crate::sys::atomic::write(&root.join(name), text).unwrap();
        write(
            "var/lib/dpkg/info/libfoo-dev.list",
            "/.\n/usr/lib/libfoo.so\n",
        );
        write(
            "var/lib/dpkg/info/foo1:amd64.list",
            "/.\n/lib/libfoo.so.1\n",
        );
        write(
            "var/lib/dpkg/status",
            "Package: foo1\nVersion: 1:2+b1\n\nPackage: libfoo-dev\nVersion: 3\n",
        );
        write(
            "lib/apk/db/installed",
            "P:bar\nV:1\nF:lib\nR:libfoo.so.1\n\nP:foo\nV:2-r0\nF:usr/lib\nR:libfoo.so.1\n",
        );
        write(
            "conda-meta/foo.json",
            r#"{"name": "foo", "version": "4+x", "files": ["lib/libfoo.so.1"]}"#,
        );
        let file = Path::new("/usr/lib/libfoo.so.1");
        assert_eq!(
            dpkg_owner(file, root),
            Some(("foo1".into(), "1:2+b1".into()))
        );
        assert_eq!(apk_owner(file, root), Some(("foo".into(), "2-r0".into())));
        assert_eq!(
            conda_package(&root.join("lib/libfoo.so.1")).unwrap().purl(),
            "pkg:conda/foo@4%2Bx"
        );
        assert_eq!(dpkg_owner(Path::new("/opt/lib/libfoo.so.1"), root), None);
    }
}
