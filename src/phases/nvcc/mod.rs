//! Compiles a CUDA source as nvcc does, to the same object, in less time.
//!
//! ```text
//! preprocess -> cudafe++ -----------------------> host code -------> object
//! preprocess -> cicc, for the last architecture -^    \-> fatbinary -^
//!               \-> ptxas ---------------------------------^
//! preprocess -> cicc -> ptxas, for each other one ---------^
//! ```
//!
//! `dry_run` asks nvcc for the commands. Preprocessing always runs, and every phase after it is keyed
//! on the text that it is given, so none has dependencies to discover. `device` runs nvcc's own
//! programs, and `host` the host compiler. `line_markers` gives the depfile.
//!
//! The caller has to know that no flag of the command makes a phase read or write another file.

mod device;
mod dry_run;
mod host;
mod line_markers;
mod temporaries;

use std::collections::HashMap;
use std::hash::Hash;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::{Context as _, Result, ensure};

pub use self::line_markers::{DepfileOptions, depfile_text};

use self::device::{CachedPhase, Cicc, MODULE_ID, STUB};
use self::dry_run::{DryRun, Phase, Role};
use self::host::HostHalf;
use self::temporaries::Temporaries;
use super::tasks::{Done, TaskId, Tasks};
use super::{Context, PhaseOutput, Phased, PhasedCommand, RunsWhole};
use crate::sys::digest::Digest;

/// An nvcc command that compiles one source.
pub struct NvccCompile {
    /// The command has `--objdir-as-tempdir`, so the object names temporary files that lie beside it.
    pub has_temporaries_beside_object: bool,
    pub depfile: DepfileOptions,
}

impl PhasedCommand for NvccCompile {
    fn run(&self, argv: &[String], context: Context) -> Result<Phased, RunsWhole> {
        let began = SystemTime::now();
        let mut argv = [argv, &["--dryrun".to_owned()]].concat();
        let mut own_dir = None;
        if !self.has_temporaries_beside_object {
            // nvcc's own names hold its process id, and would keep any result from serving twice.
            let dir = tempfile::tempdir_in(context.env.temp_dir())?.keep();
            argv.extend(["--keep".to_owned(), format!("--keep-dir={}", dir.display())]);
            own_dir = Some(dir);
        }
        let temporaries = Temporaries::new(context.cwd, own_dir)?;

        let asked = context.runner.run(&argv, &[])?;
        ensure!(asked.status.success(), "nvcc --dryrun failed");
        let printed = String::from_utf8([asked.stdout, asked.stderr].concat())?;
        let compile = Compile {
            context,
            dry_run: DryRun::parse(&printed)?,
            temporaries,
            began,
        };
        compile.run_all(&self.depfile)
    }
}

/// What the phases of one command share.
struct Compile<'a> {
    context: Context<'a>,
    dry_run: DryRun,
    temporaries: Temporaries,
    began: SystemTime,
}

/// The task that writes each temporary file.
#[derive(Default)]
struct Writers(HashMap<String, TaskId>);

impl Writers {
    fn of(&self, path: &str) -> Result<TaskId> {
        let id = self.0.get(path).copied();
        id.with_context(|| format!("no phase that xbuild knows writes {path}"))
    }

    fn add(&mut self, paths: &[String], id: TaskId) {
        self.0.extend(paths.iter().map(|path| (path.clone(), id)));
    }
}

fn add_cicc<'t>(
    tasks: &mut Tasks<'t>,
    writers: &mut Writers,
    phase: &Phase,
    cicc: &'t Cicc,
) -> Result<()> {
    let name = format!("cicc {}", phase.required("-arch")?);
    let front_end = writers.of(phase.required(MODULE_ID)?)?;
    let mut after = vec![writers.of(&cicc.cached.input)?];
    after.extend((!cicc.may_guess_module_id()).then_some(front_end));

    let started = tasks.add(&name, after, || cicc.start());
    let confirmed = tasks.add(name + " again", [started, front_end], || cicc.confirm());
    writers.add(&cicc.cached.outputs, confirmed);
    Ok(())
}

