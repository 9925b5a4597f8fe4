//! What the manifest says before any variant is planned: the grid of a release, which of its cells are
//! wanted, and which wheels serve several.

use anyhow::Result;

use super::abi3;
use crate::manifest::Manifest;
use crate::manifest::expressions::{Evaluator, KeyFilter};
use crate::manifest::inputs::{Facts, ProjectFiles};
use crate::manifest::place::Located;
use crate::manifest::tables::{NAMED_TABLE_KEYS, ReleaseTable, TorchTable};
use crate::manifest::values::non_empty;
use crate::spec::requirement::Requirement;
use crate::sys::env::Env;
use crate::target::{MinorRelease, PythonAbi};

/// The first torch with `TORCH_TARGET_VERSION`.
const FIRST_STABLE_TORCH: MinorRelease = MinorRelease(2, 9);
const TOO_EARLY_HINT: &str = "the grid settles first: this can read env, python, platform, cuda, \
                              and the versions of deps.cuda and deps.torch";

/// The `[tool.xbuild.release]` table. Each value is as the flag of its name takes it.
#[derive(Default)]
pub struct ReleaseSettings {
    pub python: Vec<Located>,
    pub arch: Vec<Located>,
    pub cuda: Vec<Located>,
    pub torch: Vec<Located>,
    pub manylinux: Option<Located>,
    pub skip: Option<Located>,
}

impl Manifest {
    pub fn release(&self, env: &Env, files: &dyn ProjectFiles) -> Result<ReleaseSettings> {
        let evaluator = Evaluator::new(self, env, files, "the axes of a release can read only env");
        let table: ReleaseTable = evaluator.read_root(&["release"])?.release;
        Ok(ReleaseSettings {
            python: non_empty(table.python.0),
            arch: non_empty(table.arch.0),
            cuda: non_empty(table.cuda.0),
            torch: non_empty(table.torch.0),
            manylinux: table.manylinux.filter(|it| !it.is_empty()),
            skip: table.skip.filter(|it| !it.is_empty()),
        })
    }

    /// Whether `condition` holds for a cell with these facts.
    pub fn holds_for_cell(
        &self,
        condition: &Located,
        facts: &Facts,
        has_cuda: bool,
    ) -> Result<bool> {
        self.evaluator_for_cell(facts, has_cuda)
            .is_true(condition, &condition.place)
    }

    /// Whether a cell's wheel is sure to be for Python's stable ABI. A condition on a feature leaves
    /// that open.
    pub fn is_abi3_for_cell(&self, python: &PythonAbi, facts: &Facts, has_cuda: bool) -> bool {
        let root = self
            .evaluator_for_cell(facts, has_cuda)
            .read_root(&["abi3"]);
        root.and_then(|it| abi3::read(it.abi3, python, &mut Vec::new()))
            .is_ok_and(|it| it.is_some())
    }

    /// `stable-abi` of the `torch` table.
    pub fn torch_stable_abi(&self, facts: &Facts, has_cuda: bool) -> Result<Option<MinorRelease>> {
        let table: TorchTable = self
            .evaluator_for_cell(facts, has_cuda)
            .read_section("torch", KeyFilter::Only(&["stable-abi"]))?;
        let Some(written) = table.stable_abi.filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let is_valid = |it: &MinorRelease| {
            *it >= FIRST_STABLE_TORCH && it.1 < 256 && it.to_string() == *written
        };
        match MinorRelease::of(&written).filter(is_valid) {
            Some(release) => Ok(Some(release)),
            None => Err(written.error(
                format!("`{written}` is not a release of torch that has a stable ABI"),
                format!("write it like \"2.10\"; the first is {FIRST_STABLE_TORCH}"),
            )),
        }
    }

    fn evaluator_for_cell<'a>(&'a self, facts: &Facts<'a>, has_cuda: bool) -> Evaluator<'a> {
        let mut evaluator = Evaluator::with_facts(self, facts, TOO_EARLY_HINT);
        evaluator.define("cuda", has_cuda);
        evaluator.define_deps();
        evaluator
    }

    /// Whether anything in `[tool.xbuild]` goes by CUDA or names a source for it.
    pub fn mentions_cuda(&self) -> bool {
        let is_about_cuda = |text: &str| text.contains("cuda") || text.ends_with(".cu");
        let mut tables = self.tool.entries().filter(|(key, _)| *key != "release");
        tables.any(|(key, entry)| is_about_cuda(key) || entry.node.has_text(&is_about_cuda))
    }

    /// Whether some table `uses` torch under no condition at all.
    pub fn always_uses_torch(&self) -> bool {
        let tables = NAMED_TABLE_KEYS
            .into_iter()
            .filter_map(|kind| self.tool.get(kind));
        let mut names = tables
            .flat_map(|it| it.items())
            .flat_map(|it| it.unconditional("uses"))
            .flat_map(|it| it.items());
        names.any(|it| it.text() == Some("torch"))
    }

    /// Whether `[tool.xbuild]` has `key`, under any condition.
    pub fn has_table(&self, key: &str) -> bool {
        !self.tool.in_any_branch(key).is_empty()
    }

    /// What `[build-system].requires` and `[project].dependencies` ask of torch, without a marker.
    pub fn torch_requirements(&self) -> Vec<Requirement> {
        let listed = self
            .project
            .get("dependencies")
            .into_iter()
            .flat_map(|it| it.items());
        let texts = self
            .build_requires
            .iter()
            .map(String::as_str)
            .chain(listed.filter_map(|it| it.text()));
        let requirements = texts.flat_map(Requirement::parse);
        requirements
            .filter(|it| it.name.normalized() == "torch" && it.marker.is_none())
            .collect()
    }
}
