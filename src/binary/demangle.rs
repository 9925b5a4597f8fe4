//! C++ symbols as their source spells them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// The longest name that is read or written. A short symbol can stand for an immense name.
const MAX_LENGTH: usize = 4096;

/// How the demangler spells `std::string` in full, once the ABI's namespace is left out.
const STRING_IN_FULL: &str = "basic_string<char, std::char_traits<char>, std::allocator<char> >";

/// The symbol with its parameters, such as `demo::add(int, int)`. A C name stays as it is.
pub fn demangle(symbol: &str) -> String {
    let text = spell(symbol, DemangleOptions::new());
    text.replace(STRING_IN_FULL, "string")
        .replace("string >", "string>")
}

/// [`demangle`] without what tells libstdc++'s two string ABIs apart.
pub fn spelled_for_any_abi(symbol: &str) -> String {
    without_abi(&demangle(symbol))
}

fn without_abi(text: &str) -> String {
    text.replace("[abi:cxx11]", "").replace("__cxx11::", "")
}

/// The name alone, such as `demo::add`, which overloads of one function share. ABI tags such as
/// `[abi:cxx11]` are left out, and so is the namespace of libstdc++'s newer ABI.
pub fn qualified_name(symbol: &str) -> String {
    let name = spell(symbol, DemangleOptions::new().no_params().no_return_type());
    without_abi(&name)
}

/// The last identifier of [`qualified_name`] outside any template's arguments, such as `add`. Both
/// the symbol and the source that defines it contain this text.
pub fn identifier(symbol: &str) -> String {
    let mut outside_templates = String::new();
    let mut depth = 0;
    for character in qualified_name(symbol).chars() {
        match character {
            '<' => depth += 1,
            '>' => depth -= 1,
            _ if depth == 0 => outside_templates.push(character),
            _ => {}
        }
    }
    // An operator has no name in a symbol, so the class or namespace before it stands in.
    let words = outside_templates.split(|c: char| !c.is_alphanumeric() && c != '_');
    let before_operator = words.take_while(|word| *word != "operator");
    let last = before_operator.filter(|word| !word.is_empty()).last();
    last.unwrap_or(symbol).to_owned()
}

pub fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z")
}

fn spell(symbol: &str, options: DemangleOptions) -> String {
    let mut text = BoundedText::default();
    let is_spelled = is_mangled(symbol)
        && symbol.len() <= MAX_LENGTH
        && Symbol::new(symbol).is_ok_and(|it| it.structured_demangle(&mut text, &options).is_ok());
    if is_spelled {
        text.0
    } else {
        symbol.to_owned()
    }
}

#[derive(Default)]
struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_LENGTH {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_string_abis_give_one_qualified_name() {
        let new = "_ZN4demo5greetB5cxx11ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
        assert_eq!(qualified_name(new), "demo::greet");
        assert_eq!(qualified_name("_ZN4demo5greetERKSs"), "demo::greet");
        assert_eq!(spelled_for_any_abi(new), "demo::greet(std::string const&)");
        assert_eq!(
            spelled_for_any_abi("_ZN4demo5greetERKSs"),
            "demo::greet(std::string const&)"
        );
    }

    #[test]
    fn the_identifier_is_text_that_the_symbol_contains() {
        for (symbol, expected) in [
            ("plain", "plain"),
            ("_Z3addii", "add"),
            ("_ZN4demo5ShapeD1Ev", "Shape"),
            ("_ZTVN4demo5ShapeE", "Shape"),
            ("_ZN4demo5ShapeplERKS0_", "Shape"),
            ("_Z5twiceIN4demo5ShapeEET_S2_", "twice"),
            ("_Z", "_Z"),
        ] {
            assert_eq!(identifier(symbol), expected, "{}", demangle(symbol));
        }
    }
}
