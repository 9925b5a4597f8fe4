//! `xbuild cc`: runs one compiler command of any build system through the cache.
//!
//! `command` reads the command line, and accepts only flags that are known to be safe. `toolchain`
//! asks the compiler once which programs and directories it uses. Together with the source they
//! give the **cache key** (`compile`), under which `store` keeps several results.
//!
//! Each result has its `evidence`: the files that the compile read, and which search directories
//! hold the names that it looked up. That is gathered with the scanner and the search of xbuild's
//! own compiles. But those are given prefix maps and relative paths, while a foreign command may put
//! any path into its object. So the evidence also says which of the command's directories may be
//! somewhere else, and a hit respells the diagnostics and the `depfile` for them.
//!
//! On a `miss`, `memory` waits until the compile fits beside those of other processes, and `process`
//! runs it, which for nvcc is done `in_phases`. A command that is [`Uncacheable`] runs as it is.

mod command;
mod compile;
mod depfile;
mod evidence;
mod in_phases;
mod memory;
mod miss;
mod prefix_maps;
mod preprocess;
mod process;
mod search_path;
mod store;
mod toolchain;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

pub use self::in_phases::Split;
pub use self::process::end_as;

use self::command::{Driver, Program};
use self::compile::Compile;
use self::memory::Reservation;
use self::store::Results;
use crate::sys::cache::Cache;
use crate::sys::env::Env;

/// Set for the compiler. An `xbuild cc` below it would wait for locks that its ancestor holds.
const NESTED_VARIABLE: &str = "XBUILD_CC_NESTED";

/// Why a command cannot go through the cache. It is no failure: the command is simply run.
pub type Uncacheable = anyhow::Error;

/// What became of a command.
pub enum Outcome {
    /// Its outputs came from the cache.
    Restored,
    /// It ran, and its result is in the cache now.
    Stored,
    /// It ran, and its result was not kept, for this reason.
    NotStored(String),
}

/// A command that is done, with what it has to print.
pub struct Finished {
    pub outcome: Outcome,
    /// `None` unless nvcc had to run.
    pub split: Option<Split>,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Makes the outputs of the command `words`, from the cache if it can. After an error they have not
/// been made, and the caller goes on with [`replace_this_process`].
pub fn run(words: &[OsString], env: &Env, cache: Cache) -> Result<Finished, Uncacheable> {
    let cache = Arc::new(cache);
    Compile::prepare(&text_of(words, env)?, env, &cache)?.restore_or_run()
}

/// Like [`run`], but neither reads nor writes the cache, and drops what that holds for the command.
pub fn run_afresh(words: &[OsString], env: &Env, cache: &Cache) -> Result<Finished, Uncacheable> {
    let unused = Arc::new(Cache::at(cache.root()).without_results());
    let compile = Compile::prepare(&text_of(words, env)?, env, &unused)?;
    let key = compile.key;
    Results { cache, key }.drop_all();
    compile.run_without_storing("--no-cache was given")
}

/// Becomes the command `words`, and returns only if that cannot be started. A compile that is known
/// for one still waits for its share of memory.
pub fn replace_this_process(words: &[OsString], env: &Env, cache: &Cache) -> io::Error {
    let mut command = env.command(&words[0]);
    command.args(&words[1..]);
    let reservation = memory_guess(words, env).and_then(|it| Reservation::wait_for(it, cache).ok());
    if let Some(reservation) = &reservation {
        reservation.keep_across_exec();
        command.env(NESTED_VARIABLE, "1");
    }
    command.exec()
}

/// What an uncacheable command may need, if it compiles. A launcher's server would inherit a
/// reservation and never give it back.
fn memory_guess(words: &[OsString], env: &Env) -> Option<u64> {
    let words = text_of(words, env)
        .ok()
        .filter(|words| words.iter().any(|it| it == "-c"))?;
    let (program, ..) = Program::at_start_of(&words, env).ok()?;
    program
        .launchers
        .is_empty()
        .then_some(match program.driver {
            Driver::Gcc if words.iter().any(|it| it.ends_with(".c")) => memory::C_GUESS,
            Driver::Gcc => memory::CXX_GUESS,
            Driver::Nvcc => memory::CUDA_GUESS,
        })
}

/// The words of a command that this process may look into.
fn text_of(words: &[OsString], env: &Env) -> Result<Vec<String>> {
    ensure!(
        env.get(NESTED_VARIABLE).is_none(),
        "another `xbuild cc` started it"
    );
    let text: Option<_> = words
        .iter()
        .map(|word| Some(word.to_str()?.to_owned()))
        .collect();
    text.context("an argument is not UTF-8")
}
