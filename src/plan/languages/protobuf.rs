//! Protocol buffers, for C++ and for Python.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Exports, Generator};
use crate::detect::{CompilerKind, Program, Tool};
use crate::manifest::{Located, Place, Proto};
use crate::plan::{Cost, Discovery, Planner, Role, Step, with_suffix};
use crate::spec::version::Version;
use crate::sys::paths::member_path;

pub struct Protobuf;

impl Generator for Protobuf {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        for proto in &planner.inputs.settings.protos {
            planner.proto(proto)?;
        }
        Ok(())
    }

    fn exports(&self, planner: &Planner, name: &Located) -> Result<Option<Exports>> {
        let protos = &planner.inputs.settings.protos;
        let Some(proto) = protos.iter().find(|proto| proto.name == *name) else {
            return Ok(None);
        };
        if proto.cpp.is_none() {
            let hint = "add `cpp = \"\"`, or an include prefix, to that table";
            return Err(name.error(format!("`{name}` generates no C++"), hint));
        }
        let runtime = Located {
            value: "protobuf".to_owned(),
            place: proto.place.clone(),
        };
        Ok(Some(Exports {
            name: proto.name.to_string(),
            include_dirs: vec![planner.proto_cpp_dir(proto)],
            after: planner.proto_cpp_files(proto, "h"),
            sources: planner.proto_cpp_files(proto, "cc"),
            library_dirs: Vec::new(),
            uses: vec![runtime],
            linker_driver: CompilerKind::Cxx,
        }))
    }

    fn headers<'a>(&self, planner: &Planner<'a>) -> Vec<(PathBuf, &'a Place)> {
        let mut headers = Vec::new();
        for proto in &planner.inputs.settings.protos {
            for path in planner.proto_cpp_files(proto, "h") {
                headers.push((path, &proto.place));
            }
        }
        headers
    }
}

