//! Reads the `if` table of an override as a condition of the manifest.
//!
//! Most tests are regular expressions on a value that has few possibilities under xbuild. Such a
//! test is tried on each of them.

use pep440_rs::{Version, VersionSpecifiers};
use regex_lite::Regex;
use serde_json::Value;

use super::condition::Condition;
use crate::init::proposed_table::quoted;
use crate::init::{Note, Severity};

/// The test for an unpacked sdist.
pub const IS_SDIST: &str = "exists('PKG-INFO')";
const EQUALS: [&str; 2] = ["==", "!="];
/// The minor versions of Python 3 that a test of the version is tried on.
const MINORS: std::ops::RangeInclusive<u64> = 6..=40;
/// The release whose behaviour is converted.
const SCIKIT_BUILD_VERSION: [u64; 3] = [1, 2, 1];

pub struct TestReader<'a> {
    /// The table `config-setting`, in which a project declares settings of its own.
    pub declared: &'a Value,
    /// What the user has to know of the tests that were read.
    pub notes: Vec<Note>,
}

impl TestReader<'_> {
    /// All the tests of `table` must pass, one of those in its `any`, and none of those in `not`.
    pub fn condition(&mut self, table: &Value) -> Condition {
        Condition::all(self.tests(table))
    }

    fn tests(&mut self, table: &Value) -> Vec<Condition> {
        let mut tests = Vec::new();
        for (key, wanted) in table.as_object().into_iter().flatten() {
            let entries = wanted.as_object().into_iter().flatten();
            match key.as_str() {
                "any" => tests.push(Condition::any(self.tests(wanted))),
                "not" => tests.push(Condition::any(self.tests(wanted)).negated()),
                "env" => tests.extend(entries.map(|(name, wanted)| {
                    let test = variable_test(name, &Value::Null, wanted);
                    self.or_noted(test, &format!("env.{name}"), wanted)
                })),
                "config-setting" => tests.extend(entries.map(|(name, wanted)| {
                    self.notes.push(note_of_config_setting(name, self.declared));
                    let test = setting_test(&self.declared[name], wanted);
                    self.or_noted(test, name, wanted)
                })),
                _ => {
                    let test = self.test(key, wanted);
                    tests.push(self.or_noted(test, key, wanted));
                }
            }
        }
        tests
    }

    fn or_noted(&mut self, test: Option<Condition>, key: &str, wanted: &Value) -> Condition {
        test.unwrap_or_else(|| {
            let text = format!(
                "an override tests `{key} = {wanted}`, which no condition can say; \
                 that test now counts as failed"
            );
            self.notes.push(Note::new(Severity::Stale, text));
            Condition::Never
        })
    }

    /// `None` for a test that cannot be converted.
    fn test(&mut self, key: &str, wanted: &Value) -> Option<Condition> {
        let specifiers = || wanted.as_str()?.parse::<VersionSpecifiers>().ok();
        let matches = |text| Some(Regex::new(wanted.as_str()?).ok()?.is_match(text));
        let either = |test: Condition, if_true, if_false| {
            Some(choose(test, matches(if_true)?, matches(if_false)?))
        };
        match key {
            "python-version" => Some(python_minor(&specifiers()?)),
            "implementation-version" => {
                let range = quoted(&specifiers()?.to_string());
                let test = format!("version({range})");
                Some(Condition::comparison(
                    "python.version",
                    ["is", "is not"],
                    &test,
                ))
            }
            "implementation-name" => matches("cpython").map(Condition::constant),
            "abi-flags" => {
                let test = Condition::comparison("'t-'", ["in", "not in"], "python.ext_suffix");
                either(test, "t", "")
            }
            "platform-system" => {
                let systems = [("linux", matches("linux")?), ("darwin", matches("darwin")?)];
                if matches("win32")? && systems.iter().all(|it| !it.1) {
                    let text =
                        "the overrides for Windows are left out: xbuild does not build there";
                    self.notes.push(Note::new(Severity::Check, text));
                }
                Some(match systems {
                    [(name, true), (_, false)] | [(_, false), (name, true)] => system(name),
                    [(_, both), _] => Condition::constant(both),
                })
            }
            "platform-machine" => {
                let [intel, linux_arm, mac_arm] = ["x86_64", "aarch64", "arm64"].map(matches);
                Some(machine(intel?, linux_arm?, mac_arm?))
            }
            "state" => {
                if matches("sdist")? && !matches("wheel")? {
                    let text =
                        "an override for the sdist alone is left out; see [tool.xbuild.sdist]";
                    self.notes.push(Note::new(Severity::Check, text));
                }
                either(Condition::expression("editable"), "editable", "wheel")
            }
            "failed" => {
                if wanted.as_bool()? {
                    let text = "a build that fails is no longer tried again with other settings";
                    self.notes.push(Note::new(Severity::Check, text));
                }
                Some(Condition::constant(!wanted.as_bool()?))
            }
            "from-sdist" => {
                let wanted = wanted.as_bool()?;
                Some(choose(Condition::expression(IS_SDIST), wanted, !wanted))
            }
            // xbuild finds a CMake, or fetches one.
            "system-cmake" => Some(Condition::Always),
            "cmake-wheel" => wanted.as_bool().map(Condition::constant),
            "scikit-build-version" => {
                let version = Version::new(SCIKIT_BUILD_VERSION);
                Some(Condition::constant(specifiers()?.contains(&version)))
            }
            _ => None,
        }
    }
}

