//! The package that installed a library: a wheel's, conda's or the system's.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::context::RepairContext;
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::fingerprints::Signature;
use crate::sys::glob;
use crate::sys::process::stdout_of;

/// The trees that system packages install libraries into.
const SYSTEM_TREES: [&str; 5] = ["/usr", "/lib", "/lib32", "/lib64", "/opt"];

/// One release of a package of any package manager.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackageId {
    /// The start of its package URL, such as `pypi` or `deb/debian`.
    pub ecosystem: String,
    pub name: String,
    pub version: String,
}

impl PackageId {
    fn new(ecosystem: &str, name: &str, version: &str) -> Self {
        Self {
            ecosystem: ecosystem.to_owned(),
            name: name.to_owned(),
            version: version.to_owned(),
        }
    }

    pub fn pypi(name: &Name, version: String) -> Self {
        Self::new("pypi", &name.normalized(), &version)
    }

    /// The package URL, such as `pkg:deb/debian/libgomp1@12.2.0-14`.
    pub fn purl(&self) -> String {
        let name = percent_encode(&self.name);
        let version = percent_encode(&self.version);
        format!("pkg:{}/{name}@{version}", self.ecosystem)
    }
}

fn percent_encode(text: &str) -> String {
    let mut encoded = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b".-_~:".contains(&byte) {
            encoded.push(byte.into());
        } else {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
    encoded
}

/// The package that installed `file`, which must be canonical.
pub fn package_of(file: &Path, context: &RepairContext) -> Option<PackageId> {
    const KIND: &str = "provenance";
    // Installing the file again changes its signature.
    let key = Digest::of_value(&(file, Signature::of(file).ok()?));
    if let Some(known) = context.cache.get(KIND, key) {
        return known;
    }
    let package = python_distribution(file)
        .or_else(|| conda_package(file))
        .or_else(|| system_package(file, context.env));
    context.cache.put(KIND, key, &package);
    package
}

/// The distribution whose RECORD lists `file`.
pub fn python_distribution(file: &Path) -> Option<PackageId> {
    let site = file
        .ancestors()
        .find(|dir| dir.ends_with("site-packages") || dir.ends_with("dist-packages"))?;
    let row = format!("{},", file.strip_prefix(site).ok()?.display());
    let lists_it = |record: &PathBuf| text_or_empty(record).lines().any(|it| it.starts_with(&row));
    let records = glob::expand(site, "*.dist-info/RECORD");
    distribution_at(records.into_iter().find(lists_it)?.parent()?)
}

/// The distribution that a `.dist-info` directory describes.
pub fn distribution_at(dist_info: &Path) -> Option<PackageId> {
    let metadata = Headers::parse(&text_or_empty(&dist_info.join("METADATA")));
    let name = Name::parse(&metadata.get("Name")?).ok()?;
    Some(PackageId::pypi(&name, metadata.get("Version")?))
}

/// A file of `conda-meta`.
#[derive(Deserialize)]
struct CondaMeta {
    name: String,
    version: String,
    files: Vec<PathBuf>,
}

fn conda_package(file: &Path) -> Option<PackageId> {
    let mut ancestors = file.ancestors();
    let prefix = ancestors.find(|dir| dir.join("conda-meta").is_dir())?;
    let relative = file.strip_prefix(prefix).ok()?;
    for path in glob::expand(prefix, "conda-meta/*.json") {
        // A search of the text spares most files the much slower parse.
        let text = text_or_empty(&path);
        if text.contains(&*relative.to_string_lossy())
            && let Ok(meta) = serde_json::from_str::<CondaMeta>(&text)
            && meta.files.iter().any(|listed| listed == relative)
        {
            return Some(PackageId::new("conda", &meta.name, &meta.version));
        }
    }
    None
}

fn system_package(file: &Path, env: &Env) -> Option<PackageId> {
    // Finding that no package owns a file means reading every package's list.
    if !SYSTEM_TREES.iter().any(|dir| file.starts_with(dir)) {
        return None;
    }
    let root = Path::new("/");
    let mut package = dpkg_owner(file, root)
        .or_else(|| apk_owner(file, root))
        .or_else(|| rpm_owner(file, env))?;

    let release = text_or_empty(&root.join("etc/os-release"));
    let system = release.lines().find_map(|line| line.strip_prefix("ID="));
    let system = system.unwrap_or("linux").trim_matches('"');
    package.ecosystem = format!("{}/{system}", package.ecosystem);
    Some(package)
}

/// Reads dpkg's lists itself, which takes a tenth of the time of `dpkg --search`.
fn dpkg_owner(file: &Path, root: &Path) -> Option<PackageId> {
    // Where /lib is a link to /usr/lib, a package may list either.
    let below_usr = file.strip_prefix("/usr").or(file.strip_prefix("/")).ok()?;
    let lines = ["", "/usr"].map(|start| format!("\n{start}/{}\n", below_usr.display()));
    let names_it = |list: &PathBuf| {
        let listed = std::fs::read(list).unwrap_or_default();
        let mut lines = lines.iter();
        lines.any(|line| memmem::find(&listed, line.as_bytes()).is_some())
    };
    let list = dpkg_lists(file, root)?.into_iter().find(names_it)?;
    let package = list.file_stem()?.to_str()?.split(':').next()?;

    let status = format!("\n{}", text_or_empty(&root.join("var/lib/dpkg/status")));
    let heading = format!("\nPackage: {package}\n");
    let start = memmem::find(status.as_bytes(), heading.as_bytes())?;
    let mut entry = status[start..].lines();
    let version = entry.find_map(|line| line.strip_prefix("Version: "))?;
    Some(PackageId::new("deb", package, version))
}

/// dpkg's lists of files, the likeliest first: a library's package is nearly always named like it.
fn dpkg_lists(file: &Path, root: &Path) -> Option<Vec<PathBuf>> {
    let entries = root.join("var/lib/dpkg/info").read_dir().ok()?.flatten();
    let mut lists: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "list"))
        .collect();

    let name = file.file_name()?.as_encoded_bytes().to_ascii_lowercase();
    lists.sort_by_cached_key(|list| {
        let package = list.file_name().unwrap_or_default().as_encoded_bytes();
        let shared_start = package.iter().zip(&name).take_while(|(a, b)| a == b);
        (Reverse(shared_start.count()), list.clone())
    });
    Some(lists)
}

