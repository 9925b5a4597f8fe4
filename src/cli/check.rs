//! `xbuild check`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::check::load::{self, LoadContext, Verdict};
use crate::detect::{Detector, Python, SiteDirs};
use crate::package::Wheel;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::error::{failure, usage};
use crate::ui::Ui;

/// Say whether every binary of any tool's wheel will load, without running one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild check dist/*.whl
  xbuild check --python .venv dist/*.whl    Look for torch's libraries in that environment")]
pub struct Args {
    #[arg(required = true, value_name = "WHEEL")]
    wheels: Vec<PathBuf>,
    /// The Python whose symbols and distributions the wheels get: a version, a program or an
    /// environment [default: one that suits each wheel]
    #[arg(long, value_name = "PY")]
    python: Option<String>,
    /// Symbols that the process will supply
    #[arg(long, value_name = "GLOB")]
    allow_undefined: Vec<String>,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    // Nothing is cached, so that the command writes nothing.
    let cache = Arc::new(Cache::at(env.cwd()).without_results());
    let detector = Detector::new(env.clone(), cache, Arc::new(|_, _| Vec::new()));
    let named = args
        .python
        .as_deref()
        .map(|it| named_python(&detector, it))
        .transpose()?;

    let mut verdicts = Vec::new();
    for path in &args.wheels {
        let verdict = check(path, named.clone(), &args, &detector)?;
        if !ui.json {
            ui.result(crate::ui::findings::verdict(&verdict));
        }
        verdicts.push(verdict);
    }
    if ui.json {
        ui.result_json(&verdicts)?;
    }
    match (
        verdicts.iter().filter(|it| !it.loads).count(),
        verdicts.len(),
    ) {
        (0, _) => Ok(()),
        (_, 1) => Err(failure("the wheel will not load", "")),
        (failed, all) => Err(failure(
            format!("{failed} of {all} wheels will not load"),
            "",
        )),
    }
}

fn named_python(detector: &Detector, request: &str) -> Result<Arc<Python>> {
    match &detector.pythons(&[request.to_owned()])?[..] {
        [python] if request != "all" => Ok(python.clone()),
        _ => Err(usage(
            "`check` takes one Python",
            "leave --python out, and each wheel gets one that suits it",
        )),
    }
}

fn check(
    path: &Path,
    named: Option<Arc<Python>>,
    args: &Args,
    detector: &Detector,
) -> Result<Verdict> {
    let wheel = Wheel::read(path, rayon::current_num_threads())?;
    let python = named.or_else(|| python_for(&wheel, detector));
    let no_site_dirs = SiteDirs::default();
    let context = LoadContext {
        env: detector.env(),
        python: python.as_deref(),
        site_dirs: python.as_ref().map_or(&no_site_dirs, |it| &it.site_dirs),
        allow_undefined: &args.allow_undefined,
        build: None,
    };
    let findings = load::check_wheel(&wheel, context)
        .with_context(|| format!("cannot check {}", path.display()))?;
    Ok(Verdict::new(path, python.as_deref(), findings))
}

/// The default Python if the wheel is for it, or else one of the wheel's version. Without one, the
/// findings say what was not checked.
fn python_for(wheel: &Wheel, detector: &Detector) -> Option<Arc<Python>> {
    let wanted = load::wanted_python(&wheel.name().tags);
    let find = |requests: &[String]| detector.pythons(requests).ok()?.pop();
    let default = find(&[]).filter(|python| wanted.iter().all(|abi| *abi == python.abi));
    default.or_else(|| find(&[wanted?.as_request()]))
}
