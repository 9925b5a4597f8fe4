//! `xbuild build --watch`.

use anyhow::Result;
use serde_json::Map;

use super::stages::Stages;
use crate::exec::{Jobserver, Slots, memory_budget};
use crate::pipeline::watch::{InputLog, MOST_NAMED, Watcher};
use crate::pipeline::{Context, Timings};
use crate::sys::env::Env;
use crate::sys::lists::abbreviate;
use crate::sys::paths::relative;
use crate::ui::{BuildProgress, Ui};

/// Builds after every change. It returns only if watching fails, and a signal ends it as it does any
/// command.
pub fn run(stages: &Stages, env: &Env, ui: &Ui) -> Result<()> {
    let mut slots = stages.job_slots(Jobserver::inherited(), env, ui)?;
    let mut watcher = Watcher::default();
    let mut has_warned_of_no_install = false;
    loop {
        // Other programs have come and gone since the last build.
        slots.limits.memory = memory_budget();
        let inputs = InputLog::start(&stages.request);
        let mut round = stages.clone();
        match build(&mut round, &inputs, &mut slots, env, ui) {
            Ok(()) if round.request.editable => has_warned_of_no_install = false,
            Ok(()) if has_warned_of_no_install => {}
            Ok(()) => {
                has_warned_of_no_install = true;
                ui.warn(
                    "xbuild finds no editable install of its own to refresh, so each build only \
                     updates the build directory; make one with `pip install -e`, or name the \
                     Python that has it with --python",
                );
            }
            Err(error) => {
                ui.error(&error);
                inputs.failed();
            }
        }
        ui.check_results()?;

        watcher.watch(inputs.finish())?;
        ui.note("Watching for changes; Ctrl-C ends this");
        let changed = watcher.wait(&|warning| ui.warn(warning))?;
        let names = changed.iter().map(|path| relative(env.cwd(), path));
        let names = Vec::from_iter(names.map(|it| match it.display().to_string() {
            name if name.is_empty() => ".".to_owned(),
            name => name,
        }));
        ui.note(format!(
            "\nChanged: {}",
            abbreviate(&names, MOST_NAMED, ", ")
        ));
    }
}

/// One build. It finds its tools and reads the manifest anew, and has let go of its locks at the end.
fn build(
    stages: &mut Stages,
    inputs: &InputLog,
    slots: &mut Slots,
    env: &Env,
    ui: &Ui,
) -> Result<()> {
    let progress = BuildProgress::new(ui, stages.explain);
    let context = Context {
        inputs: inputs.clone(),
        ..stages.flags.context(env, ui, &progress, Timings::start())?
    };
    stages.request.choose_python_with_install(&context);
    stages.run_in(&context, &progress, slots, ui, |_, _| Ok(Map::new()))
}
