//! CUDA sources, and the device link.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::compile::MapsFor;
use super::target::Scope;
use super::words::Words;
use super::{Cost, Discovery, Kind, Planner, Step, Threads, unique, with_suffix};
use crate::detect::{Compiler, Tool, Toolkit};
use crate::manifest::{BuildTarget, Place, Source, SourceKind};
use crate::sys::error::{failure, usage};

const NVCC_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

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
    pub(super) fn compile_cuda(&mut self, scope: &Scope, source: &Source) -> Result<PathBuf> {
        let target = scope.target;
        let (toolkit, nvcc) = self.nvcc(&target.place)?;
        let own = self.own_nvcc_flags(target, source)?;
        self.check_compression(toolkit, &own)?;
        let host = self.inputs.toolchain.cuda_host_compiler(&own)?;
        let archs = self.inputs.toolchain.cuda_archs(&source.archs)?;
        let (object, name) = (
            self.object_path(scope, source),
            self.roots.spell(&source.path),
        );
        let depfile = with_suffix(&object, ".d");
        refuse_unquotable(&source.path, &object)?;

        let mut words = self.nvcc_words(nvcc, &host);
        let given = option_names(&own);
        let has = |options: &[&str]| options.iter().any(|option| given.contains(option));
        // nvcc warns when an option that takes one value is given twice.
        words.args(
            self.profile_flags()
                .into_iter()
                .filter(|flag| !(flag.starts_with("-O") && has(&["-O", "--optimize"]))),
        );
        words.args(
            self.inputs
                .debug
                .then_some("-lineinfo")
                .filter(|_| !has(&["-G", "--device-debug"])),
        );
        let standard = scope.cxx_standard().filter(|_| !has(&["-std", "--std"]));
        words.args(standard.map(|standard| format!("-std={}", standard.replace("gnu", "c"))));
        words
            .args(archs.gencode_flags())
            .args(target.rdc.then_some("-rdc=true"));
        let dirs = self.searched_dirs(scope, &host);
        // nvcc moves wrapped flags to the front, so wrapping only some would change the order of the search.
        let wraps = !dirs.iter().all(|dir| is_plain(&self.roots.spell(dir)));
        for dir in dirs {
            let flag = format!("-I{}", self.roots.spell(&dir));
            words
                .unkeyed(if wraps {
                    for_host_compiler(&flag)
                } else {
                    flag
                })
                .step
                .search
                .push(dir);
        }
        for found in scope.usage.outside() {
            self.host_flags(&mut words, &found.compile_flags);
            words.flags(&found.nvcc_flags);
        }
        let defines: Vec<_> = self
            .defines(scope, source)
            .iter()
            .map(|define| format!("-D{define}"))
            .collect();
        self.host_flags(&mut words, &defines);
        let (from_manifest, from_env) =
            own.split_at(target.flags.nvccflags.len() + source.flags.nvccflags.len());
        self.host_flags(
            words.flags(from_manifest),
            &self.inputs.env.words("CPPFLAGS")?,
        );
        words.flags(from_env).arg("-o").path("", &object).arg("-c");
        let arguments = self.cuda_for_editors(scope, source, toolkit, &host)?;

        let launcher = self.nvcc_launcher(&host);
        if launcher.has("sccache") && is_plain(&name) {
            // sccache makes the source's path absolute and hashes it, so no other checkout would ever hit.
            words.args(["-x", "cu", "/dev/null", "-include"]);
        }
        words.input(&source.path);

        for map in self.prefix_maps(&words.step, &source.path, MapsFor::Nvcc) {
            words.unkeyed(for_host_compiler(&map));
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
            words
                .arg(phase)
                .arg(format!("--orig_src_path_name={identity}"));
        }
        words.args((!launcher.has("sccache")).then_some("--objdir-as-tempdir"));
        words.args(
            (toolkit.version.pair() >= (12, 9)).then(|| format!("--frandom-seed={identity}")),
        );
        words.unkeyed("-MD").unkeyed_path("-MF", &depfile);
        if has(&["-lineinfo", "--generate-line-info", "-G", "--device-debug"]) {
            // Line tables name the directory, and are compressed, so the search of outputs for it would not find it.
            words
                .step
                .key
                .push(self.roots.source.join(name).display().to_string());
        }
        let count = archs.iter().len();
        let weight = if scope.usage.outside().any(|found| found.is_framework()) {
            3
        } else {
            1
        };
        words.step.env.extend(launcher.env);
        let step = Step {
            launcher: launcher.words,
            discovery: Discovery::Depfile(depfile),
            threads: if has(&["--threads", "-t"]) {
                Threads::One
            } else {
                Threads::Flag {
                    name: "--threads",
                    most: count,
                }
            },
            cost: Cost::guess((2 + 2 * count as u64 * weight) as f64, 1500 * weight),
            ..words.step
        };
        self.add_compile_step(scope, source, &host, step, arguments)
    }

    /// Joins the relocatable device code of a target and of its static libraries. `None` if there is none.
    pub(super) fn device_link(&mut self, scope: &Scope) -> Result<Option<PathBuf>> {
        let target = scope.target;
        let (mut inputs, mut gencodes, mut flags) = (Vec::new(), Vec::new(), Vec::new());
        for owner in [target].into_iter().chain(scope.usage.static_libraries()) {
            for source in owner
                .sources
                .iter()
                .filter(|source| source.kind == SourceKind::Cuda)
            {
                let own = self.own_nvcc_flags(owner, source)?;
                if owner.rdc || is_relocatable(&own) {
                    let is_own = owner.name == target.name;
                    inputs.push(if is_own {
                        self.object_path(scope, source)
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
        let (toolkit, nvcc) = self.nvcc(&target.place)?;
        let host = self.inputs.toolchain.cuda_host_compiler(&flags)?;
        let object = self
            .roots
            .build
            .join("objects")
            .join(format!("{}.device.o", target.name));
        let mut words = self.nvcc_words(nvcc, &host);
        words.arg("-dlink").args(unique(gencodes));
        words.args(unique(flags).into_iter().filter(|flag| {
            ["-dlto", "-G"].contains(&flag.as_str()) || flag.ends_with("allow-unsupported-compiler")
        }));
        for dir in &toolkit.library_dirs {
            words.path("-L", dir);
        }
        for input in unique(inputs) {
            words.input(&input);
        }
        words
            .arg("-o")
            .path("", &object)
            .step
            .tools
            .extend(toolkit.device_runtime.clone());
        let (label, owner) = (
            format!("device code of {}", target.name),
            target.name.to_string(),
        );
        let step = Step {
            kind: Kind::Link,
            label,
            owner,
            outputs: vec![object.clone()],
            cost: Cost::guess(0.5, 500),
            ..words.step
        };
        self.add(step);
        Ok(Some(object))
    }

    /// The machine code that the target's own sources are compiled to.
    pub(super) fn gpu_code(&self, target: &BuildTarget) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for source in target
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

    fn nvcc_words(&self, nvcc: &Tool, host: &Compiler) -> Words<'_> {
        let mut words = self.words(nvcc);
        words
            .unkeyed(format!("-ccbin={}", host.tool.path.display()))
            .step
            .tools
            .extend(host.tool.files.iter().cloned());
        words.step.env.extend(
            self.variables(&NVCC_VARIABLES)
                .into_iter()
                .chain(host.tool.env.iter().cloned()),
        );
        self.host_flags(
            &mut words,
            &[
                &host.tool.args[..],
                &host.compile_flags,
                &["-fPIC".to_owned()],
            ]
            .concat(),
        );
        words
    }

    /// Flags meant for the host compiler, given to nvcc.
    fn host_flags(&self, words: &mut Words, flags: &[String]) {
        let mut host = self.words(&Tool::default());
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
            words.keyed_as(
                if is_understood && is_plain(flag) {
                    flag.clone()
                } else {
                    for_host_compiler(flag)
                },
                key,
            );
        }
        words.step.search.extend(host.step.search);
        words.step.tools.extend(host.step.tools);
    }

    pub(super) fn own_nvcc_flags(
        &self,
        target: &BuildTarget,
        source: &Source,
    ) -> Result<Vec<String>> {
        let env = self.inputs.env;
        Ok([
            &target.flags.nvccflags[..],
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
