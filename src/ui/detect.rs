//! The report of `xbuild detect`.

use std::fmt::Display;
use std::iter;
use std::path::Path;

use super::{Ui, Verbosity, table};
use crate::detect::{Compiler, Dependency, Origin, Python, is_foreign};
use crate::pipeline::detect_report::{CudaReport, DetectReport, Finding};
use crate::sys::lists::unique;
use crate::sys::process::shell_line;

/// The text of the report. With several platforms, each has a heading.
pub fn report(ui: &Ui, first: &DetectReport) -> String {
    let is_verbose = ui.verbosity == Verbosity::Verbose;
    if first.other_platforms.is_empty() {
        return platform_report(first, is_verbose);
    }

    let mut sections = Vec::new();
    for report in iter::once(first).chain(&first.other_platforms) {
        let text = platform_report(report, is_verbose);
        sections.push(match report.platform {
            Some(platform) => format!("For {platform}:\n{text}"),
            None => text,
        });
    }
    sections.join("\n\n")
}

/// The table of what was found for one platform, followed by what is missing or unusable.
fn platform_report(report: &DetectReport, is_verbose: bool) -> String {
    let mut sections = vec![ToolTable::render(report, is_verbose)];

    // Someone who runs this command most often wants to hear why a CUDA toolkit was passed over.
    let (explained, only_named): (Vec<_>, Vec<_>) = report
        .missing
        .iter()
        .partition(|finding| finding.is_wanted || finding.name == "cuda" || is_verbose);

    let mut names: Vec<_> = only_named.iter().map(|it| it.name.as_str()).collect();
    if report.gpus.is_empty() {
        names.push("a GPU");
    }
    if !names.is_empty() {
        sections.push(format!("Not found: {}", unique(names).join(", ")));
    }

    // The error that ends the command is printed after the report, and once is enough.
    let final_error = report.failure.as_ref().map(|error| format!("{error:#}"));
    let missing = explained.into_iter().map(|finding| ("Missing", finding));
    let conflicts = report.conflicts.iter().map(|finding| ("Conflict", finding));
    for (heading, finding) in missing.chain(conflicts) {
        if Some(&finding.message) != final_error.as_ref() {
            sections.push(explanation(heading, finding));
        }
    }
    sections.join("\n\n")
}

/// A finding's message, with its remedy below it.
fn explanation(heading: &str, finding: &Finding) -> String {
    let message = finding.message.trim_end_matches(": not found");
    let text = format!("{heading}: {message}\n  {}", finding.hint);
    text.trim_end().to_owned()
}

/// The table of the tools and libraries that were found.
struct ToolTable {
    /// Each row holds a name, a version and a description.
    rows: Vec<[String; 3]>,
    /// Whether the flags to compile and link with each library are shown.
    shows_flags: bool,
}

impl ToolTable {
    fn render(report: &DetectReport, shows_flags: bool) -> String {
        let mut tools = Self {
            rows: Vec::new(),
            shows_flags,
        };
        for python in &report.python {
            tools.add_python(python);
        }
        for (name, compiler) in &report.compilers {
            tools.add_compiler(name, compiler);
        }
        for cuda in &report.cuda {
            tools.add_cuda(cuda);
        }
        for gpu in &report.gpus {
            let description = format!("{}, driver {}", gpu.name, gpu.driver);
            tools.add_row("gpu", &gpu.compute_capability, description);
        }
        for (name, tool) in &report.programs {
            tools.add_found(name, &tool.version, &tool.path, &tool.origin);
        }
        for (name, library) in &report.libraries {
            tools.add_library(name, library);
        }
        table(&tools.rows)
    }

    fn add_row(&mut self, name: &str, version: impl Display, description: impl Display) {
        let row = [name.into(), version.to_string(), description.to_string()];
        self.rows.push(row);
    }

    /// Adds an indented line that says more about the row above.
    fn add_detail(&mut self, text: String) {
        self.add_row("", "", format!("  {text}"));
    }

    /// Adds something that was found at `path`, with the reason and the places passed over.
    fn add_found(&mut self, name: &str, version: impl Display, path: &Path, origin: &Origin) {
        let description = format!("{} ({})", path.display(), origin.reason);
        self.add_row(name, version, description.trim_start());
        for place in &origin.passed_over {
            self.add_detail(format!("passed over {place}"));
        }
    }

    fn add_python(&mut self, python: &Python) {
        let mut version = python.version.to_string();
        if python.abi.is_free_threaded() {
            version.push('t');
        }
        let executable = &python.interpreter.executable;
        self.add_found("python", version, executable, &python.origin);
    }

    fn add_compiler(&mut self, name: &str, compiler: &Compiler) {
        let tool = &compiler.tool;
        let version = format!("{} {}", compiler.family.name(), tool.version);
        self.add_found(name, version, &tool.path, &tool.origin);
        if is_foreign(compiler.platform) {
            self.add_detail(format!("builds for {}", compiler.platform));
        }
        if !compiler.launcher.is_empty() {
            self.add_detail(format!("runs through {}", compiler.launcher.join(" ")));
        }
    }

    fn add_library(&mut self, name: &str, library: &Dependency) {
        self.add_found(name, &library.version, &library.root, &library.origin);
        if let Some(cuda) = &library.cuda_version {
            self.add_detail(format!("built with CUDA {cuda}"));
        }
        for flags in [library.cxxflags(), library.ldflags()] {
            if self.shows_flags && !flags.is_empty() {
                self.add_detail(shell_line(flags));
            }
        }
    }

    fn add_cuda(&mut self, cuda: &CudaReport) {
        let toolkit = &cuda.toolkit;
        self.add_found("cuda", &toolkit.version, &toolkit.root, &toolkit.origin);
        match &toolkit.nvcc {
            Some(nvcc) => self.add_row("  nvcc", &nvcc.version, nvcc.path.display()),
            None => self.add_row("  nvcc", "none", "this toolkit cannot compile .cu files"),
        }
        if let Some(compiler) = &cuda.host_compiler {
            self.add_compiler("  host compiler", compiler);
        }
        if let Some(archs) = &cuda.architectures {
            let description = format!("{} ({})", archs.list, archs.origin.reason);
            self.add_row("  architectures", "", description);
        }
        for (name, library) in &cuda.libraries {
            // The toolkit's own row stands for its runtime.
            if name != "cudart" {
                self.add_library(&format!("  {name}"), library);
            }
        }
    }
}
