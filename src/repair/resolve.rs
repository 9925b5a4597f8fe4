//! Who needs whom: the members, the libraries to copy, and what stays outside.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;

use super::binary::Binary;
use super::companions::{self, Companion, Tie};
use super::layout::expand_origin;
use super::options::Host;
use super::rules::{Reason, Rules};
use super::search::{FileDirs, Finder, Found, Library, file_name};
use crate::sys::error::failure;

pub struct Node {
    pub binary: Binary,
    pub home: Home,
    pub links: Vec<Link>,
    /// It opens libraries at run time that must lie beside it.
    pub opens_companions: bool,
}

pub enum Home {
    Member {
        path: String,
        is_executable: bool,
    },
    Copy {
        real_path: PathBuf,
        /// Set if something opens it by name, which rules out a hashed one.
        fixed_name: Option<String>,
        /// Such as "needed by pkg/_core.so".
        why: String,
    },
}

pub struct Link {
    /// As the file's dynamic section has it.
    pub name: String,
    pub to: Provider,
}

#[derive(Clone)]
pub enum Provider {
    Node(usize),
    Outside(Reason, Option<Library>),
}

pub struct Graph {
    /// The members come first, in the order that they were given.
    pub nodes: Vec<Node>,
    /// What `--include` names.
    pub included: Vec<usize>,
    pub warnings: Vec<String>,
}

/// A file whose needs are yet to be found.
struct Pending {
    node: usize,
    origin: PathBuf,
    inherited_rpath: Rc<[PathBuf]>,
}

struct Walk<'a> {
    graph: Graph,
    finder: &'a Finder<'a>,
    rules: &'a Rules,
    host: &'a Host<'a>,
    queue: VecDeque<Pending>,
    visited: HashSet<usize>,
    copies: HashMap<PathBuf, usize>,
    /// By file name and SONAME.
    included: HashMap<String, usize>,
    /// What the present root has loaded. The loader does not search again for a name that it has.
    loaded: HashMap<String, Provider>,
    /// The RUNPATH of the present root, which the loader does not pass on and auditwheel does.
    root_runpath: Vec<PathBuf>,
}

impl Graph {
    /// `members` must be those that `finder` was made with.
    pub fn resolve(
        members: Vec<Node>,
        include: &[String],
        finder: &Finder,
        rules: &Rules,
        host: &Host,
    ) -> Result<Self> {
        // Those that nothing else needs go first, so that the others inherit from them as they do when loaded.
        let needed: HashSet<_> = members
            .iter()
            .flat_map(|node| &node.binary.linking.needed)
            .map(String::as_str)
            .collect();
        let mut roots: Vec<_> = (0..members.len()).collect();
        roots.sort_by_key(|index| needed.contains(file_name(&members[*index].binary.label)));
        let mut walk = Walk {
            graph: Self {
                nodes: members,
                included: Vec::new(),
                warnings: Vec::new(),
            },
            finder,
            rules,
            host,
            queue: VecDeque::new(),
            visited: HashSet::new(),
            copies: HashMap::new(),
            included: HashMap::new(),
            loaded: HashMap::new(),
            root_runpath: Vec::new(),
        };
        let mut dirs = FileDirs::default();
        for node in walk.graph.nodes.iter().filter(|_| !include.is_empty()) {
            let own = finder
                .dirs_of(&node.binary, &finder.layout.dir_of(&node.binary.label), &[])?
                .0;
            dirs.rpath.extend(own.rpath);
            dirs.runpath.extend(own.runpath);
        }
        include
            .iter()
            .try_for_each(|library| walk.include(library, &dirs))?;
        let included = std::mem::take(&mut walk.queue);
        for root in roots {
            walk.visit(root, None, Rc::from([]));
            walk.run()?;
        }
        walk.queue = included;
        walk.run()?;
        walk.borrow_from_other_roots();
        Ok(walk.graph)
    }

    /// Each library that stays outside, with the file that needs it.
    pub fn outside(&self) -> impl Iterator<Item = (&Node, &str, Reason, Option<&Library>)> {
        self.nodes.iter().flat_map(|node| {
            node.links.iter().filter_map(move |link| match &link.to {
                Provider::Outside(reason, library) => {
                    Some((node, file_name(&link.name), *reason, library.as_ref()))
                }
                Provider::Node(_) => None,
            })
        })
    }
}

