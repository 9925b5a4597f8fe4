//! `allow-undefined`: the symbols that a project says the process will supply.
//!
//! A wheel records them in `xbuild.json`, so that `xbuild check` agrees with its build.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::binary::demangle::{demangle, qualified_name};
use crate::package::Wheel;
use crate::sys::error::usage;
use crate::sys::glob::{self, Glob, Wildcards};

/// The key in `xbuild.json`.
pub const RECORD_KEY: &str = "allow_undefined";
/// Stands for every member.
const WHOLE_WHEEL: &str = "*";
const MAX_PATTERNS: usize = 10_000;

/// Patterns of symbols, by the member that may lack them.
#[derive(Default, Serialize, Deserialize)]
pub struct AllowedSymbols(BTreeMap<String, Vec<String>>);

/// The patterns for one file, ready to match.
pub struct Exemption(Vec<Glob>);

#[derive(Deserialize)]
struct VariantRecord {
    #[serde(default)]
    allow_undefined: AllowedSymbols,
}

impl AllowedSymbols {
    /// Those that `wheel` records, with `more` for every member.
    pub(super) fn of_wheel(wheel: &Wheel, more: &[String]) -> Result<Self> {
        let mut allowed = match wheel.members.get(&wheel.dist_info("xbuild.json")) {
            Some(member) => {
                let record: VariantRecord = serde_json::from_str(&member.read_text()?)
                    .with_context(|| format!("{} is malformed", member.path))?;
                record.allow_undefined
            }
            None => Self::default(),
        };
        allowed.add(None, more);

        let count = allowed.0.values().flatten().count();
        if count > MAX_PATTERNS {
            return Err(usage(
                format!("`allow-undefined` has {count} patterns, and the limit is {MAX_PATTERNS}"),
                "cover several symbols with one pattern, such as `host_*`",
            ));
        }
        for pattern in allowed.0.values().flatten() {
            compile(pattern)?;
        }
        Ok(allowed)
    }

    /// Allows `patterns` for one member, or for all.
    pub fn add(&mut self, member: Option<&str>, patterns: &[String]) {
        for pattern in patterns {
            let member = member.unwrap_or(WHOLE_WHEEL).to_owned();
            self.0.entry(member).or_default().push(pattern.to_owned());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What `file` may lack when `root` loads it.
    pub(super) fn exemption(&self, file: &str, root: &str) -> Result<Exemption> {
        let lists = [WHOLE_WHEEL, file, root].map(|key| self.0.get(key));
        let patterns = lists.into_iter().flatten().flatten();
        Ok(Exemption(
            patterns.map(|it| compile(it)).collect::<Result<_>>()?,
        ))
    }
}

impl Exemption {
    /// A pattern may spell a C++ symbol mangled, with its parameters, or without them.
    pub fn covers(&self, symbol: &str) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let spellings = [symbol.to_owned(), demangle(symbol), qualified_name(symbol)];
        let matches = |glob| {
            let mut spellings = spellings.iter();
            spellings.any(|it| glob::matches(glob, it, Wildcards::AcrossDirectories))
        };
        self.0.iter().any(matches)
    }
}

fn compile(pattern: &str) -> Result<Glob> {
    Glob::new(pattern).map_err(|error| {
        usage(
            format!("`{pattern}` in `allow-undefined` is not a pattern: {error}"),
            "write `[*]` for a star and `[[]` for a bracket",
        )
    })
}
