//! What a build says about `python-free`: a hint when a listed source fails, and a note on the sources
//! that would gain by being listed.

use std::path::Path;
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use indexmap::IndexMap;
use regex_lite::Regex;

use crate::exec::{Outcome, StepReport, files_in_depfile};
use crate::manifest::SourceFile;
use crate::pipeline::{Grid, Variant};
use crate::plan::{Kind, Step, TORCH_PYTHON_HEADER, is_of_project, is_pyconfig_macro};
use crate::sys::error::{Problem, failure};
use crate::sys::lists::unique;
use crate::sys::paths::normalize;

/// How many sources the note names.
const MOST_NAMED: usize = 5;
/// How the names start of Python, of a binding library and of torch's bindings.
const PYTHON_NAMES: &str = r"_?Py[A-Z_]|_?PY_|PYTHON_|PYLONG_|PYBIND11_|pybind11|THP[A-Z]|HANDLE_TH_ERRORS|py(?:thon)?\s*::";

impl Variant {
    /// `error` with a hint, if a source of `python-free` has failed for want of Python.
    pub(in crate::pipeline) fn explain_python_free(
        &self,
        step: &StepReport,
        error: anyhow::Error,
    ) -> anyhow::Error {
        let Some(source) = self.source_of(step).filter(|it| it.is_python_free) else {
            return error;
        };
        if Problem::of(&error).is_some() || !self.is_about_python(&step.printed) {
            return error;
        }
        let hint = format!(
            "{} is compiled without Python and pybind11, since `python-free` in [tool.xbuild.torch] \
             lists it; if it needs them, move that code to another source, or add \"!{0}\" to the list",
            self.as_in_manifest(&source.path)
        );
        failure(format!("{error:#}"), hint)
    }

    /// Whether a compiler's messages name something of Python's or of torch's bindings.
    fn is_about_python(&self, printed: &str) -> bool {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&format!(r"`python-free`|\b(?:{PYTHON_NAMES})"))
                .expect("the pattern is valid")
        });
        let printed = strip_str(printed).to_string();
        let is_pythons_header = |word: &str| {
            let mut dirs = self.python.include_dirs.iter();
            Path::new(word).is_relative() && dirs.any(|dir| dir.join(word).is_file())
        };
        let mut words = printed.split(|c: char| c.is_whitespace() || ":'\"<>".contains(c));
        let mut names = printed.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        NAME.is_match(&printed) || words.any(is_pythons_header) || names.any(is_pyconfig_macro)
    }

    /// `path` as the manifest gives it, which is the same for every variant.
    fn as_in_manifest(&self, path: &Path) -> String {
        let dirs = [
            ("generated", &self.dirs.generated),
            ("build", &self.dirs.build),
        ];
        let built = dirs.into_iter().find_map(|(name, dir)| {
            let below = path.strip_prefix(dir).ok()?.display();
            Some(format!("{{{{ dirs.{name} }}}}/{below}"))
        });
        built.unwrap_or_else(|| self.plan.graph.roots.spell(path))
    }

    /// The source of the manifest that `step` compiles.
    fn source_of(&self, step: &StepReport) -> Option<&SourceFile> {
        self.compiled_source(step.kind, &step.owner, &step.description)
    }

    /// The same, by the fields that a step and its report share.
    pub(super) fn compiled_source(
        &self,
        kind: Kind,
        owner: &str,
        description: &str,
    ) -> Option<&SourceFile> {
        let mut targets = self.settings.targets.iter();
        let target = targets.find(|it| kind == Kind::Compile && it.name.as_str() == owner)?;
        let roots = &self.plan.graph.roots;
        let mut sources = target.sources.iter();
        sources.find(|it| roots.spell(&it.path) == description)
    }
}

/// One variant's compile of one source.
struct Compile<'a> {
    variant: &'a Variant,
    step: &'a Step,
    report: &'a StepReport,
}

