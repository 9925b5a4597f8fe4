//! Compares two binaries by how they were made, since their bytes are those of stubs.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::builds::Built;
use super::flags;
use super::report::Comparison;
use super::sources::SourceComparer;
use crate::binary::Format;
use crate::detect::file_name;
use crate::init::Severity;
use crate::package::{Member, MemberContent};
use crate::recording::{Compile, Contents, Flag, Library, Link, Object};
use crate::sys::digest::Digest;

/// The libraries that xbuild may link unasked. Only the lack of one is a difference.
const LINKED_UNASKED: [&str; 7] = ["m", "dl", "rt", "pthread", "stdc++", "cudart", "cudadevrt"];
/// Those that every link has.
const ALWAYS_LINKED: [&str; 4] = ["c", "gcc", "gcc_s", "pthread"];
/// With these, gcc before 13 links code that changes the arithmetic of the whole process. setuptools
/// passes them on from `CFLAGS`, so only gaining one is a difference.
const FLUSHES_TO_ZERO: [&str; 2] = ["-Ofast", "-ffast-math"];

/// The compiler's flags that act on a link. Build systems repeat all the others there too.
static ACTS_ON_LINK: LazyLock<Regex> = LazyLock::new(|| {
    let flags = r"static.*|no(std|default|start).*|Ofast|ffast-math|fsanitize.*|-coverage|fprofile-.*|rdynamic|specs=.*|framework .*";
    Regex::new(&format!("^-({flags})$")).expect("the pattern is valid")
});
/// The linker's options that change only size or order, or that xbuild decides for every binary.
static OF_NO_EFFECT: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"[sSx]|strip-.*|O\d|gc-sections|dead_strip|sort-common|build-id.*|hash-style=.*|icf=.*",
        r"(start|end)-group|[()]|push-state|as-needed|L=?.*|rpath-link=.*",
        r"no-undefined|z=(defs|noexecstack)|(fatal-)?warn.*|dependency-file=.*|Map=.*",
        r"(soname|h|install_name)=.*|(en|dis)able-new-dtags|(rpath|R)=[^$@].*",
    ];
    Regex::new(&format!("^({})$", kinds.join("|"))).expect("the patterns are valid")
});

pub struct BinaryComparer<'a> {
    builds: [&'a Built; 2],
    links: &'a [Vec<Link>; 2],
    /// The outputs of the old links, and the pairs of compiles, that have been compared.
    seen_links: HashSet<&'a Path>,
    seen_compiles: HashSet<[Digest; 2]>,
}

/// An object of a link, with its compile if that was recorded.
struct LinkedObject<'a> {
    object: &'a Object,
    compile: Option<Compile>,
}

