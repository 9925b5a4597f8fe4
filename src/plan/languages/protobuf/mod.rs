//! `[[tool.xbuild.proto]]`: protocol buffers, for C++ and for Python.
//!
//! Each `.proto` file gets one run of protoc for each language. The C++ output, planned here, is
//! compiled by the build targets that use the table. `python` plans the modules that ship in the
//! wheel, `imports` moves those into their package, and `runtime` checks that the project requires
//! a `protobuf` package that can load them.

mod imports;
mod python;
mod runtime;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Exports, Generator};
use crate::detect::{CompilerKind, Program, Tool};
use crate::manifest::{Located, Place, Proto};
use crate::plan::{Cost, Discovery, Planner, Step, with_suffix};

const CPP_HEADER: &str = "pb.h";
const CPP_SOURCE: &str = "pb.cc";

pub struct Protobuf;

impl Generator for Protobuf {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        for proto in &planner.inputs.settings.protos {
            let protoc = planner.program(Program::Protoc, &proto.place)?;
            refuse_colon_in_root(planner, proto)?;
            if proto.cpp.is_some() {
                add_cpp_steps(planner, proto, &protoc);
            }
            if let Some(package) = &proto.python {
                python::add_steps(planner, proto, &protoc, package)?;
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
        let runtime = Located {
            value: "protobuf".to_owned(),
            place: proto.place.clone(),
        };
        Ok(Some(Exports {
            name: proto.name.to_string(),
            // Generated code includes its siblings without the table's include prefix.
            include_dirs: vec![cpp_dir(planner, proto)],
            after: cpp_files(planner, proto, CPP_HEADER),
            sources: cpp_files(planner, proto, CPP_SOURCE),
            library_dirs: Vec::new(),
            uses: vec![runtime],
            linker_driver: CompilerKind::Cxx,
        }))
    }

    fn headers<'a>(&self, planner: &Planner<'a>) -> Vec<(PathBuf, &'a Place)> {
        let mut headers = Vec::new();
        for proto in &planner.inputs.settings.protos {
            for path in cpp_files(planner, proto, CPP_HEADER) {
                headers.push((path, &proto.place));
            }
        }
        headers
    }
}

/// Every C++ header and source that a table generates.
pub fn cpp_outputs(planner: &Planner, proto: &Proto) -> Vec<PathBuf> {
    let mut outputs = cpp_files(planner, proto, CPP_HEADER);
    outputs.extend(cpp_files(planner, proto, CPP_SOURCE));
    outputs
}

fn refuse_colon_in_root(planner: &Planner, proto: &Proto) -> Result<()> {
    let root = planner.roots.spell(&proto.root);
    if root.contains(':') {
        let message = format!("protoc cannot search `{root}`, because it splits paths at a colon");
        return Err(proto.place.error(message, "rename the directory"));
    }
    Ok(())
}

fn add_cpp_steps(planner: &mut Planner, proto: &Proto, protoc: &Tool) {
    let output_dir = cpp_dir(planner, proto);
    for source in &proto.sources {
        planner.add(Step {
            outputs: vec![
                cpp_file(planner, proto, source, CPP_HEADER),
                cpp_file(planner, proto, source, CPP_SOURCE),
            ],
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
    builder.search_dir("-I", &proto.root);
    for dir in &protoc.include_dirs {
        builder.search_dir("-I", dir);
    }
    // protoc finds `google/protobuf/*.proto` in these, until a copy appears below `root`.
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

/// The C++ files with `extension` that a table generates, one for each source.
fn cpp_files(planner: &Planner, proto: &Proto, extension: &str) -> Vec<PathBuf> {
    if proto.cpp.is_none() {
        return Vec::new();
    }
    let sources = proto.sources.iter();
    sources
        .map(|source| cpp_file(planner, proto, source, extension))
        .collect()
}

fn cpp_file(planner: &Planner, proto: &Proto, source: &Path, extension: &str) -> PathBuf {
    let path = cpp_dir(planner, proto).join(below_root(proto, source));
    path.with_extension(extension)
}

/// The path by which protoc knows `source`.
fn below_root<'s>(proto: &Proto, source: &'s Path) -> &'s Path {
    source.strip_prefix(&proto.root).unwrap_or(source)
}

/// The release of protoc, whose versions changed their form: 21 for both 3.21.12 and 21.12.
fn release(protoc: &Tool) -> u64 {
    let (major, minor) = protoc.version.pair();
    u64::from(if major <= 3 { minor } else { major })
}
