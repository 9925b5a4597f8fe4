//! The phases of nvcc's own programs, each of which reads one file and is cached under its content.
//!
//! `cicc` needs the **module id** that `cudafe++` chooses, which is part of the names in anonymous
//! namespaces. Rather than wait for it, `cicc` is told to choose one itself, as under `nvcc -ptx`.
//! The two nearly always agree. Where they do not, `cicc` runs again as nvcc would run it.

use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::Compile;
use super::dry_run::{Phase, Role};
use crate::phases::store::PhaseResult;
use crate::phases::tasks::{Done, Work};
use crate::sys::digest::Digest;

pub const MODULE_ID: &str = "--module_id_file_name";
/// The C file with the host's side of each kernel.
pub const STUB: &str = "--stub_file_name";
/// The host's half of the source, when `cudafe++` is given it.
pub const GENERATED_C: &str = "--gen_c_file_name";
/// The options by which `cicc` is told where to write.
const CICC_OUTPUTS: [&str; 5] = ["-o", "-olto", STUB, GENERATED_C, "--gen_device_file_name"];

/// Stands for a file's own path in what is stored of it. No text that nvcc generates has this byte.
const OWN_PATH: &str = "\"\0\"";

/// A phase, with the temporary files that it reads and writes.
pub struct CachedPhase<'a> {
    compile: &'a Compile<'a>,
    phase: Phase,
    pub input: String,
    pub outputs: Vec<String>,
}

impl<'a> CachedPhase<'a> {
    fn new(compile: &'a Compile<'a>, phase: &Phase, input: &str, outputs: &[&str]) -> Self {
        for path in outputs {
            compile.temporaries.add(path);
        }
        Self {
            compile,
            phase: phase.clone(),
            input: input.to_owned(),
            outputs: outputs.iter().map(|it| (*it).to_owned()).collect(),
        }
    }

    pub fn front_end(compile: &'a Compile<'a>, phase: &Phase) -> Result<Self> {
        let input = compile.dry_run.input_of(phase, Role::Preprocess)?;
        let outputs = [phase.required(GENERATED_C)?, phase.required(MODULE_ID)?];
        Ok(Self::new(compile, phase, input, &outputs))
    }

    pub fn ptxas(compile: &'a Compile<'a>, phase: &Phase) -> Result<Self> {
        let input = compile.dry_run.input_of(phase, Role::Cicc)?;
        // Without an output, ptxas only checks PTX that is to be shipped as it is.
        Ok(Self::new(
            compile,
            phase,
            input,
            phase.value("-o").as_slice(),
        ))
    }

    /// The key holds no temporary file's path, which changes with the list of architectures.
    fn key(&self, input: &[u8]) -> Result<Digest> {
        let mut words = Vec::new();
        for (index, word) in self.phase.argv.iter().enumerate().skip(1) {
            // These are written into an output as they are.
            let is_quoted = match self.phase.argv[index - 1].as_str() {
                STUB => !word.is_ascii() || !self.outputs.contains(word),
                option => option == "--include_file_name",
            };
            words.push((is_quoted || !self.compile.temporaries.has(word)).then_some(word));
        }
        // The front ends make the paths of sources absolute.
        let cwd = self.compile.context.cwd;
        let cwd = (self.phase.program() != "ptxas").then_some((cwd, fs_err::canonicalize(cwd)?));
        let input = Digest::of(input);
        Ok(self.compile.key(&(self.phase.program(), words, cwd, input)))
    }

    pub fn restore_or_run(&self) -> Result<Done> {
        let Some(key) = self.key_if_cacheable()? else {
            return self.compile.run(&self.phase).map(Done::ran);
        };
        match PhaseResult::load(self.compile.context.cache, key) {
            Some(result) => self.restore(result),
            None => self.run_and_store(&self.phase, key),
        }
    }

    fn key_if_cacheable(&self) -> Result<Option<Digest>> {
        let input = self.compile.read(&self.input)?;
        // ptxas puts the time and size of each file that the PTX names in its line tables.
        let records_file_times =
            self.phase.program() == "ptxas" && memchr::memmem::find(&input, b"\t.file\t").is_some();
        (!records_file_times).then(|| self.key(&input)).transpose()
    }

