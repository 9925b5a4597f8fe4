//! The flags that the user gives nvcc, and what the plan has to know of them.

use std::mem;

use anyhow::Result;

use super::gencode::ArchOptions;
use crate::detect::Toolkit;
use crate::manifest::{BuildTarget, SourceFile};
use crate::plan::Planner;
use crate::sys::env::Env;
use crate::sys::error::usage;

/// The variables that hold flags for nvcc.
pub const FLAG_VARIABLES: [&str; 2] = ["CUDAFLAGS", "TORCH_NVCC_FLAGS"];

const STANDARD: &[&str] = &["-std", "--std"];
const LINK_TIME_OPTIMIZATION: [&str; 4] = ["-dlto", "--dlink-time-opt", "-lto", "--lto"];

/// The user's flags for one source. The options that the plan has to merge with its own are taken
/// out, and the others are in the order in which nvcc gets them.
pub struct UserFlags {
    all: Vec<String>,
    /// How many of `all` are from the manifest. The rest are from the environment.
    manifest_count: usize,
    /// The source's own, or else the build target's.
    pub archs_in_manifest: ArchOptions,
    pub archs_in_environment: ArchOptions,
    /// The value of the last `-std`.
    pub standard: Option<String>,
    /// There was a `-dlto`, which nvcc refuses beside `-gencode`.
    pub lto: bool,
}

impl UserFlags {
    /// The manifest's flags, and all of the environment's.
    pub fn of(build_target: &BuildTarget, source: &SourceFile, env: &Env) -> Result<Self> {
        let mut in_environment = Vec::new();
        for variable in FLAG_VARIABLES {
            in_environment.extend(env.words(variable)?);
        }
        Ok(Self::with(build_target, source, in_environment))
    }

    /// The manifest's flags, followed by `in_environment`.
    pub fn with(
        build_target: &BuildTarget,
        source: &SourceFile,
        in_environment: Vec<String>,
    ) -> Self {
        let mut lists = [
            build_target.flags.nvccflags.clone(),
            source.flags.nvccflags.clone(),
            in_environment,
        ];
        let mut standard = None;
        let mut lto = false;
        for flags in &mut lists {
            standard = take_options(flags, STANDARD).pop().or(standard);
            lto |= take_switch(flags, &LINK_TIME_OPTIMIZATION);
        }
        let [of_target, of_source, archs_in_environment] =
            lists.each_mut().map(ArchOptions::take_from);
        Self {
            all: lists.concat(),
            manifest_count: lists[0].len() + lists[1].len(),
            archs_in_manifest: if of_source.is_empty() {
                of_target
            } else {
                of_source
            },
            archs_in_environment,
            standard,
            lto,
        }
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

/// Takes each option with one of these `spellings` out of `flags`, and returns their values. A
/// value is joined to its option, or is the next word.
pub fn take_options(flags: &mut Vec<String>, spellings: &[&str]) -> Vec<String> {
    let mut values = Vec::new();
    let mut words = mem::take(flags).into_iter();
    while let Some(word) = words.next() {
        let is_forwarded = flags.last().is_some_and(|it| forwards_next_word(it));
        match word.split_once(['=', ' ']) {
            _ if is_forwarded => flags.push(word),
            Some((name, value)) if spellings.contains(&name) => values.push(value.to_owned()),
            None if spellings.contains(&word.as_str()) => {
                values.push(words.next().unwrap_or_default())
            }
            _ => flags.push(word),
        }
    }
    values
}

/// Takes an option that has no value out of `flags`, and returns whether it was there.
fn take_switch(flags: &mut Vec<String>, spellings: &[&str]) -> bool {
    let count = flags.len();
    let mut is_forwarded = false;
    flags.retain(|flag| {
        let keep = is_forwarded || !spellings.contains(&flag.as_str());
        is_forwarded = forwards_next_word(flag);
        keep
    });
    flags.len() < count
}

/// Whether the word after `flag` is for another tool, as it is after `-Xptxas`.
fn forwards_next_word(flag: &str) -> bool {
    !flag.contains('=') && (flag.starts_with("-X") || flag.ends_with("-options"))
}

/// A flag without its value: `-O` for `-O3`, and `--threads` for `--threads=2`.
pub fn option_name(flag: &str) -> &str {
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
