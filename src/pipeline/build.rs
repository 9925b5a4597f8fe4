//! The `build` stage: runs the steps of all variants as one graph.

use anyhow::Result;

use super::late_outputs::check_none_read_early;
use super::{Failure, Grid, Variant};
use crate::check;
use crate::detect::is_foreign;
use crate::exec::{self, AfterFailure, Outcome, Slots, StepReport};
use crate::plan::Graph;
use crate::sys::cache::Cache;
use crate::sys::error::{Problem, failure};

/// What compilers, linkers and CMake print when a library is not there for the platform.
const MISSING_LIBRARY_SIGNS: [&str; 6] = [
    "No such file or directory",
    "file not found",
    "cannot find -l",
    "file in wrong format",
    "Could NOT find",
    "not found",
];

impl Grid<'_> {
    /// Fills `report` with what `build` would do.
    pub fn preview(&mut self) -> Result<()> {
        self.report = self.with_session(|session| exec::preview(&self.graphs_to_run(), session))?;
        Ok(())
    }

    /// Brings every variant up to date. Those that fail move to `failures`.
    pub fn build(&mut self, slots: &mut Slots) -> Result<()> {
        let context = self.context;
        let mut errors_between_rounds = context
            .timings
            .stage("build", || self.run_in_rounds(slots))?;
        self.note_inputs();
        if self.report.count(Outcome::Failed) > 0 {
            // The variant whose directory holds them may be about to leave the grid.
            self.save_fingerprints()?;
        }

        for mut variant in std::mem::take(&mut self.variants) {
            let own_steps = self
                .report
                .steps
                .iter_mut()
                .filter(|step| step.variant == variant.name);
            let mut errors: Vec<_> = own_steps
                .filter_map(|step| take_error(step, &variant))
                .collect();
            errors.extend(errors_between_rounds.remove(&variant.name));
            if errors.is_empty() {
                let (graph, whole) = (self.graph_to_run(&variant), &variant.plan.graph);
                errors.extend(check_none_read_early(graph, whole, &variant.settings).err());
            }
            if errors.is_empty() {
                let artifacts = self.artifacts_to_build(&variant);
                errors.extend(check::linked_binaries(&artifacts, &variant.target).err());
            }
            if errors.is_empty() && !self.parts.contains_key(&variant.name) {
                errors.extend(variant.read_backend_report().err());
            }
            if errors.is_empty() {
                self.variants.push(variant);
            } else {
                let failures = errors.into_iter().map(|error| Failure {
                    variant: variant.name.clone(),
                    error,
                });
                self.failures.extend(failures);
            }
        }
        self.note_compiles_for_each_python();
        Ok(())
    }

    /// In words, what a partial build has left undone of `variant`. `None` if it is wholly built.
    pub(super) fn what_is_left_to_build(&self, variant: &Variant) -> Option<String> {
        if !self.parts.contains_key(&variant.name) {
            return None;
        }
        // `--no-cache` is for the named steps. Under it, every step would count as pending.
        let cache = &Cache::at(self.context.cache.root());
        let whole = self.with_session(|session| {
            exec::preview(&[&variant.plan.graph], exec::Session { cache, ..session })
        });
        let pending = whole.and_then(|report| {
            let mut steps = report.steps.into_iter();
            let pending = steps.find(|it| it.outcome == Outcome::Pending);
            if pending.is_none() {
                check::linked_binaries(&variant.plan.artifacts, &variant.target)?;
            }
            Ok(pending)
        });
        match pending {
            Ok(step) => step.map(|it| format!("`{}` is still to run", it.title())),
            // It is for the build that runs those steps to fail.
            Err(error) => Some(format!("the rest of the build has an error ({error:#})")),
        }
    }

    /// Saves what makes the next run quick, and warns if the cache could not be written.
    pub fn finish(&self) -> Result<()> {
        let context = self.context;
        self.save_fingerprints()?;
        if let Some(error) = context.cache.write_error() {
            context.progress.warn(&format!(
                "cannot write to the cache, so the next clean build gains nothing: {error}"
            ));
        }
        Ok(())
    }

    fn save_fingerprints(&self) -> Result<()> {
        if let Some(variant) = self.variants.first() {
            // Only the digests that were used are saved, which would drop those of the other steps.
            let file = variant.dir.fingerprints_file();
            if !self.is_partial() || !file.exists() {
                self.context.fingerprints.save(&file)?;
            }
        }
        Ok(())
    }

    fn graphs_to_run(&self) -> Vec<&Graph> {
        let variants = self.variants.iter();
        variants.map(|variant| self.graph_to_run(variant)).collect()
    }

    pub(super) fn with_session<T>(&self, work: impl FnOnce(exec::Session) -> T) -> T {
        let context = self.context;
        let locks: Vec<_> = self.variants.iter().map(|variant| &variant.dir).collect();
        let session = exec::Session {
            after_failure: if self.request.keep_going {
                AfterFailure::KeepGoing
            } else {
                AfterFailure::StopWheel
            },
            project: self
                .variants
                .first()
                .map_or("", |variant| variant.settings.metadata.name.as_str()),
            env: context.env,
            cache: &context.cache,
            fingerprints: &context.fingerprints,
            locks: &locks,
            color: context.progress.wants_color(),
            began: context.timings.began_at(),
        };
        work(session)
    }
}

/// The error of a step that failed. In a cross build it says why an installed library is not seen.
fn take_error(step: &mut StepReport, variant: &Variant) -> Option<anyhow::Error> {
    if step.outcome != Outcome::Failed {
        return None;
    }
    let error = step.error.take()?;
    let error = variant.explain_python_free(step, error);
    let platform = variant.target.platform;
    let lacks_library = MISSING_LIBRARY_SIGNS
        .iter()
        .any(|sign| step.printed.contains(sign));
    if !is_foreign(platform) || !lacks_library || Problem::of(&error).is_some() {
        return Some(error);
    }
    Some(failure(
        format!("{error:#}"),
        format!(
            "a build for {platform} does not use this machine's libraries: if one is missing, \
             install it for that platform, and name its place with `uses`, \
             `include-dirs` and `library-dirs`, or CMAKE_PREFIX_PATH"
        ),
    ))
}
