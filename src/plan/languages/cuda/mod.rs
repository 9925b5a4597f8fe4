//! CUDA sources, and the device link.

mod editor;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::c::PreprocessorScanner;
use super::{Language, LinkInputs, Produces};
use crate::detect::{Compiler, CompilerKind, Tool, Toolkit};
use crate::manifest::{BuildTarget, Place, Source, SourceKind};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;
use crate::plan::compile::MapsFor;
use crate::plan::{Cost, Discovery, Kind, Planner, Step, Threads, unique, with_suffix};
use crate::sys::error::{failure, usage};

const NVCC_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

pub struct Cuda;

impl Language for Cuda {
    fn produces(&self) -> Produces {
        Produces::Object
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &Source,
    ) -> Result<PathBuf> {
        planner.compile_cuda(context, source)
    }

    fn linker_driver(&self) -> CompilerKind {
        CompilerKind::Cxx
    }

    fn implied_uses(&self) -> &'static [&'static str] {
        &["cudart"]
    }

    fn link_inputs(
        &self,
        planner: &mut Planner,
        context: &BuildTargetContext,
    ) -> Result<LinkInputs> {
        let Some(object) = planner.device_link(context)? else {
            return Ok(LinkInputs::default());
        };
        let toolkit = planner.inputs.toolchain.toolkit();
        let device_runtime = toolkit.and_then(|toolkit| toolkit.device_runtime.clone());
        Ok(LinkInputs {
            objects: vec![object],
            archives: device_runtime.into_iter().collect(),
        })
    }

    fn gpu_code(&self, planner: &Planner, build_target: &BuildTarget) -> Result<Vec<String>> {
        planner.cuda_machine_code(build_target)
    }
}

/// nvcc splits values at commas and pastes them into shell commands. These would not come through as they are.
fn is_plain(text: &str) -> bool {
    !text.contains([',', '"', '\'', '\\', '$', '`', '\n'])
}

