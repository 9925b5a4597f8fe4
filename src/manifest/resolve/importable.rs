//! Checks that Python will find each extension, and find it inside its own package.
//!
//! Under one name, Python prefers a directory with `__init__.py`, then an extension, then a `.py`
//! file, then any other directory.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::packages::{has_python_files, import_name};
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::paths::shown;
use crate::manifest::place::Located;
use crate::manifest::settings::{BuildTarget, BuildTargetKind, Settings, SourceKind};

/// Refuses an extension that cannot be imported, or that lands apart from its package. Returns a
/// warning for each that hides Python code, other than the code that it is compiled from.
pub fn check(settings: &Settings, paths: &PathResolver) -> Result<Vec<String>> {
    let extensions = settings.targets.iter();
    let extensions = extensions.filter(|it| it.kind == BuildTargetKind::Extension);
    let modules = extensions.clone().filter(|it| !it.is_for_ctypes);
    let module_names: Vec<Located> = modules.map(|it| it.name.clone()).collect();

    let shipped = ShippedSources { settings, paths };
    let mut warnings = Vec::new();
    for extension in extensions {
        let name = &extension.name;
        check_not_parted(name, &settings.packages, paths)?;
        // SWIG's binary has an underscore in front of the name, so it is hidden by nothing.
        let is_made_by_swig = extension
            .sources
            .iter()
            .any(|it| it.kind == SourceKind::Swig);
        if !is_made_by_swig && !extension.is_for_ctypes {
            shipped.check_not_hidden(name, &module_names)?;
        }
        if let Some(hidden) = shipped.hidden_by(name)? {
            warnings.extend(warning_of_hidden(&hidden, extension, paths.root));
        }
    }
    Ok(warnings)
}

fn warning_of_hidden(hidden: &Path, extension: &BuildTarget, root: &Path) -> Option<String> {
    let name = &extension.name;
    let file = shown(hidden, root);
    if extension.sources.iter().all(|it| it.path != hidden) {
        return Some(format!(
            "{}: the extension `{name}` hides {file}, which cannot be imported; \
             if both are needed, give one another name",
            name.place
        ));
    }
    let package = name.strip_suffix(".__main__")?;
    Some(format!(
        "{}: `python -m {package}` cannot run a compiled module; leave it out with \"!{file}\"",
        name.place
    ))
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
