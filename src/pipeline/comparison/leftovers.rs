//! Finds the files that the old build writes anew, and that the new build takes as they lie in the
//! project. The builds agree on those only until the next change, as of the version in a header.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::builds::Built;
use super::report::Comparison;
use crate::init::Severity;
use crate::package::MemberContent;
use crate::recording::generator_of;

pub fn find(old: &Built, new: &Built, comparison: &mut Comparison) -> Result<()> {
    let is_rewritten = |path: &Path| old.rewritten.iter().any(|it| it == path);
    let mut leftovers = BTreeSet::new();

    for member in new.wheel.members.iter() {
        if let MemberContent::File { path, .. } = &member.content
            && let Ok(in_project) = path.strip_prefix(&new.project)
            && is_rewritten(in_project)
            // Nothing uses a copy of what Cython wrote.
            && generator_of(&fs_err::read(path)?).is_none()
        {
            leftovers.insert(in_project.display().to_string());
        }
    }
    for compile in new.recording.linked_compiles()? {
        let files = compile.headers.iter().flatten().chain([&compile.source]);
        let in_project = files.filter_map(|it| it.path_in_project());
        let rewritten = in_project.filter(|it| is_rewritten(Path::new(it)));
        leftovers.extend(rewritten.map(str::to_owned));
    }

    for path in leftovers {
        let text =
            "the old build writes this anew, and the new takes what an earlier build has left";
        comparison.add(Severity::Stale, text, &path);
    }
    Ok(())
}
