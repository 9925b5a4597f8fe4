//! OpenMP, which is part of the compiler.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::detect::compiler::describe::VARIABLES;
use crate::detect::prefix::{find_shared_library, macro_value, prefix_of, real};
use crate::detect::{
    Compiler, CompilerFamily, Dependency, Detector, LooseVersion, Origin, Python, not_found,
};
use crate::sys::process::stdout_of;
use crate::sys::watched::Watched;

/// A program that builds only if both the header and the runtime are installed.
const PROBE: &str = "#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }\n";

/// The date that `_OPENMP` gives for each version, newest first.
const RELEASES: [(u32, &str); 7] = [
    (202411, "6.0"),
    (202111, "5.2"),
    (202011, "5.1"),
    (201811, "5.0"),
    (201511, "4.5"),
    (201307, "4.0"),
    (0, "3.1"),
];

impl Detector {
    pub(super) fn openmp(&self, compiler: &Compiler, python: &Python) -> Result<Dependency> {
        let mut openmp = if compiler.family == CompilerFamily::AppleClang {
            self.apple_openmp(python)
        } else {
            Dependency {
                compile_flags: vec!["-fopenmp".into()],
                link_args: vec!["-fopenmp".into()],
                ..Dependency::default()
            }
        };
        openmp.origin = Origin::new("the C++ compiler");

        let Some(date) = self.openmp_date(compiler, &openmp)? else {
            return Err(not_found(
                format!("OpenMP for {}", compiler.tool.path.display()),
                "install its runtime (libomp-dev for clang on Debian and Ubuntu, \
                 libomp from Homebrew), or use gcc",
            ));
        };
        if let Some((_, version)) = RELEASES.iter().find(|(released, _)| date >= *released) {
            openmp.version = LooseVersion::new(version);
        }

        if let Some(dir) = runtime_dir(compiler, &openmp) {
            openmp.root = dir.parent().map(Path::to_owned).unwrap_or_default();
            openmp.add_runtime_dir(&dir);
        }
        Ok(openmp)
    }

    /// Apple's driver refuses `-fopenmp` and ships no runtime, but its preprocessor knows OpenMP.
    fn apple_openmp(&self, python: &Python) -> Dependency {
        let mut openmp = Dependency {
            compile_flags: vec!["-Xpreprocessor".into(), "-fopenmp".into()],
            link_args: vec!["-lomp".into()],
            ..Dependency::default()
        };

        let mut prefixes = self.env.paths("CMAKE_PREFIX_PATH");
        prefixes.extend(self.linkable_conda_prefixes(python));
        prefixes.extend(["/opt/homebrew/opt/libomp", "/usr/local/opt/libomp"].map(PathBuf::from));
        if let Some(prefix) = prefixes
            .iter()
            .find(|prefix| prefix.join("include/omp.h").is_file())
        {
            openmp.include_dirs.push(prefix.join("include"));
            openmp.library_dirs.push(prefix.join("lib"));
        }
        openmp
    }

    /// The value of `_OPENMP`. `None` if a program that calls the runtime does not build.
    fn openmp_date(&self, compiler: &Compiler, openmp: &Dependency) -> Result<Option<u32>> {
        let flags = [compiler.compile_flags.clone(), openmp.cxxflags()].concat();
        let question = ("openmp", compiler.tool.argv(), &flags);
        self.cached_on_disk(question, &VARIABLES, |watched| {
            watch_compiler(compiler, watched);
            let date = self.probe_openmp(compiler, &flags, &openmp.ldflags())?;
            // A full disk fails in the same way as a missing runtime.
            if date.is_none() {
                watched.do_not_cache();
            }
            Ok(date)
        })
    }

    fn probe_openmp(
        &self,
        compiler: &Compiler,
        compile_flags: &[String],
        link_flags: &[String],
    ) -> Result<Option<u32>> {
        let scratch = tempfile::tempdir()?;
        fs_err::write(scratch.path().join("probe.cc"), PROBE)?;
        let compile = || {
            let mut command = compiler.tool.command(&self.env);
            command
                .current_dir(scratch.path())
                .args(compile_flags)
                .arg("probe.cc");
            command
        };

        if stdout_of(compile().args(link_flags)).is_err() {
            return Ok(None);
        }
        let macros = stdout_of(compile().args(["-E", "-dM"])).unwrap_or_default();
        Ok(macro_value(&macros, "_OPENMP").and_then(|date| date.parse().ok()))
    }
}

fn watch_compiler(compiler: &Compiler, watched: &mut Watched) {
    watched.watch_program(&compiler.tool.path);
    watched.watch_all(&compiler.tool.files);
    watched.watch_all(&compiler.include_dirs);
    watched.watch_all(&compiler.library_dirs);
}

/// The directory that really holds the compiler's OpenMP runtime.
fn runtime_dir(compiler: &Compiler, openmp: &Dependency) -> Option<PathBuf> {
    let name = match compiler.family {
        CompilerFamily::Gcc => "gomp",
        CompilerFamily::Clang | CompilerFamily::AppleClang => "omp",
    };
    let mut dirs = openmp.library_dirs.clone();
    dirs.extend_from_slice(&compiler.library_dirs);
    // clang keeps its runtime in the `lib` beside its `bin`.
    dirs.push(prefix_of(&compiler.tool.path).join("lib"));

    let library = find_shared_library(&dirs, name)?;
    real(&library).parent().map(Path::to_owned)
}
