//! Compares the flags that one source is compiled with, by their effect.
//!
//! The include path is not among them. `sources` compares the headers that it led to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::report::Comparison;
use crate::detect::{CompilerKind, Standard};
use crate::fetch::Toolbox;
use crate::init::Severity;
use crate::recording::{Flag, Language};
use crate::sys::env::Env;
use crate::sys::process::stdout_of;

/// The flags that leave the meaning of the code as it is, or whose effect is seen elsewhere.
/// docs/migrating.md lists them by kind.
static OF_NO_EFFECT: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        // Inputs, outputs and search paths.
        r"-(c|o .*|x.*|M[DFMPQT]?.*|[BILl].*|i(system|quote|dirafter|nclude|macros).*|pipe|shared)",
        // Optimisation and debug information.
        r"-(O[0-3sgz]?|O=\d|g|g[0-3a-z=].*|lineinfo|f(no-)?(lto|fat-lto-objects)(=.*)?)",
        r"-f(no-)?(function|data)-sections|-mtls-dialect=.*|-fno-stack-protector",
        // Diagnostics.
        r"-(w|W|W[^a].*|Wa[^,].*|-?pedantic.*)",
        r"-f(no-)?(diagnostics|color-diagnostics|message-length|max-errors).*",
        r"-(diag-.*|res-usage|Xptxas=--?(v|verbose|warn.*)|Xcudafe=(--diag_.*|--display_error_number))",
        // What xbuild decides for every build.
        r"-(f(PIC|pic|PIE|pie)|pthread|m64|fvisibility.*|Wa,--noexecstack)",
        r"-(f(file|debug|macro)-prefix-map=.*|frandom-seed=.*|fno-canonical-system-headers)",
        // How nvcc is run.
        r"-(ccbin=.*|t=?\d+|objtemp|X(cudafe|cicc)=--orig_src_path_name=.*|forward-unknown.*)",
    ];
    Regex::new(&format!("^({})$", kinds.join("|"))).expect("the patterns are valid")
});

/// The standards that the compilers follow unasked.
pub struct DefaultStandards {
    c: Option<Standard>,
    cxx: Option<Standard>,
}

/// What a compile's flags come to.
#[derive(Default)]
struct Effect {
    /// The value of each macro. `None` takes away one that the compiler predefines.
    macros: BTreeMap<String, Option<String>>,
    standard: Option<String>,
    /// Such as `sm_80` and `compute_80`.
    gpu_code: BTreeSet<String>,
    /// The last flag of each setting, so that `-fno-x` takes the place of `-fx`.
    settings: BTreeMap<String, String>,
}

impl DefaultStandards {
    pub fn of(toolbox: &Toolbox, env: &Env) -> Self {
        let ask = |kind: CompilerKind, name: &str, prefix: &str| {
            let tool = &toolbox.compiler(kind).ok()?.tool;
            let mut command = env.command(&tool.path);
            command.args(&tool.args);
            let macros = stdout_of(command.args(["-x", kind.name(), "-dM", "-E", "-"])).ok()?;
            // The value starts with the year, as in `201703L`.
            let (_, value) = macros.split_once(&format!("#define {name} "))?;
            Standard::parse(&format!("{prefix}{}", value.get(2..4)?))
        };
        Self {
            c: ask(CompilerKind::C, "__STDC_VERSION__", "gnu"),
            cxx: ask(CompilerKind::Cxx, "__cplusplus", "gnu++"),
        }
    }
}

/// Adds the differences between the flags of two compiles of `subject`. Says whether the macros or the
/// standard differ, which may change what is included.
pub fn compare(
    [old, new]: [&[Flag]; 2],
    language: Language,
    defaults: &DefaultStandards,
    subject: &str,
    comparison: &mut Comparison,
) -> bool {
    let mut old = Effect::of(&without_pythons_own(old), language);
    let mut new = Effect::of(new, language);
    allow_documented(&mut old, &mut new);
    let mut compare = |what: &str, values: [Option<&str>; 2]| {
        comparison.compare_values(Severity::Wrong, what, values, subject);
    };

    for name in BTreeSet::from_iter(old.macros.keys().chain(new.macros.keys())) {
        let [old, new] = [&old, &new].map(|it| match it.macros.get(name)? {
            Some(value) => Some(format!("-D{name}={value}")),
            None => Some(format!("-U{name}")),
        });
        compare("the macro", [old.as_deref(), new.as_deref()]);
    }
    let default = match language {
        Language::C => defaults.c.as_ref(),
        _ => defaults.cxx.as_ref(),
    };
    let standards = [&old, &new].map(|it| it.standard.clone().or(default.map(Standard::to_string)));
    let has_same_standard = is_same_standard(&standards, language);
    if !has_same_standard {
        compare("the standard", standards.each_ref().map(Option::as_deref));
    }
    for name in BTreeSet::from_iter(old.settings.keys().chain(new.settings.keys())) {
        let values = [&old, &new].map(|it| it.settings.get(name).map(String::as_str));
        compare("the flag", values);
    }
    let gpu_code = [&old, &new].map(|it| Vec::from_iter(it.gpu_code.iter().cloned()).join(" "));
    let gpu_code = gpu_code.each_ref().map(|it| Some(it.as_str()));
    compare("the GPU code", gpu_code);

    old.macros != new.macros || !has_same_standard
}