/// The condition that has the value `if_true` where `test` holds, and `if_false` elsewhere.
fn choose(test: Condition, if_true: bool, if_false: bool) -> Condition {
    match (if_true, if_false) {
        (true, false) => test,
        (false, true) => test.negated(),
        (both, _) => Condition::constant(both),
    }
}

/// `name` is a value of `sys.platform`.
fn system(name: &str) -> Condition {
    let os = if name == "darwin" { "macos" } else { name };
    Condition::comparison("platform.os", EQUALS, &quoted(os))
        .with_marker(format!("sys_platform == '{name}'"))
}

/// Python calls the one Arm processor `aarch64` on Linux, and `arm64` on macOS.
fn machine(intel: bool, linux_arm: bool, mac_arm: bool) -> Condition {
    let arch = |name| Condition::comparison("platform.arch", EQUALS, &quoted(name));
    let is_intel = arch("x86_64").with_marker("platform_machine == 'x86_64'");
    let is_arm = arch("aarch64").with_marker("platform_machine in 'aarch64 arm64'");
    let arm_system = match (linux_arm, mac_arm) {
        (true, false) => system("linux"),
        (false, true) => system("darwin"),
        (both, _) => Condition::constant(both),
    };
    if intel {
        Condition::any([is_intel, arm_system])
    } else {
        Condition::all([arm_system, is_arm])
    }
}

/// scikit-build-core compares only the first two numbers, so that `<=3.12` holds for 3.12.1.
fn python_minor(specifiers: &VersionSpecifiers) -> Condition {
    let passes = |minor: &u64| specifiers.contains(&Version::new([3, *minor]));
    let compare = |operators: [&str; 2], minor: u64| {
        Condition::comparison("python.minor", operators, &minor.to_string())
            .with_marker(format!("python_version {} '3.{minor}'", operators[0]))
    };
    let passing = Vec::from_iter(MINORS.filter(passes));
    let (Some(&first), Some(&last)) = (passing.first(), passing.last()) else {
        return Condition::Never;
    };
    if first == last {
        return compare(EQUALS, first);
    }
    let lower = (first > *MINORS.start()).then(|| compare([">=", "<"], first));
    let upper = (last < *MINORS.end()).then(|| compare(["<", ">="], last + 1));
    let gaps = (first..last).filter(|it| !passes(it));
    let gaps = gaps.map(|minor| compare(["!=", "=="], minor));
    Condition::all(lower.into_iter().chain(upper).chain(gaps))
}

/// How an expression names an environment variable.
pub fn variable(name: &str) -> String {
    let is_word = name
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || it == '_');
    if is_word && !name.starts_with(|it: char| it.is_ascii_digit()) {
        format!("env.{name}")
    } else {
        format!("env[{}]", quoted(name))
    }
}