fn apk_owner(file: &Path, root: &Path) -> Option<PackageId> {
    let mut name = "";
    let mut version = "";
    let mut directory = PathBuf::from("/");
    for line in text_or_empty(&root.join("lib/apk/db/installed")).lines() {
        match line.split_once(':') {
            Some(("P", value)) => name = value,
            Some(("V", value)) => version = value,
            Some(("F", value)) => directory = Path::new("/").join(value),
            Some(("R", value)) if directory.join(value) == file => {
                return Some(PackageId::new("apk", name, version));
            }
            _ => {}
        }
    }
    None
}

fn rpm_owner(file: &Path, env: &Env) -> Option<PackageId> {
    let format = "%{NAME} %{VERSION}-%{RELEASE}\n";
    let mut query = env.command(env.which("rpm")?);
    query.args(["--query", "--queryformat", format, "--file"]);
    let answer = stdout_of(query.arg(file)).ok()?;
    let (name, version) = answer.lines().next()?.split_once(' ')?;
    Some(PackageId::new("rpm", name, version))
}

/// The text of a package manager's file. One that is absent or unreadable lists nothing.
fn text_or_empty(path: &Path) -> String {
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
            Some(PackageId::new("deb", "foo1", "1:2+b1"))
        );
        assert_eq!(
            apk_owner(file, root),
            Some(PackageId::new("apk", "foo", "2-r0"))
        );
        assert_eq!(
            conda_package(&root.join("lib/libfoo.so.1")).unwrap().purl(),
            "pkg:conda/foo@4%2Bx"
        );
        assert_eq!(dpkg_owner(Path::new("/opt/lib/libfoo.so.1"), root), None);
    }
}