impl Compile<'_> {
    fn run_all(&self, depfile: &DepfileOptions) -> Result<Phased> {
        let dry_run = &self.dry_run;
        let module_id = OnceLock::new();
        let ciccs = dry_run.with_role(Role::Cicc);
        let ciccs: Vec<_> =
            (ciccs.map(|phase| Cicc::new(self, phase, &module_id))).collect::<Result<_>>()?;
        let fatbinary = dry_run.only(Role::Fatbinary)?;
        let host = HostHalf::new(self, dry_run.only(Role::Host)?, fatbinary);

        let mut tasks = Tasks::default();
        let mut writers = Writers::default();
        let mut next_cicc = ciccs.iter();
        for (role, phase) in &dry_run.phases {
            match role {
                Role::Preprocess => self.add_preprocess(&mut tasks, &mut writers, phase)?,
                Role::Depfile(path) => {
                    let work = move || self.write_depfile(path, depfile);
                    tasks.add("depfile", writers.0.values().copied(), work);
                }
                Role::FrontEnd => {
                    self.add_front_end(&mut tasks, &mut writers, phase, &module_id)?
                }
                Role::Cicc => {
                    let cicc = next_cicc.next().expect("there is one for each such phase");
                    add_cicc(&mut tasks, &mut writers, phase, cicc)?;
                }
                Role::Ptxas => {
                    let ptxas = CachedPhase::ptxas(self, phase)?;
                    let name =
                        format!("ptxas {}", phase.joined_value("-arch=").unwrap_or_default());
                    let (after, outputs) = ([writers.of(&ptxas.input)?], ptxas.outputs.clone());
                    writers.add(
                        &outputs,
                        tasks.add(name, after, move || ptxas.restore_or_run()),
                    );
                }
                Role::Fatbinary | Role::Host => {}
            }
        }
        self.add_host_half(&mut tasks, &writers, &host)?;

        let mut phased = tasks.run(self.context.runner)?;
        let warnings = PhaseOutput {
            stderr: dry_run.warnings.clone().into_bytes(),
            ..PhaseOutput::default()
        };
        phased.outputs.insert(0, warnings);
        Ok(phased)
    }

    fn add_preprocess<'t>(
        &'t self,
        tasks: &mut Tasks<'t>,
        writers: &mut Writers,
        phase: &'t Phase,
    ) -> Result<()> {
        let name = match phase.joined_value("-D__CUDA_ARCH__=") {
            Some(arch) => format!(
                "preprocess compute_{}",
                arch.strip_suffix('0').unwrap_or(arch)
            ),
            None => "preprocess host".to_owned(),
        };
        let output = phase.required("-o")?;
        self.temporaries.add(output);
        let id = tasks.add(name, [], || self.run(phase).map(Done::ran));
        writers.add(&[output.to_owned()], id);
        Ok(())
    }

    fn add_front_end<'t>(
        &'t self,
        tasks: &mut Tasks<'t>,
        writers: &mut Writers,
        phase: &'t Phase,
        module_id: &'t OnceLock<Vec<u8>>,
    ) -> Result<()> {
        let front_end = CachedPhase::front_end(self, phase)?;
        let (after, outputs) = ([writers.of(&front_end.input)?], front_end.outputs.clone());
        let id = tasks.add("cudafe++", after, move || {
            let done = front_end.restore_or_run()?;
            if done.output.status.success() {
                let chosen = self.read(phase.required(MODULE_ID)?)?;
                module_id.get_or_init(|| chosen);
            }
            Ok(done)
        });
        writers.add(&outputs, id);
        Ok(())
    }

    /// Adds the tasks that follow the front ends and the device code.
    fn add_host_half<'t>(
        &'t self,
        tasks: &mut Tasks<'t>,
        writers: &Writers,
        host: &'t HostHalf,
    ) -> Result<()> {
        let fatbinary = self.dry_run.only(Role::Fatbinary)?;
        for option in ["--create=", "--embedded-fatbin="] {
            let path = fatbinary.joined_value(option);
            path.inspect(|path| self.temporaries.add(path));
        }

        let mut last_name = "host code";
        if host.can_be_drafted() {
            // The host's half includes the stub of one architecture, which lies beside it.
            let source = self.dry_run.only(Role::Host)?.input()?;
            let stub_name = self.dry_run.only(Role::FrontEnd)?.required(STUB)?;
            let dir = &source[..source.rfind('/').map_or(0, |slash| slash + 1)];
            let after = [
                writers.of(source)?,
                writers.of(&format!("{dir}{stub_name}"))?,
            ];

            let draft = tasks.add("host code", after, || host.draft());
            tasks.make_urgent(draft);
            last_name = "assemble";
        }
        let pack = || self.run(fatbinary).map(Done::ran);
        // The draft has a fatbin of its own in the same place, and a failure must leave no object.
        let packed = tasks.add("fatbinary", tasks.ids(), pack);
        tasks.add(last_name, [packed], || host.finish());
        Ok(())
    }

    fn write_depfile(&self, path: &str, options: &DepfileOptions) -> Result<Done> {
        let mut preprocessed = self.dry_run.with_role(Role::Preprocess).peekable();
        let source = preprocessed.peek().context("nothing is preprocessed")?;
        let source = source.input()?;
        let object = self.dry_run.only(Role::Host)?.required("-o")?;
        let texts = preprocessed.map(|phase| self.read(phase.required("-o")?));
        let text = line_markers::depfile(options, source, object, texts)?;
        self.write(path, text.as_bytes())?;
        Ok(Done::default())
    }

    fn run(&self, phase: &Phase) -> Result<PhaseOutput> {
        let mut output = (self.context.runner).run(&phase.argv, &self.dry_run.variables)?;
        // nvcc outlives a phase that a signal ends, and exits as a shell would.
        if let Some(signal) = output.status.signal() {
            let message = format!(
                "nvcc error   : '{}' died due to signal {signal}\n",
                phase.program()
            );
            output.stderr.extend(message.as_bytes());
            output.status = ExitStatus::from_raw((128 + signal) << 8);
        }
        Ok(output)
    }

    /// The cache key of a phase whose result, with this toolchain, follows from `parts`.
    fn key(&self, parts: &impl Hash) -> Digest {
        Digest::of_value(&(env!("CARGO_PKG_VERSION"), self.context.toolchain, parts))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(fs_err::read(self.context.cwd.join(path))?)
    }

    fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        Ok(fs_err::write(self.context.cwd.join(path), content)?)
    }
}
