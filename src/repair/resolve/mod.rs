//! Builds the link graph: follows each member's needed libraries breadth first, as the loader does.
//!
//! `Resolver::provider` decides what serves for each name, and queues the members and copies that
//! this brings in. `unlisted` adds the libraries that are wanted although nothing lists them, and
//! `torch_openmp` finds the libgomp that comes with torch.

mod torch_openmp;
mod unlisted;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::context::RepairContext;
use super::copy_rules::{self, CopyDecision, CopyRules};
use super::dlopened;
use super::link_graph::{FileSource, LibraryCopy, LinkGraph, LinkedFile, NeededLibrary, Provider};
use crate::loader::outside::{OutsideReason, is_driver};
use crate::loader::{
    Binary, ExternalLibrary, LibraryHit, LibrarySearch, MemberBinary, RunPathDirs, file_name,
};
use crate::run_path::expand_origin;

#[derive(Default)]
pub struct Resolution {
    pub graph: LinkGraph,
    pub warnings: Vec<String>,
    /// Every name and path of a needed library that `--exclude` or `--only` could have matched.
    pub spellings: HashSet<String>,
}

/// `members` must be those that `search` was made with, and `include` is `--include`.
pub fn resolve(
    members: Vec<MemberBinary>,
    include: &[String],
    search: &LibrarySearch,
    rules: &CopyRules,
    context: &RepairContext,
) -> Result<Resolution> {
    let needs_torch = torch_openmp::members_that_need_torch(&members);
    let roots = load_order(&members, &needs_torch);
    let mut resolver = Resolver::new(members, search, rules, context);

    // Included libraries are registered first, since they serve for their names everywhere. Their
    // own needs come last, so that a member that they need is first seen from its real users.
    resolver.include_all(include)?;
    let included = std::mem::take(&mut resolver.queue);
    for root in roots {
        resolver.enqueue_member(root, Rc::from([]));
        resolver.root_needs_torch = needs_torch[root];
        resolver.load_queued()?;
    }
    resolver.root_needs_torch = false;
    resolver.queue = included;
    resolver.load_queued()?;

    share_between_roots(&mut resolver.result.graph);
    Ok(resolver.result)
}

/// The indices of the members. Those that nothing needs go first, so that the others inherit their
/// RPATH as they do when loaded. Of those, the ones that load without torch go first, so that nothing
/// that they need is made to depend on it.
fn load_order(members: &[MemberBinary], needs_torch: &[bool]) -> Vec<usize> {
    let needed: HashSet<&str> = members
        .iter()
        .flat_map(|it| &it.binary.linking.needed)
        .map(String::as_str)
        .collect();
    let mut order: Vec<_> = (0..members.len()).collect();
    order.sort_by_key(|&index| {
        let is_needed = needed.contains(file_name(&members[index].binary.path));
        (is_needed, needs_torch[index])
    });
    order
}

/// A file that cannot find a library by itself works once another file has loaded that library.
/// So it gets the same provider.
fn share_between_roots(graph: &mut LinkGraph) {
    let mut known = HashMap::new();
    for needed in graph.files.iter().flat_map(|file| &file.needed) {
        if !needed.provider.is_missing() && !known.contains_key(&needed.name) {
            known.insert(needed.name.clone(), needed.provider.clone());
        }
    }
    for needed in graph.files.iter_mut().flat_map(|file| &mut file.needed) {
        if needed.provider.is_missing()
            && let Some(provider) = known.get(&needed.name)
        {
            needed.provider = provider.clone();
        }
    }
}

/// A file whose needed libraries are yet to be found.
struct QueuedFile {
    file: usize,
    origin: PathBuf,
    inherited_rpath: Rc<[PathBuf]>,
}

/// The file whose needed libraries are being found.
struct Requester {
    file: usize,
    origin: PathBuf,
    dirs: RunPathDirs,
    /// `dirs.passed_on`, in a form that its libraries can share.
    passed_on: Rc<[PathBuf]>,
}

