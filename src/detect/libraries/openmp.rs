//! OpenMP, which is part of the compiler.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::detect::compiler::describe::VARIABLES;
use crate::detect::prefix::{macro_value, prefix_of, real, shared_library};
use crate::detect::{Compiler, Dependency, Detector, Family, Origin, Python, Version, not_found};
use crate::sys::process::stdout_of;

const PROGRAM: &str = "#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }\n";
/// The date that `_OPENMP` gives for each version.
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
        let mut openmp = Dependency {
            origin: Origin::new("the C++ compiler"),
            ..Dependency::default()
        };
        if compiler.family == Family::AppleClang {
            // Apple's driver refuses the flag and ships no runtime, but its preprocessor knows OpenMP.
            let usual = ["/opt/homebrew/opt/libomp", "/usr/local/opt/libomp"]
                .map(PathBuf::from)
                .to_vec();
            let prefixes = [
                self.env.paths("CMAKE_PREFIX_PATH"),
                self.library_prefixes(python),
                usual,
            ]
            .concat();
            if let Some(prefix) = prefixes
                .iter()
                .find(|prefix| prefix.join("include/omp.h").is_file())
            {
                openmp.include_dirs.push(prefix.join("include"));
                openmp.library_dirs.push(prefix.join("lib"));
            }
            openmp.compile_flags = vec!["-Xpreprocessor".into(), "-fopenmp".into()];
            openmp.link_args = vec!["-lomp".into()];
        } else {
            openmp.compile_flags = vec!["-fopenmp".into()];
            openmp.link_args = vec!["-fopenmp".into()];
        }
        let Some(date) = self.try_openmp(compiler, &openmp)? else {
            return Err(not_found(
                format!("OpenMP for {}", compiler.tool.path.display()),
                "install its runtime (libomp-dev for clang on Debian and Ubuntu, libomp from Homebrew), or use gcc",
            ));
        };
        openmp.version = Version::new(
            RELEASES
                .iter()
                .find(|(first, _)| date >= *first)
                .map_or("", |(_, name)| name),
        );
        // clang keeps its runtime in the `lib` beside its `bin`.
        let beside = prefix_of(&compiler.tool.path).join("lib");
        let name = if compiler.family == Family::Gcc {
            "gomp"
        } else {
            "omp"
        };
        let dirs = [&openmp.library_dirs[..], &compiler.library_dirs, &[beside]].concat();
        if let Some(dir) = dirs
            .iter()
            .find_map(|dir| shared_library(dir, name))
            .and_then(|file| Some(real(&file).parent()?.to_owned()))
        {
            openmp.root = dir.parent().map(Path::to_owned).unwrap_or_default();
            openmp.add_runtime_dir(&dir);
        }
        Ok(openmp)
    }

    /// The value of `_OPENMP`, if a program that calls the runtime links.
    fn try_openmp(&self, compiler: &Compiler, openmp: &Dependency) -> Result<Option<u32>> {
        let flags = [compiler.compile_flags.clone(), openmp.cxxflags()].concat();
        self.remembered(
            ("openmp", compiler.tool.argv(), &flags),
            &VARIABLES,
            |watched| {
                watched.watch_program(&compiler.tool.path);
                watched.watch_all(
                    compiler
                        .tool
                        .files
                        .iter()
                        .chain(&compiler.include_dirs)
                        .chain(&compiler.library_dirs),
                );
                let scratch = tempfile::tempdir()?;
                fs_err::write(scratch.path().join("probe.cc"), PROGRAM)?;
                let run = |more: Vec<String>| {
                    let mut command = compiler.tool.command(&self.env);
                    stdout_of(
                        command
                            .current_dir(scratch.path())
                            .args(&flags)
                            .arg("probe.cc")
                            .args(more),
                    )
                    .ok()
                };
                let macros =
                    run(openmp.ldflags()).and_then(|_| run(vec!["-E".into(), "-dM".into()]));
                let date = macros.and_then(|macros| macro_value(&macros, "_OPENMP")?.parse().ok());
                // A full disk fails in the same way, and must not be remembered.
                if date.is_none() {
                    watched.give_up();
                }
                Ok(date)
            },
        )
    }
}
