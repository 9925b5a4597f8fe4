//! Moves the Python modules that protoc writes into a package.
//!
//! protoc names each module by its path below the `.proto` root, as if that root were on
//! `sys.path`. Inside a package, the modules must name each other and themselves in full.
//! A directory may be named like a keyword or a number, which no `import` statement can spell.

use std::collections::BTreeMap;

use crate::spec::entry_points::is_dotted_identifier;

/// Python's keywords, between blanks.
const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// The package of each generated module, by the dotted name that protoc gives the module. It is
/// empty for the root of the wheel.
pub type Packages = BTreeMap<String, String>;

/// The text of a generated module or stub, with every module in `packages` named in full.
pub fn qualify_modules(text: &str, packages: &Packages) -> String {
    let mut qualified = String::new();
    for line in text.split_inclusive('\n') {
        let code = line.trim();
        match qualify_line(code, packages) {
            Some(replacement) => qualified.push_str(&line.replacen(code, &replacement, 1)),
            None => qualified.push_str(line),
        }
    }
    qualified
}

/// The replacement for `line`, or `None` if it names none of the modules.
fn qualify_line(line: &str, packages: &Packages) -> Option<String> {
    let in_full = |module: &str| match packages.get(module)?.as_str() {
        "" => Some(module.to_owned()),
        package => Some(format!("{package}.{module}")),
    };
    let words: Vec<_> = line.split_whitespace().collect();
    match words[..] {
        ["import", module] => Some(import_module(&in_full(module)?, module)),
        ["import", module, "as", alias] => Some(import_module(&in_full(module)?, alias)),
        ["from", module, "import", name] if packages.contains_key(module) => {
            Some(import_from(&in_full(module)?, name, name))
        }
        ["from", module, "import", name, "as", alias] if packages.contains_key(module) => {
            Some(import_from(&in_full(module)?, name, alias))
        }
        ["from", parent, "import", name] => {
            Some(import_module(&in_full(&format!("{parent}.{name}"))?, name))
        }
        ["from", parent, "import", name, "as", alias] => {
            Some(import_module(&in_full(&format!("{parent}.{name}"))?, alias))
        }
        // The first two set the module that the classes claim to be in, which pickle imports.
        _ if [
            "BuildTopDescriptorsAndMessages",
            "__module__",
            "importlib.import_module(",
        ]
        .iter()
        .any(|text| line.contains(text)) =>
        {
            let module = line.split('\'').find(|it| packages.contains_key(*it))?;
            Some(line.replace(&format!("'{module}'"), &format!("'{}'", in_full(module)?)))
        }
        // A public import of an import is reached as `imported.directory.module`.
        [alias, "=", attributes] => {
            let (_, module) = attributes.split_once('.')?;
            let full_name = in_full(module).filter(|_| needs_importlib(module))?;
            Some(import_module(&full_name, alias))
        }
        _ => None,
    }
}

/// A statement that binds `alias` to the module with this dotted name.
fn import_module(module: &str, alias: &str) -> String {
    match module.rsplit_once('.') {
        _ if needs_importlib(module) => format!("{alias} = {}", module_expression(module)),
        Some((parent, name)) => format!("from {parent} import {name} as {alias}"),
        None => format!("import {module} as {alias}"),
    }
}

/// A statement that binds `alias` to one `name` of a module, or takes all names for `*`.
fn import_from(module: &str, name: &str, alias: &str) -> String {
    let expression = module_expression(module);
    match (needs_importlib(module), name) {
        (false, "*") => format!("from {module} import *"),
        (false, _) => format!("from {module} import {name} as {alias}"),
        (true, "*") => {
            format!("globals().update(it for it in vars({expression}).items() if it[0][0] != '_')")
        }
        (true, _) => format!("{alias} = {expression}.{name}"),
    }
}

fn module_expression(module: &str) -> String {
    format!("__import__('importlib').import_module('{module}')")
}

/// Whether no `import` statement can spell the dotted name `module`.
fn needs_importlib(module: &str) -> bool {
    let is_keyword = |part| KEYWORDS.split(' ').any(|keyword| keyword == part);
    module.split('.').any(is_keyword) || !is_dotted_identifier(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_of_siblings_get_their_package() {
        let packages = ["a_pb2", "sub.b_pb2"]
            .map(|module| (module.to_owned(), "pkg.proto".to_owned()))
            .into();
        for (written, wanted) in [
            (
                "import a_pb2 as a__pb2\n",
                "from pkg.proto import a_pb2 as a__pb2\n",
            ),
            (
                "from sub import b_pb2 as sub_dot_b__pb2\n",
                "from pkg.proto.sub import b_pb2 as sub_dot_b__pb2\n",
            ),
            ("from a_pb2 import *\n", "from pkg.proto.a_pb2 import *\n"),
            (
                "x.BuildTopDescriptorsAndMessages(D, 'a_pb2', g)\n",
                "x.BuildTopDescriptorsAndMessages(D, 'pkg.proto.a_pb2', g)\n",
            ),
            (
                "from google.protobuf import any_pb2 as any__pb2\n",
                "from google.protobuf import any_pb2 as any__pb2\n",
            ),
        ] {
            assert_eq!(qualify_modules(written, &packages), wanted);
        }
    }
}