/// A *root* is a file that the program loads itself, as Python does an extension module.
struct Resolver<'a> {
    result: Resolution,
    search: &'a LibrarySearch<'a>,
    rules: &'a CopyRules,
    context: &'a RepairContext<'a>,
    queue: VecDeque<QueuedFile>,
    /// The members that have been queued.
    visited: HashSet<usize>,
    copies_by_real_path: HashMap<PathBuf, usize>,
    /// The files that `--include` names, by file name and by SONAME.
    included: HashMap<String, usize>,
    /// What the present root has loaded. The loader does not search again for a name that it has.
    loaded: HashMap<String, Provider>,
    /// The RUNPATH of the present root, which the loader does not pass on and auditwheel does.
    root_runpath: Vec<PathBuf>,
    root_needs_torch: bool,
    /// The libgomp that comes with torch, once a root has led to it.
    torch_libgomp: Option<ExternalLibrary>,
}

impl<'a> Resolver<'a> {
    fn new(
        members: Vec<MemberBinary>,
        search: &'a LibrarySearch<'a>,
        rules: &'a CopyRules,
        context: &'a RepairContext<'a>,
    ) -> Self {
        let mut result = Resolution::default();
        for MemberBinary { member, binary } in members {
            let source = FileSource::Member {
                is_executable: member.executable,
            };
            result.graph.files.push(LinkedFile::new(binary, source));
        }
        Self {
            result,
            search,
            rules,
            context,
            queue: VecDeque::new(),
            visited: HashSet::new(),
            copies_by_real_path: HashMap::new(),
            included: HashMap::new(),
            loaded: HashMap::new(),
            root_runpath: Vec::new(),
            root_needs_torch: false,
            torch_libgomp: None,
        }
    }

    fn file(&self, index: usize) -> &LinkedFile {
        &self.result.graph.files[index]
    }

    /// Loads the root at the front of the queue, and all that it leads to.
    fn load_queued(&mut self) -> Result<()> {
        self.loaded.clear();
        let mut is_root = true;
        while let Some(queued) = self.queue.pop_front() {
            let requester = self.requester(queued)?;
            if is_root {
                self.root_runpath = requester.dirs.runpath.clone();
                is_root = false;
            }
            if self.root_needs_torch && self.torch_libgomp.is_none() {
                self.torch_libgomp = self.libgomp_of_torch(&requester)?;
            }
            self.link_needed(&requester)?;
            self.add_all_dlopened(&requester)?;
        }
        Ok(())
    }

    fn requester(&self, queued: QueuedFile) -> Result<Requester> {
        let binary = &self.file(queued.file).binary;
        let inherited = queued.inherited_rpath;
        let dirs = self
            .search
            .run_path_dirs(binary, &queued.origin, &inherited)?;
        // A long chain of libraries shares one list.
        let passed_on = if *dirs.passed_on == *inherited {
            inherited
        } else {
            dirs.passed_on.as_slice().into()
        };
        Ok(Requester {
            file: queued.file,
            origin: queued.origin,
            dirs,
            passed_on,
        })
    }

    fn link_needed(&mut self, requester: &Requester) -> Result<()> {
        for name in self.file(requester.file).binary.linking.needed.clone() {
            let provider = self.provider(&name, requester)?;
            if !provider.is_missing() {
                self.loaded.entry(name.clone()).or_insert(provider.clone());
            }
            let file = &mut self.result.graph.files[requester.file];
            file.needed.push(NeededLibrary { name, provider });
        }
        Ok(())
    }

    /// Decides what serves for one needed name, and queues it if it is in the wheel.
    fn provider(&mut self, needed: &str, requester: &Requester) -> Result<Provider> {
        let name = file_name(needed);
        self.result.spellings.insert(name.to_owned());
        if let Some(file) = self.included.get(name) {
            return Ok(Provider::File(*file));
        }
        if self.rules.is_system(name) {
            return Ok(Provider::Outside(OutsideReason::System, None));
        }

        let by_path = self.search.member_by_path(needed, &requester.origin);
        let on_run_path = self.search.member_on_run_path(name, &requester.dirs)?;
        if let Some(member) = by_path.or(on_run_path) {
            return Ok(self.provide_member(member, requester));
        }
        if let Some(provider) = self.torch_as_provider(name, requester)? {
            return Ok(provider);
        }
        if let Some(provider) = self.loaded.get(needed) {
            return Ok(provider.clone());
        }
        // The wheel's own library wins over the one in the build tree that it was copied from.
        let anywhere = self.usable_member(name, &requester.origin, Some(requester.file))?;
        if let Some(member) = anywhere.filter(|_| !self.rules.is_excluded(name)) {
            return Ok(self.provide_member(member, requester));
        }

        if let Some(reason) = self.rules.reason_by_name(name) {
            let library = match self.find(needed, requester) {
                Ok(Some(LibraryHit::External(library))) => Some(library),
                // What is never copied may well be absent, or a stub.
                _ => None,
            };
            return Ok(Provider::Outside(reason, library));
        }
        Ok(match self.find_leniently(needed, requester)? {
            Some(LibraryHit::Member(member)) => self.provide_member(member, requester),
            Some(LibraryHit::External(library)) => self.provide_external(name, library, requester),
            None => Provider::Outside(self.rules.reason_when_absent(name), None),
        })
    }

