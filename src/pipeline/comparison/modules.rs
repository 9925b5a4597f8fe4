//! Finds the manifest's extensions that Python could not import, which `xbuild wheel` refuses.
//!
//! A stub exports nothing, so this goes by the names that are in the preprocessed sources.

use anyhow::Result;

use super::builds::Built;
use super::report::Comparison;
use crate::check::{initialises, module_name};
use crate::init::Severity;
use crate::recording::Link;
use crate::sys::digest::Digest;

pub fn find_unimportable(new: &Built, comparison: &mut Comparison) -> Result<()> {
    let links = new.recording.links()?;
    for (member, file) in &new.modules {
        let digest = Some(Digest::of_file(file)?);
        let name = module_name(member);
        if let Some(link) = links.iter().rfind(|it| it.digest == digest)
            && !may_initialise(link, name, new)?
        {
            let text = format!(
                "no source defines PyInit_{name}, so the manifest does not build; \
                 correct `name` or `sources`, or add `ctypes = true` if Python never imports it"
            );
            comparison.add(Severity::Wrong, text, member);
        }
    }
    Ok(())
}

fn may_initialise(link: &Link, module: &str, new: &Built) -> Result<bool> {
    for object in &link.objects {
        let compile = object.compile.map(|id| new.recording.compile(id));
        let functions = compile.transpose()?.and_then(|it| it.init_functions);
        if functions.is_none_or(|it| initialises(&it, module)) {
            return Ok(true);
        }
    }
    // Nothing is known of what an archive from outside defines.
    Ok(link.libraries.iter().any(|it| it.is_whole))
}
