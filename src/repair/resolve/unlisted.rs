//! Adds the libraries that no dynamic section lists: those of `--include`, and those that a copied
//! library opens at run time.

use std::path::Path;

use anyhow::Result;

use super::{Requester, Resolver};
use crate::loader::{LibraryHit, RunPathDirs, file_name};
use crate::repair::copy_rules::{self, CopyDecision};
use crate::repair::dlopened::{self, Dlopened, Necessity};
use crate::repair::link_graph::LibraryCopy;
use crate::sys::error::failure;

impl Resolver<'_> {
    /// Adds what `--include` names. A bare name is looked for on every member's run path.
    pub(super) fn include_all(&mut self, libraries: &[String]) -> Result<()> {
        if libraries.is_empty() {
            return Ok(());
        }
        let mut dirs = RunPathDirs::default();
        for member in &self.result.graph.files {
            let origin = self.search.layout.dir_of(&member.binary.path);
            let own = self.search.run_path_dirs(&member.binary, &origin, &[])?;
            dirs.rpath.extend(own.rpath);
            dirs.runpath.extend(own.runpath);
        }
        for library in libraries {
            self.include(library, &dirs)?;
        }
        Ok(())
    }

    fn include(&mut self, name_or_path: &str, dirs: &RunPathDirs) -> Result<()> {
        let name = file_name(name_or_path);
        let hit = match self.usable_member(name, &self.search.layout.site_packages, None)? {
            Some(member) => Some(LibraryHit::Member(member)),
            None if name == name_or_path => self.search.find(name, dirs)?,
            None => self.search.open(name_or_path.as_ref())?,
        };
        let file = match hit {
            Some(LibraryHit::Member(member)) => member,
            Some(LibraryHit::External(library)) => {
                let why = "named by --include".to_owned();
                self.add_copy(&library, Some(name), why, dirs.rpath.as_slice().into())
            }
            None => {
                return Err(failure(
                    format!(
                        "--include names {name_or_path}, but there is no such library for {}",
                        self.search.platform.arch
                    ),
                    "give its path, or add its directory to LD_LIBRARY_PATH",
                ));
            }
        };

        self.included.insert(name.to_owned(), file);
        if let Some(soname) = self.file(file).binary.linking.soname.clone() {
            self.included.insert(soname, file);
        }
        self.result.graph.included.push(file);
        Ok(())
    }

    /// Copies the libraries that a copied library opens at run time.
    pub(super) fn add_all_dlopened(&mut self, opener: &Requester) -> Result<()> {
        let file = self.file(opener.file);
        let Some(LibraryCopy { real_path, .. }) = file.as_copy() else {
            return Ok(());
        };
        let source_dir = real_path.parent().unwrap_or(real_path).to_owned();
        for library in dlopened::opened_by(&file.binary, &source_dir, self.context)? {
            self.result.graph.files[opener.file].dlopens_neighbours = true;
            self.result.spellings.insert(library.name.clone());
            self.add_dlopened(library, opener, &source_dir)?;
        }
        Ok(())
    }

    /// `source_dir` is the real directory of the opener on this machine.
    fn add_dlopened(
        &mut self,
        Dlopened { name, necessity }: Dlopened,
        requester: &Requester,
        source_dir: &Path,
    ) -> Result<()> {
        let opener = self.file(requester.file).short_name().to_owned();
        if self.rules.is_excluded(&name) {
            let warning = format!("{opener} opens {name} at run time, but --exclude leaves it out");
            self.result.warnings.push(warning);
            return Ok(());
        }

        let mut hit = self
            .search
            .find_in(&name, [source_dir, &requester.origin])?;
        if hit.is_none() && necessity != Necessity::RequiredFromSameDirectory {
            hit = self.search.find(&name, &requester.dirs)?;
        }
        let is_optional = necessity == Necessity::Optional;
        match hit {
            Some(LibraryHit::Member(_)) => {}
            Some(LibraryHit::External(library)) => {
                let spellings = copy_rules::spellings(&library);
                self.result.spellings.extend(spellings);
                if !is_optional || self.rules.decide(&name, &library) == CopyDecision::Copy {
                    let why = format!("opened by {opener} at run time");
                    self.add_copy(&library, Some(&name), why, requester.passed_on.clone());
                }
            }
            None if is_optional => self.result.warnings.push(format!(
                "{opener} opens {name} for some operations, but it was not found; \
                 add it with --include PATH"
            )),
            None => {
                let dir = source_dir.display();
                return Err(failure(
                    format!("{opener} opens {name} at run time, but it is not in {dir}"),
                    format!(
                        "install all of that library from one release, \
                         or pass --nvidia depend, or --exclude {name}"
                    ),
                ));
            }
        }
        Ok(())
    }
}
