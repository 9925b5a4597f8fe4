//! Checks that Python will find each extension, and find it inside its own package.
//!
//! Under one name, Python prefers a directory with `__init__.py`, then an extension, then a `.py`
//! file, then any other directory.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::packages::{has_python_files, import_name};
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::place::Located;
use crate::manifest::settings::{Settings, SourceKind};

/// Refuses an extension that cannot be imported, or that lands apart from its package. Returns a
/// warning for each that hides Python code, which a compiled form of that code does on purpose.
pub fn check(
    extensions: &[Located],
    settings: &Settings,
    paths: &PathResolver,
) -> Result<Vec<String>> {
    let shipped = ShippedSources { settings, paths };
    let mut warnings = Vec::new();
    for name in extensions {
        check_not_parted(name, &settings.packages, paths)?;
        // SWIG's binary has an underscore in front of the name, so it is hidden by nothing.
        if !is_made_by_swig(name, settings) {
            shipped.check_not_hidden(name, extensions)?;
        }
        if let Some(hidden) = shipped.hidden_by(name)? {
            warnings.push(format!(
                "{}: the extension `{name}` hides {}, which cannot be imported; \
                 if both are needed, give one another name",
                name.place,
                shown(&hidden, paths.root)
            ));
        }
    }
    Ok(warnings)
}

fn is_made_by_swig(name: &Located, settings: &Settings) -> bool {
    let targets = settings
        .targets
        .iter()
        .filter(|it| it.name.value == name.value);
    targets
        .flat_map(|it| &it.sources)
        .any(|source| source.kind == SourceKind::Swig)
}

/// Refuses `src/acme/one` beside the extension `acme.one._core`: that package would land as `one`.
fn check_not_parted(name: &Located, packages: &[PathBuf], paths: &PathResolver) -> Result<()> {
    let root = paths.root;
    let parts: Vec<&str> = name.split('.').collect();
    if packages.iter().any(|it| import_name(it) == parts[0]) {
        return Ok(());
    }
    // `packages = ["src"]` would put `src/demo` in the wheel as it stands.
    let plain_dirs = packages
        .iter()
        .filter(|it| !paths.exists(&it.join("__init__.py")));
    let mut inner = plain_dirs.map(|dir| dir.join(parts[0]));
    if let Some(own) = inner.find(|dir| parts.len() > 1 && paths.exists(&dir.join("__init__.py"))) {
        let own = shown(&own, root);
        return Err(name.error(
            format!(
                "`{name}` would go in {}/, apart from its package {own}",
                parts[0]
            ),
            format!("list \"{own}\" in `packages`, in place of the directory above it"),
        ));
    }
    for depth in 2..parts.len() {
        let dir = parts[..depth].join("/");
        let is_its_package = |it: &&PathBuf| it.strip_prefix(root).unwrap_or(it).ends_with(&dir);
        if let Some(package) = packages.iter().find(is_its_package) {
            let top = package.ancestors().nth(depth - 1).unwrap_or(package);
            return Err(name.error(
                format!(
                    "`{name}` would go in {dir}/, but the package {} in {}/",
                    shown(package, root),
                    import_name(package)
                ),
                format!(
                    "write `packages = [\"{}\"]`, and list in `exclude` what must not ship; \
                     or name the extension `{}`",
                    shown(top, root),
                    parts[depth - 1..].join(".")
                ),
            ));
        }
    }
    Ok(())
}

/// The files that the packages put in the wheel.
struct ShippedSources<'a> {
    settings: &'a Settings,
    paths: &'a PathResolver<'a>,
}

impl ShippedSources<'_> {
    /// The file or directory that ships at `member`, a path in the wheel.
    fn at(&self, member: &str) -> Option<PathBuf> {
        let packages = self.settings.packages.iter();
        let mut sources = packages.filter_map(|package| {
            let source = package.parent()?.join(member);
            (source.starts_with(package) && self.paths.exists(&source)).then_some(source)
        });
        sources
            .next()
            .filter(|_| !self.settings.exclude.matches(member))
    }

    fn check_not_hidden(&self, name: &Located, extensions: &[Located]) -> Result<()> {
        let root = self.paths.root;
        if let Some(init) = self.at(&format!("{}/__init__.py", name.replace('.', "/"))) {
            return Err(name.error(
                format!(
                    "the extension `{name}` has the name of a package, so Python would import {} \
                     in its place",
                    shown(&init, root)
                ),
                format!(
                    "name it `{name}._core`, in its source too, and import it from the package"
                ),
            ));
        }

        for (end, _) in name.match_indices('.') {
            let package = &name[..end];
            let dir = package.replace('.', "/");
            let has_init = self.at(&format!("{dir}/__init__.py")).is_some()
                || extensions
                    .iter()
                    .any(|it| it.value == format!("{package}.__init__"));
            let module = match self.at(&format!("{dir}.py")) {
                _ if has_init => continue,
                Some(file) => shown(&file, root),
                None if extensions.iter().any(|it| it.value == package) => "an extension".into(),
                None => continue,
            };
            return Err(name.error(
                format!("`{name}` could not be imported: `{package}` is {module}, not a package"),
                format!(
                    "make `{package}` a directory with an `__init__.py`, or rename one of them"
                ),
            ));
        }
        Ok(())
    }

    /// The Python code that has the name of the extension `name`.
    fn hidden_by(&self, name: &str) -> Result<Option<PathBuf>> {
        let member = name.replace('.', "/");
        match self.at(&member) {
            Some(dir) if has_python_files(&dir, self.paths)? => Ok(Some(dir)),
            _ => Ok(self.at(&format!("{member}.py"))),
        }
    }
}

fn shown(path: &Path, root: &Path) -> String {
    path.strip_prefix(root)
        .unwrap_or(path)
        .display()
        .to_string()
}