/// setuptools starts each command with Python's own flags, of which only one has an effect.
fn without_pythons_own(flags: &[Flag]) -> Vec<Flag> {
    let mut flags = flags.to_vec();
    if let Some(index) = flags
        .iter()
        .position(|it| it.name == "-fno-strict-overflow")
    {
        flags.remove(index);
    }
    flags
}

/// Takes out the differences that docs/flags.md gives reasons for.
fn allow_documented(old: &mut Effect, new: &mut Effect) {
    // These only give a meaning to code that has none without them.
    for flag in ["-fwrapv", "-fno-strict-overflow"] {
        let name = setting_name(flag);
        if !old.settings.contains_key(&name) && new.settings.get(&name).is_some_and(|it| it == flag)
        {
            new.settings.remove(&name);
        }
    }
    const ABI: &str = "_GLIBCXX_USE_CXX11_ABI";
    if !old.macros.contains_key(ABI) && new.macros.get(ABI) == Some(&Some("1".to_owned())) {
        new.macros.remove(ABI);
    }
    const TERSE: &str = "NB_COMPACT_ASSERTIONS";
    if !new.macros.contains_key(TERSE) {
        old.macros.remove(TERSE);
    }
}

fn is_same_standard(names: &[Option<String>; 2], language: Language) -> bool {
    match names.each_ref().map(|it| Standard::parse(it.as_ref()?)) {
        [Some(old), Some(new)] => {
            // A library's minimum leaves the compiler's dialect, and nvcc has only one.
            let may_change_dialect =
                language == Language::Cuda || (language == Language::Cxx && new.is_gnu);
            old.year == new.year && (old.is_gnu == new.is_gnu || may_change_dialect)
        }
        _ => names[0] == names[1],
    }
}

impl Effect {
    fn of(flags: &[Flag], language: Language) -> Self {
        let mut effect = Self::default();
        let has_code = flags.iter().any(|it| it.name == "-code");
        for flag in flags {
            let value = flag.value();
            match flag.name.as_str() {
                "-D" => {
                    // The compiler ends a macro at a newline.
                    let value = value.lines().next().unwrap_or_default();
                    let (name, value) = value.split_once('=').unwrap_or((value, "1"));
                    let value = if name == "Py_LIMITED_API" {
                        minor_release(value)
                    } else {
                        value.to_owned()
                    };
                    effect.macros.insert(name.to_owned(), Some(value));
                }
                "-U" if value.starts_with(|c: char| c == '_' || c.is_ascii_lowercase()) => {
                    effect.macros.insert(value.to_owned(), None);
                }
                "-U" => drop(effect.macros.remove(value)),
                // A compiler passes over the standard of another language.
                "-std"
                    if value.contains("++")
                        == matches!(language, Language::Cxx | Language::Cuda) =>
                {
                    effect.standard =
                        Some(value.to_owned()).filter(|_| language != Language::Assembly);
                }
                "-std" => {}
                "-gencode" => {
                    effect.add_gpu_code(value.split_once("code=").map_or(value, |it| it.1))
                }
                "-code" => effect.add_gpu_code(value),
                "-arch" if language == Language::Cuda && has_code => {}
                "-arch" if language == Language::Cuda && value.contains('_') => {
                    effect.add_gpu_code(&format!("{value} {}", value.replace("sm_", "compute_")));
                }
                _ => {
                    let text = flag.to_string();
                    if !OF_NO_EFFECT.is_match(&text) {
                        effect.settings.insert(setting_name(&text), text);
                    }
                }
            }
        }
        effect
    }

