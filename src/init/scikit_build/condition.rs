//! A condition of the manifest, kept simple as it is combined with others.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Always,
    Never,
    /// An expression with no `and` or `or` at its top.
    Test {
        holds: String,
        /// The opposite expression.
        fails: String,
        /// The environment marker (PEP 508) that says the same as `holds`, if there is one.
        marker: Option<String>,
    },
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub fn constant(holds: bool) -> Self {
        if holds { Self::Always } else { Self::Never }
    }

    /// An expression that `not` can stand before.
    pub fn expression(text: &str) -> Self {
        Self::Test {
            holds: text.to_owned(),
            fails: format!("not {text}"),
            marker: None,
        }
    }

    /// `left operator right`, whose opposite is `left opposite right`.
    pub fn comparison(left: &str, [operator, opposite]: [&str; 2], right: &str) -> Self {
        Self::Test {
            holds: format!("{left} {operator} {right}"),
            fails: format!("{left} {opposite} {right}"),
            marker: None,
        }
    }

    pub fn with_marker(mut self, text: impl Into<String>) -> Self {
        if let Self::Test { marker, .. } = &mut self {
            *marker = Some(text.into());
        }
        self
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat = parts.into_iter().flat_map(|part| match part {
            Self::All(inner) => inner,
            other => vec![other],
        });
        Self::joined(flat, Self::Always, Self::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat = parts.into_iter().flat_map(|part| match part {
            Self::Any(inner) => inner,
            other => vec![other],
        });
        Self::joined(flat, Self::Never, Self::Any)
    }

    /// `neutral` is the part that changes nothing. Its opposite decides the whole.
    fn joined(
        parts: impl Iterator<Item = Self>,
        neutral: Self,
        join: fn(Vec<Self>) -> Self,
    ) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            if part == neutral.negated() {
                return part;
            }
            if part != neutral && !kept.contains(&part) {
                kept.push(part);
            }
        }
        match kept.len() {
            0 => neutral,
            1 => kept.remove(0),
            _ => join(kept),
        }
    }

    pub fn negated(&self) -> Self {
        match self {
            Self::Always => Self::Never,
            Self::Never => Self::Always,
            Self::Test { holds, fails, .. } => Self::Test {
                holds: fails.clone(),
                fails: holds.clone(),
                marker: None,
            },
            Self::All(parts) => Self::Any(parts.iter().map(Self::negated).collect()),
            Self::Any(parts) => Self::All(parts.iter().map(Self::negated).collect()),
        }
    }

    /// The same as an environment marker, if markers can say it.
    pub fn marker(&self) -> Option<String> {
        match self {
            Self::Always | Self::Never => None,
            Self::Test { marker, .. } => marker.clone(),
            Self::All(parts) => join(parts, " and ", Self::marker),
            Self::Any(parts) => join(parts, " or ", Self::marker),
        }
    }
}

fn join(
    parts: &[Condition],
    operator: &str,
    spell: fn(&Condition) -> Option<String>,
) -> Option<String> {
    let operands = parts.iter().map(|part| match part {
        Condition::Any(_) => spell(part).map(|text| format!("({text})")),
        _ => spell(part),
    });
    Some(operands.collect::<Option<Vec<_>>>()?.join(operator))
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts, operator| join(parts, operator, |it| Some(it.to_string()));
        match self {
            Self::Always => f.write_str("true"),
            Self::Never => f.write_str("false"),
            Self::Test { holds, .. } => f.write_str(holds),
            Self::All(parts) => f.write_str(&joined(parts, " and ").unwrap_or_default()),
            Self::Any(parts) => f.write_str(&joined(parts, " or ").unwrap_or_default()),
        }
    }
}