    fn usable_member(
        &self,
        name: &str,
        origin: &Path,
        needed_by: Option<usize>,
    ) -> Result<Option<usize>> {
        let member = self.search.member_anywhere(name, origin, needed_by)?;
        Ok(member.filter(|_| !is_driver(name)))
    }

    fn provide_member(&mut self, member: usize, requester: &Requester) -> Provider {
        self.enqueue_member(member, requester.passed_on.clone());
        Provider::File(member)
    }

    fn provide_external(
        &mut self,
        name: &str,
        library: ExternalLibrary,
        requester: &Requester,
    ) -> Provider {
        let spellings = copy_rules::spellings(&library);
        self.result.spellings.extend(spellings);
        if let CopyDecision::Leave(reason) = self.rules.decide(name, &library) {
            return Provider::Outside(reason, Some(library));
        }
        let why = format!("needed by {}", self.file(requester.file).short_name());
        let fixed_name = dlopened::is_opened_by_name(name).then_some(name);
        Provider::File(self.add_copy(&library, fixed_name, why, requester.passed_on.clone()))
    }

    /// Searches this machine as the loader would.
    fn find(&self, needed: &str, requester: &Requester) -> Result<Option<LibraryHit>> {
        let name = file_name(needed);
        // A library without a SONAME is needed by the path that the linker was given.
        if name != needed {
            let path = expand_origin(needed, &requester.origin)
                .unwrap_or_else(|| self.context.env.cwd().join(needed));
            if let Some(hit) = self.search.find_in(name, path.parent())? {
                return Ok(Some(hit));
            }
        }
        self.search.find(name, &requester.dirs)
    }

    /// Like `find`, and then tries the root's RUNPATH with a warning, since auditwheel looks there.
    fn find_leniently(
        &mut self,
        needed: &str,
        requester: &Requester,
    ) -> Result<Option<LibraryHit>> {
        if let Some(hit) = self.find(needed, requester)? {
            return Ok(Some(hit));
        }
        let name = file_name(needed);
        let hit = self.search.find_in(name, &self.root_runpath)?;
        if let Some(LibraryHit::External(library)) = &hit {
            let warning = format!(
                "the loader would not find {name} for {}, \
                 since a RUNPATH is not inherited; using {}",
                self.file(requester.file).binary.path,
                library.path.display()
            );
            self.result.warnings.push(warning);
        }
        Ok(hit)
    }

    /// The file that is the copy of `library`. It is added and queued if it is new.
    fn add_copy(
        &mut self,
        library: &ExternalLibrary,
        fixed_name: Option<&str>,
        why: String,
        inherited_rpath: Rc<[PathBuf]>,
    ) -> usize {
        let files = &mut self.result.graph.files;
        if let Some(&file) = self.copies_by_real_path.get(&library.real_path)
            && let FileSource::Copy(earlier) = &mut files[file].source
        {
            if earlier.fixed_name.is_none() {
                earlier.fixed_name = fixed_name.map(str::to_owned);
            }
            // A library that is opened by two names is copied twice.
            if fixed_name.is_none() || fixed_name == earlier.fixed_name.as_deref() {
                return file;
            }
        }

        let source = FileSource::Copy(LibraryCopy {
            real_path: library.real_path.clone(),
            fixed_name: fixed_name.map(str::to_owned),
            why,
        });
        let file = files.len();
        files.push(LinkedFile::new(Binary::clone(&library.binary), source));
        self.copies_by_real_path
            .insert(library.real_path.clone(), file);
        self.queue.push_back(QueuedFile {
            file,
            origin: library.dir().to_owned(),
            inherited_rpath,
        });
        file
    }

    fn enqueue_member(&mut self, member: usize, inherited_rpath: Rc<[PathBuf]>) {
        if self.visited.insert(member) {
            self.queue.push_back(QueuedFile {
                file: member,
                origin: self.search.layout.dir_of(&self.file(member).binary.path),
                inherited_rpath,
            });
        }
    }
}
