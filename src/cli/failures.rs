//! Ends a command in which variants may have failed. Each distinct error is shown once.
//!
//! The last error is returned and not printed, so that `main` prints it and takes the exit status
//! from it.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::pipeline::Failure;
use crate::sys::error::{Problem, failure, usage};
use crate::ui::Ui;

/// An error, and the variants that failed with its message.
struct SharedError {
    error: anyhow::Error,
    variants: Vec<String>,
}

/// Reports the errors of a run that has only one variant, which needs no naming.
pub fn report_single_variant(failures: Vec<Failure>, ui: &Ui) -> Result<()> {
    let mut errors = group_by_message(failures);
    let Some(last) = errors.pop() else {
        return Ok(());
    };
    for shared in errors {
        ui.error(&shared.error);
    }
    Err(last.error)
}

/// Reports the errors of a run of several variants, then the table of wheels, then a count.
///
/// An error that every variant has is not about any of them, and is reported alone.
pub fn report_grid(
    failures: Vec<Failure>,
    variant_count: usize,
    wheel_table: Option<String>,
    ui: &Ui,
) -> Result<()> {
    let failed: BTreeSet<_> = failures.iter().map(|it| it.variant.clone()).collect();
    let mut errors = group_by_message(failures);
    if errors.len() == 1 && errors[0].variants.len() == variant_count {
        return Err(errors.remove(0).error);
    }

    let are_all_usage_errors = errors.iter().all(|shared| is_usage_error(&shared.error));
    for SharedError { error, variants } in errors {
        ui.error(&error.context(variants.join(", ")));
    }
    if let Some(table) = wheel_table {
        ui.note(table);
    }
    if failed.is_empty() {
        return Ok(());
    }

    let failed_count = failed.len();
    let names = Vec::from_iter(failed).join(", ");
    let message = format!("{failed_count} of {variant_count} variants failed: {names}");
    if failed_count == variant_count && are_all_usage_errors {
        Err(usage(message, ""))
    } else {
        Err(failure(message, ""))
    }
}

/// Whether `error` blames the command line or the manifest, rather than the work.
pub fn is_usage_error(error: &anyhow::Error) -> bool {
    Problem::of(error).is_some_and(|problem| problem.is_usage)
}

/// The distinct errors, in the order of their first appearance.
fn group_by_message(failures: Vec<Failure>) -> Vec<SharedError> {
    let mut errors: Vec<SharedError> = Vec::new();
    for Failure { variant, error } in failures {
        let message = format!("{error:#}");
        let known = errors
            .iter_mut()
            .find(|known| format!("{:#}", known.error) == message);
        match known {
            Some(known) => known.variants.push(variant),
            None => errors.push(SharedError {
                error,
                variants: vec![variant],
            }),
        }
    }
    errors
}
