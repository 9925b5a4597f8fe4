//! The flags that the user gives nvcc, and what the plan has to know of them.

use anyhow::Result;

use crate::detect::Toolkit;
use crate::manifest::{BuildTarget, SourceFile};
use crate::plan::Planner;
use crate::sys::env::Env;
use crate::sys::error::usage;

/// The user's flags for one source, in the order in which nvcc gets them.
pub struct UserFlags {
    all: Vec<String>,
    /// How many of `all` are from the manifest. The rest are from the environment.
    manifest_count: usize,
}

impl UserFlags {
    pub fn of(build_target: &BuildTarget, source: &SourceFile, env: &Env) -> Result<Self> {
        let mut all = build_target.flags.nvccflags.clone();
        all.extend_from_slice(&source.flags.nvccflags);
        let manifest_count = all.len();
        all.extend(env.words("CUDAFLAGS")?);
        all.extend(env.words("TORCH_NVCC_FLAGS")?);
        Ok(Self {
            all,
            manifest_count,
        })
    }

    pub fn all(&self) -> &[String] {
        &self.all
    }

    pub fn in_manifest(&self) -> &[String] {
        &self.all[..self.manifest_count]
    }

    pub fn in_environment(&self) -> &[String] {
        &self.all[self.manifest_count..]
    }

    /// Whether nvcc itself is given an option with one of these `spellings`, with any value.
    pub fn has_option(&self, spellings: &[&str]) -> bool {
        let mut previous = "";
        for flag in &self.all {
            if !forwards_next_word(previous) && spellings.contains(&option_name(flag)) {
                return true;
            }
            previous = flag;
        }
        false
    }

    /// Whether the flags ask for relocatable device code, which needs a device link.
    pub fn ask_for_relocatable_code(&self) -> bool {
        const SPELLINGS: [&str; 4] = [
            " -rdc true ",
            " --relocatable-device-code true ",
            " -dc ",
            " --device-c ",
        ];
        let line = format!(" {} ", self.all.join(" ").replace('=', " "));
        SPELLINGS.iter().any(|spelling| line.contains(spelling))
    }
}

/// Whether the word after `flag` is for another tool, as it is after `-Xptxas`.
fn forwards_next_word(flag: &str) -> bool {
    !flag.contains('=') && (flag.starts_with("-X") || flag.ends_with("-options"))
}

/// A flag without its value: `-O` for `-O3`, and `-std` for `-std=c++17`.
fn option_name(flag: &str) -> &str {
    let name = flag.split_once('=').map_or(flag, |(name, _)| name);
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Fails if `--compress-mode` is given to an nvcc that lacks it, and warns if it raises the oldest
/// driver that can load the wheel.
pub fn check_compression(
    planner: &mut Planner,
    toolkit: &Toolkit,
    flags: &UserFlags,
) -> Result<()> {
    let sets_mode = |flag: &&String| flag.trim_start_matches('-').starts_with("compress-mode");
    let Some(flag) = flags.all.iter().find(sets_mode) else {
        return Ok(());
    };
    let version = &toolkit.version;
    if version.pair() < (12, 8) {
        return Err(usage(
            format!("{flag} needs nvcc 12.8 or later, and this is {version}"),
            "put it under `if.\"cuda and deps.cuda.version is version('>=12.8')\"`, \
             or use `-Xfatbin -compress-all`",
        ));
    }
    if version.major() == 12 && !flag.ends_with("none") && !flag.ends_with("speed") {
        planner.warn(format!(
            "{flag} makes the wheel need a driver for CUDA 12.4 (550) or later"
        ));
    }
    Ok(())
}
