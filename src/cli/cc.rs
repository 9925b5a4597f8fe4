//! `xbuild cc`.

use std::ffi::OsString;
use std::io::Write;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use serde_json::json;

use crate::cc::{self, Finished, Outcome, Split};
use crate::phases::PhaseTime;
use crate::plan::compiler_cache::NO_CACHE_VARIABLE;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::process::shell_line;
use crate::ui::Ui;

/// Names a file to which each command adds one line of JSON.
const LOG_VARIABLE: &str = "XBUILD_CC_LOG";

/// A shell's exit status for a command that is missing, and for one that cannot be started.
const NOT_FOUND_STATUS: u8 = 127;
const NOT_STARTED_STATUS: u8 = 126;

/// Run a gcc, clang or nvcc command of any build system through the cache
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild cc gcc -O2 -c a.c -o a.o
  make CC='xbuild cc gcc' CXX='xbuild cc g++'
  cmake -B build '-DCMAKE_CXX_COMPILER_LAUNCHER=xbuild;cc'

xbuild's own flags go before the compiler. XBUILD_CC_LOG names a file that is told what became of \
each command.")]
pub struct Args {
    /// Run the compiler, and drop what the cache holds for this command
    #[arg(long)]
    no_cache: bool,
    /// The compiler and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    /// The arguments of this process if it is `xbuild cc COMPILER ...`, with no flag of xbuild's.
    /// A build starts one for each source, and setting up clap would be much of a hit's time.
    pub fn without_flags() -> Option<Self> {
        let mut words = std::env::args_os().skip(1);
        words.next().filter(|word| word == "cc")?;
        let command: Vec<_> = words.collect();
        let is_flag = command.first()?.as_encoded_bytes().starts_with(b"-");
        (!is_flag).then_some(Self {
            no_cache: false,
            command,
        })
    }
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<ExitCode> {
    run_words(&args.command, args.no_cache, env, ui, |_| Ok(()))
}

/// Runs a compiler's command. `on_end` is not called for one that takes this process's place.
pub fn run_words(
    words: &[OsString],
    no_cache: bool,
    env: &Env,
    ui: &Ui,
    on_end: impl FnOnce(ExitStatus) -> Result<()>,
) -> Result<ExitCode> {
    let cache = Cache::open(env)?;
    let finished = if no_cache || env.get(NO_CACHE_VARIABLE).is_some() {
        cc::run_afresh(words, env, &cache)
    } else {
        cc::run(words, env, Cache::open(env)?)
    };

    let reason = match finished {
        Ok(finished) => {
            on_end(finished.status)?;
            return finish(finished, words, env, ui);
        }
        Err(reason) => format!("{reason:#}"),
    };
    report(&Outcome::NotStored(reason), None, words, env, ui)?;
    let error = cc::replace_this_process(words, env, &cache);
    let is_missing = error.kind() == std::io::ErrorKind::NotFound;
    ui.error(&anyhow::Error::new(error).context(format!("cannot run {}", words[0].display())));
    Ok(ExitCode::from(if is_missing {
        NOT_FOUND_STATUS
    } else {
        NOT_STARTED_STATUS
    }))
}

fn finish(finished: Finished, words: &[OsString], env: &Env, ui: &Ui) -> Result<ExitCode> {
    ui.pass_on(&finished.stdout, &finished.stderr);
    report(&finished.outcome, finished.split.as_ref(), words, env, ui)?;
    Ok(cc::end_as(finished.status))
}

/// Says what became of the command, to whoever has asked.
fn report(
    outcome: &Outcome,
    split: Option<&Split>,
    words: &[OsString],
    env: &Env,
    ui: &Ui,
) -> Result<()> {
    let (name, reason) = match outcome {
        Outcome::Restored => ("cached", None),
        Outcome::Stored => ("ran", None),
        Outcome::NotStored(reason) => ("uncached", Some(reason)),
    };
    ui.detail(match reason {
        Some(reason) => format!("xbuild cc: {name}: {reason}"),
        None => format!("xbuild cc: {name}"),
    });
    if let Some(Err(reason)) = split {
        ui.detail(format!("xbuild cc: ran whole, not in phases: {reason}"));
    }

    let document = || {
        let command = shell_line(words.iter().map(|word| word.to_string_lossy()));
        let mut document = json!({ "outcome": name, "reason": reason, "command": command });
        match split {
            Some(Ok(phases)) => {
                let describe = |phase: &PhaseTime| {
                    let outcome = if phase.was_restored { "cached" } else { "ran" };
                    json!({ "label": phase.name, "outcome": outcome })
                };
                document["phases"] = phases.iter().map(describe).collect();
            }
            Some(Err(reason)) => document["ran_whole"] = json!(reason),
            None => {}
        }
        document
    };
    if let Some(path) = env.path(LOG_VARIABLE) {
        // One write to a file in append mode keeps the lines of concurrent commands apart.
        let mut log = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)?;
        log.write_all(format!("{}\n", document()).as_bytes())?;
    }
    if ui.json {
        ui.result_json(&document())?;
    }
    Ok(())
}