impl Walk<'_> {
    fn run(&mut self) -> Result<()> {
        self.loaded.clear();
        let mut is_root = true;
        while let Some(Pending {
            node,
            origin,
            inherited_rpath,
        }) = self.queue.pop_front()
        {
            let binary = &self.graph.nodes[node].binary;
            let (dirs, passed_on) = self.finder.dirs_of(binary, &origin, &inherited_rpath)?;
            let passed_on = if *passed_on == *inherited_rpath {
                inherited_rpath
            } else {
                passed_on.into()
            };
            if std::mem::take(&mut is_root) {
                self.root_runpath = dirs.runpath.clone();
            }
            let place = Place {
                node,
                origin,
                dirs,
                passed_on,
            };
            for name in binary.linking.needed.clone() {
                let to = self.provider(&name, &place)?;
                if !matches!(to, Provider::Outside(Reason::NotFound, _)) {
                    self.loaded.entry(name.clone()).or_insert(to.clone());
                }
                self.graph.nodes[node].links.push(Link { name, to });
            }
            if let Home::Copy { real_path, .. } = &self.graph.nodes[node].home {
                let companions =
                    companions::opened_by(&self.graph.nodes[node].binary, real_path, self.host)?;
                companions
                    .into_iter()
                    .try_for_each(|companion| self.add_companion(companion, &place))?;
            }
        }
        Ok(())
    }

    fn provider(&mut self, needed: &str, place: &Place) -> Result<Provider> {
        let name = file_name(needed);
        self.rules.note(name);
        if let Some(node) = self.included.get(name) {
            return Ok(Provider::Node(*node));
        }
        if self.rules.is_system(name) {
            return Ok(Provider::Outside(Reason::System, None));
        }
        let by_path = self.finder.member_by_path(needed, &place.origin);
        if let Some(member) = by_path.or(self.finder.member_in(name, &place.dirs)?) {
            return Ok(Provider::Node(self.visit(
                member,
                None,
                place.passed_on.clone(),
            )));
        }
        if let Some(provider) = self.loaded.get(needed) {
            return Ok(provider.clone());
        }
        // The wheel's own library wins over the one in the build tree that it was copied from.
        let named = self
            .finder
            .member_named(name, &place.origin, Some(place.node))?;
        if let Some(member) = named.filter(|_| !self.rules.is_excluded(name)) {
            return Ok(Provider::Node(self.visit(
                member,
                None,
                place.passed_on.clone(),
            )));
        }
        if let Some(reason) = self.rules.by_name(name) {
            let library = match self.search(needed, place) {
                Ok(Some(Found::Library(library))) => Some(library),
                // What is never copied may well be absent, or a stand-in.
                _ => None,
            };
            return Ok(Provider::Outside(reason, library));
        }
        let mut found = self.search(needed, place)?;
        if found.is_none() {
            found = self.finder.find_in(name, &self.root_runpath)?;
            if let Some(Found::Library(library)) = &found {
                self.graph.warnings.push(format!(
                    "the loader would not find {name} for {}, since a RUNPATH is not inherited; using {}",
                    self.graph.nodes[place.node].binary.label,
                    library.path.display()
                ));
            }
        }
        let library = match found {
            Some(Found::Member(member)) => {
                return Ok(Provider::Node(self.visit(
                    member,
                    None,
                    place.passed_on.clone(),
                )));
            }
            Some(Found::Library(library)) => Some(library),
            None => None,
        };
        Ok(
            match (self.rules.by_place(name, library.as_ref()), library) {
                (None, Some(library)) => {
                    let why = format!("needed by {}", self.short_name(place.node));
                    let fixed_name = companions::is_opened_by_name(name).then_some(name);
                    Provider::Node(self.copy(&library, fixed_name, why, place.passed_on.clone()))
                }
                (reason, library) => Provider::Outside(reason.unwrap_or(Reason::NotFound), library),
            },
        )
    }

    fn search(&self, needed: &str, place: &Place) -> Result<Option<Found>> {
        let name = file_name(needed);
        // A library without a SONAME is needed by the path that the linker was given.
        if name != needed {
            let path = expand_origin(needed, &place.origin)
                .unwrap_or_else(|| self.host.env.cwd().join(needed));
            if let Some(found) = self.finder.find_in(name, path.parent())? {
                return Ok(Some(found));
            }
        }
        self.finder.find(name, &place.dirs)
    }

    fn include(&mut self, wanted: &str, dirs: &FileDirs) -> Result<()> {
        let name = file_name(wanted);
        let found = match self
            .finder
            .member_named(name, &self.finder.layout.root, None)?
        {
            Some(member) => Some(Found::Member(member)),
            None if name == wanted => self.finder.find(name, dirs)?,
            None => self.finder.open(wanted.as_ref())?,
        };
        let node = match found {
            Some(Found::Member(member)) => member,
            Some(Found::Library(library)) => self.copy(
                &library,
                Some(name),
                "named by --include".into(),
                dirs.rpath.clone().into(),
            ),
            None => {
                let architecture = self.rules.policy.architecture;
                let message = format!(
                    "--include names {wanted}, but there is no such library for {architecture}"
                );
                return Err(failure(
                    message,
                    "give its path, or add its directory to LD_LIBRARY_PATH",
                ));
            }
        };
        let soname = self.graph.nodes[node].binary.linking.soname.clone();
        self.included.extend(
            [name.to_owned()]
                .into_iter()
                .chain(soname)
                .map(|name| (name, node)),
        );
        self.graph.included.push(node);
        Ok(())
    }

    fn add_companion(&mut self, Companion { name, tie }: Companion, place: &Place) -> Result<()> {
        let opener = self.short_name(place.node).to_owned();
        self.graph.nodes[place.node].opens_companions = true;
        self.rules.note(&name);
        if self.rules.is_excluded(&name) {
            let warning = format!("{opener} opens {name} at run time, but --exclude leaves it out");
            self.graph.warnings.push(warning);
            return Ok(());
        }
        let Home::Copy { real_path, .. } = &self.graph.nodes[place.node].home else {
            return Ok(());
        };
        let source_dir = real_path.parent().unwrap_or(real_path).to_owned();
        let mut found = self.finder.find_in(&name, [&source_dir, &place.origin])?;
        if found.is_none() && tie != Tie::Family {
            found = self.finder.find(&name, &place.dirs)?;
        }
        match found {
            Some(Found::Library(library))
                if tie != Tie::Optional || self.rules.by_place(&name, Some(&library)).is_none() =>
            {
                self.copy(&library, Some(&name), format!("opened by {opener} at run time"), place.passed_on.clone());
            }
            Some(_) => {}
            None if tie == Tie::Optional => self.graph.warnings.push(format!(
                "{opener} opens {name} for some operations, but it was not found; add it with --include PATH"
            )),
            None => {
                return Err(failure(
                    format!("{opener} opens {name} at run time, but it is not in {}", source_dir.display()),
                    format!(
                        "install all of that library from one release, or pass --nvidia depend, or --exclude {name}"
                    ),
                ));
            }
        }
        Ok(())
    }

    fn copy(
        &mut self,
        library: &Library,
        name: Option<&str>,
        why: String,
        inherited_rpath: Rc<[PathBuf]>,
    ) -> usize {
        if let Some(&node) = self.copies.get(&library.real_path)
            && let Home::Copy { fixed_name, .. } = &mut self.graph.nodes[node].home
            // A file that is opened by two names is copied twice.
            && name.is_none_or(|name| fixed_name.get_or_insert_with(|| name.to_owned()) == name)
        {
            return node;
        }
        let home = Home::Copy {
            real_path: library.real_path.clone(),
            fixed_name: name.map(String::from),
            why,
        };
        let node = self.graph.nodes.len();
        self.graph
            .nodes
            .push(Node::new(Binary::clone(&library.binary), home));
        self.copies.insert(library.real_path.clone(), node);
        self.visit(node, Some(library.dir().to_owned()), inherited_rpath)
    }

    /// `origin` is `None` for a member.
    fn visit(
        &mut self,
        node: usize,
        origin: Option<PathBuf>,
        inherited_rpath: Rc<[PathBuf]>,
    ) -> usize {
        if self.visited.insert(node) {
            let origin = origin.unwrap_or_else(|| {
                self.finder
                    .layout
                    .dir_of(&self.graph.nodes[node].binary.label)
            });
            self.queue.push_back(Pending {
                node,
                origin,
                inherited_rpath,
            });
        }
        node
    }

    /// A file that cannot find a library by itself works once another has loaded it. It gets that same copy.
    fn borrow_from_other_roots(&mut self) {
        let is_missing = |link: &Link| matches!(link.to, Provider::Outside(Reason::NotFound, _));
        let links = self.graph.nodes.iter().flat_map(|node| &node.links).rev();
        let known: HashMap<_, _> = links
            .filter(|link| !is_missing(link))
            .map(|link| (link.name.clone(), link.to.clone()))
            .collect();
        for link in self
            .graph
            .nodes
            .iter_mut()
            .flat_map(|node| &mut node.links)
            .filter(|link| is_missing(link))
        {
            link.to = known.get(&link.name).unwrap_or(&link.to).clone();
        }
    }

    fn short_name(&self, node: usize) -> &str {
        match &self.graph.nodes[node] {
            Node {
                home: Home::Member { path, .. },
                ..
            } => path,
            Node { binary, .. } => binary
                .linking
                .soname
                .as_deref()
                .unwrap_or(file_name(&binary.label)),
        }
    }
}

/// The file whose needs are being found.
struct Place {
    node: usize,
    origin: PathBuf,
    dirs: FileDirs,
    passed_on: Rc<[PathBuf]>,
}

impl Node {
    pub fn new(binary: Binary, home: Home) -> Self {
        Self {
            binary,
            home,
            links: Vec::new(),
            opens_companions: false,
        }
    }
}
