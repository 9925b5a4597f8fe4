//! The results that steps have given: in the build directory, earlier in this run, and in the cache.
//!
//! One pass over a step's fingerprint gives both the verdict and the reason.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Session;
use super::edges::Node;
use super::evidence::{Evidence, Glance};
use super::products::{self, Product};
use super::recipe::Recipe;
use super::schedule::Verdict;
use crate::plan::Roots;
use crate::sys::digest::Digest;
use crate::sys::sealed;

/// Maps a recipe's key to the newest results that it gave, each with other headers.
const INDEX: &str = "recipes";
const RESULTS: &str = "results";
const RESULTS_PER_RECIPE: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
struct StepResult {
    evidence: Evidence,
    products: Vec<Product>,
}

/// What the build directory remembers of a step.
#[derive(Serialize, Deserialize)]
struct Record {
    recipe: Recipe,
    result: Arc<StepResult>,
}

/// What this run has made or found fresh, which the other wheels of a grid share even with no cache.
#[derive(Default)]
struct AtHand {
    results: HashMap<Digest, Vec<Arc<StepResult>>>,
    files: HashMap<Digest, PathBuf>,
}

pub struct Ledger<'a> {
    session: Session<'a>,
    at_hand: Mutex<AtHand>,
}

impl<'a> Ledger<'a> {
    pub fn new(session: Session<'a>) -> Self {
        Self {
            session,
            at_hand: Mutex::default(),
        }
    }

    pub fn why_stale(&self, node: &Node, glance: &Glance) -> Result<Option<String>> {
        Ok(self
            .still_good(node, &Recipe::of(node, self.session.fingerprints)?, glance)
            .err())
    }

    /// Also puts a stored result in place, if one serves.
    pub fn check(&self, node: &Node, glance: &Glance) -> Result<Verdict> {
        let recipe = Recipe::of(node, self.session.fingerprints)?;
        let key = recipe.key();
        let reason = match self.still_good(node, &recipe, glance) {
            Ok(result) => {
                self.share(node, key, &result);
                return Ok(Verdict::Fresh);
            }
            Err(reason) if node.is_aid() => {
                return Ok(Verdict::Stale {
                    reason,
                    twin: Digest::of_value(&record_path(node)),
                });
            }
            Err(reason) => reason,
        };
        let cache = self.session.cache;
        let nearby = self
            .at_hand()
            .results
            .get(&key)
            .cloned()
            .unwrap_or_default();
        let stored = cache
            .get::<Vec<Digest>>(INDEX, key)
            .into_iter()
            .flatten()
            .filter_map(|id| cache.get(RESULTS, id));
        let mut likely_reads = None;
        for result in nearby.into_iter().chain(stored) {
            if glance.objection(&result.evidence, node).is_none()
                && products::restore(node.step, &result.products, |digest| {
                    self.open_content(digest)
                })?
            {
                sealed::write(&record_path(node), &Record { recipe, result })?;
                return Ok(Verdict::Restored { reason });
            }
            likely_reads
                .get_or_insert_with(|| glance.present_state(&result.evidence, &node.graph.roots));
        }
        Ok(Verdict::Stale {
            reason,
            twin: Digest::of_value(&(key, likely_reads)),
        })
    }

    /// Records what a command has just left.
    pub fn keep(&self, node: &Node, recipe: Recipe, mut evidence: Evidence) -> Result<()> {
        let Node { step, graph, .. } = node;
        let products = products::list(step, &graph.roots, self.session.fingerprints)?;
        if node.is_aid() {
            let result = Arc::new(StepResult { evidence, products });
            return Ok(sealed::write(
                &record_path(node),
                &Record { recipe, result },
            )?);
        }
        evidence.pinned = products::roots_named(step, &products, &graph.roots)?;
        let (key, result) = (recipe.key(), Arc::new(StepResult { evidence, products }));
        self.store(node, key, &result)?;
        self.share(node, key, &result);
        Ok(sealed::write(
            &record_path(node),
            &Record { recipe, result },
        )?)
    }

    /// The recorded result, or the reason why it no longer serves.
    fn still_good(
        &self,
        node: &Node,
        recipe: &Recipe,
        glance: &Glance,
    ) -> Result<Arc<StepResult>, String> {
        let roots = &node.graph.roots;
        if !self.session.cache.keeps_results() {
            return Err("--no-cache was given".to_owned());
        }
        let record: Record =
            sealed::read(&record_path(node)).ok_or("it has not been built here")?;
        let change = recipe.change_since(&record.recipe, roots);
        if let Some(reason) = change.or_else(|| glance.objection(&record.result.evidence, node)) {
            return Err(reason);
        }
        match products::list(node.step, roots, self.session.fingerprints) {
            Ok(products) if products == record.result.products => Ok(record.result),
            _ => Err("its output is missing or was changed".to_owned()),
        }
    }

    fn at_hand(&self) -> MutexGuard<'_, AtHand> {
        self.at_hand.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn share(&self, node: &Node, key: Digest, result: &Arc<StepResult>) {
        let mut at_hand = self.at_hand();
        at_hand.files.extend(
            result
                .products
                .iter()
                .filter_map(|file| file.digest().zip(file.path(node.step))),
        );
        // Keeping every step's evidence would make memory grow with the size of the project.
        if self.session.locks.len() > 1 {
            at_hand.results.entry(key).or_default().push(result.clone());
        }
    }

    fn open_content(&self, digest: Digest) -> Option<std::fs::File> {
        let nearby = self.at_hand().files.get(&digest).cloned();
        let nearby = nearby.filter(|path| {
            self.session
                .fingerprints
                .digest(path)
                .is_ok_and(|found| found == digest)
        });
        nearby
            .and_then(|path| std::fs::File::open(path).ok())
            .or_else(|| self.session.cache.open_blob(digest))
    }

    fn store(&self, node: &Node, key: Digest, result: &StepResult) -> Result<()> {
        let cache = self.session.cache;
        for (digest, path) in result
            .products
            .iter()
            .filter_map(|file| file.digest().zip(file.path(node.step)))
        {
            cache.put_blob(digest, fs_err::File::open(path)?);
        }
        let id = Digest::of(sealed::encode(result)?);
        cache.put(RESULTS, id, result);
        let older = cache
            .get::<Vec<Digest>>(INDEX, key)
            .into_iter()
            .flatten()
            .filter(|other| *other != id);
        cache.put(
            INDEX,
            key,
            &[id]
                .into_iter()
                .chain(older)
                .take(RESULTS_PER_RECIPE)
                .collect::<Vec<_>>(),
        );
        Ok(())
    }
}

/// What the step that made `product`, and nothing else, last rested on.
pub fn evidence_for(product: &Path, roots: &Roots) -> Option<Evidence> {
    let record: Record = sealed::read(&record_path_for([product].into_iter(), roots))?;
    Some(Arc::unwrap_or_clone(record.result).evidence)
}

fn record_path(node: &Node) -> PathBuf {
    record_path_for(
        node.step.all_outputs().map(PathBuf::as_path),
        &node.graph.roots,
    )
}

fn record_path_for<'p>(products: impl Iterator<Item = &'p Path>, roots: &Roots) -> PathBuf {
    let names: Vec<_> = products.map(|path| roots.portable(path)).collect();
    roots
        .build
        .join("steps")
        .join(&Digest::of(names.join("\0")).to_string()[..32])
}
