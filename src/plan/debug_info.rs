//! `--debug-info`: debug information in a build that is optimised as usual.

use std::iter;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Planner;
use crate::sys::error::usage;
use crate::target::Os;

/// Where debug information goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DebugInfo {
    /// In the wheel
    Keep,
    /// In an archive beside the wheel
    Split,
}

impl Planner<'_> {
    /// Whether binaries are linked without symbols and debug information.
    pub(super) fn strips(&self) -> bool {
        !self.inputs.debug && self.inputs.debug_info.is_none()
    }

    /// The flags that `--debug-info` adds to every compile.
    pub(super) fn debug_info_compile_flags(&self) -> Vec<String> {
        Vec::from_iter(self.inputs.debug_info.map(|_| "-g".to_owned()))
    }

    /// The flags that `--debug-info` adds to every link.
    pub(super) fn debug_info_link_flags(&self) -> Vec<String> {
        let is_linux = self.inputs.target.platform.os == Os::Linux;
        let asked = self.inputs.debug_info.filter(|_| is_linux);
        Vec::from_iter(asked.map(|_| "-Wl,--build-id=sha1".to_owned()))
    }

    /// Fails if `--debug-info` cannot be obeyed, and warns if it is needed and missing.
    pub(super) fn check_debug_info(&mut self) -> Result<()> {
        let is_macos = self.inputs.target.platform.os == Os::Macos;
        if is_macos && self.inputs.debug_info == Some(DebugInfo::Split) {
            return Err(usage(
                "--debug-info split works only for Linux",
                "pass --debug-info keep, and run dsymutil on the binaries",
            ));
        }
        if self.strips()
            && let Some(request) = self.request_for_debug_info()?
        {
            self.warn(format!(
                "{request} has no effect, because binaries are stripped; \
                 pass --debug-info keep or --debug-info split"
            ));
        }
        Ok(())
    }

    /// A flag of the user's that asks for debug information, and where it is written.
    fn request_for_debug_info(&self) -> Result<Option<String>> {
        let settings = self.inputs.settings;
        for build_target in &settings.targets {
            let of_sources = build_target.sources.iter().map(|source| &source.flags);
            for flags in iter::once(&build_target.flags).chain(of_sources) {
                let lists = [&flags.cflags, &flags.cxxflags, &flags.nvccflags];
                if let Some(flag) = lists.into_iter().find_map(|list| debug_flag(list)) {
                    return Ok(Some(format!("{flag} in `{}`", build_target.name)));
                }
            }
        }
        for project in &settings.cmake {
            let flags = &project.flags;
            let lists = [&flags.cflags, &flags.cxxflags, &flags.nvccflags];
            if let Some(flag) = lists.into_iter().find_map(|list| debug_flag(list)) {
                return Ok(Some(format!("{flag} in `{}`", project.name)));
            }
        }
        if !settings.targets.is_empty() || !settings.cmake.is_empty() {
            for variable in ["CFLAGS", "CXXFLAGS"] {
                if let Some(flag) = debug_flag(&self.inputs.env.words(variable)?) {
                    return Ok(Some(format!("{flag} in {variable}")));
                }
            }
        }
        Ok(None)
    }
}

/// The last of `flags` that sets the level of debug information, unless it turns that off.
fn debug_flag(flags: &[String]) -> Option<&str> {
    let sets_level = |flag: &&String| {
        let name = flag.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        ["-g", "-ggdb", "-gdwarf", "-gline-tables-only"].contains(&name)
    };
    let last = flags.iter().rfind(sets_level)?;
    (!last.ends_with('0')).then_some(last)
}
