//! Makes an unrepaired wheel work on the machine that built it, once the build's directories are
//! gone. Nothing is copied: only run paths and needed names change.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::context::RepairContext;
use super::edits::PlannedEdits;
use super::placement::{MemberChange, Placement};
use super::platform::{PlatformBinaries, PlatformClaims};
use crate::loader::outside::{OutsideReason, is_driver, never_copied};
use crate::loader::{
    Binary, InstallLayout, LibraryHit, LibrarySearch, MemberBinary, RunPathDirs, SearchDirs,
    file_name, read_binaries,
};
use crate::package::Wheel;
use crate::run_path::{self, LibraryDir, Patching, Route, RunPathRules, starts_at_origin};
use crate::sys::error::failure;
use crate::sys::paths::normalize;

/// Rewrites run paths so that they reach the wheel's own libraries and other distributions through
/// `$ORIGIN`, and name nothing under `transient_trees`. A file that is right already keeps its
/// bytes. Returns warnings.
pub fn relocate(
    wheel: &mut Wheel,
    transient_trees: &[PathBuf],
    context: &RepairContext,
) -> Result<Vec<String>> {
    // Opening every module would be most of the cost of packing an unchanged wheel.
    let members = wheel.members.iter().filter(|it| !it.path.ends_with(".py"));
    let binaries = read_binaries(members, context.env, |_| true)?.binaries;
    let claims = PlatformClaims {
        tags: Some(&wheel.name().tags),
        requested: None,
        built_for: context.built_for,
    };
    // Binaries for other systems are the project's data.
    let Ok(Some(selected)) = PlatformBinaries::select(binaries, claims) else {
        return Ok(Vec::new());
    };

    let layout = InstallLayout::of_wheel(wheel.name().data_dir(), context.site_packages, None);
    let relocator = Relocator::new(&selected, &layout, transient_trees, context);
    let package = wheel.name().name.escaped();
    let mut changes = Vec::new();
    let mut warnings = Vec::new();
    for (index, file) in selected.binaries.iter().enumerate() {
        if file.binary.is_dynamic {
            let mut edits = relocator.plan(index)?;
            warnings.append(&mut edits.warnings);
            changes.extend(relocator.patch(file, edits, &package)?);
        }
    }

    for change in changes {
        change.apply_to(&mut wheel.members)?;
    }
    Ok(warnings)
}

struct Relocator<'a> {
    selected: &'a PlatformBinaries<'a>,
    search: LibrarySearch<'a>,
    rules: RunPathRules,
    context: &'a RepairContext<'a>,
}

/// The edits of one member while they are being planned.
struct RelocationDraft<'a> {
    index: usize,
    binary: &'a Binary,
    origin: PathBuf,
    edits: PlannedEdits,
    /// The directories of the member's own entries that stay, in either spelling.
    kept_dirs: RunPathDirs,
    /// The directories of those that an installed wheel must not name.
    dropped_dirs: Vec<PathBuf>,
}

impl<'a> Relocator<'a> {
    fn new(
        selected: &'a PlatformBinaries<'a>,
        layout: &'a InstallLayout,
        transient_trees: &[PathBuf],
        context: &'a RepairContext<'a>,
    ) -> Self {
        // The wheel must work without LD_LIBRARY_PATH, and its bytes must depend neither on that
        // nor on the current directory.
        let search = LibrarySearch::new(
            &selected.binaries,
            layout,
            selected.platform(),
            SearchDirs::system_only(),
            Path::new(""),
        );
        let real_trees = transient_trees.iter().flat_map(|tree| tree.canonicalize());
        // No system directories are listed: an entry that names one is harmless and stays, and
        // `reach_external` adds none for a library that the system has.
        let rules = RunPathRules {
            transient_trees: transient_trees.iter().cloned().chain(real_trees).collect(),
            lasting_trees: vec![context.cache.tools_dir()],
            ..RunPathRules::default()
        };
        Self {
            selected,
            search,
            rules,
            context,
        }
    }

    fn route(&self, dir: &Path) -> Route {
        let layout = self.search.layout;
        let path = normalize(dir);
        self.rules.route(LibraryDir {
            real_path: dir.canonicalize().ok(),
            installed: layout.as_installed(dir),
            in_environment: layout.as_in_environment(&path),
            path,
        })
    }

    fn plan(&self, index: usize) -> Result<PlannedEdits> {
        let binary = &self.selected.binaries[index].binary;
        let mut draft = RelocationDraft {
            index,
            binary,
            origin: self.search.layout.dir_of(&binary.path),
            edits: PlannedEdits::default(),
            kept_dirs: RunPathDirs::default(),
            dropped_dirs: Vec::new(),
        };
        for entry in binary.linking.search_path() {
            self.review_entry(entry, &mut draft);
        }
        for needed in &binary.linking.needed {
            if self.search.member_by_path(needed, &draft.origin).is_none() {
                self.reach_needed(needed, &mut draft)?;
            }
        }
        Ok(draft.edits)
    }