/// One word for the host compiler, escaped first for the shell that nvcc starts and then for nvcc's own parser.
pub fn for_host_compiler(word: &str) -> String {
    let mut escaped = String::from("-Xcompiler=");
    for character in word.chars() {
        match character {
            ',' => escaped.push('\\'),
            '"' | '\\' => escaped.push_str(r"\\\"),
            _ if !character.is_ascii()
                || character.is_alphanumeric()
                || "-_=+/.:@%".contains(character) => {}
            _ => escaped.push_str(r"\\"),
        }
        escaped.push(character);
    }
    escaped
}

impl<'a> Planner<'a> {
    fn compile_cuda(&mut self, context: &BuildTargetContext, source: &Source) -> Result<PathBuf> {
        let build_target = context.build_target;
        let (toolkit, nvcc) = self.nvcc(&build_target.place)?;
        let own = self.own_nvcc_flags(build_target, source)?;
        self.check_compression(toolkit, &own)?;
        let host = self.inputs.toolchain.cuda_host_compiler(&own)?;
        let archs = self.inputs.toolchain.cuda_archs(&source.archs)?;
        let (object, name) = (
            self.object_path(context, source),
            self.roots.spell(&source.path),
        );
        let depfile = with_suffix(&object, ".d");
        refuse_unquotable(&source.path, &object)?;

        let mut builder = self.nvcc_command(nvcc, &host);
        let given = option_names(&own);
        let has = |options: &[&str]| options.iter().any(|option| given.contains(option));
        // nvcc warns when an option that takes one value is given twice.
        builder.args(
            self.profile_flags()
                .into_iter()
                .filter(|flag| !(flag.starts_with("-O") && has(&["-O", "--optimize"]))),
        );
        builder.args(
            self.inputs
                .debug
                .then_some("-lineinfo")
                .filter(|_| !has(&["-G", "--device-debug"])),
        );
        let standard = context.cxx_standard().filter(|_| !has(&["-std", "--std"]));
        builder.args(standard.map(|standard| format!("-std={}", standard.replace("gnu", "c"))));
        builder
            .args(archs.gencode_flags())
            .args(build_target.rdc.then_some("-rdc=true"));
        let dirs = self.searched_dirs(context, &host);
        // nvcc moves wrapped flags to the front, so wrapping only some would change the order of the search.
        let wraps = !dirs.iter().all(|dir| is_plain(&self.roots.spell(dir)));
        for dir in dirs {
            let flag = format!("-I{}", self.roots.spell(&dir));
            builder
                .unkeyed(if wraps {
                    for_host_compiler(&flag)
                } else {
                    flag
                })
                .step
                .search
                .push(dir);
        }
        for found in context.usage.outside() {
            self.host_flags(&mut builder, &found.compile_flags);
            builder.flags(&found.nvcc_flags);
        }
        let defines: Vec<_> = self
            .defines(context, source)
            .iter()
            .map(|define| format!("-D{define}"))
            .collect();
        self.host_flags(&mut builder, &defines);
        let (from_manifest, from_env) =
            own.split_at(build_target.flags.nvccflags.len() + source.flags.nvccflags.len());
        self.host_flags(
            builder.flags(from_manifest),
            &self.inputs.env.words("CPPFLAGS")?,
        );
        builder
            .flags(from_env)
            .arg("-o")
            .path("", &object)
            .arg("-c");
        let arguments = self.cuda_for_editors(context, source, toolkit, &host)?;

        let launcher = self.nvcc_launcher(&host);
        if launcher.has("sccache") && is_plain(&name) {
            // sccache makes the source's path absolute and hashes it, so no other checkout would ever hit.
            builder.args(["-x", "cu", "/dev/null", "-include"]);
        }
        builder.input(&source.path);

        for map in self.prefix_maps(&builder.step, &source.path, MapsFor::Nvcc) {
            builder.unkeyed(for_host_compiler(&map));
        }
        // Symbols of anonymous namespaces hold a hash of this name, by default the absolute path. Temporary names
        // and random numbers get into the object too.
        let identity: String = self
            .roots
            .portable(&source.path)
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect();
        for phase in ["-Xcudafe", "-Xcicc"]
            .into_iter()
            .filter(|_| !self.inputs.debug)
        {
            builder
                .arg(phase)
                .arg(format!("--orig_src_path_name={identity}"));
        }
        builder.args((!launcher.has("sccache")).then_some("--objdir-as-tempdir"));
        builder.args(
            (toolkit.version.pair() >= (12, 9)).then(|| format!("--frandom-seed={identity}")),
        );
        builder.unkeyed("-MD").unkeyed_path("-MF", &depfile);
        if has(&["-lineinfo", "--generate-line-info", "-G", "--device-debug"]) {
            // Line tables name the directory, and are compressed, so the search of outputs for it would not find it.
            builder
                .step
                .key
                .push(self.roots.source.join(name).display().to_string());
        }
        let count = archs.iter().len();
        let weight = if context.usage.outside().any(|found| found.is_framework()) {
            3
        } else {
            1
        };
        builder.step.env.extend(launcher.env);
        let step = Step {
            launcher: launcher.words,
            discovery: Discovery::Depfile(depfile),
            scanner: Some(&PreprocessorScanner),
            threads: if has(&["--threads", "-t"]) {
                Threads::One
            } else {
                Threads::Flag {
                    name: "--threads",
                    most: count,
                }
            },
            cost: Cost::guess((2 + 2 * count as u64 * weight) as f64, 1500 * weight),
            ..builder.step
        };
        self.add_compile_step(context, source, &host, step, arguments)
    }

    /// Joins the relocatable device code of a target and of its static libraries. `None` if there is none.
    fn device_link(&mut self, context: &BuildTargetContext) -> Result<Option<PathBuf>> {
        let build_target = context.build_target;
        let (mut inputs, mut gencodes, mut flags) = (Vec::new(), Vec::new(), Vec::new());
        for owner in [build_target]
            .into_iter()
            .chain(context.usage.static_libraries())
        {
            for source in owner
                .sources
                .iter()
                .filter(|source| source.kind == SourceKind::Cuda)
            {
                let own = self.own_nvcc_flags(owner, source)?;
                if owner.rdc || is_relocatable(&own) {
                    let is_own = owner.name == build_target.name;
                    inputs.push(if is_own {
                        self.object_path(context, source)
                    } else {
                        self.binary_path(owner)
                    });
                    gencodes.extend(
                        self.inputs
                            .toolchain
                            .cuda_archs(&source.archs)?
                            .gencode_flags(),
                    );
                    flags.extend(own);
                }
            }
        }
        if inputs.is_empty() {
            return Ok(None);
        }
        let (toolkit, nvcc) = self.nvcc(&build_target.place)?;
        let host = self.inputs.toolchain.cuda_host_compiler(&flags)?;
        let object = self
            .roots
            .build
            .join("objects")
            .join(format!("{}.device.o", build_target.name));
        let mut builder = self.nvcc_command(nvcc, &host);
        builder.arg("-dlink").args(unique(gencodes));
        builder.args(unique(flags).into_iter().filter(|flag| {
            ["-dlto", "-G"].contains(&flag.as_str()) || flag.ends_with("allow-unsupported-compiler")
        }));
        for dir in &toolkit.library_dirs {
            builder.path("-L", dir);
        }
        for input in unique(inputs) {
            builder.input(&input);
        }
        builder
            .arg("-o")
            .path("", &object)
            .step
            .tools
            .extend(toolkit.device_runtime.clone());
        let (description, owner) = (
            format!("device code of {}", build_target.name),
            build_target.name.to_string(),
        );
        let step = Step {
            kind: Kind::Link,
            description,
            owner,
            outputs: vec![object.clone()],
            cost: Cost::guess(0.5, 500),
            ..builder.step
        };
        self.add(step);
        Ok(Some(object))
    }

    /// The machine code that the target's own sources are compiled to.
    fn cuda_machine_code(&self, build_target: &BuildTarget) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for source in build_target
            .sources
            .iter()
            .filter(|source| source.kind == SourceKind::Cuda)
        {
            let archs = self.inputs.toolchain.cuda_archs(&source.archs)?;
            names.extend(
                archs
                    .iter()
                    .filter(|(_, code)| code.machine)
                    .map(|(arch, _)| format!("sm_{}", arch.nvcc_name())),
            );
        }
        Ok(unique(names))
    }

    fn nvcc(&self, place: &Place) -> Result<(&'a Toolkit, &'a Tool)> {
        let toolkit = self.inputs.toolchain.toolkit();
        let missing = || {
            place.needed(failure(
                "the CUDA toolkit has no nvcc",
                "choose another with --cuda=PATH, or add --fetch",
            ))
        };
        toolkit
            .and_then(|toolkit| Some((toolkit, toolkit.nvcc.as_ref()?)))
            .ok_or_else(missing)
    }

    fn nvcc_command(&self, nvcc: &Tool, host: &Compiler) -> CommandBuilder<'_> {
        let mut builder = self.command_for(nvcc);
        builder
            .unkeyed(format!("-ccbin={}", host.tool.path.display()))
            .step
            .tools
            .extend(host.tool.files.iter().cloned());
        builder.step.env.extend(
            self.variables(&NVCC_VARIABLES)
                .into_iter()
                .chain(host.tool.env.iter().cloned()),
        );
        self.host_flags(
            &mut builder,
            &[
                &host.tool.args[..],
                &host.compile_flags,
                &["-fPIC".to_owned()],
            ]
            .concat(),
        );
        builder
    }

    /// Flags meant for the host compiler, given to nvcc.
    fn host_flags(&self, builder: &mut CommandBuilder, flags: &[String]) {
        let mut host = self.command_for(&Tool::default());
        host.flags(flags);
        for (flag, key) in host
            .step
            .command
            .iter()
            .skip(1)
            .zip(host.step.key.into_iter().skip(2))
        {
            let is_understood = flag.len() > 2
                && ["-D", "-U", "-I"]
                    .iter()
                    .any(|option| flag.starts_with(option));
            builder.keyed_as(
                if is_understood && is_plain(flag) {
                    flag.clone()
                } else {
                    for_host_compiler(flag)
                },
                key,
            );
        }
        builder.step.search.extend(host.step.search);
        builder.step.tools.extend(host.step.tools);
    }

    fn own_nvcc_flags(&self, build_target: &BuildTarget, source: &Source) -> Result<Vec<String>> {
        let env = self.inputs.env;
        Ok([
            &build_target.flags.nvccflags[..],
            &source.flags.nvccflags,
            &env.words("CUDAFLAGS")?,
            &env.words("TORCH_NVCC_FLAGS")?,
        ]
        .concat())
    }

    fn check_compression(&mut self, toolkit: &Toolkit, flags: &[String]) -> Result<()> {
        let Some(flag) = flags
            .iter()
            .find(|flag| flag.trim_start_matches('-').starts_with("compress-mode"))
        else {
            return Ok(());
        };
        if toolkit.version.pair() < (12, 8) {
            let hint = "put it under `if.\"cuda and deps.cuda.version is version('>=12.8')\"`, or use `-Xfatbin -compress-all`";
            return Err(usage(
                format!(
                    "{flag} needs nvcc 12.8 or later, and this is {}",
                    toolkit.version
                ),
                hint,
            ));
        }
        if toolkit.version.major() == 12 && !flag.ends_with("none") && !flag.ends_with("speed") {
            self.warn(format!(
                "{flag} makes the wheel need a driver for CUDA 12.4 (550) or later"
            ));
        }
        Ok(())
    }
}