/// The expression for a variable's value. A `default` that is neither text nor a switch is none.
pub fn variable_or(name: &str, default: &Value) -> String {
    let default = match default {
        Value::Bool(flag) => flag.to_string(),
        _ => quoted(default.as_str().unwrap_or_default()),
    };
    format!("{} | default({default})", variable(name))
}

/// The test of a declared setting, which only its variable can now change.
fn setting_test(declaration: &Value, wanted: &Value) -> Option<Condition> {
    let default = &declaration["default"];
    if let Some(name) = declaration["env"].as_str() {
        return variable_test(name, default, wanted);
    }
    let text = match default {
        Value::Null => return Some(Condition::constant(*wanted == false)),
        Value::String(text) => text.to_lowercase(),
        other => other.to_string(),
    };
    let is_on = !["", "0", "n", "no", "off", "false", "f"].contains(&text.as_str());
    Some(Condition::constant(match wanted {
        Value::String(regex) => Regex::new(regex)
            .ok()?
            .is_match(default.as_str().unwrap_or(&text)),
        _ => *wanted == is_on,
    }))
}

/// The note for a setting that the project declares, and users gave with `-C`.
pub fn note_of_config_setting(name: &str, declared: &Value) -> Note {
    let remedy = match declared[name]["env"].as_str() {
        Some(variable) => format!("users now set {variable}"),
        None => "it now always has its default; a feature can make it a choice".to_owned(),
    };
    let text = format!("xbuild's backend has no config setting `{name}`: {remedy}");
    Note::new(Severity::Check, text)
}

/// A switch tests whether the variable is on. Text is a regular expression to search it with.
fn variable_test(name: &str, default: &Value, wanted: &Value) -> Option<Condition> {
    let value = variable_or(name, default);
    if let Some(is_on) = wanted.as_bool() {
        let test = Condition::expression(&format!("{value} | bool"));
        return Some(choose(test, is_on, !is_on));
    }
    let regex = wanted.as_str()?;
    let is_set = match default {
        Value::Null => Condition::comparison(&variable(name), ["is", "is not"], "defined"),
        _ => Condition::Always,
    };
    match regex.trim_start_matches('^').trim_end_matches('$') {
        ".*" => Some(is_set),
        "" if regex != "^$" => Some(is_set),
        "" => Some(Condition::all([
            is_set,
            Condition::comparison(&value, EQUALS, "''"),
        ])),
        ".+" => Some(Condition::comparison(&value, ["!=", "=="], "''")),
        _ => match regex.strip_prefix("(?i)") {
            Some(regex) => search(&format!("{value} | lower"), &regex.to_lowercase()),
            None => search(&value, regex),
        },
    }
}

/// The test for a regular expression that is a choice of plain words, each perhaps anchored.
fn search(value: &str, regex: &str) -> Option<Condition> {
    let group = Regex::new(r"^(\^?)\((?:\?:)?([^()]*)\)(\$?)$").expect("the pattern is valid");
    let word = Regex::new(r"^(\^?)((?:[\w =,:/-]|\\[.+-])+)(\$?)$").expect("the pattern is valid");
    let choices: Vec<String> = match group.captures(regex) {
        Some(parts) => {
            let choices = parts[2].split('|');
            choices
                .map(|it| format!("{}{it}{}", &parts[1], &parts[3]))
                .collect()
        }
        None => regex.split('|').map(str::to_owned).collect(),
    };
    let test = |choice: &String| {
        let parts = word.captures(choice)?;
        let text = quoted(&parts[2].replace('\\', ""));
        let is = |test| Condition::comparison(value, ["is", "is not"], &format!("{test}({text})"));
        Some(match (&parts[1], &parts[3]) {
            ("^", "$") => Condition::comparison(value, EQUALS, &text),
            ("^", _) => is("startingwith"),
            (_, "$") => is("endingwith"),
            _ => Condition::comparison(&text, ["in", "not in"], value),
        })
    };
    let tests: Option<Vec<_>> = choices.iter().map(test).collect();
    tests.map(Condition::any)
}
