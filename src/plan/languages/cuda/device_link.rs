//! `nvcc -dlink`, which joins a binary's relocatable device code into one more object.

use std::path::PathBuf;

use anyhow::Result;

use super::cuda_sources;
use super::flags::UserFlags;
use super::gencode::Gencode;
use super::nvcc::Nvcc;
use crate::detect::Toolkit;
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;
use crate::plan::languages::LinkInputs;
use crate::plan::{Cost, Kind, Planner, Step, unique};
use crate::sys::glob::Glob;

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

    let nvvm = if code.is_lto {
        code.refuse_ptx_alone(context)?;
        NvvmLink::add_if_needed(planner, nvcc.toolkit)?
    } else {
        None
    };

    let mut builder = nvcc.command(planner, &host);
    builder.arg("-dlink");
    builder.args(unique(code.gencodes.iter().map(Gencode::flag)));
    if code.is_lto {
        add_lto_flags(&mut builder, nvvm.as_ref());
    }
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

/// Adds the flags for link-time optimisation.
fn add_lto_flags(builder: &mut CommandBuilder, nvvm: Option<&NvvmLink>) {
    let Some(nvvm) = nvvm else {
        builder.arg("-dlto");
        return;
    };
    // Given `-dlto` itself, nvcc would override this path.
    builder.arg("-Xnvlink=-dlto");
    builder.path("-Xnvlink=-nvvmpath=", &nvvm.dir);
    builder.tool_files([&nvvm.library]);
}

/// A directory that has libnvvm where nvlink looks for it, at `lib64/libnvvm.so`.
struct NvvmLink {
    dir: PathBuf,
    library: PathBuf,
}

impl NvvmLink {
    /// Has `configure` make the directory if the toolkit needs one. NVIDIA's wheels do, since they
    /// hold only `lib/libnvvm.so.<N>`.
    fn add_if_needed(planner: &mut Planner, toolkit: &Toolkit) -> Result<Option<Self>> {
        const EXPECTED: &str = "lib64/libnvvm.so";
        if planner.is_file(&toolkit.root.join("nvvm").join(EXPECTED)) {
            return Ok(None);
        }
        let files = planner.inputs.files;
        let found = files.glob(&toolkit.root.join("lib"), &Glob::new("libnvvm.so*")?)?;
        let Some(library) = found.into_iter().min() else {
            return Ok(None);
        };
        let dir = planner.roots.build.join("nvvm");
        planner
            .plan
            .symlinks
            .push((dir.join(EXPECTED), library.clone()));
        Ok(Some(Self { dir, library }))
    }
}

/// The relocatable device code of a build target and of its static libraries.
#[derive(Default)]
struct RelocatableCode {
    /// The objects and archives that hold the code.
    files: Vec<PathBuf>,
    /// What any of the code was compiled for.
    gencodes: Vec<Gencode>,
    /// Some of the code is left for the link to optimise.
    is_lto: bool,
    /// The user's flags that any of the code was compiled with.
    flags: Vec<String>,
}

impl RelocatableCode {
    fn of(planner: &Planner, context: &BuildTargetContext) -> Result<Self> {
        let mut code = Self::default();
        for owner in context.linked_in() {
            for source in cuda_sources(owner) {
                let flags = UserFlags::of(owner, source, planner.inputs.env)?;
                let gencodes = Gencode::for_source(planner, owner, source, &flags)?;
                let is_lto = flags.lto || gencodes.iter().any(|it| it.lto);
                if !owner.rdc && !is_lto && !flags.ask_for_relocatable_code() {
                    continue;
                }
                let file = if owner.name == context.build_target.name {
                    planner.object_path(context, source)
                } else {
                    planner.binary_path(owner)
                };
                code.files.push(file);
                code.gencodes.extend(gencodes);
                code.is_lto |= is_lto;
                code.flags.extend_from_slice(flags.all());
            }
        }
        Ok(code)
    }

    /// Link-time optimisation gives machine code alone.
    fn refuse_ptx_alone(&self, context: &BuildTargetContext) -> Result<()> {
        if self.gencodes.iter().all(|it| !it.machine.is_empty()) {
            return Ok(());
        }
        Err(context.build_target.place.error(
            "-dlto cannot build an architecture that is asked for as PTX alone",
            "ask for its machine code, or remove -dlto from `nvccflags`",
        ))
    }
}

/// Whether a flag that the code was compiled with has to be given to the device link too.
fn affects_device_link(flag: &str) -> bool {
    flag == "-G" || flag.ends_with("allow-unsupported-compiler")
}
