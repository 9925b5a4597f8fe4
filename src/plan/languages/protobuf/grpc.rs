//! gRPC's clients and servers, which a plug-in of protoc generates beside the messages.
//!
//! A plug-in writes its files for every source, whether or not that declares a service.

use std::path::Path;

use anyhow::Result;

use super::python::{Modules, pb2_module};
use super::{SERVICES, cpp_dir, protoc_step, runtime};
use crate::detect::{Program, Tool};
use crate::manifest::Proto;
use crate::plan::{Planner, Step};

pub fn add_cpp_steps(planner: &mut Planner, proto: &Proto, protoc: &Tool) -> Result<()> {
    let tool = planner.program(Program::GrpcCppPlugin, &proto.place)?;
    let plugin = Plugin {
        tool: &tool,
        protoc,
        name: "grpc-cpp",
    };
    let output_dir = cpp_dir(planner, proto);
    for source in &proto.sources {
        planner.add(Step {
            outputs: SERVICES.files(planner, proto, source),
            ..plugin.step(planner, proto, source, &output_dir)
        });
    }
    Ok(())
}

/// Adds the steps for the `_pb2_grpc` modules, and ships those in the dotted `package`.
pub fn add_python_steps(
    planner: &mut Planner,
    proto: &Proto,
    protoc: &Tool,
    package: &str,
) -> Result<()> {
    let tool = planner.program(Program::GrpcPythonPlugin, &proto.place)?;
    runtime::check_grpcio(planner, proto, &tool)?;
    refuse_dot_in_names(proto)?;
    let plugin = Plugin {
        tool: &tool,
        protoc,
        name: "grpc-python",
    };
    let modules = Modules::of(planner, proto, package);
    for source in &proto.sources {
        let step = if tool.is_grpcio_tools() {
            protoc_step(
                planner,
                proto,
                &tool,
                source,
                &["grpc_python"],
                &modules.dir,
            )
        } else {
            plugin.step(planner, proto, source, &modules.dir)
        };
        let file = format!("{}_grpc.py", pb2_module(proto, source).replace('.', "/"));
        modules.add(planner, step, [file]);
    }
    Ok(())
}

/// Releases of the plug-in disagree on whether a dot in a file's path starts a directory, and none
/// tells its version.
fn refuse_dot_in_names(proto: &Proto) -> Result<()> {
    let mut names = proto.sources.iter().map(|it| proto.below_root(it));
    match names.find(|name| name.with_extension("").to_string_lossy().contains('.')) {
        Some(name) => Err(proto.place.error(
            format!(
                "gRPC's Python module for `{}` has no certain name, because of the dot in that path",
                name.display()
            ),
            "write `_` for the dot; if the file has no service, move it to a table without `grpc`",
        )),
        None => Ok(()),
    }
}

/// A plug-in, and the protoc that runs it.
struct Plugin<'p> {
    tool: &'p Tool,
    protoc: &'p Tool,
    /// What protoc's options call it. No generator that is built in has this name.
    name: &'static str,
}

impl Plugin<'_> {
    fn step(&self, planner: &Planner, proto: &Proto, source: &Path, output_dir: &Path) -> Step {
        let name = self.name;
        let step = protoc_step(planner, proto, self.protoc, source, &[name], output_dir);
        let mut builder = planner.extend_command(step);
        // Like any tool, the plug-in is keyed by its content and not by its path.
        let path = self.tool.path.display();
        builder.unkeyed(format!("--plugin=protoc-gen-{name}={path}"));
        builder.tool_files(&self.tool.files);
        builder.finish()
    }
}