    fn add_gpu_code(&mut self, list: &str) {
        let list = list.split("arch=").next().unwrap_or(list);
        let names = list.split(|c: char| c != '_' && !c.is_ascii_alphanumeric());
        (self.gpu_code).extend(names.filter(|it| !it.is_empty()).map(str::to_owned));
    }
}

/// What a flag has in common with those that undo or replace it.
fn setting_name(flag: &str) -> String {
    let adds_up = flag.contains("sanitize") || !(flag.starts_with("-f") || flag.starts_with("-m"));
    if adds_up {
        return flag.to_owned();
    }
    let (start, name) = flag.split_at(2);
    let name = name.strip_prefix("no-").unwrap_or(name);
    format!("{start}{}", name.split('=').next().unwrap_or(name))
}

/// Python's headers go by the minor release, so `0x30900f0` means what `0x03090000` does.
fn minor_release(value: &str) -> String {
    let digits = value.to_lowercase();
    match digits
        .strip_prefix("0x")
        .map(|it| u32::from_str_radix(it, 16))
    {
        Some(Ok(number)) => format!("{:#010x}", number & 0xffff_0000),
        _ => value.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::flags_in;

    fn differences(old: &str, new: &str, language: Language) -> Vec<String> {
        let defaults = DefaultStandards {
            c: Standard::parse("gnu17"),
            cxx: Standard::parse("gnu++17"),
        };
        let program = if language == Language::Cuda {
            "nvcc"
        } else {
            "gcc"
        };
        let [old, new] = [old, new].map(|it| flags_in(&format!("{program} {it}")));
        let mut comparison = Comparison::default();
        compare([&old, &new], language, &defaults, "a", &mut comparison);
        comparison
            .differences
            .into_iter()
            .map(|it| it.text)
            .collect()
    }

    #[test]
    fn spelling_and_defaults_are_no_difference() {
        for (old, new, language) in [
            (
                "-O2 -g -Wall -fno-strict-overflow",
                "-O3 -fwrapv -pthread",
                Language::C,
            ),
            ("-DA -DB=1 -DB=2 -DC -UC", "-DB=2 -DA=1", Language::C),
            ("'-DA=1\n'", "-DA=1", Language::C),
            ("-std=c++11 -std=gnu1x", "-std=gnu11", Language::C),
            (
                "-mavx -mno-avx -march=a -march=b",
                "-march=b -mno-avx",
                Language::C,
            ),
            (
                "-DPy_LIMITED_API=0x30900F0",
                "-DPy_LIMITED_API=0x03090000",
                Language::C,
            ),
            ("-fvisibility=hidden", "-std=gnu++17", Language::Cxx),
            ("-std=c++17", "-std=gnu++1z", Language::Cxx),
            (
                "-arch=sm_80 -t4",
                "-gencode=arch=compute_80,code=[sm_80,compute_80]",
                Language::Cuda,
            ),
        ] {
            assert_eq!(differences(old, new, language), [""; 0], "{old}");
        }
    }

    #[test]
    fn what_changes_the_code_is_a_difference() {
        for (old, new, language) in [
            ("-DA=1", "-DA=2", Language::C),
            ("-DNDEBUG -UNDEBUG", "-DNDEBUG", Language::C),
            ("-U_FORTIFY_SOURCE", "", Language::C),
            ("-std=c99", "-std=gnu99", Language::C),
            ("-std=c++14", "", Language::Cxx),
            ("-std=gnu++17", "-std=c++17", Language::Cxx),
            ("-Ofast", "-O3", Language::C),
            ("-fno-strict-overflow -fwrapv", "", Language::C),
            ("-fno-strict-overflow -fno-strict-overflow", "", Language::C),
            ("", "-fno-wrapv", Language::C),
            ("-mavx -mno-avx", "-mno-avx -mavx", Language::C),
            ("-Wa,-mx", "", Language::C),
            ("-fsome-future-flag", "", Language::C),
            ("--use_fast_math", "", Language::Cuda),
            ("-G", "", Language::Cuda),
            ("-Xcompiler -fopenmp", "", Language::Cuda),
            (
                "-arch=sm_80",
                "-gencode=arch=compute_80,code=sm_80",
                Language::Cuda,
            ),
        ] {
            assert_eq!(differences(old, new, language).len(), 1, "{old}");
        }
    }
}
