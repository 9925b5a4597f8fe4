//! `only-archs`, which narrows the GPU architectures of some sources or leaves those out.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::manifest::inputs::WheelArchs;
use crate::manifest::place::{Located, Place};
use crate::manifest::settings::SourceFile;
use crate::manifest::values::non_empty;
use crate::spec::arch_filter::{self, ArchFilter};
use crate::spec::cuda_archs::ArchError;

/// The `only-archs` of each source that has one.
pub type ArchFilters = HashMap<PathBuf, Located<ArchFilter>>;

/// The filter of the table at `place`. An empty list names no architecture. `None` if every entry
/// is empty text, which is how an expression leaves a key unset.
pub fn parse(entries: Vec<Located>, place: &Place) -> Result<Option<Located<ArchFilter>>> {
    if entries.is_empty() {
        return Ok(Some(place.holding(ArchFilter::default())));
    }
    let entries = non_empty(entries);
    let Some(first) = entries.first() else {
        return Ok(None);
    };
    let text = Vec::from_iter(entries.iter().map(|it| it.as_str())).join(";");
    let filter = ArchFilter::parse(&text).map_err(|error| refuse(error, &first.place))?;
    Ok(Some(first.place.holding(filter)))
}

/// Gives each source the architectures that its filter keeps. Takes out and returns those that are
/// left with none.
pub fn apply(
    filters: &ArchFilters,
    wheel: &WheelArchs,
    sources: &mut Vec<SourceFile>,
) -> Result<Vec<PathBuf>> {
    for source in sources.iter_mut() {
        if let Some(filter) = filters.get(&source.path) {
            let kept = filter.keep(wheel.list.iter(), wheel.cuda);
            source.kept_archs = kept.map_err(|error| refuse(error, &filter.place))?;
        }
    }
    let has_none = |it: &mut SourceFile| filters.contains_key(&it.path) && it.kept_archs.is_none();
    Ok(sources.extract_if(.., has_none).map(|it| it.path).collect())
}

fn refuse(error: ArchError, place: &Place) -> anyhow::Error {
    let (message, remedy) = arch_filter::explain(error);
    place.error(format!("in `only-archs`, {message}"), remedy)
}
