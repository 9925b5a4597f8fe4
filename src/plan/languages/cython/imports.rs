//! Follows `cimport` and `include` from a module, to the files whose comments apply to it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::directives::Directives;
use super::package_root;
use super::statements::References;
use crate::plan::Planner;
use crate::sys::paths::normalize;

/// What one `.pyx`, `.py`, `.pxd` or `.pxi` file says.
pub struct ParsedFile {
    pub path: PathBuf,
    pub directives: Directives,
    references: References,
}

/// All that one module reads.
#[derive(Default)]
pub struct ModuleFiles {
    /// The source, and then each `.pxd` file. The comments of included files do not count.
    pub files: Vec<Rc<ParsedFile>>,
    /// The directories of the files that declare a header which lies beside them.
    pub header_dirs: Vec<PathBuf>,
}

/// Reads each file once, however many modules import it.
pub struct ImportReader<'r> {
    planner: &'r Planner<'r>,
    parsed: HashMap<PathBuf, Rc<ParsedFile>>,
}

/// A file that is still to be read.
struct Pending {
    path: PathBuf,
    /// The file that includes this one, and to which its `cimport`s are relative.
    included_by: Option<PathBuf>,
}

impl<'r> ImportReader<'r> {
    pub fn new(planner: &'r Planner) -> Self {
        Self {
            planner,
            parsed: HashMap::new(),
        }
    }

    /// What the files in `start` lead to, depth first. A name that is not found in `search` is
    /// passed over: it is one of Cython's own modules, or Cython will report it.
    pub fn read(&mut self, start: Vec<PathBuf>, search: &[PathBuf]) -> ModuleFiles {
        let imported = |path| Pending {
            path,
            included_by: None,
        };
        let mut module = ModuleFiles::default();
        let mut seen = HashSet::new();
        let mut stack: Vec<_> = start.into_iter().rev().map(imported).collect();
        while let Some(Pending { path, included_by }) = stack.pop() {
            if !seen.insert(path.clone()) {
                continue;
            }
            let file = self.parse(&path);
            let references = &file.references;
            if included_by.is_none() {
                module.files.push(file.clone());
            }
            let dir = path.parent().unwrap_or(&path);
            let is_beside = |name: &String| {
                Path::new(name).is_relative() && self.is_readable(&normalize(&dir.join(name)))
            };
            if references.headers.iter().any(is_beside) {
                module.header_dirs.push(dir.to_owned());
            }

            let importer = included_by.as_ref().unwrap_or(&path);
            let root = package_root(self.planner, importer);
            for name in references.cimports.iter().rev() {
                stack.extend(self.find_pxd(name, importer, root, search).map(imported));
            }
            for name in references.includes.iter().rev() {
                let dirs = [dir].into_iter().chain(search.iter().map(PathBuf::as_path));
                let found = self.first_readable(dirs.map(|dir| dir.join(name)));
                stack.extend(found.map(|path| Pending {
                    path,
                    included_by: Some(importer.clone()),
                }));
            }
        }
        module
    }

    /// The declarations of the module `name`. Cython tries `importer`'s own package first.
    fn find_pxd(
        &self,
        name: &str,
        importer: &Path,
        root: &Path,
        search: &[PathBuf],
    ) -> Option<PathBuf> {
        let absolute = name.trim_start_matches('.');
        let dots = name.len() - absolute.len();
        let mut dirs = vec![importer.ancestors().nth(dots.max(1))?];
        if dots == 0 {
            dirs.push(root);
            dirs.extend(search.iter().map(PathBuf::as_path));
        }
        let nested = absolute.replace('.', "/");
        self.first_readable(dirs.into_iter().flat_map(|dir| {
            [
                dir.join(format!("{absolute}.pxd")),
                dir.join(format!("{nested}.pxd")),
                dir.join(&nested).join("__init__.pxd"),
            ]
        }))
    }

    fn first_readable(&self, paths: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
        let mut paths = paths.map(|path| normalize(&path));
        paths.find(|path| self.is_readable(path))
    }

    /// What a step writes is never read, so that the plan is the same before and after a build.
    fn is_readable(&self, path: &Path) -> bool {
        if self.planner.is_in_build_dir(path) {
            self.rendered_text(path).is_some()
        } else {
            self.planner.is_file(path)
        }
    }

    /// The text that a `template` table writes to `path`.
    fn rendered_text(&self, path: &Path) -> Option<&str> {
        let inputs = &self.planner.inputs;
        let name = path.strip_prefix(&inputs.dirs.generated).ok()?;
        let mut rendered = inputs.settings.generated.iter();
        let file = rendered.find(|it| it.path.iter().any(|it| name == it.as_str()))?;
        Some(&file.text)
    }

    fn parse(&mut self, path: &Path) -> Rc<ParsedFile> {
        if let Some(file) = self.parsed.get(path) {
            return file.clone();
        }
        let text = if self.planner.is_in_build_dir(path) {
            self.rendered_text(path).unwrap_or_default().to_owned()
        } else {
            // Cython reports a file that cannot be read, and takes more encodings than UTF-8.
            let bytes = self.planner.inputs.files.read_bytes(path);
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        };
        let text = text.trim_start_matches('\u{feff}');
        let file = Rc::new(ParsedFile {
            path: path.to_owned(),
            directives: Directives::parse(text),
            references: References::parse(text),
        });
        self.parsed.insert(path.to_owned(), file.clone());
        file
    }
}
