//! Holds undefined symbols against definitions, to find each one or what it narrowly misses.

use std::collections::HashMap;

use anyhow::Result;

use super::cause::Cause;
use crate::binary::demangle::{
    demangle, identifier, is_mangled, qualified_name, spelled_for_any_abi,
};
use crate::loader::Binary;

/// The symbols of one file, as far as they have been explained.
pub struct Inquiry<'a> {
    open: Vec<Sought<'a>>,
    causes: HashMap<&'a str, Cause>,
}

pub struct Sought<'a> {
    pub symbol: &'a str,
    /// Its name alone, without namespace, class or parameters.
    pub identifier: String,
    qualified_name: String,
}

/// How a definition relates to a symbol that is sought. The closest comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    OtherStringAbi { has_new_abi: bool },
    DefinedAsC,
    DefinedAsCxx,
    OtherSignature(String),
}

impl<'a> Inquiry<'a> {
    pub fn new(symbols: impl Iterator<Item = &'a str>) -> Self {
        let open = symbols.map(|symbol| Sought {
            symbol,
            identifier: identifier(symbol),
            qualified_name: qualified_name(symbol),
        });
        Self {
            open: open.collect(),
            causes: HashMap::new(),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.open.is_empty()
    }

    /// The exports of `binary` that could be like an open symbol.
    pub fn definitions_in(&self, binary: &Binary) -> Result<Vec<String>> {
        binary.with_elf(|elf| {
            let mut mentioned = Vec::new();
            for sought in &self.open {
                if elf.mentions(&sought.identifier)? {
                    mentioned.push(sought.identifier.as_str());
                }
            }
            if mentioned.is_empty() {
                return Ok(Vec::new());
            }
            elf.exports(|name| mentioned.iter().any(|it| name.contains(it)))
        })
    }

    pub fn explain(&mut self, cause_of: impl Fn(&Sought) -> Option<Cause>) {
        self.open.retain(|sought| match cause_of(sought) {
            Some(cause) => {
                self.causes.insert(sought.symbol, cause);
                false
            }
            None => true,
        });
    }

    /// Explains the symbols that are among `definitions`.
    pub fn take_exact(&mut self, definitions: &[String], cause: impl Fn() -> Cause) {
        self.explain(|sought| {
            definitions
                .iter()
                .any(|it| it == sought.symbol)
                .then(&cause)
        });
    }

    /// Explains the symbols that are among `definitions`, and those that just miss one.
    pub fn hold_against(
        &mut self,
        definitions: &[String],
        definer: &str,
        if_same: impl Fn(String) -> Cause,
    ) {
        self.explain(|sought| {
            let closest = definitions
                .iter()
                .filter_map(|it| sought.likeness(it))
                .min()?;
            let definer = definer.to_owned();
            Some(match closest {
                Likeness::Same => if_same(definer),
                Likeness::OtherStringAbi { has_new_abi } => Cause::OtherStringAbi {
                    definer,
                    has_new_abi,
                },
                Likeness::DefinedAsC => Cause::DefinedAsC { definer },
                Likeness::DefinedAsCxx => Cause::DefinedAsCxx { definer },
                Likeness::OtherSignature(signature) => Cause::OtherSignature { definer, signature },
            })
        });
    }

    pub fn finish(mut self) -> HashMap<&'a str, Cause> {
        let is_of_class = |symbol: &str| ["_ZTV", "_ZTI"].iter().any(|it| symbol.starts_with(it));
        self.explain(|sought| is_of_class(sought.symbol).then_some(Cause::NoKeyFunction));
        self.causes
    }
}

impl Sought<'_> {
    fn likeness(&self, definition: &str) -> Option<Likeness> {
        if definition == self.symbol {
            return Some(Likeness::Same);
        }
        if !definition.contains(&self.identifier) {
            return None;
        }

        match (is_mangled(self.symbol), is_mangled(definition)) {
            (true, false) => (definition == self.qualified_name).then_some(Likeness::DefinedAsC),
            (false, true) => {
                (qualified_name(definition) == self.symbol).then_some(Likeness::DefinedAsCxx)
            }
            (true, true) if qualified_name(definition) == self.qualified_name => Some(
                if spelled_for_any_abi(definition) == spelled_for_any_abi(self.symbol) {
                    Likeness::OtherStringAbi {
                        has_new_abi: definition.contains("cxx11"),
                    }
                } else {
                    Likeness::OtherSignature(demangle(definition))
                },
            ),
            _ => None,
        }
    }
}