impl Planner<'_> {
    fn proto(&mut self, proto: &Proto) -> Result<()> {
        let protoc = self.program(Program::Protoc, &proto.place)?;
        let root = self.roots.spell(&proto.root);
        if root.contains(':') {
            let message =
                format!("protoc cannot search `{root}`, because it splits paths at a colon");
            return Err(proto.place.error(message, "rename the directory"));
        }
        if proto.cpp.is_some() {
            let dir = self.proto_cpp_dir(proto);
            for source in &proto.sources {
                let outputs = ["h", "cc"]
                    .map(|suffix| self.proto_cpp_file(proto, source, suffix))
                    .to_vec();
                self.add(self.protoc_step(proto, &protoc, source, &["cpp"], &dir, outputs));
            }
        }
        let Some(package) = &proto.python else {
            return Ok(());
        };
        self.check_python_runtime(proto, &protoc)?;
        if let Some(name) = proto
            .sources
            .iter()
            .map(|it| python_module(proto, it))
            .find(|name| name.contains('\''))
        {
            let message = format!(
                "protoc writes invalid Python for `{name}`, because it does not escape the quote"
            );
            return Err(proto.place.error(message, "rename the file"));
        }
        let has_stubs = release(&protoc) >= 20;
        let (languages, suffixes) = if has_stubs {
            (&["python", "pyi"][..], &["py", "pyi"][..])
        } else {
            (&["python"][..], &["py"][..])
        };
        let (dir, homes) = (
            self.roots.build.join("proto").join(proto.name.as_str()),
            Arc::new(self.python_homes(proto)),
        );
        for source in &proto.sources {
            let stem = python_module(proto, source).replace('.', "/");
            let names: Vec<_> = suffixes
                .iter()
                .map(|suffix| format!("{stem}.{suffix}"))
                .collect();
            let mut step = self.protoc_step(
                proto,
                &protoc,
                source,
                languages,
                &dir,
                names.iter().map(|name| dir.join(name)).collect(),
            );
            step.key.extend(
                homes
                    .iter()
                    .map(|(module, package)| format!("{module} in {package}")),
            );
            let homes = homes.clone();
            step.rewrite_output = Some(Arc::new(move |text| {
                text.split_inclusive('\n')
                    .map(|line| rehome(line, &homes))
                    .collect()
            }));
            self.add(step);
            for name in names {
                self.ship(
                    &dir.join(&name),
                    member_path(&package.replace('.', "/"), &name),
                    Role::File,
                    &proto.place,
                );
            }
        }
        Ok(())
    }

    fn protoc_step(
        &self,
        proto: &Proto,
        protoc: &Tool,
        source: &Path,
        languages: &[&str],
        dir: &Path,
        outputs: Vec<PathBuf>,
    ) -> Step {
        let depfile = with_suffix(
            &self.intermediate("protoc", &proto.name, source),
            &format!(".{}.d", languages[0]),
        );
        let mut builder = self.command_for(protoc);
        for root in [&proto.root].into_iter().chain(&protoc.include_dirs) {
            builder.search("-I", root);
        }
        // It finds `google/protobuf/*.proto` unasked, and a copy that appears below `root` hides those.
        let prefixes = protoc
            .path
            .ancestors()
            .nth(2)
            .into_iter()
            .chain([Path::new("/usr")]);
        builder
            .step
            .search
            .extend(prefixes.map(|prefix| prefix.join("include")));
        // What precedes the first colon is taken for options.
        let no_options = if self.roots.spell(dir).contains(':') {
            ":"
        } else {
            ""
        };
        for language in languages {
            builder.path(&format!("--{language}_out={no_options}"), dir);
        }
        builder
            .unkeyed(format!("--dependency_out={}", self.roots.spell(&depfile)))
            .input(source);
        let description = format!("{} ({})", self.roots.spell(source), languages[0]);
        let (discovery, cost) = (Discovery::Depfile(depfile), Cost::guess(0.1, 100));
        Step {
            description,
            owner: proto.name.to_string(),
            outputs,
            discovery,
            cost,
            ..builder.step
        }
    }

    /// Generated code includes its siblings by their path below `root`, so this is on the include path as well.
    fn proto_cpp_dir(&self, proto: &Proto) -> PathBuf {
        self.inputs
            .dirs
            .generated
            .components()
            .chain(Path::new(proto.cpp.as_deref().unwrap_or_default()).components())
            .collect()
    }

    pub(super) fn proto_cpp_files(&self, proto: &Proto, suffix: &str) -> Vec<PathBuf> {
        proto
            .sources
            .iter()
            .filter(|_| proto.cpp.is_some())
            .map(|source| self.proto_cpp_file(proto, source, suffix))
            .collect()
    }

    fn proto_cpp_file(&self, proto: &Proto, source: &Path, suffix: &str) -> PathBuf {
        self.proto_cpp_dir(proto)
            .join(source.strip_prefix(&proto.root).unwrap_or(source))
            .with_extension(format!("pb.{suffix}"))
    }

    /// The package of each module that this table's files can import, by the name that protoc gives it.
    fn python_homes(&self, proto: &Proto) -> BTreeMap<String, String> {
        let neighbours = self
            .inputs
            .settings
            .protos
            .iter()
            .filter(|other| other.root == proto.root)
            .chain([proto]);
        let homes = neighbours.filter_map(|table| {
            Some((
                table,
                table
                    .python
                    .as_ref()
                    .filter(|package| !package.is_empty())?,
            ))
        });
        homes
            .flat_map(|(table, package)| {
                table
                    .sources
                    .iter()
                    .map(move |source| (python_module(table, source), package.clone()))
            })
            .collect()
    }

    /// Generated modules load only under some versions of the `protobuf` package.
    fn check_python_runtime(&mut self, proto: &Proto, protoc: &Tool) -> Result<()> {
        let (oldest, too_new) = match release(protoc) {
            release @ ..19 => (Version::new([3, release]), Some(Version::new([4, 21]))),
            19 => (Version::new([3, 19]), None),
            20..26 => (Version::new([3, 20]), None),
            release => (
                Version::new([
                    if release < 30 {
                        5
                    } else {
                        6 + (release - 30) / 4
                    },
                    release,
                ]),
                None,
            ),
        };
        let range = format!(
            "protobuf>={oldest}{}",
            if too_new.is_some() { ",<4" } else { "" }
        );
        let fact = format!(
            "modules from protoc {} ({}) need {range}",
            protoc.version,
            protoc.path.display()
        );
        let requirements = &self.inputs.settings.metadata.dependencies;
        let Some(declared) = requirements
            .iter()
            .find(|requirement| requirement.name.normalized() == "protobuf")
        else {
            self.warn(format!(
                "{fact}, and [project].dependencies does not name protobuf"
            ));
            return Ok(());
        };
        let specifiers = &declared.specifiers;
        let samples = specifiers
            .iter()
            .map(|bound| bound.version().clone())
            .chain([Version::new([3]), Version::new([999]), oldest.clone()]);
        let allowed: Vec<_> = samples
            .chain(too_new.clone())
            .filter(|version| specifiers.contains(version))
            .collect();
        // Installers take the newest that is allowed, so that one has to work.
        let newest = allowed.iter().max();
        if newest
            .is_some_and(|newest| *newest < oldest || too_new.is_some_and(|limit| *newest >= limit))
        {
            let hint = format!("require \"{range}\", or choose another protoc with PROTOC");
            return Err(proto.place.error(
                format!("{fact}, but the project requires protobuf{specifiers}"),
                hint,
            ));
        }
        if allowed.iter().any(|version| *version < oldest) {
            self.warn(format!(
                "{fact}, and [project].dependencies allows older ones"
            ));
        }
        Ok(())
    }
}