impl<'a> BinaryComparer<'a> {
    pub fn new(builds: [&'a Built; 2], links: &'a [Vec<Link>; 2]) -> Self {
        Self {
            builds,
            links,
            seen_links: HashSet::new(),
            seen_compiles: HashSet::new(),
        }
    }

    /// Compares two members with native code, whose bytes differ or were linked by the builds.
    pub fn compare(&mut self, members: [&Member; 2], comparison: &mut Comparison) -> Result<()> {
        let path = &members[0].path;
        let name = short_name(path);
        if let [Some(old), Some(new)] =
            [self.archived(0, members[0])?, self.archived(1, members[1])?]
        {
            return self.compare_objects([&old, &new], name, comparison);
        }
        let shipped = members.map(|member| match &member.content {
            MemberContent::File { path, .. } => Contents::of(path),
            _ => None,
        });
        let shipped = shipped.each_ref().map(Option::as_ref);
        let link_of = |side: usize| self.link_of(side, members[side], shipped[side]);
        match [link_of(0)?, link_of(1)?] {
            [Some(old), Some(new)] => {
                self.compare_links([old, new], name, comparison)?;
                if let [Some(old), Some(new)] = [&old.contents, &new.contents]
                    && let [Some(old_shipped), Some(new_shipped)] = shipped
                {
                    compare_edits([old, new], [old_shipped, new_shipped], name, comparison);
                }
            }
            _ if members[0].content.digest()? == members[1].content.digest()? => {}
            [old, _] => {
                let side = if old.is_none() { "old" } else { "new" };
                let text = format!(
                    "the bytes differ, and the {side} build's are not from a link that xbuild saw"
                );
                comparison.add(Severity::Check, text, path);
            }
        }
        Ok(())
    }

    /// The objects of a member that is a static library.
    fn archived(&self, side: usize, member: &Member) -> Result<Option<Vec<Object>>> {
        match &member.content {
            MemberContent::File { path, .. }
                if member.content.binary_format()? == Some(Format::Archive) =>
            {
                Ok(Some(self.builds[side].recording.objects_in(path)?))
            }
            _ => Ok(None),
        }
    }

    /// The last link that gave these bytes. Since installing changes those, else the last that gave this
    /// code, or else the most of this path.
    fn link_of(
        &self,
        side: usize,
        member: &Member,
        contents: Option<&Contents>,
    ) -> Result<Option<&'a Link>> {
        let digest = Some(member.content.digest()?);
        let path = Path::new(&member.path);
        let links = self.links[side].iter();
        let has_code = |link: &Link| {
            let both = link.contents.as_ref().zip(contents);
            both.is_some_and(|(linked, shipped)| linked.code == shipped.code)
        };
        let candidates = links
            .filter(|it| it.digest == digest || has_code(it) || is_named_like(it, file_name(path)));
        Ok(candidates.max_by_key(|link| {
            let parts = link.output.iter().rev().zip(path.iter().rev());
            (
                link.digest == digest,
                has_code(link),
                parts.take_while(|(a, b)| a == b).count(),
            )
        }))
    }

