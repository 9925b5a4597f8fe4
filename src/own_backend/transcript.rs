//! Picks what the user should read out of all that a backend printed before it failed.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::workspace::Workspace;

/// How many lines are shown from the first error on, and how many from the end.
const FROM_FIRST_ERROR: usize = 25;
const FROM_THE_END: usize = 25;
/// Longer lines are whole compiler commands.
const MAX_LINE_CHARS: usize = 400;

/// The lines in which setuptools, CMake, ninja and make say only how far they are.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    let verbs = "running|creating|copying|writing|reading|adding|installing";
    Regex::new(&format!(r"^(({verbs}) \S|\[\d+/\d+\] |\[ *\d+%\] )")).expect("it is valid")
});
/// The first line of an error of a compiler, a linker, Cython, CMake or meson.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\berror( #\d+(-D)?)?:|ERROR:|^CMake Error|^Error compiling|undefined reference|cannot find -l|^nvcc fatal")
        .expect("it is valid")
});

/// The lines that explain a failure, with the user's own paths in them.
pub fn failure(printed: &str, workspace: &Workspace) -> String {
    let mut text = printed.to_owned();
    for (copy, original) in workspace.levels() {
        text = text.replace(&*copy.to_string_lossy(), &original.to_string_lossy());
    }
    excerpt(&text)
}

fn excerpt(text: &str) -> String {
    let lines = without_frames_of_tools(text.lines().filter(|line| !PROGRESS.is_match(line)));
    let end_starts = lines.len().saturating_sub(FROM_THE_END);
    let first_error = lines.iter().position(|line| ERROR.is_match(line));
    let first_error = first_error.map_or(end_starts, |at| at.saturating_sub(2).min(end_starts));
    let error_ends = (first_error + FROM_FIRST_ERROR).min(end_starts);

    let mut shown = lines[first_error..error_ends].to_vec();
    if error_ends < end_starts {
        shown.push("...");
    }
    shown.extend(&lines[end_starts..]);
    let shortened = shown
        .iter()
        .map(|line| match line.char_indices().nth(MAX_LINE_CHARS) {
            Some((end, _)) => format!("  {} ...", &line[..end]),
            None => format!("  {line}").trim_end().to_owned(),
        });
    Vec::from_iter(shortened)
        .join("\n")
        .trim_matches('\n')
        .to_owned()
}

/// Drops the frames of a traceback that are in installed packages and in Python itself.
fn without_frames_of_tools<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    const OF_TOOLS: [&str; 5] = [
        "-packages/",
        "/lib/python3",
        "/tools/python/",
        "run_hook.py",
        "\"<frozen ",
    ];
    let mut is_in_dropped_frame = false;
    let is_kept = |line: &&str| {
        if line.starts_with("  File \"") {
            is_in_dropped_frame = OF_TOOLS.iter().any(|sign| line.contains(sign));
        } else if !line.starts_with("    ") {
            is_in_dropped_frame = false;
        }
        !is_in_dropped_frame
    };
    lines.filter(is_kept).collect()
}

/// The remedy, if `printed` shows a well-known failure.
pub fn hint(printed: &str) -> Option<String> {
    const NO_MODULE: &str = "ModuleNotFoundError: No module named ";
    if let Some((_, rest)) = printed.rsplit_once(NO_MODULE) {
        let module = rest.lines().next().unwrap_or_default();
        return Some(format!(
            "install {module} for that Python, or list it in [build-system].requires and pass --fetch"
        ));
    }
    let remedy = if printed.contains("invalid command 'bdist_wheel'") {
        "this setuptools needs the package `wheel`: install it, or pass --fetch"
    } else if printed.contains("Python.h: No such file") {
        "install that Python's headers, or choose another with --python"
    } else if [
        "CUDA_HOME environment variable is not set",
        "No CMAKE_CUDA_COMPILER",
    ]
    .iter()
    .any(|it| printed.contains(it))
    {
        "pass --cuda, and --fetch if no toolkit is installed"
    } else {
        return None;
    };
    Some(remedy.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_error_is_shown_however_much_follows_it() {
        let noise = "a note\n".repeat(200);
        let frame = "  File \"/env/site-packages/torch/x.py\", line 1, in run\n    run()\n";
        let printed =
            format!("{noise}[1/9] c++\na.cc:3: error: no x\n{noise}{frame}RuntimeError: failed\n");
        let shown = excerpt(&printed);
        assert!(shown.contains("a.cc:3: error: no x") && shown.ends_with("RuntimeError: failed"));
        assert!(!shown.contains("run()") && !shown.contains("[1/9]"));
        assert!(shown.lines().count() <= FROM_FIRST_ERROR + FROM_THE_END + 1);
    }
}
