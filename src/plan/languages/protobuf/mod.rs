//! `[[tool.xbuild.proto]]`: protocol buffers, for C++ and for Python.
//!
//! Each `.proto` file gets one run of protoc for each language. The C++ output, planned here, is
//! compiled by the build targets that use the table. `python` plans the modules that ship in the
//! wheel, `imports` moves those into their package, and `runtime` checks that the project requires
//! a `protobuf` package that can load them. `references` reads what a file imports, and `grpc` adds a
//! run for each file's services.

mod grpc;
mod imports;
mod python;
mod references;
mod runtime;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::references::imported_names;
use super::{Exports, Generator};
use crate::detect::{CompilerKind, Program, Tool};
use crate::manifest::{Located, Place, Proto};
use crate::plan::{Cost, Discovery, Planner, Step, with_suffix};

/// The extensions of the two C++ files that one run of protoc writes.
struct CppExtensions {
    header: &'static str,
    source: &'static str,
}

const MESSAGES: CppExtensions = CppExtensions {
    header: "pb.h",
    source: "pb.cc",
};
const SERVICES: CppExtensions = CppExtensions {
    header: "grpc.pb.h",
    source: "grpc.pb.cc",
};

pub struct Protobuf;

impl Generator for Protobuf {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        for proto in &planner.inputs.settings.protos {
            let protoc = planner.program(Program::Protoc, &proto.place)?;
            refuse_colon_in_roots(planner, proto)?;
            if proto.cpp.is_some() {
                add_cpp_steps(planner, proto, &protoc);
            }
            if let Some(package) = &proto.python {
                python::add_steps(planner, proto, &protoc, package)?;
                if proto.has_python_services {
                    grpc::add_python_steps(planner, proto, &protoc, package)?;
                }
            }
            if proto.has_cpp_services {
                grpc::add_cpp_steps(planner, proto, &protoc)?;
            }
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
        let runtimes = proto.has_cpp_services.then_some("grpc++").into_iter();
        let runtimes = runtimes.chain(["protobuf"]).map(|name| Located {
            value: name.to_owned(),
            place: proto.place.clone(),
        });
        Ok(Some(Exports {
            name: proto.name.to_string(),
            // Generated code includes its siblings without the table's include prefix.
            include_dirs: vec![cpp_dir(planner, proto)],
            after: cpp_files(planner, proto, |it| it.header),
            sources: cpp_files(planner, proto, |it| it.source),
            library_dirs: Vec::new(),
            uses: runtimes.collect(),
            linker_driver: CompilerKind::Cxx,
        }))
    }

    fn headers<'a>(&self, planner: &Planner<'a>) -> Vec<(PathBuf, &'a Place)> {
        let mut headers = Vec::new();
        for proto in &planner.inputs.settings.protos {
            for path in cpp_files(planner, proto, |it| it.header) {
                headers.push((path, &proto.place));
            }
        }
        headers
    }
}

/// Every C++ header and source that a table generates.
pub fn cpp_outputs(planner: &Planner, proto: &Proto) -> Vec<PathBuf> {
    let mut outputs = cpp_files(planner, proto, |it| it.header);
    outputs.extend(cpp_files(planner, proto, |it| it.source));
    outputs
}

fn refuse_colon_in_roots(planner: &Planner, proto: &Proto) -> Result<()> {
    let mut roots = proto.roots.iter().map(|root| planner.roots.spell(root));
    if let Some(root) = roots.find(|root| root.contains(':')) {
        let message = format!("protoc cannot search `{root}`, because it splits paths at a colon");
        return Err(proto.place.error(message, "rename the directory"));
    }
    Ok(())
}

fn add_cpp_steps(planner: &mut Planner, proto: &Proto, protoc: &Tool) {
    let output_dir = cpp_dir(planner, proto);
    for source in &proto.sources {
        planner.add(Step {
            outputs: MESSAGES.files(planner, proto, source),
            ..protoc_step(planner, proto, protoc, source, &["cpp"], &output_dir)
        });
    }
}

/// A run of protoc on one source, with `--<format>_out` for each of `formats`. The first format
/// names the step. The caller declares the outputs.
fn protoc_step(
    planner: &Planner,
    proto: &Proto,
    protoc: &Tool,
    source: &Path,
    formats: &[&str],
    output_dir: &Path,
) -> Step {
    let roots = &planner.roots;
    let mut builder = planner.command_for(protoc);
    for dir in proto.roots.iter().chain(&protoc.include_dirs) {
        builder.search_dir("-I", dir);
    }
    // protoc finds `google/protobuf/*.proto` in these, until a copy appears below a root.
    if let Some(prefix) = protoc.path.ancestors().nth(2) {
        builder.implicit_search_dirs([prefix.join("include")]);
    }
    builder.implicit_search_dirs(["/usr/include"]);

    // protoc takes what precedes the first colon for options.
    let has_colon = roots.spell(output_dir).contains(':');
    let no_options = if has_colon { ":" } else { "" };
    for format in formats {
        builder.path(&format!("--{format}_out={no_options}"), output_dir);
    }

    let stem = planner.intermediate_path("protoc", &proto.name, source);
    let depfile = with_suffix(&stem, &format!(".{}.d", formats[0]));
    builder.unkeyed(format!("--dependency_out={}", roots.spell(&depfile)));
    builder.discovery(Discovery::Depfile(depfile));
    builder.input(source);
    Step {
        description: format!("{} ({})", roots.spell(source), formats[0]),
        owner: proto.name.to_string(),
        cost: Cost::guess(0.1, 100),
        ..builder.finish()
    }
}

/// The directory of a table's C++ output: its include prefix, below the generated headers.
fn cpp_dir(planner: &Planner, proto: &Proto) -> PathBuf {
    let prefix = Path::new(proto.cpp.as_deref().unwrap_or_default());
    // `join` would leave a trailing slash for an empty prefix.
    let generated = planner.inputs.dirs.generated.components();
    generated.chain(prefix.components()).collect()
}

/// The headers or the sources, as `pick` chooses, among the C++ files that a table generates.
fn cpp_files(
    planner: &Planner,
    proto: &Proto,
    pick: fn(&CppExtensions) -> &'static str,
) -> Vec<PathBuf> {
    let messages = proto.cpp.is_some().then_some(MESSAGES);
    let services = proto.has_cpp_services.then_some(SERVICES);
    let mut files = Vec::new();
    for extensions in messages.iter().chain(&services) {
        for source in &proto.sources {
            files.push(cpp_file(planner, proto, source, pick(extensions)));
        }
    }
    files
}

impl CppExtensions {
    /// The two files for `source`.
    fn files(&self, planner: &Planner, proto: &Proto, source: &Path) -> Vec<PathBuf> {
        let extensions = [self.header, self.source];
        extensions
            .map(|it| cpp_file(planner, proto, source, it))
            .into()
    }
}

fn cpp_file(planner: &Planner, proto: &Proto, source: &Path, extension: &str) -> PathBuf {
    let path = cpp_dir(planner, proto).join(proto.below_root(source));
    path.with_extension(extension)
}

/// The release of protoc, whose versions changed their form: 21 for both 3.21.12 and 21.12.
fn release(protoc: &Tool) -> u64 {
    let (major, minor) = protoc.version.pair();
    u64::from(if major <= 3 { minor } else { major })
}
