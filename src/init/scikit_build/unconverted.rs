//! The settings of scikit-build-core that have no counterpart in a manifest.

use serde_json::Value;

use crate::init::{Note, Severity};

/// The settings that change neither the wheel nor the sdist, or ask for what xbuild does anyway.
/// One that ends in a dot stands for its whole table.
const WITHOUT_EFFECT: [&str; 20] = [
    "backport.",
    "build-dir",
    "build.verbose",
    "cmake.fresh",
    "cmake.verbose",
    "config-setting.",
    "editable.mode",
    "editable.verbose",
    "experimental",
    "format-keys.",
    "logging.",
    "messages.",
    "minimum-version",
    "ninja.",
    "overrides",
    "sdist.reproducible",
    "sdist.resolve-symlinks",
    "strict-config",
    "wheel.expand-macos-universal-tags",
    "wheel.reproducible",
];

/// Whether leaving out the setting with this dotted name needs no action.
pub fn is_without_effect(key: &str) -> bool {
    let covers = |known: &&str| key == *known || (known.ends_with('.') && key.starts_with(known));
    WITHOUT_EFFECT.iter().any(covers)
}

/// What the user has to know of a setting that is left out, if anything.
pub fn note(key: &str, value: &Value) -> Option<Note> {
    use Severity::{Check, Stale, Wrong};
    let (severity, why) = match (key, value) {
        (_, Value::String(text)) if text.is_empty() => return None,
        (_, Value::Array(list)) if list.is_empty() => return None,
        ("cmake.python-hints" | "install.strip" | "search.site-packages", Value::Bool(true))
        | ("editable.rebuild" | "fail" | "sdist.cmake", Value::Bool(false)) => return None,

        ("build.tool-args", _) => (Check, "xbuild gives ninja and make its own arguments"),
        ("cmake.python-hints", _) => (Check, "xbuild always tells CMake which Python to use"),
        ("editable.rebuild" | "editable.rebuild-dir", _) => {
            (Check, "run `xbuild build --watch` beside the install")
        }
        ("fail", _) => (Stale, "the build is no longer refused"),
        ("install.strip", _) => (Check, "binaries are stripped unless you pass --debug-info"),
        ("install.targets", _) => (Wrong, "choose what to install with `components`"),
        ("sdist.cmake", _) => (Stale, "an sdist lacks the files that CMake would write"),
        ("sdist.force-include", _) => (Check, "an sdist has each file at its own path"),
        ("search.site-packages", _) => (Check, "CMake always searches site-packages"),
        ("variant-label", _) => (Check, "xbuild labels variants by their CUDA and torch"),
        ("wheel.platlib" | "wheel.tags", _) => (Check, "the tag follows from the wheel's files"),
        _ => (Check, "xbuild does not know it"),
    };
    let text = format!("`{key}` of [tool.scikit-build] is not converted: {why}");
    Some(Note::new(severity, text))
}
