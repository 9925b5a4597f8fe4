//! Evaluates the marker of a requirement that `requirement` has checked.

use super::version::{parse_specifiers, parse_version};

/// The values of markers' variables, by their present names.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Whether `marker` holds. `None` if it reads a variable that is not known.
pub(crate) fn evaluate(marker: &str, variables: Variables) -> Option<bool> {
    let mut reader = Reader {
        rest: marker,
        variables,
    };
    reader.any()
}

struct Reader<'a> {
    rest: &'a str,
    variables: Variables<'a>,
}

impl Reader<'_> {
    fn any(&mut self) -> Option<bool> {
        let mut holds = self.all()?;
        while self.take("or") {
            holds |= self.all()?;
        }
        Some(holds)
    }

    fn all(&mut self) -> Option<bool> {
        let mut holds = self.term()?;
        while self.take("and") {
            holds &= self.term()?;
        }
        Some(holds)
    }

    fn term(&mut self) -> Option<bool> {
        if self.take("(") {
            // The depth of parentheses is the author's to choose.
            let holds = stacker::maybe_grow(64 << 10, 1 << 20, || self.any())?;
            return self.take(")").then_some(holds);
        }
        let left = self.operand()?;
        let is_negated = self.take("not");
        let operators = ["in", "===", "==", "~=", "!=", "<=", ">=", "<", ">"];
        let operator = operators.into_iter().find(|it| self.take(it))?;
        let right = self.operand()?;

        let range = parse_specifiers(&format!("{operator}{right}"));
        if let (Ok(version), Ok(range)) = (parse_version(&left), range) {
            return Some(range.contains(&version));
        }
        match operator {
            "in" => Some(right.contains(&left) != is_negated),
            "==" | "===" => Some(left == right),
            "!=" => Some(left != right),
            _ => None,
        }
    }

    fn operand(&mut self) -> Option<String> {
        self.rest = self.rest.trim_start();
        if let Some(quote @ ('"' | '\'')) = self.rest.chars().next() {
            let (value, rest) = self.rest[1..].split_once(quote)?;
            self.rest = rest;
            return Some(value.to_owned());
        }
        let is_in_name = |c: char| c.is_ascii_alphabetic() || "._".contains(c);
        let (name, rest) = self.rest.split_at(
            self.rest
                .find(|c| !is_in_name(c))
                .unwrap_or(self.rest.len()),
        );
        self.rest = rest;
        (self.variables)(&name.replace('.', "_"))
    }

    fn take(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(token);
        rest.map(|rest| self.rest = rest).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_versions_and_and_binds_closer() {
        let variables = |name: &str| match name {
            "python_version" => Some("3.10".to_owned()),
            "sys_platform" => Some("linux".to_owned()),
            _ => None,
        };
        for (marker, holds) in [
            ("python_version>='3.8'", Some(true)),
            ("'3.9' > python_version", Some(false)),
            (
                "python_version == '3.*' and sys.platform not in 'win32 cygwin'",
                Some(true),
            ),
            (
                "sys_platform=='linux' or sys_platform=='a' and python_version<'3'",
                Some(true),
            ),
            (
                "(sys_platform=='linux' or sys_platform=='a') and python_version<'3'",
                Some(false),
            ),
            ("platform_release > '5'", None),
        ] {
            assert_eq!(evaluate(marker, &variables), holds, "{marker}");
        }
    }
}