    fn compare_links(
        &mut self,
        links: [&'a Link; 2],
        name: &str,
        comparison: &mut Comparison,
    ) -> Result<()> {
        self.seen_links.insert(&links[0].output);
        self.compare_objects(links.map(|it| &it.objects[..]), name, comparison)?;

        let [old, mut new] = links.map(library_names);
        new.retain(|it| old.contains(it) || !LINKED_UNASKED.contains(&it.as_str()));
        comparison.compare_sets(Severity::Wrong, "the library", [&old, &new], name);
        for old in &links[0].libraries {
            if let Some(new) = links[1].libraries.iter().find(|it| it.name == old.name) {
                self.compare_libraries([old, new], name, comparison)?;
            }
        }

        let [mut old, mut new] = links.map(link_flags);
        old.retain(|it| new.contains(it) || !FLUSHES_TO_ZERO.contains(&it.as_str()));
        // xbuild leads each binary to the wheel's libraries, and keeps those that `uses` has it load.
        let is_xbuilds =
            |flag: &str| flag.starts_with("-Wl,--rpath=") || flag == "-Wl,--no-as-needed";
        new.retain(|it| old.contains(it) || !is_xbuilds(it));
        comparison.compare_sets(Severity::Wrong, "the link flag", [&old, &new], name);
        Ok(())
    }

    fn compare_libraries(
        &mut self,
        libraries: [&Library; 2],
        name: &str,
        comparison: &mut Comparison,
    ) -> Result<()> {
        let all_links = self.links;
        let links = [0, 1].map(|side| {
            let (file, _) = libraries[side].file.as_ref()?;
            all_links[side].iter().rfind(|it| is_named_like(it, file))
        });
        match links {
            // A library that the build makes need not be a member, as repair may add it.
            [Some(old), Some(new)] if !self.seen_links.contains(&*old.output) => {
                self.compare_links([old, new], short_name(file_name(&old.output)), comparison)?;
            }
            [Some(_), Some(_)] => {}
            _ if LINKED_UNASKED.contains(&libraries[0].name.as_str()) => {}
            _ => {
                let files = libraries.map(|library| {
                    let (file, size) = library.file.as_ref()?;
                    let whole = if library.is_whole { ", whole" } else { "" };
                    Some(format!("{file} ({size} bytes{whole})"))
                });
                let files = files.each_ref().map(Option::as_deref);
                comparison.compare_values(Severity::Wrong, "the library's file", files, name);
                if let [Some(old), Some(new)] = libraries.map(|it| it.digest)
                    && files[0] == files[1]
                    && old != new
                {
                    let text = format!(
                        "the builds link different copies of the library `{}`",
                        libraries[0].name
                    );
                    comparison.add(Severity::Wrong, text, name);
                }
            }
        }
        Ok(())
    }

    fn compare_objects(
        &mut self,
        objects: [&[Object]; 2],
        binary: &str,
        comparison: &mut Comparison,
    ) -> Result<()> {
        let mut old = self.with_compiles(0, objects[0])?;
        let mut new = self.with_compiles(1, objects[1])?;
        // A generated source has another directory in each build, and perhaps another suffix.
        let keys: [fn(&LinkedObject) -> String; 3] = [
            |it| it.name().to_owned(),
            |it| {
                it.compile
                    .as_ref()
                    .map_or(it.object.digest, |it| it.source.digest)
                    .to_string()
            },
            |it| short_name(it.name()).to_owned(),
        ];
        for key in keys {
            for one in std::mem::take(&mut old) {
                let wanted = key(&one);
                match new.iter().position(|other| key(other) == wanted) {
                    Some(index) => {
                        self.compare_pair([&one, &new.remove(index)], binary, comparison)
                    }
                    None => old.push(one),
                }
            }
        }
        for (side, unpaired) in [("old", old), ("new", new)] {
            for object in unpaired {
                let text = format!("only the {side} build links {}", object.name());
                comparison.add(Severity::Wrong, text, binary);
            }
        }
        Ok(())
    }

    /// An archive that a link names twice counts once.
    fn with_compiles<'o>(
        &self,
        side: usize,
        objects: &'o [Object],
    ) -> Result<Vec<LinkedObject<'o>>> {
        let recording = &self.builds[side].recording;
        let mut seen = HashSet::new();
        let mut linked = Vec::new();
        for object in objects.iter().filter(|it| seen.insert(it.digest)) {
            let compile = object.compile.map(|id| recording.compile(id)).transpose()?;
            linked.push(LinkedObject { object, compile });
        }
        Ok(linked)
    }

    fn compare_pair(
        &mut self,
        [old, new]: [&LinkedObject; 2],
        binary: &str,
        comparison: &mut Comparison,
    ) {
        let subject = format!("{} ({binary})", old.name());
        if old.object.is_optional != new.object.is_optional {
            let side = if old.object.is_optional { "old" } else { "new" };
            let text =
                format!("only the {side} build takes it from a static library, if it is used");
            comparison.add(Severity::Check, text, &subject);
        }
        match (&old.compile, &new.compile) {
            (Some(old_compile), Some(new_compile)) => {
                let ids = [old, new].map(|it| it.object.digest);
                if self.seen_compiles.insert(ids) {
                    self.compare_compiles([old_compile, new_compile], &subject, comparison);
                }
            }
            _ if old.object.digest == new.object.digest => {}
            _ => {
                let text = "the objects differ, and xbuild did not see both being compiled";
                comparison.add(Severity::Check, text, &subject);
            }
        }
    }

    fn compare_compiles(
        &self,
        [old, new]: [&Compile; 2],
        subject: &str,
        comparison: &mut Comparison,
    ) {
        if old.language != new.language {
            let names = [old, new].map(|it| Some(it.language.name()));
            return comparison.compare_values(Severity::Wrong, "the language", names, subject);
        }
        let standards = &self.builds[0].standards;
        let mut new_flags = new.flags.clone();
        // `abi3` gives this macro to every source, and only Python's headers read it.
        let is_limited_api = |flag: &Flag| flag.value().starts_with("Py_LIMITED_API=");
        if !old.flags.iter().any(is_limited_api) && !new.may_include("Python.h") {
            new_flags.retain(|flag| !is_limited_api(flag));
        }
        let both = [&old.flags[..], &new_flags];
        let macros_differ = flags::compare(both, old.language, standards, subject, comparison);

        let mut sources = SourceComparer {
            builds: self.builds,
            comparison,
        };
        sources.compare_files([&old.source, &new.source]);
        match (&old.headers, &new.headers) {
            (Some(old), Some(new)) => sources.compare_headers([old, new], macros_differ, subject),
            _ => comparison.cannot_compare(format!(
                "the headers of {subject}: the compiler does not list them"
            )),
        }
    }
}