/// 21 for both 3.21.12 and 21.12.
fn release(protoc: &Tool) -> u64 {
    let (major, minor) = protoc.version.pair();
    u64::from(if major <= 3 { minor } else { major })
}

fn python_module(proto: &Proto, source: &Path) -> String {
    let below = source
        .strip_prefix(&proto.root)
        .unwrap_or(source)
        .with_extension("");
    format!(
        "{}_pb2",
        below.to_string_lossy().replace('-', "_").replace('/', ".")
    )
}

/// A line of generated Python, with the project's own modules named by their full path.
fn rehome(line: &str, homes: &BTreeMap<String, String>) -> String {
    let moved = match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["import", module, ..] => homes
            .get(module)
            .map(|package| line.replacen("import ", &format!("from {package} import "), 1)),
        ["from", parent, "import", name, ..] => {
            let package = homes
                .get(parent)
                .or_else(|| homes.get(&format!("{parent}.{name}")));
            package.map(|package| line.replacen("from ", &format!("from {package}."), 1))
        }
        // The module that classes claim to be in, which pickle imports.
        _ if line.contains("BuildTopDescriptorsAndMessages") || line.contains("__module__") => {
            let (module, package) = line
                .split('\'')
                .find_map(|text| homes.get_key_value(text))
                .unzip();
            module.zip(package).map(|(module, package)| {
                line.replace(&format!("'{module}'"), &format!("'{package}.{module}'"))
            })
        }
        _ => None,
    };
    moved.unwrap_or_else(|| line.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_of_siblings_get_their_package() {
        let homes = ["a_pb2", "sub.b_pb2"]
            .map(|module| (module.to_owned(), "pkg.proto".to_owned()))
            .into();
        for (written, wanted) in [
            (
                "import a_pb2 as a__pb2\n",
                "from pkg.proto import a_pb2 as a__pb2\n",
            ),
            (
                "from sub import b_pb2 as sub_dot_b__pb2\n",
                "from pkg.proto.sub import b_pb2 as sub_dot_b__pb2\n",
            ),
            ("from a_pb2 import *\n", "from pkg.proto.a_pb2 import *\n"),
            (
                "x.BuildTopDescriptorsAndMessages(D, 'a_pb2', g)\n",
                "x.BuildTopDescriptorsAndMessages(D, 'pkg.proto.a_pb2', g)\n",
            ),
            (
                "from google.protobuf import any_pb2 as any__pb2\n",
                "from google.protobuf import any_pb2 as any__pb2\n",
            ),
        ] {
            assert_eq!(rehome(written, &homes), wanted);
        }
    }
}
