//! Derives a version from the nearest git tag, much as setuptools-scm does.

use anyhow::{Context, Result};
use pep440_rs::{Prerelease, Version};

use super::own_tags::VersionTag;
use crate::manifest::inputs::{GitDescription, ProjectFiles};
use crate::spec::version::Label;

/// The nearest of `tags`, of which there is at least one, and the project's version after it. Of
/// several tags on one commit, the highest counts.
pub fn nearest<'t>(
    tags: &'t [VersionTag<'t>],
    files: &dyn ProjectFiles,
) -> Result<(&'t str, Version)> {
    let names: Vec<String> = tags.iter().map(|it| it.tag.name.clone()).collect();
    let description = files.git_description(&names)?;
    let described = tags.iter().find(|it| it.tag.name == description.tag);
    let described = described
        .or_else(|| {
            tags.iter()
                .find(|it| it.tag.original_name == description.tag)
        })
        .with_context(|| format!("git describes an unknown tag, `{}`", description.tag))?;

    let on_commit = tags
        .iter()
        .filter(|it| it.tag.commit == described.tag.commit);
    let highest = on_commit.max_by_key(|it| &it.version).unwrap_or(described);
    let hash = files.git_hash()?.unwrap_or_default();
    let version = version_after(highest.version.clone(), &description, &hash)?;
    Ok((&highest.tag.name, version))
}

/// The version of the commit `hash`, whose nearest tag states `tagged`. A clean checkout of the tag
/// has that version. Any other has a development release of the next one, labelled with its commit.
fn version_after(tagged: Version, checkout: &GitDescription, hash: &str) -> Result<Version> {
    if checkout.distance == 0 && !checkout.is_dirty {
        return Ok(tagged);
    }

    let dev_number = checkout.distance.saturating_add(tagged.dev().unwrap_or(0));
    let version = next_version(&tagged).with_dev(Some(dev_number));
    let short_hash: String = hash.chars().take(9).collect();
    let dirty = if checkout.is_dirty { ".dirty" } else { "" };
    Ok(Label::parse(&format!("g{short_hash}{dirty}"))?.join_to(&version))
}

/// The version that work after `tagged` leads to: `tagged` with its last number raised. A
/// development release already names that version.
fn next_version(tagged: &Version) -> Version {
    let public = tagged.clone().without_local();
    if tagged.dev().is_some() {
        public
    } else if let Some(post) = tagged.post() {
        public.with_post(Some(post.saturating_add(1)))
    } else if let Some(pre) = tagged.pre() {
        let number = pre.number.saturating_add(1);
        public.with_pre(Some(Prerelease { number, ..pre }))
    } else {
        let mut release = tagged.release().to_vec();
        release.resize(release.len().max(3), 0);
        let last = release.len() - 1;
        release[last] = release[last].saturating_add(1);
        public.with_release(release)
    }
}
