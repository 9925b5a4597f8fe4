//! The settings that say how CMake runs, which become the `cmake` table.

use pep440_rs::{Version, VersionSpecifiers};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::condition::Condition;
use super::override_tests::{note_of_config_setting, variable, variable_or};
use super::overrides::{Change, unconditional};
use super::packages::WheelPath;
use super::{Conversion, set};
use crate::init::Severity;
use crate::init::proposed_table::{Table, append, child, in_any_branch, literal, quoted, strings};
use crate::sys::text::read_text;

/// A project that accepts both of these releases of CMake is left to the system's.
const COMMON_VERSIONS: [[u64; 3]; 2] = [[3, 22, 1], [4, 99, 0]];
/// The first CMake to know the stable ABI. scikit-build-core lends that to older ones.
const KNOWS_STABLE_ABI: &str = ">=3.26.1";

impl Conversion<'_> {
    /// Returns false for a setting that is not about running CMake.
    pub(super) fn convert_for_cmake(&mut self, change: &Change) -> bool {
        let Change {
            key,
            condition,
            value,
        } = change;
        let text = value.as_str().unwrap_or_default();
        let list = Vec::from_iter(strings(value).into_iter().map(literal));
        match key.as_str() {
            "build.targets" | "cmake.args" | "install.components" if list.is_empty() => {}
            "build.targets" => set(&mut self.cmake, condition, "targets", list),
            "cmake.args" => set(&mut self.cmake, condition, "args", list),
            "install.components" => set(&mut self.cmake, condition, "components", list),
            "cmake.source-dir" => set(&mut self.cmake, condition, "source", literal(text)),
            "cmake.build-type" => self.build_type(&strings(value), condition),
            "cmake.define" => {
                for (name, value) in value.as_object().into_iter().flatten() {
                    self.define(name, value, condition);
                }
            }
            "cmake.toolchain-file" => {
                let start = if text.starts_with('/') {
                    ""
                } else {
                    "{{ dirs.source }}/"
                };
                let define = json!({"CMAKE_TOOLCHAIN_FILE": format!("{start}{}", literal(text))});
                set(&mut self.cmake, condition, "defines", define);
            }
            // What always applies is merged with the needs of the CMakeLists, in `finish_cmake`.
            "cmake.version" if *condition == Condition::Always => {}
            "cmake.version" => self.require_cmake(text, condition),
            "wheel.cmake" => {
                let earlier = self.runs_cmake.clone();
                self.runs_cmake = if *value == true {
                    Condition::any([earlier, condition.clone()])
                } else {
                    Condition::all([earlier, condition.negated()])
                };
            }
            "wheel.install-dir" => self.install_dir(text, condition),
            _ => match key.strip_prefix("env.") {
                Some(name) => self.environment_variable(name, value, condition),
                None => return false,
            },
        }
        true
    }

    fn build_type(&mut self, types: &[&str], condition: &Condition) {
        let first = types.first().copied().unwrap_or_default();
        if types.len() > 1 {
            let text = format!("`cmake.build-type` lists several types, and only {first} is built");
            self.note(Severity::Wrong, text);
        }
        if ["Debug", "RelWithDebInfo"].contains(&first) {
            let text =
                format!("binaries of {first} are now stripped, unless you pass --debug-info");
            self.note(Severity::Check, text);
        }
        if first != "Release" || *condition != Condition::Always {
            let chosen = format!("{{{{ {} if not debug }}}}", quoted(first));
            let define = json!({ "CMAKE_BUILD_TYPE": chosen });
            set(&mut self.cmake, condition, "defines", define);
        }
    }

    fn define(&mut self, name: &str, value: &Value, condition: &Condition) {
        let value = match value["config-setting"].as_str() {
            Some(setting) => {
                let declared = &self.document["tool"]["scikit-build"]["config-setting"];
                let note = note_of_config_setting(setting, declared);
                self.note(note.severity, note.text);
                let declaration = &declared[setting];
                declaration
                    .get("env")
                    .map_or(&declaration["default"], |_| declaration)
            }
            None => value,
        };
        if value["env"] == name && value["default"].is_null() && *condition == Condition::Always {
            return append(&mut self.cmake, "pass-env", [name]);
        }
        let written = match (value["env"].as_str(), &value["default"]) {
            (None, _) => define_value(value),
            (Some(from), Value::Null) => if_set(from).into(),
            (Some(from), default @ Value::Bool(_)) => {
                let is_on = variable_or(from, default);
                format!("{{{{ 'TRUE' if {is_on} | bool else 'FALSE' }}}}").into()
            }
            (Some(from), default) => {
                let default = cmake_text(default).into();
                format!("{{{{ {} }}}}", variable_or(from, &default)).into()
            }
        };
        if !written.is_null() {
            set(
                &mut self.cmake,
                condition,
                "defines",
                json!({ name: written }),
            );
        }
    }

    /// An entry of the `env` table gives way to the user's variable, unless it says `force`.
    fn environment_variable(&mut self, name: &str, value: &Value, condition: &Condition) {
        if ["CC", "CXX", "CUDACXX"].contains(&name) {
            let text = format!(
                "`env.{name}` of [tool.scikit-build] does not choose xbuild's compiler; \
                 set {name} where xbuild runs"
            );
            return self.note(Severity::Wrong, text);
        }
        let users = (value["force"] != true).then_some(name);
        let variables = Vec::from_iter(users.into_iter().chain(value["env"].as_str()));
        let default = value.as_str().or(value["default"].as_str());
        let written = match (&variables[..], default) {
            ([], None) => return,
            ([], Some(text)) => literal(text),
            ([only], None) => if_set(only),
            ([first, others @ ..], _) => {
                let last = default.map_or("none".to_owned(), quoted);
                let fallbacks = others.iter().map(|it| variable(it)).chain([last]);
                let filters: String = fallbacks.map(|it| format!(" | default({it})")).collect();
                format!("{{{{ {}{filters} }}}}", variable(first))
            }
        };
        set(&mut self.cmake, condition, "env", json!({ name: written }));
    }

    fn install_dir(&mut self, written: &str, condition: &Condition) {
        let Some(WheelPath { scheme, path }) = WheelPath::parse(written) else {
            let text = format!("`wheel.install-dir` is {written}, where xbuild installs nothing");
            return self.note(Severity::Wrong, text);
        };
        set(&mut self.cmake, condition, "dest", literal(&path));
        if scheme != "packages" || !in_any_branch(&self.cmake, "scheme").is_empty() {
            set(&mut self.cmake, condition, "scheme", scheme);
        }
    }

    /// scikit-build-core fetches a CMake if the system's does not suit, and pip can do so too.
    fn require_cmake(&mut self, range: &str, condition: &Condition) {
        let suits = |specifiers: VersionSpecifiers| {
            COMMON_VERSIONS
                .iter()
                .all(|it| specifiers.contains(&Version::new(it)))
        };
        if range.parse().is_ok_and(|it| !suits(it)) {
            self.add_requirements(&[&format!("cmake{range}")], condition);
        }
    }

    /// Adds the table to the proposal, with what follows from the project's CMakeLists.
    pub(super) fn finish_cmake(&mut self, changes: &[Change]) {
        if self.runs_cmake == Condition::Never {
            return;
        }
        let text_of = |key| unconditional(changes, key).and_then(Value::as_str);
        let source = self.root.join(text_of("cmake.source-dir").unwrap_or("."));
        // The build reports a file that is missing.
        let script = read_text(&source.join("CMakeLists.txt")).unwrap_or_default();
        let search = |pattern| {
            let regex = Regex::new(pattern).expect("the pattern is valid");
            regex.captures(&script).map(|groups| groups[1].to_owned())
        };

        let oldest = search(r"(?im)^\s*cmake_minimum_required\s*\(\s*VERSION\s+(\d+(?:\.\d+)*)");
        let stated = text_of("cmake.version").filter(|it| *it != "CMakeLists.txt");
        let range = stated
            .map(str::to_owned)
            .or(oldest.map(|it| format!(">={it}")));
        let mut ranges = Vec::from_iter(range.filter(|it| !it.is_empty()));
        if !in_any_branch(&self.proposal.tool, "abi3").is_empty() {
            ranges.retain(|it| excludes_stable_abi_release(it));
            ranges.push(KNOWS_STABLE_ABI.to_owned());
        }
        self.require_cmake(&ranges.join(","), &Condition::Always);

        if search(r"(?m)^\s*(?i:project)\s*\([^)#]*\s(CUDA)[\s)]").is_some() {
            let features = child(&mut self.proposal.tool, "features");
            features.insert("cuda".to_owned(), json!({"default": true}));
        }

        let mut table = Table::new();
        if self.runs_cmake != Condition::Always {
            table.insert("when".to_owned(), self.runs_cmake.to_string().into());
        }
        let branches = self.cmake.shift_remove("if");
        self.cmake.entry("dest").or_insert(".".into());
        table.append(&mut self.cmake);
        table.extend(branches.map(|it| ("if".to_owned(), it)));
        append(&mut self.proposal.tool, "cmake", [table]);
    }
}

/// Whether `range` asks for more than [`KNOWS_STABLE_ABI`] does.
fn excludes_stable_abi_release(range: &str) -> bool {
    let releases = [[3, 26, 1], COMMON_VERSIONS[1]].map(Version::new);
    let specifiers = range.parse::<VersionSpecifiers>();
    specifiers.is_ok_and(|it| !releases.iter().all(|release| it.contains(release)))
}

/// The expression for a variable's value, which leaves its key out if the variable is not set.
fn if_set(name: &str) -> String {
    format!("{{{{ {} | default(none) }}}}", variable(name))
}

fn define_value(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Array(list) => list.iter().map(|it| literal(&list_item(it))).collect(),
        _ => literal(&cmake_text(value)).into(),
    }
}

/// A value as scikit-build-core gives it to CMake. A switch is not xbuild's ON or OFF, and a project
/// may paste it into its code.
fn cmake_text(value: &Value) -> String {
    match value {
        Value::Bool(flag) => flag.to_string().to_uppercase(),
        Value::String(text) => text.clone(),
        Value::Array(list) => Vec::from_iter(list.iter().map(list_item)).join(";"),
        other => other.to_string(),
    }
}

fn list_item(value: &Value) -> String {
    cmake_text(value).replace(';', r"\;")
}
