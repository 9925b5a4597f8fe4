//! Refuses Jinja whose syntax tree would be too deep for the stack.
//!
//! minijinja bounds nested blocks and brackets itself. But each `elif`, operator and filter of a
//! chain is one more level of its tree too, and it parses, compiles and drops those by recursion.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, ErrorKind};

const MAX_DEPTH: usize = 2_000;

/// A bracket that is open. Its items are siblings, so only the deepest of them counts.
struct Bracket {
    depth_outside: usize,
    deepest_item: usize,
}

/// Fails if a template is too deep. One that is not valid is left to the parser.
pub fn check_template(text: &str) -> Result<(), Error> {
    check(text, false)
}

/// The like of [`check_template`] for an expression without braces.
pub fn check_expression(source: &str) -> Result<(), Error> {
    check(source, true)
}

fn check(source: &str, is_expression: bool) -> Result<(), Error> {
    // The `elif` branches of all open `if` blocks, and how many there were as each one opened.
    let mut branches = 0;
    let mut branches_outside = Vec::new();
    // An upper bound for the depth of the expression in the current tag.
    let mut depth = 0;
    let mut brackets: Vec<Bracket> = Vec::new();
    let mut starts_block = false;

    let tokens = tokenize(source, is_expression, SyntaxConfig::default());
    for (token, span) in tokens.map_while(Result::ok) {
        match token {
            Token::Ident("if") if starts_block => branches_outside.push(branches),
            Token::Ident("elif") if starts_block => branches += 1,
            Token::Ident("endif") if starts_block => branches = branches_outside.pop().unwrap_or(0),
            Token::BlockEnd | Token::VariableEnd => depth = 0,
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                depth += 1;
                brackets.push(Bracket {
                    depth_outside: depth,
                    deepest_item: depth,
                });
            }
            Token::Comma => {
                if let Some(bracket) = brackets.last_mut() {
                    bracket.deepest_item = bracket.deepest_item.max(depth);
                    depth = bracket.depth_outside;
                }
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                depth = depth.max(brackets.pop().map_or(0, |it| it.deepest_item));
            }
            Token::Ident("and" | "or" | "not" | "in" | "is" | "if") => depth += 1,
            Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::TemplateData(_) => {}
            Token::Int(_) | Token::Int128(_) | Token::Float(_) => {}
            Token::BlockStart | Token::VariableStart => {}
            _ => depth += 1,
        }
        starts_block = matches!(token, Token::BlockStart);

        if branches + depth > MAX_DEPTH {
            let mut detail =
                format!("`elif` branches and operators are chained past the limit of {MAX_DEPTH}");
            // Only minijinja can give an error a place.
            if span.start_line > 1 {
                detail += &format!(", on line {}", span.start_line);
            }
            return Err(Error::new(ErrorKind::SyntaxError, detail));
        }
    }
    Ok(())
}