impl LinkedObject<'_> {
    fn name(&self) -> &str {
        self.compile
            .as_ref()
            .map_or(&self.object.name, |it| it.source.name())
    }
}

/// Compares what the builds did to a binary between linking and shipping it.
fn compare_edits(
    linked: [&Contents; 2],
    shipped: [&Contents; 2],
    name: &str,
    comparison: &mut Comparison,
) {
    let [mut old, new] = [0, 1].map(|side| linked[side].edits_to(shipped[side]));
    // As with a link's flags, a directory that only xbuild adds is no difference.
    let added = shipped[0].run_path.difference(&linked[0].run_path);
    let lacking = added.filter(|it| !shipped[1].run_path.contains(*it));
    old.extend(lacking.map(|it| format!("adds the run path {it}")));
    for edit in old.symmetric_difference(&new) {
        let side = if old.contains(edit) { "old" } else { "new" };
        let text = format!("after linking, only the {side} build {edit}");
        comparison.add(Severity::Wrong, text, name);
    }
}

/// `_core` for `demo/_core.abi3.so`.
fn short_name(path: &str) -> &str {
    let name = file_name(Path::new(path));
    name.split('.').next().unwrap_or(name)
}

/// Whether the link wrote a file called `name`, or a library that has a link of that name.
fn is_named_like(link: &Link, name: &str) -> bool {
    let rest = file_name(&link.output).strip_prefix(name);
    rest.is_some_and(|it| it.is_empty() || (it.starts_with('.') && name.contains(".so")))
}

/// The libraries that a link names, or that its flags imply.
fn library_names(link: &Link) -> BTreeSet<String> {
    let mut names = BTreeSet::from_iter(link.libraries.iter().map(|it| it.name.as_str()));
    if link.has_cxx_driver {
        names.extend(["stdc++", "m"]);
    }
    if link.flags.iter().any(|it| it.name == "-fopenmp") {
        names.insert("gomp");
    }
    names.retain(|name| !ALWAYS_LINKED.contains(name));
    // `cuda.runtime` is static by default.
    (names
        .iter()
        .map(|name| name.replace("cudart_static", "cudart")))
    .collect()
}

fn link_flags(link: &Link) -> BTreeSet<String> {
    let flags = link.flags.iter().map(ToString::to_string);
    let options =
        link.linker_options
            .iter()
            .flat_map(|option| match option.strip_prefix("rpath=") {
                Some(list) => Vec::from_iter(
                    list.split(':')
                        .filter(|it| !it.is_empty())
                        .map(|dir| format!("rpath={}", dir.trim_end_matches('/'))),
                ),
                None => vec![option.clone()],
            });
    let options = options.filter(|it| !OF_NO_EFFECT.is_match(it));
    (flags.filter(|it| ACTS_ON_LINK.is_match(it)))
        .chain(options.map(|option| match option.split_once('=') {
            Some((letter, value)) if letter.len() == 1 => format!("-Wl,-{letter},{value}"),
            _ => format!("-Wl,--{option}"),
        }))
        .collect()
}
