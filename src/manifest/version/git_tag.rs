//! Derives a version from the nearest git tag, much as setuptools-scm does.

use anyhow::Result;
use pep440_rs::{Prerelease, Version};

use crate::manifest::inputs::GitDescription;
use crate::spec::version::{Label, parse_version};
use crate::sys::error::usage;

/// The version of a checkout whose nearest tag is `tag`. A clean checkout of the tag has the tag's
/// version. Any other has a development release of the next one, labelled with its commit.
pub fn version(tag: &str, checkout: &GitDescription) -> Result<Version> {
    let tagged = parse_tag(tag)?;
    if checkout.distance == 0 && !checkout.is_dirty {
        return Ok(tagged);
    }

    let dev_number = checkout.distance.saturating_add(tagged.dev().unwrap_or(0));
    let version = next_version(&tagged).with_dev(Some(dev_number));
    let short_hash: String = checkout.hash.chars().take(9).collect();
    let dirty = if checkout.is_dirty { ".dirty" } else { "" };
    Ok(Label::parse(&format!("g{short_hash}{dirty}"))?.join_to(&version))
}

/// The version that ends `tag`, after any prefix such as `demo-` or `release/`.
fn parse_tag(tag: &str) -> Result<Version> {
    let suffixes = tag
        .match_indices(['-', '_', '/'])
        .map(|(separator, _)| &tag[separator + 1..]);
    std::iter::once(tag)
        .chain(suffixes)
        .find_map(|text| parse_version(text).ok())
        .ok_or_else(|| {
            usage(
                format!("the git tag `{tag}` is not a valid version"),
                "tag releases like v1.2.3 or v1.2.3rc1",
            )
        })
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