    fn restore(&self, result: PhaseResult) -> Result<Done> {
        for (path, content) in self.outputs.iter().zip(result.files) {
            let content = self.respell(path, content, OWN_PATH, &format!("\"{path}\""));
            self.compile.write(path, &content)?;
        }
        let (output, work) = (result.output, Work::Restored);
        Ok(Done { output, work })
    }

    fn run_and_store(&self, phase: &Phase, key: Digest) -> Result<Done> {
        let output = self.compile.run(phase)?;
        // A warning of ptxas names its input, which is not in the key.
        let names_input = memchr::memmem::find(&output.stderr, self.input.as_bytes()).is_some();
        if output.status.success() && !names_input {
            let mut files = Vec::new();
            for path in &self.outputs {
                let content = self.compile.read(path)?;
                files.push(self.respell(path, content, &format!("\"{path}\""), OWN_PATH));
            }
            let output = output.clone();
            PhaseResult { output, files }.store(self.compile.context.cache, &[key]);
        }
        Ok(Done::ran(output))
    }

    /// Replaces `old` in the content of a stub, which names its own path in a line marker.
    fn respell(&self, path: &str, content: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
        if self.phase.value(STUB) != Some(path) {
            return content;
        }
        let mut respelled = Vec::new();
        let mut done = 0;
        for start in memchr::memmem::find_iter(&content, old) {
            respelled.extend([&content[done..start], new.as_bytes()].concat());
            done = start + old.len();
        }
        respelled.extend(&content[done..]);
        respelled
    }
}

/// `cicc` for one architecture.
pub struct Cicc<'a> {
    /// It is given a module id file of its own, which is its last output.
    pub cached: CachedPhase<'a>,
    /// The id that `cudafe++` has chosen, once it has.
    module_id: &'a OnceLock<Vec<u8>>,
    /// What the first run gave.
    first: OnceLock<Done>,
}

impl<'a> Cicc<'a> {
    pub fn new(
        compile: &'a Compile<'a>,
        phase: &Phase,
        module_id: &'a OnceLock<Vec<u8>>,
    ) -> Result<Self> {
        let input = compile.dry_run.input_of(phase, Role::Preprocess)?;
        let own_id = format!("{input}.module_id");
        let phase = phase.replacing(phase.required(MODULE_ID)?, &own_id);
        let mut outputs: Vec<_> = CICC_OUTPUTS.iter().flat_map(|it| phase.value(it)).collect();
        outputs.push(&own_id);
        Ok(Self {
            cached: CachedPhase::new(compile, &phase, input, &outputs),
            module_id,
            first: OnceLock::new(),
        })
    }

    /// Whether it is worth starting before `cudafe++` has ended. Without a seed, the id of a source
    /// that defines no external symbol is random, and all the work would be lost.
    pub fn may_guess_module_id(&self) -> bool {
        self.cached.phase.has("--frandom-seed")
    }

    /// Makes the outputs, with the true module id if that is known yet. What this prints and how it
    /// ends is kept for [`Self::confirm`].
    pub fn start(&self) -> Result<Done> {
        let done = self.restore_or_run(self.module_id.get())?;
        let work = self.first.get_or_init(|| done).work;
        let output = Default::default();
        Ok(Done { output, work })
    }

    /// Makes the outputs again if they are for another module id than that of `cudafe++`.
    pub fn confirm(&self) -> Result<Done> {
        let output = self.first.get().context("cicc has not run")?.output.clone();
        let module_id = self.module_id.get().context("cudafe++ has not run")?;
        if output.status.success() && self.cached.compile.read(self.own_id()?)? != *module_id {
            return self.restore_or_run(Some(module_id));
        }
        let work = Work::Unlisted;
        Ok(Done { output, work })
    }

    fn own_id(&self) -> Result<&str> {
        self.cached.phase.required(MODULE_ID)
    }

    fn restore_or_run(&self, module_id: Option<&Vec<u8>>) -> Result<Done> {
        let cached = &self.cached;
        let key = cached.key(&cached.compile.read(&cached.input)?)?;
        let stored = PhaseResult::load(cached.compile.context.cache, key);
        if let Some(result) =
            stored.filter(|it| module_id.is_none() || it.files.last() == module_id)
        {
            return cached.restore(result);
        }

        let mut phase = cached.phase.clone();
        match module_id {
            Some(module_id) => cached.compile.write(self.own_id()?, module_id)?,
            None => phase.argv.insert(1, "--gen_module_id_file".to_owned()),
        }
        cached.run_and_store(&phase, key)
    }
}
