//! Fills in `python-free` for a drafted manifest. Like the comparison, that plans it in a copy.

use anyhow::Result;

use super::builds::{Builder, Silent, configure};
use super::{ComparisonRequest, has_kernels};
use crate::detect::CudaRequest;
use crate::exec::{self, Outcome, Slots};
use crate::manifest::Manifest;
use crate::pipeline::axes::GpuChoice;
use crate::pipeline::project::{MANIFEST_FILE, read_manifest};
use crate::plan::Kind;
use crate::sys::atomic;
use crate::sys::env::Env;

/// The sources that `python-free` can list. There are none for a manifest that cannot be planned here,
/// and the comparison tells why.
pub fn python_free_sources(
    request: &ComparisonRequest,
    env: &Env,
    slots: &mut Slots,
) -> Result<Vec<String>> {
    let manifest = Manifest::parse(&request.root.join(MANIFEST_FILE), &request.draft.manifest);
    if !manifest.is_ok_and(|it| it.outside_uses().iter().any(|name| name == "torch")) {
        return Ok(Vec::new());
    }
    let with_cuda = !request.cpu && has_kernels(request.root)?;
    let with_cuda = with_cuda.then_some(GpuChoice::Cuda(CudaRequest::Any));
    let mut builder = Builder::new(request, env, slots)?;
    let mut choices = with_cuda.into_iter().chain([GpuChoice::Off]);
    let sources = choices.find_map(|gpu| try_without_python(&mut builder, &gpu).ok());
    Ok(sources.unwrap_or_default())
}

fn try_without_python(builder: &mut Builder, gpu: &GpuChoice) -> Result<Vec<String>> {
    let draft = builder.request.draft;
    let attempt = builder.begin()?;
    draft.write(&attempt.project)?;
    let (context, mut request) = builder.stage_inputs(&attempt, gpu)?;
    request.keep_going = true;
    let manifest = || read_manifest(&attempt.project, &request.manifest);
    let plan = || configure(&context, &request, manifest()?);

    let mut sources = plan()?.variants[0].candidates_for_python_free()?;
    if sources.is_empty() {
        return Ok(sources);
    }
    (builder.request.note)("Checking which sources compile without Python, for `python-free`");
    let trial = draft.manifest_with_python_free(&sources);
    atomic::write(&attempt.project.join(MANIFEST_FILE), trial)?;
    let grid = plan()?;
    let checks = grid.variants[0].python_free_checks();
    let report =
        grid.with_session(|session| exec::run(&[&checks], session, builder.slots, &Silent))?;

    // A source of several build targets has a check for each.
    let has_passed = |source: &String| {
        let steps = report.steps.iter();
        let mut checks = steps.filter(|it| it.kind == Kind::Compile && it.description == *source);
        checks.all(|it| !matches!(it.outcome, Outcome::Failed | Outcome::Pending))
    };
    sources.retain(has_passed);
    sources.sort();
    Ok(sources)
}
