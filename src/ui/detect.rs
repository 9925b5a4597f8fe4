//! The report of `xbuild detect`.

use std::fmt::Display;
use std::path::Path;

use super::{Ui, Verbosity, table};
use crate::detect::{Compiler, Dependency, Origin};
use crate::pipeline::detect_report::{CudaReport, DetectReport, Finding};
use crate::sys::lists::unique;
use crate::sys::process::shell_line;

/// Name, version and the rest.
#[derive(Default)]
struct Rows(Vec<[String; 3]>);

impl Rows {
    fn add(&mut self, name: &str, version: impl Display, text: impl Display) {
        self.0
            .push([name.to_owned(), version.to_string(), text.to_string()]);
    }

    fn add_found(&mut self, name: &str, version: impl Display, path: &Path, origin: &Origin) {
        self.add(
            name,
            version,
            format!("{} ({})", path.display(), origin.reason).trim_start(),
        );
        origin
            .passed_over
            .iter()
            .for_each(|place| self.add("", "", format_args!("  passed over {place}")));
    }

    fn add_compiler(&mut self, name: &str, compiler: &Compiler) {
        let tool = &compiler.tool;
        self.add_found(
            name,
            format_args!("{} {}", compiler.family.name(), tool.version),
            &tool.path,
            &tool.origin,
        );
        if crate::detect::is_foreign(compiler.platform) {
            self.add("", "", format_args!("  builds for {}", compiler.platform));
        }
        if !compiler.launcher.is_empty() {
            self.add(
                "",
                "",
                format_args!("  runs through {}", compiler.launcher.join(" ")),
            );
        }
    }

    fn add_library(&mut self, name: &str, library: &Dependency, verbosity: Verbosity) {
        self.add_found(name, &library.version, &library.root, &library.origin);
        if let Some(cuda) = &library.cuda_version {
            self.add("", "", format_args!("  built with CUDA {cuda}"));
        }
        for flags in [library.cxxflags(), library.ldflags()] {
            if verbosity == Verbosity::Verbose && !flags.is_empty() {
                self.add("", "", format_args!("  {}", shell_line(flags)));
            }
        }
    }

    fn add_cuda(&mut self, cuda: &CudaReport, verbosity: Verbosity) {
        let toolkit = &cuda.toolkit;
        self.add_found("cuda", &toolkit.version, &toolkit.root, &toolkit.origin);
        match &toolkit.nvcc {
            Some(nvcc) => self.add("  nvcc", &nvcc.version, nvcc.path.display()),
            None => self.add("  nvcc", "none", "this toolkit cannot compile .cu files"),
        }
        cuda.host_compiler
            .iter()
            .for_each(|compiler| self.add_compiler("  host compiler", compiler));
        if let Some(chosen) = &cuda.architectures {
            self.add(
                "  architectures",
                "",
                format_args!("{} ({})", chosen.list, chosen.origin.reason),
            );
        }
        for (name, library) in cuda.libraries.iter().filter(|(name, _)| *name != "cudart") {
            self.add_library(&format!("  {name}"), library, verbosity);
        }
    }
}

/// The text of the report. With several platforms, each has a heading.
pub fn report(ui: &Ui, first: &DetectReport) -> String {
    if first.other_platforms.is_empty() {
        return platform_report(ui, first);
    }
    let section = |report: &DetectReport| {
        let heading = report
            .platform
            .map(|platform| format!("For {platform}:\n"))
            .unwrap_or_default();
        heading + &platform_report(ui, report)
    };
    let sections: Vec<_> = [first]
        .into_iter()
        .chain(&first.other_platforms)
        .map(section)
        .collect();
    sections.join("\n\n")
}

fn platform_report(ui: &Ui, survey: &DetectReport) -> String {
    let mut rows = Rows::default();
    for python in &survey.python {
        let version = format!(
            "{}{}",
            python.version,
            if python.abi.is_free_threaded() {
                "t"
            } else {
                ""
            }
        );
        rows.add_found(
            "python",
            version,
            &python.interpreter.executable,
            &python.origin,
        );
    }
    survey
        .compilers
        .iter()
        .for_each(|(name, compiler)| rows.add_compiler(name, compiler));
    survey
        .cuda
        .iter()
        .for_each(|cuda| rows.add_cuda(cuda, ui.verbosity));
    for gpu in &survey.gpus {
        rows.add(
            "gpu",
            &gpu.compute_capability,
            format_args!("{}, driver {}", gpu.name, gpu.driver),
        );
    }
    survey
        .programs
        .iter()
        .for_each(|(name, tool)| rows.add_found(name, &tool.version, &tool.path, &tool.origin));
    survey
        .libraries
        .iter()
        .for_each(|(name, library)| rows.add_library(name, library, ui.verbosity));

    // A toolkit that was passed over is what someone who runs this most often wants to hear of.
    let is_explained = |trouble: &&Finding| {
        trouble.is_wanted || trouble.name == "cuda" || ui.verbosity == Verbosity::Verbose
    };
    let (explained, listed): (Vec<_>, Vec<_>) = survey.missing.iter().partition(is_explained);
    let names = unique(
        listed
            .iter()
            .map(|it| it.name.as_str())
            .chain(survey.gpus.is_empty().then_some("a GPU")),
    );
    let mut sections = vec![table(&rows.0)];
    sections.extend((!names.is_empty()).then(|| format!("Not found: {}", names.join(", "))));
    // The error that ends the command is printed last, and once is enough.
    let failure = survey.failure.as_ref().map(|error| format!("{error:#}"));
    let labelled = explained.into_iter().map(|trouble| ("Missing", trouble));
    let troubles = labelled.chain(survey.conflicts.iter().map(|trouble| ("Conflict", trouble)));
    for (label, trouble) in
        troubles.filter(|(_, trouble)| Some(&trouble.message) != failure.as_ref())
    {
        let message = trouble.message.trim_end_matches(": not found");
        sections.push(
            format!("{label}: {message}\n  {}", trouble.hint)
                .trim_end()
                .to_owned(),
        );
    }
    sections.join("\n\n")
}