impl Grid<'_> {
    /// Says which sources were compiled for each Python only because of torch's headers.
    pub(in crate::pipeline) fn note_compiles_for_each_python(&self) {
        let mut names = Vec::new();
        let mut seconds = 0.0;
        for alike in self.compiles_that_differ_in_python() {
            let (ran, others): (Vec<_>, Vec<_>) = alike
                .iter()
                .partition(|it| it.report.outcome == Outcome::Ran);
            // With the key one compile would have run, or none if some Python had its object.
            let has_object = others.iter().any(|it| it.report.outcome == Outcome::Fresh);
            let repeats = ran.get(usize::from(!has_object)..).unwrap_or_default();
            if !repeats.is_empty() && ran.iter().all(|it| it.has_python_only_from_torch()) {
                let Compile {
                    variant, report, ..
                } = ran[0];
                let source = variant.source_of(report);
                names.extend(source.map(|it| variant.as_in_manifest(&it.path)));
                seconds += repeats.iter().map(|it| it.report.seconds).sum::<f64>();
            }
        }
        if !names.is_empty() {
            let has_key = self
                .variants
                .iter()
                .any(|it| it.settings.has_python_free_key);
            self.context
                .progress
                .note(&advice(&unique(names), seconds, has_key));
        }
    }

    /// The compiles of the sources that are not listed, in groups with the same command and torch.
    fn compiles_that_differ_in_python(&self) -> Vec<Vec<Compile<'_>>> {
        if self.variants.len() < 2 || self.report.count(Outcome::Ran) == 0 {
            return Vec::new();
        }
        let compiles = self
            .report
            .steps
            .iter()
            .filter(|it| it.kind == Kind::Compile);
        let reports: IndexMap<_, _> = compiles
            .map(|it| ((&it.variant, &it.owner, &it.description), it))
            .collect();

        let mut groups = IndexMap::<_, Vec<_>>::new();
        for variant in &self.variants {
            let Some(torch) = variant.target.torch() else {
                continue;
            };
            let toolkit = variant.toolkit.as_ref().map(|it| it.version.to_string());
            let steps = variant.plan.graph.steps.iter();
            for step in steps.filter(|it| it.kind == Kind::Compile) {
                if let Some(report) = reports.get(&(&variant.name, &step.owner, &step.description))
                {
                    let alike = (&step.key, &torch.version, toolkit.clone());
                    groups.entry(alike).or_default().push(Compile {
                        variant,
                        step,
                        report,
                    });
                }
            }
        }
        let differ = |group: &Vec<Compile>| {
            let first = &group[0].variant.target.python;
            group.iter().any(|it| it.variant.target.python != *first)
        };
        groups.into_values().filter(differ).collect()
    }
}

impl Compile<'_> {
    /// Whether the compile read torch's header for Python, and no file of the project names anything
    /// of Python's.
    fn has_python_only_from_torch(&self) -> bool {
        let source = self.variant.source_of(self.report);
        let Some(source) = source.filter(|it| !it.is_python_free) else {
            return false;
        };
        let roots = &self.variant.plan.graph.roots;
        let read = files_in_depfile(self.step, roots);
        let read = Vec::from_iter(read.iter().map(|it| normalize(it)));
        let of_project = read.iter().filter(|it| is_of_project(it, roots));
        read.iter().any(|it| it.ends_with(TORCH_PYTHON_HEADER))
            && of_project.chain([&source.path]).all(|file| {
                std::fs::read(file).is_ok_and(|it| !names_python(&String::from_utf8_lossy(&it)))
            })
    }
}

/// Whether C++ code, outside its comments, has a name or a header of Python's, of a binding library's,
/// or of torch's own bindings.
pub(super) fn names_python(code: &str) -> bool {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = [
            r"//[^\n]*|/\*(?s:.*?)\*/",
            r#"#\s*include\s*[<"](?<header>[^>"\n]*)"#,
            r#""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"#,
            &format!(r"\b(?<name>{PYTHON_NAMES})"),
            r"\b(?<macro>[A-Z_]\w*)",
        ];
        Regex::new(&pattern.join("|")).expect("the pattern is valid")
    });
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"Python\.h|pybind|nanobind|numpy/|^torch/csrc/(?:[A-Z]|.*python)")
            .expect("the pattern is valid")
    });
    TOKEN.captures_iter(code).any(|token| {
        let header = token.name("header");
        token.name("name").is_some()
            || token
                .name("macro")
                .is_some_and(|it| is_pyconfig_macro(it.as_str()))
            || header.is_some_and(|it| HEADER.is_match(it.as_str()))
    })
}

fn advice(sources: &[String], seconds: f64, has_key: bool) -> String {
    let named = sources.iter().take(MOST_NAMED);
    let mut list = Vec::from_iter(named.map(|it| format!("{it:?}"))).join(", ");
    if sources.len() > MOST_NAMED {
        list += ", ...";
    }
    let (subject, them) = match sources {
        [only] => (format!("{only} was"), "it"),
        _ => (format!("{} sources were", sources.len()), "them"),
    };
    let remedy = if has_key {
        format!("add {list} to `python-free`")
    } else {
        format!("set `python-free = [{list}]`")
    };
    format!(
        "{subject} compiled for each Python only because torch's headers include Python.h, \
         which cost {seconds:.1} s.\n  \
         To compile {them} once, {remedy} in [tool.xbuild.torch]."
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_code_that_uses_python_from_talk_of_it() {
        for (code, uses_python) in [
            ("PYBIND11_MODULE(a, m) {}", true),
            ("void f(py :: object);", true),
            ("char c = '\"'; PyObject *p; char d = '\"';", true),
            ("auto url = \"http://a\"; Py_INCREF(p);", true),
            ("#if PY_VERSION_HEX > 1", true),
            ("#if SIZEOF_VOID_P == 8", true),
            ("#ifdef HAVE_UNISTD_H", true),
            ("#ifdef WITH_THREAD", true),
            ("#ifdef WITH_CUDA", false),
            ("# include \"Python.h\"", true),
            ("#include <torch/csrc/autograd/python_variable.h>", true),
            (
                "#include <torch/extension.h>\n#include <torch/python.h>",
                false,
            ),
            (
                "// PyTorch's py::object\n/* PyObject\n */ f(\"PyTorch\");",
                false,
            ),
            ("float py = numpy::size(px); int COPY_SIZE;", false),
        ] {
            assert_eq!(names_python(code), uses_python, "{code}");
        }
    }
}
