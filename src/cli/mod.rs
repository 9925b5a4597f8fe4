//! The command line: arguments, and one thin file per command.
//!
//! [`main`] parses the arguments, reads the environment once, and calls the command's `run`. Each
//! command's file holds its `Args`, whose doc comments are the text of `--help`. `build_flags` and
//! `toolchain_flags` hold the flags that several commands share. `configure`, `build` and `wheel`
//! differ only in how far they go, so they all hand over to `stages`, and `failures` reports the
//! variants that did not get there. `watch` repeats the stages of `build`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ColorChoice, Parser, Subcommand};

use self::failures::is_usage_error;
use crate::plan::compiler_cache::RECORD_COMMAND;
use crate::sys::env::Env;
use crate::sys::{observe, owner};
use crate::ui::{Ui, Verbosity};

mod backend;
mod build;
mod build_flags;
mod cache;
mod cc;
mod check;
mod cmake;
mod completions;
mod configure;
mod detect;
mod failures;
mod index;
mod init;
mod inspect;
mod prebuilt;
mod record;
mod release;
mod repair;
mod requires;
mod schema;
mod sdist;
mod stage;
mod stages;
mod toolchain_flags;
mod watch;
mod wheel;

/// The exit status when the command line or the manifest is wrong. clap uses the same.
const USAGE_STATUS: u8 = 2;

/// Builds wheels from Python projects with C, C++, CUDA, SWIG, Cython, protobuf or CMake parts
#[derive(Parser)]
#[command(name = "xbuild", version, max_term_width = 100)]
#[command(after_help = "Examples:
  xbuild init --cuda demo             Start a project
  xbuild wheel --cuda --fetch demo    Build its wheel
  xbuild repair dist/*.whl            Make any tool's wheels portable")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Output")]
struct OutputFlags {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Show more, such as every command
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Show only results, warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

#[derive(Subcommand)]
enum Command {
    Detect(detect::Args),
    Configure(configure::Args),
    Build(build::Args),
    Wheel(wheel::Args),
    Release(release::Args),
    Repair(repair::Args),
    Sdist(sdist::Args),
    Check(check::Args),
    Inspect(inspect::Args),
    Index(index::Args),
    Cc(cc::Args),
    Cache(cache::Args),
    Completions(completions::Args),
    Init(init::Args),
    Schema(schema::Args),
    #[command(name = "__cmake", hide = true)]
    Cmake(cmake::Args),
    #[command(name = "__stage", hide = true)]
    Stage(stage::Args),
    #[command(name = "__requires", hide = true)]
    Requires(requires::Args),
    #[command(name = "__backend", hide = true)]
    Backend(backend::Args),
    #[command(name = "__prebuilt", hide = true)]
    Prebuilt(prebuilt::Args),
    #[command(name = "__compiler", hide = true)]
    Compiler(backend::CompilerArgs),
    #[command(name = RECORD_COMMAND, hide = true)]
    Record(record::Args),
    #[command(name = observe::KEEPER_COMMAND, hide = true)]
    Keeper,
}

impl Command {
    fn run(self, env: &Env, ui: &Ui) -> Result<ExitCode> {
        match self {
            Self::Cc(args) => return cc::run(args, env, ui),
            Self::Compiler(args) => return backend::run_compiler(args, env, ui),
            Self::Record(args) => return record::run(args, env, ui),
            Self::Backend(args) => backend::run(args, env, ui),
            Self::Detect(args) => detect::run(args, env, ui),
            Self::Configure(args) => configure::run(args, env, ui),
            Self::Cmake(args) => cmake::run(args, env, ui),
            Self::Stage(args) => stage::run(args),
            Self::Keeper => Ok(observe::answer_after_xbuild()?),
            Self::Build(args) => build::run(args, env, ui),
            Self::Wheel(args) => wheel::run(args, env, ui),
            Self::Release(args) => release::run(args, env, ui),
            Self::Requires(args) => requires::run(args, env, ui),
            Self::Check(args) => check::run(args, env, ui),
            Self::Inspect(args) => inspect::run(args, env, ui),
            Self::Prebuilt(args) => prebuilt::run(args, env, ui),
            Self::Repair(args) => repair::run(args, env, ui),
            Self::Sdist(args) => sdist::run(args, env, ui),
            Self::Index(args) => index::run(args, ui),
            Self::Cache(args) => cache::run(args, env, ui),
            Self::Completions(args) => completions::run(args, ui),
            Self::Init(args) => init::run(args, env, ui),
            Self::Schema(args) => schema::run(args, ui),
        }?;
        ui.check_results()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl OutputFlags {
    fn ui(&self, env: &Env) -> Ui {
        let verbosity = if self.quiet {
            Verbosity::Quiet
        } else if self.verbose > 0 {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        };
        let color = match self.color {
            ColorChoice::Auto => std::io::stderr().is_terminal() && env.get("NO_COLOR").is_none(),
            ColorChoice::Always => true,
            ColorChoice::Never => false,
        };
        Ui::new(verbosity, self.json, color)
    }
}

/// Runs xbuild with this process's arguments and environment, and returns its exit status.
pub fn main() -> ExitCode {
    let cli = cc::Args::without_flags().map_or_else(Cli::parse, |args| Cli {
        command: Command::Cc(args),
        output: OutputFlags::default(),
    });
    let env = Env::capture();
    // An environment that cannot be read is an error, and it takes a `Ui` to print that.
    let ui = cli.output.ui(env.as_ref().unwrap_or(&Env::default()));

    let error = match env.and_then(|env| run(cli.command, env, &ui)) {
        Ok(status) => return status,
        Err(error) => error,
    };
    ui.error(&error);
    if is_usage_error(&error) {
        ExitCode::from(USAGE_STATUS)
    } else {
        ExitCode::FAILURE
    }
}

fn run(command: Command, env: Env, ui: &Ui) -> Result<ExitCode> {
    // `xbuild cc` stands in for a compiler, which must get its user and its variables unchanged.
    if matches!(
        command,
        Command::Cc(_) | Command::Compiler(_) | Command::Record(_)
    ) {
        return command.run(&env, ui);
    }
    owner::assume_if_asked(&env)?;
    let env = with_usable_temp_dir(env, ui);
    // This fails only for a second call of `main`, which then keeps the first one's directory.
    let _ = tempfile::env::override_temp_dir(&env.temp_dir());
    command.run(&env, ui)
}

/// gcc and Python pass over a `TMPDIR` that cannot be written, while clang and nvcc fail in ways that
/// do not name it. This makes all of them pass over it, and says so.
fn with_usable_temp_dir(env: Env, ui: &Ui) -> Env {
    let Some(dir) = env.path("TMPDIR") else {
        return env;
    };
    match tempfile::tempfile_in(&dir) {
        // Commands run in other directories, where a relative path would lead elsewhere.
        Ok(_) => env.with("TMPDIR", dir),
        Err(error) => {
            let (dir, cause) = (dir.display(), error.kind());
            ui.warn(format!(
                "TMPDIR is {dir}, which cannot be written ({cause}); using /tmp"
            ));
            env.without("TMPDIR")
        }
    }
}
