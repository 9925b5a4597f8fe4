//! Works out the members of `deps` when some code first reads them. Two of them depend on other
//! parts of the manifest: the wheel's architectures, and the version of one of NVIDIA's libraries.

use anyhow::Result;
use minijinja::Value;

use super::conditions::KeyFilter;
use super::convert::dependency_members;
use super::evaluator::Evaluator;
use super::lookups::Need;
use crate::manifest::field::Field;
use crate::manifest::inputs::{DependencyFacts, WheelArchs};
use crate::manifest::node::TomlNode;
use crate::manifest::place::Place;
use crate::manifest::tables::{BuildTargetTable, CudaTable, NAMED_TABLE_KEYS};
use crate::manifest::values::non_empty;
use crate::spec::library_request::LibraryRequest;
use crate::sys::error::usage;

const ARCHS: &str = "cuda.archs";

/// The toolkit that `deps` describes while the features are being decided.
#[derive(Clone, Copy)]
pub enum EarlyToolkit {
    /// CUDA is off, or is not decided yet.
    None,
    /// The one that will be chosen if CUDA turns out to be on.
    Expected { needs_nvcc: bool },
}

impl Evaluator<'_> {
    /// Looks a library up, and defines `deps.<identifier>`.
    pub(super) fn load_dependency(&self, identifier: &str) -> Result<()> {
        let request = self.as_used(self.manifest.dependency_named(identifier))?;
        self.note_need(Need::Library(request.clone()));
        let members = dependency_members(self.describe(&request)?);
        if identifier == "cuda" {
            for (name, value) in members {
                self.toolkit.insert_listed(name, value);
            }
            let table = Value::from_dyn_object(self.toolkit.clone());
            self.deps.insert(identifier, table);
        } else {
            self.deps.insert(identifier, Value::from_pairs(members));
        }
        Ok(())
    }

    fn describe(&self, request: &str) -> Result<DependencyFacts> {
        let tools = self.tools()?;
        match self.early_toolkit {
            None => tools.describe(request),
            Some(EarlyToolkit::None) if LibraryRequest::split(request).is_some() => {
                Err(usage("CUDA is not known to be on", self.too_early_hint))
            }
            Some(EarlyToolkit::None) => tools.describe_early(request, false),
            Some(EarlyToolkit::Expected { needs_nvcc }) => {
                tools.describe_early(request, needs_nvcc)
            }
        }
    }

    /// Defines `deps.cuda.archs`, which the code at `place` reads.
    pub(super) fn load_archs(&self, place: &Place) -> Result<()> {
        if self.early_toolkit.is_some() {
            return Err(place.error(
                "`deps.cuda.archs` is not known until the features are",
                "read `deps.cuda.version`, or put this condition on the tables that it concerns",
            ));
        }
        if self.pending.iter().any(|it| it == ARCHS) {
            return Err(place.error(
                "`deps.cuda.archs` follows from `archs`, which cannot depend on it",
                "read `deps.cuda.version`, or write `11.0?` for what only some toolkits have",
            ));
        }
        let list = self.wheel_archs()?.list;
        let names = Vec::from_iter(list.iter().map(|(arch, _)| arch.to_string()));
        self.toolkit.insert("archs", names);
        Ok(())
    }

    /// The wheel's GPU architectures. CUDA must be on.
    pub fn wheel_archs(&self) -> Result<WheelArchs> {
        let table: CudaTable = self
            .working_out(ARCHS)
            .read_section("cuda", KeyFilter::Only(&["archs"]))?;
        self.tools()?.wheel_archs(&non_empty(table.archs.0))
    }

    /// `name`, with the versions that `uses` asks for if it is one of NVIDIA's libraries.
    fn as_used(&self, name: &str) -> Result<String> {
        let asks_for_versions = |entry: &str| {
            let request = LibraryRequest::split(entry);
            request.is_some_and(|it| it.name == name && !it.versions.is_empty())
        };
        let written = self.manifest.strings_in_named_tables("uses");
        if !written.into_iter().any(asks_for_versions) {
            return Ok(name.to_owned());
        }
        anyhow::ensure!(
            !self.pending.iter().any(|it| it == name),
            "it follows from `uses`, which cannot depend on it"
        );

        // Should a condition be taken for true that is not, the plan finds another version than
        // this one, which is an error.
        let mut evaluator = self.working_out(name);
        evaluator.failed_conditions_give = Some(true);
        let mut entries = Vec::new();
        for kind in NAMED_TABLE_KEYS {
            for table in evaluator.unevaluated_tables(kind)? {
                let shape = BuildTargetTable::SHAPE;
                let active =
                    evaluator.apply_conditions(table, shape, KeyFilter::Only(&["uses"]))?;
                let uses = active.as_ref().and_then(|it| it.get("uses"));
                let texts = uses
                    .into_iter()
                    .flat_map(TomlNode::items)
                    .filter_map(TomlNode::text);
                entries.extend(texts.map(str::to_owned));
            }
        }
        Ok(LibraryRequest::joined(name, &entries))
    }

    fn working_out(&self, part: &str) -> Self {
        let mut evaluator = self.clone();
        evaluator.pending.push(part.to_owned());
        evaluator
    }
}