/// The options that nvcc itself is given, without their values. What follows `-Xptxas` and its like is another tool's.
fn option_names(flags: &[String]) -> Vec<&str> {
    let passes_on =
        |flag: &str| !flag.contains('=') && (flag.starts_with("-X") || flag.ends_with("-options"));
    let own = flags
        .iter()
        .enumerate()
        .filter(|(index, _)| *index == 0 || !passes_on(&flags[index - 1]));
    own.filter_map(|(_, flag)| flag.split('=').next())
        .map(|name| name.trim_end_matches(|c: char| c.is_ascii_digit()))
        .collect()
}

fn is_relocatable(flags: &[String]) -> bool {
    let line = format!(" {} ", flags.join(" ").replace('=', " "));
    [
        " -rdc true ",
        " --relocatable-device-code true ",
        " -dc ",
        " --device-c ",
    ]
    .iter()
    .any(|spelling| line.contains(spelling))
}

/// nvcc puts the full paths of its source and object in shell commands, and does not escape these.
fn refuse_unquotable(source: &Path, object: &Path) -> Result<()> {
    let Some(path) = [source, object]
        .into_iter()
        .find(|path| path.to_string_lossy().contains(['"', '`', '$', '\\']))
    else {
        return Ok(());
    };
    let message = format!(
        "nvcc cannot work with {}: it hands paths to a shell",
        path.display()
    );
    Err(usage(message, "use a path without any of \" ` $ \\"))
}