    /// Keeps, respells or drops one of the member's own entries.
    fn review_entry(&self, entry: &str, draft: &mut RelocationDraft) {
        let run_path = &mut draft.edits.run_path;
        if starts_at_origin(entry) {
            run_path.keep(entry);
        } else if !entry.starts_with('/') {
            // This entry would start in the current directory of whoever imports the package.
            return;
        } else {
            match self.route(entry.as_ref()) {
                Route::FromOrigin(installed) => run_path.reach(installed),
                Route::Absolute(_) | Route::LoaderDefault => run_path.keep(entry),
                Route::Forbidden => {
                    draft.dropped_dirs.push(entry.into());
                    return;
                }
            }
        }
        let dirs = self.search.expand(entry, &draft.origin);
        draft.kept_dirs.runpath.extend(dirs);
    }

    /// Makes sure that the run path leads to one needed library.
    fn reach_needed(&self, needed: &str, draft: &mut RelocationDraft) -> Result<()> {
        let mut name = file_name(needed);
        let is_system = self.selected.policy.library_level(name).is_some();
        let on_run_path = self.search.member_on_run_path(name, &draft.kept_dirs)?;
        let anywhere = self
            .search
            .member_anywhere(name, &draft.origin, Some(draft.index))?
            .filter(|_| !is_system && !is_driver(name));

        if let Some(member) = on_run_path.or(anywhere) {
            let path = &self.selected.binaries[member].binary.path;
            draft.edits.run_path.reach(self.search.layout.dir_of(path));
            name = file_name(path);
        } else if is_system || is_provided_at_run_time(name) {
            return Ok(());
        } else {
            let named_dir = self.dir_in_name(needed);
            let kept = &draft.kept_dirs.runpath;
            if named_dir.is_some() || self.search.find_in(name, kept)?.is_none() {
                let linked = self.context.library_dirs;
                let candidates = [named_dir.as_slice(), linked, &draft.dropped_dirs].concat();
                self.reach_external(name, &candidates, draft)?;
            }
        }

        if name != needed && (!starts_at_origin(needed) || on_run_path.is_some()) {
            let renames = &mut draft.edits.names.rename;
            renames.insert(needed.to_owned(), name.to_owned());
        }
        Ok(())
    }

    /// The directory of this machine in a needed name. A library without a SONAME is needed by the
    /// path that the linker was given.
    fn dir_in_name(&self, needed: &str) -> Option<PathBuf> {
        if !needed.contains('/') || starts_at_origin(needed) {
            return None;
        }
        Some(self.context.env.absolute(Path::new(needed).parent()?))
    }

    /// Leads to the first of `candidates` that has a library which the wheel lacks.
    fn reach_external(
        &self,
        name: &str,
        candidates: &[PathBuf],
        draft: &mut RelocationDraft,
    ) -> Result<()> {
        let on_system = match self.search.find(name, &RunPathDirs::default())? {
            Some(LibraryHit::External(library)) => Some(library.real_path),
            _ => None,
        };
        let mut forbidden = None;
        for dir in candidates {
            let Some(LibraryHit::External(library)) = self.search.find_in(name, [dir])? else {
                continue;
            };
            if on_system.as_ref() == Some(&library.real_path) {
                return Ok(());
            }
            let route = self.route(dir);
            if route != Route::Forbidden {
                draft.edits.run_path.add_route(route);
                return Ok(());
            }
            forbidden.get_or_insert(library.path);
        }
        if on_system.is_some() {
            return Ok(());
        }

        let library = self.search.describe_missing(name);
        let need = format!("{} needs {library}", draft.binary.path);
        if let Some(path) = forbidden {
            let path = path.display();
            return Err(failure(
                format!("{need}, which is only at {path}, where an installed wheel must not look"),
                "put it in the wheel with `collect`, an install rule or [[tool.xbuild.files]], \
                 or pass --repair",
            ));
        }
        let warning = format!("{need}, which is neither in the wheel nor on its search path");
        draft.edits.warnings.push(warning);
        Ok(())
    }

    /// The changes that apply `planned` to a member. There are none if it is right already.
    fn patch(
        &self,
        MemberBinary { member, binary }: &MemberBinary,
        planned: PlannedEdits,
        package: &str,
    ) -> Result<Vec<MemberChange>> {
        let layout = self.search.layout;
        let placement = Placement::choose(&member.path, &planned.run_path, layout, package)?;
        let mut edits = planned.names;
        let entries = placement.entries.clone();
        edits.search_path = run_path::edit(&binary.linking, entries, Patching::Relocating);

        let mut blob = binary.blob.clone();
        blob.apply(binary.with_elf(|elf| elf.patch(&edits))?);
        if !blob.is_patched() && !placement.moves() {
            return Ok(Vec::new());
        }
        let digest = blob.original_digest(self.context.fingerprints)?;
        Ok(placement.into_changes(blob.into_content(digest), member.executable))
    }
}

/// Whether the library is there when the wheel is used, and must not be taken from the build.
fn is_provided_at_run_time(name: &str) -> bool {
    matches!(
        never_copied(name),
        Some(OutsideReason::Driver | OutsideReason::Python)
    )
}
