//! Moves the Python modules that protoc writes into a package.
//!
//! protoc names each module by its path below the `.proto` root, as if that root were on
//! `sys.path`. Inside a package, the modules must name each other and themselves in full.

use std::collections::BTreeMap;

/// The package of each generated module, by the dotted name that protoc gives the module.
pub type Packages = BTreeMap<String, String>;

/// The text of a generated module or stub, with every module in `packages` named in full.
pub fn qualify_modules(text: &str, packages: &Packages) -> String {
    let mut qualified = String::new();
    for line in text.split_inclusive('\n') {
        qualified.push_str(qualify_line(line, packages).as_deref().unwrap_or(line));
    }
    qualified
}

/// The replacement for `line`, or `None` if it names none of the modules.
fn qualify_line(line: &str, packages: &Packages) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    match words[..] {
        ["import", module, ..] => {
            let package = packages.get(module)?;
            Some(line.replacen("import ", &format!("from {package} import "), 1))
        }
        ["from", parent, "import", name, ..] => {
            let package = packages
                .get(parent)
                .or_else(|| packages.get(&format!("{parent}.{name}")))?;
            Some(line.replacen("from ", &format!("from {package}."), 1))
        }
        // These lines set the module that the classes claim to be in, which pickle imports.
        _ if line.contains("BuildTopDescriptorsAndMessages") || line.contains("__module__") => {
            let (module, package) = line
                .split('\'')
                .find_map(|quoted| packages.get_key_value(quoted))?;
            Some(line.replace(&format!("'{module}'"), &format!("'{package}.{module}'")))
        }
        _ => None,
    }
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
