//! Finds what code passes to `run`, `read` and `exists`, in every branch and without running it.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::functions::{EXISTS, READ, RUN};
use super::jinja::has_expression;

/// What a function does with a file that its argument names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileUse {
    Read,
    TestedFor,
    PassedToProgram,
}

/// One argument of a call.
#[derive(Debug)]
pub struct CallArgument {
    pub file_use: FileUse,
    /// Its code, in `{{ }}`.
    pub expression: String,
}

/// The positional arguments in `code`, which is a template or else a condition.
pub fn call_arguments(code: &str) -> Vec<CallArgument> {
    let tokens = tokenize(code, !has_expression(code), SyntaxConfig::default());
    let mut arguments = Vec::new();
    // For each open bracket: if it is a call's, the function's use and where its argument begins.
    let mut open: Vec<Option<(FileUse, usize)>> = Vec::new();
    let mut called = None;
    let mut follows_dot = false;
    for (token, span) in tokens.map_while(Result::ok) {
        let (start, end) = (span.start_offset as usize, span.end_offset as usize);
        if let (Token::Comma | Token::ParenClose, Some(Some((file_use, begin)))) =
            (&token, open.last_mut())
        {
            let text = code[*begin..start].trim();
            arguments.extend((!text.is_empty()).then(|| CallArgument {
                file_use: *file_use,
                expression: format!("{{{{ {text} }}}}"),
            }));
            *begin = end;
        }
        match (&token, open.last_mut()) {
            // Only keyword arguments follow.
            (Token::Assign, Some(call)) => *call = None,
            (Token::ParenOpen, _) => open.push(called.map(|file_use| (file_use, end))),
            (Token::BracketOpen | Token::BraceOpen, _) => open.push(None),
            (Token::ParenClose | Token::BracketClose | Token::BraceClose, _) => {
                open.pop();
            }
            _ => {}
        }
        called = match token {
            _ if follows_dot => None,
            Token::Ident(READ) => Some(FileUse::Read),
            Token::Ident(EXISTS) => Some(FileUse::TestedFor),
            Token::Ident(RUN) => Some(FileUse::PassedToProgram),
            _ => None,
        };
        follows_dot = matches!(token, Token::Dot);
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_found_in_strings_and_in_conditions() {
        for (code, expected) in [
            (
                "read('é') {{ 'b' ~ run(env.P | default('c', true), ['d', 'e']) | trim('f') }}",
                "{{ env.P | default('c', true) }}{{ ['d', 'e'] }}",
            ),
            ("run('./p', any_platform=true) == 'yes'", "{{ './p' }}"),
            ("exists(read('a'),)", "{{ 'a' }}{{ read('a') }}"),
            ("x.read('a') or run", ""),
        ] {
            let found = call_arguments(code).into_iter().map(|it| it.expression);
            assert_eq!(String::from_iter(found), expected);
        }
    }
}
