//! What `-ffile-prefix-map` and its like make of a path.

use serde::{Deserialize, Serialize};

/// Where a path is shown.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    /// In `__FILE__`.
    Macro,
    DebugInfo,
}

#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct PrefixMap {
    in_macros: bool,
    in_debug_info: bool,
    pub old: String,
    new: String,
}

/// A command's prefix maps, in order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PrefixMaps(Vec<PrefixMap>);

impl PrefixMaps {
    /// Adds `flag` if it is a prefix map, and says whether it was. Compilers differ in which `=`
    /// ends the old prefix, so a flag with several is none.
    pub fn take(&mut self, flag: &str) -> bool {
        let [option, old, new] = flag.split('=').collect::<Vec<_>>()[..] else {
            return false;
        };
        let (in_macros, in_debug_info) = match option {
            "-ffile-prefix-map" => (true, true),
            "-fmacro-prefix-map" => (true, false),
            "-fdebug-prefix-map" => (false, true),
            _ => return false,
        };
        self.0.push(PrefixMap {
            in_macros,
            in_debug_info,
            old: old.to_owned(),
            new: new.to_owned(),
        });
        true
    }

    pub fn iter(&self) -> impl Iterator<Item = &PrefixMap> {
        self.0.iter()
    }

    pub fn covers(&self, path: &str, shown_in: Use) -> bool {
        self.matching(path, shown_in).next().is_some()
    }

    /// What `path` may become. Some compilers apply the last map that matches and some the longest,
    /// so there are two answers where those differ.
    pub fn apply(&self, path: &str, shown_in: Use) -> Vec<String> {
        let matching: Vec<_> = self.matching(path, shown_in).collect();
        let longest = matching.iter().rev().max_by_key(|map| map.old.len());
        let mut shown: Vec<_> = (matching.last().into_iter().chain(longest))
            .map(|map| format!("{}{}", map.new, &path[map.old.len()..]))
            .collect();
        shown.dedup();
        if shown.is_empty() {
            shown.push(path.to_owned());
        }
        shown
    }

    fn matching(&self, path: &str, shown_in: Use) -> impl Iterator<Item = &PrefixMap> {
        self.iter().filter(move |map| {
            let applies = match shown_in {
                Use::Macro => map.in_macros,
                Use::DebugInfo => map.in_debug_info,
            };
            applies && path.starts_with(&map.old)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_two_names_only_where_compilers_disagree() {
        let mut maps = PrefixMaps::default();
        assert!(maps.take("-ffile-prefix-map=/p=source"));
        assert!(maps.take("-ffile-prefix-map=/p/b=build"));
        assert!(maps.take("-fdebug-prefix-map=/p=."));
        assert_eq!(maps.apply("/p/b/a.h", Use::Macro), ["build/a.h"]);
        assert_eq!(
            maps.apply("/p/b/a.h", Use::DebugInfo),
            ["./b/a.h", "build/a.h"]
        );
        assert_eq!(maps.apply("/q/a.h", Use::Macro), ["/q/a.h"]);
    }
}
