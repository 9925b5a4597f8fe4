//! Decides whether a step has to run. The same pass gives the reason that `--explain` prints.

use std::sync::Arc;

use anyhow::Result;

use super::cache_key::KeyParts;
use super::db::{self, StepResult};
use super::deps::DepsChecker;
use super::graph::StepNode;
use super::outputs::{self, Restore};
use super::result_cache::ResultCache;
use super::{Session, side_outputs};
use crate::sys::digest::Digest;

const NOT_BUILT: &str = "it has not been built here";

/// Whether a step has to run. Each `reason` says why its own record did not serve.
pub enum CheckResult {
    /// Its outputs were already right.
    Clean,
    /// Its outputs have been put in place from the result cache.
    Restored { reason: String },
    /// It has to run. Steps with the same `duplicate_key` are likely to give the same result.
    Dirty {
        reason: String,
        duplicate_key: Digest,
    },
}

/// How a step stands to its record in the build directory.
pub enum Freshness {
    Clean(Arc<StepResult>),
    /// With the first thing that differs, in words.
    OutOfDate(String),
}

/// Checks a step against its record and then against the result cache, from which it may restore.
pub fn check_or_restore(
    node: &StepNode,
    session: Session,
    result_cache: &ResultCache,
    checker: &DepsChecker,
) -> Result<CheckResult> {
    let key_parts = KeyParts::of(node, session.fingerprints)?;
    let key = key_parts.key();
    let mut reason = match freshness(node, &key_parts, session, checker) {
        Freshness::Clean(result) => {
            let step = side_outputs::declare(node.step, &result.side_outputs, node.roots);
            result_cache.share(key, &step, &result);
            return Ok(CheckResult::Clean);
        }
        Freshness::OutOfDate(reason) => reason,
    };

    if node.is_optional() {
        // An optional step's result is never shared, so its key must be like no other step's.
        let duplicate_key = Digest::of_value(&db::record_path(node.step, node.roots));
        return Ok(CheckResult::Dirty {
            reason,
            duplicate_key,
        });
    }

    // The first result tells which files the step is likely to read. Where those differ between
    // two wheels, as Python's headers do, neither step gains by waiting for the other.
    let mut likely_reads = None;
    let mut newest_change = None;
    for result in result_cache.results(key) {
        let change = checker.first_change(&result.deps, node);
        if change.is_none() {
            let open = |digest| result_cache.open(digest);
            let step = side_outputs::declare(node.step, &result.side_outputs, node.roots);
            side_outputs::remove_previous(node.step, node.roots)?;
            match outputs::restore(&step, &result.outputs, open)? {
                Restore::Complete => {
                    side_outputs::make_dirs(&result.side_outputs, node.roots)?;
                    db::write(node, key_parts, result)?;
                    return Ok(CheckResult::Restored { reason });
                }
                Restore::ContentMissing => outputs::clear(&step)?,
            }
        }
        newest_change = newest_change.or(change);
        likely_reads.get_or_insert_with(|| checker.hash_current_files(&result.deps, node.roots));
    }

    // What an observed step depends on is often a surprise.
    let is_new_and_observed = reason == NOT_BUILT && node.step.is_observed();
    if let Some(change) = newest_change.filter(|_| is_new_and_observed) {
        reason = format!("{NOT_BUILT}, and the cache's result is of no use: {change}");
    }
    let duplicate_key = match &node.step.shared_work {
        Some(name) => Digest::of(name),
        None => Digest::of_value(&(key, likely_reads)),
    };
    Ok(CheckResult::Dirty {
        reason,
        duplicate_key,
    })
}

/// Compares a step, whose key has `key_parts` now, with its record. It changes nothing.
pub fn freshness(
    node: &StepNode,
    key_parts: &KeyParts,
    session: Session,
    checker: &DepsChecker,
) -> Freshness {
    if !session.cache.keeps_results() {
        return Freshness::OutOfDate("--no-cache was given".to_owned());
    }
    let Some(record) = db::read(node.step, node.roots) else {
        return Freshness::OutOfDate(NOT_BUILT.to_owned());
    };
    if let Some(change) = key_parts.change_since(&record.key_parts, node.roots) {
        return Freshness::OutOfDate(change);
    }
    if let Some(change) = checker.first_change(&record.result.deps, node) {
        return Freshness::OutOfDate(change);
    }
    let step = side_outputs::declare(node.step, &record.result.side_outputs, node.roots);
    match outputs::list(&step, node.roots, session.fingerprints) {
        Ok(on_disk) if on_disk == record.result.outputs => Freshness::Clean(record.result),
        _ => Freshness::OutOfDate("its output is missing or was changed".to_owned()),
    }
}
