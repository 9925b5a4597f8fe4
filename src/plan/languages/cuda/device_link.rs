//! `nvcc -dlink`, which joins a binary's relocatable device code into one more object.

use std::path::PathBuf;

use anyhow::Result;

use super::cuda_sources;
use super::flags::UserFlags;
use super::nvcc::Nvcc;
use crate::plan::build_target::BuildTargetContext;
use crate::plan::languages::LinkInputs;
use crate::plan::{Cost, Kind, Planner, Step, unique};

/// Adds the device link if the binary needs one, and returns what that adds to the final link.
pub fn add_step(planner: &mut Planner, context: &BuildTargetContext) -> Result<LinkInputs> {
    let code = RelocatableCode::of(planner, context)?;
    if code.files.is_empty() {
        return Ok(LinkInputs::default());
    }
    let name = &context.build_target.name;
    let nvcc = Nvcc::needed_by(planner, &context.build_target.place)?;
    let host = planner.inputs.toolchain.cuda_host_compiler(&code.flags)?;
    let object = planner.roots.build.join(format!("objects/{name}.device.o"));
    let device_runtime = &nvcc.toolkit.device_runtime;

    let mut builder = nvcc.command(planner, &host);
    builder.arg("-dlink").args(unique(code.gencode_flags));
    for flag in unique(code.flags) {
        if affects_device_link(&flag) {
            builder.arg(flag);
        }
    }
    for dir in &nvcc.toolkit.library_dirs {
        builder.path("-L", dir);
    }
    builder.inputs(&unique(code.files));
    builder.path_option("-o", &object);
    // nvcc links the device runtime without being told to.
    builder.tool_files(device_runtime);

    let step = Step {
        kind: Kind::Link,
        description: format!("device code of {name}"),
        owner: name.to_string(),
        outputs: vec![object.clone()],
        cost: Cost::guess(0.5, 500),
        ..builder.finish()
    };
    planner.add(step);
    Ok(LinkInputs {
        objects: vec![object],
        archives: device_runtime.iter().cloned().collect(),
    })
}

/// The relocatable device code of a build target and of its static libraries.
#[derive(Default)]
struct RelocatableCode {
    /// The objects and archives that hold the code.
    files: Vec<PathBuf>,
    /// The `-gencode` flags that any of the code was compiled with.
    gencode_flags: Vec<String>,
    /// The user's flags that any of the code was compiled with.
    flags: Vec<String>,
}

impl RelocatableCode {
    fn of(planner: &Planner, context: &BuildTargetContext) -> Result<Self> {
        let mut code = Self::default();
        for owner in context.linked_in() {
            for source in cuda_sources(owner) {
                let flags = UserFlags::of(owner, source, planner.inputs.env)?;
                if !owner.rdc && !flags.ask_for_relocatable_code() {
                    continue;
                }
                let file = if owner.name == context.build_target.name {
                    planner.object_path(context, source)
                } else {
                    planner.binary_path(owner)
                };
                let archs = planner.inputs.toolchain.cuda_archs(&source.archs)?;
                code.files.push(file);
                code.gencode_flags.extend(archs.gencode_flags());
                code.flags.extend_from_slice(flags.all());
            }
        }
        Ok(code)
    }
}

/// Whether a flag that the code was compiled with has to be given to the device link too.
fn affects_device_link(flag: &str) -> bool {
    flag == "-dlto" || flag == "-G" || flag.ends_with("allow-unsupported-compiler")
}
