//! Sorts the flags that pkg-config, MPI's wrappers and frameworks print into a `Dependency`.

use std::path::{Path, PathBuf};

use super::prefix::{find_file, find_shared_library, real};
use super::{
    Dependency, RuntimeDir, SiteDirs, Standard, system_include_dirs, system_library_dirs,
    this_machine,
};
use crate::sys::lists::unique;
use crate::sys::paths::normalize;
use crate::target::Platform;

/// The flags whose value is the next word when they stand alone.
const TAKE_VALUE: [&str; 6] = ["-L", "-Xlinker", "-framework", "-I", "-isystem", "-D"];

/// How the words that are meant for the linker start.
const LINK_PREFIXES: [&str; 6] = ["-L", "-l", "-Wl,", "-Xlinker", "-framework", "/"];

/// Parts of the C library, for which newer glibc and musl keep only an empty archive.
const EMPTY_ARCHIVES: [&str; 6] = ["-lpthread", "-ldl", "-lrt", "-lutil", "-lanl", "-lm"];

impl Dependency {
    pub(super) fn from_flags(compile_flags: &[String], link_flags: &[String]) -> Self {
        let mut dependency = Self::default();
        dependency.add_compile_flags(compile_flags);
        dependency.add_link_flags(link_flags);
        dependency
    }

    /// Sorts a compiler's flags into include directories, the C++ standard, and the rest.
    pub(super) fn add_compile_flags(&mut self, words: &[String]) {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if let Some(joined) = word.strip_prefix("-I").or(word.strip_prefix("-isystem")) {
                self.include_dirs.extend(dir_argument(joined, &mut words));
            } else if let Some(standard) = word.trim_start_matches('-').strip_prefix("std=") {
                self.min_cxx_std = self.min_cxx_std.max(cxx_year(standard));
            } else if !is_packagers_choice(word) {
                self.compile_flags.push(word.clone());
            }
        }
    }

    /// Sorts a link's flags into library directories, run-time directories, and the rest.
    pub(super) fn add_link_flags(&mut self, words: &[String]) {
        let mut words = words.iter();
        // `-Wl,-rpath -Wl,DIR` spreads one option over two words.
        let mut rpath_follows = false;
        while let Some(word) = words.next() {
            if let Some(joined) = word.strip_prefix("-L") {
                self.library_dirs.extend(dir_argument(joined, &mut words));
            } else if word == "-Xlinker" {
                self.add_linker_options(words.next().map(String::as_str), &mut rpath_follows);
            } else if let Some(options) = word.strip_prefix("-Wl,") {
                self.add_linker_options(options.split(','), &mut rpath_follows);
            } else if !is_packagers_choice(word) {
                self.link_args.push(word.clone());
            }
        }
    }

    /// Sorts the flags of one command that both compiles and links, as MPICH shows it.
    pub(super) fn add_mixed_flags(&mut self, words: &[String]) {
        let mut compile_flags = Vec::new();
        let mut link_flags = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let mut flag = vec![word.clone()];
            if TAKE_VALUE.contains(&word.as_str()) {
                flag.extend(words.next().cloned());
            }

            if word == "-pthread" {
                compile_flags.push(word.clone());
                link_flags.push(word.clone());
            } else if LINK_PREFIXES.iter().any(|start| word.starts_with(start)) {
                link_flags.extend(flag);
            } else {
                compile_flags.extend(flag);
            }
        }
        self.add_compile_flags(&compile_flags);
        self.add_link_flags(&link_flags);
    }

    /// Adds options for the linker itself. Run-time paths go to `runtime_dirs`, because the plan
    /// decides how a wheel's are written.
    fn add_linker_options<'a>(
        &mut self,
        options: impl IntoIterator<Item = &'a str>,
        rpath_follows: &mut bool,
    ) {
        let mut kept = Vec::new();
        for option in options {
            let name = option.trim_start_matches('-');
            let sets_rpath_tag = option.ends_with("able-new-dtags");
            if *rpath_follows {
                *rpath_follows = false;
                self.add_rpath(option);
            } else if let Some(dirs) = name.strip_prefix("rpath=") {
                self.add_rpath(dirs);
            } else if option.starts_with('-') && (name == "rpath" || name == "R") {
                *rpath_follows = true;
            } else if !sets_rpath_tag {
                kept.push(option);
            }
        }
        if !kept.is_empty() {
            self.link_args.push(format!("-Wl,{}", kept.join(",")));
        }
    }

    fn add_rpath(&mut self, dirs: &str) {
        for dir in dirs.split(':') {
            self.add_runtime_dir(Path::new(dir));
        }
    }

    pub(super) fn add_runtime_dir(&mut self, dir: &Path) {
        self.runtime_dirs.push(RuntimeDir {
            path: normalize(dir),
            in_site_packages: None,
        });
    }

    /// The shared libraries that the link arguments name by path, or find in `library_dirs`.
    pub(super) fn shared_libraries(&self) -> Vec<PathBuf> {
        self.link_args
            .iter()
            .filter_map(|arg| self.library_named_by(arg))
            .filter(|path| path.extension().is_none_or(|extension| extension != "a"))
            .collect()
    }

    /// Whether the link arguments name a static library, or a library that is there only as one.
    /// `default_dirs` are searched after `library_dirs`.
    pub(super) fn links_an_archive(&self, default_dirs: &[PathBuf]) -> bool {
        let file_for = |name: &str| {
            let names = ["so", "dylib", "a"].map(|extension| format!("lib{name}.{extension}"));
            let dirs = self.library_dirs.iter().chain(default_dirs);
            dirs.flat_map(|dir| names.iter().map(|name| dir.join(name)))
                .find(|path| path.is_file())
        };
        let args = self.link_args.iter();
        args.filter(|arg| !EMPTY_ARCHIVES.contains(&arg.as_str()))
            .any(|arg| {
                let file = arg.strip_prefix("-l").and_then(file_for);
                let file = file.as_deref().unwrap_or(Path::new(arg));
                file.extension().is_some_and(|extension| extension == "a")
            })
    }

    fn library_named_by(&self, link_arg: &str) -> Option<PathBuf> {
        if let Some(file) = link_arg.strip_prefix("-l:") {
            find_file(&self.library_dirs, file)
        } else if let Some(name) = link_arg.strip_prefix("-l") {
            find_shared_library(&self.library_dirs, name)
        } else {
            Some(PathBuf::from(link_arg)).filter(|path| path.is_absolute())
        }
    }

    /// Adds the directory of each linked shared library, unless the loader looks there anyway.
    pub(super) fn add_runtime_dirs_of_libraries(&mut self, platform: Platform) {
        let system_dirs = system_library_dirs(platform);
        for library in self.shared_libraries() {
            let file = real(&library);
            if !system_dirs.iter().any(|dir| file.parent() == Some(dir)) {
                self.add_runtime_dir(library.parent().unwrap_or(&library));
            }
        }
    }

    /// Adds the directories and link arguments of `other`.
    pub(super) fn merge(&mut self, other: Dependency) {
        self.include_dirs.extend(other.include_dirs);
        self.library_dirs.extend(other.library_dirs);
        self.link_args.extend(other.link_args);
        self.runtime_dirs.extend(other.runtime_dirs);
    }

    /// Drops repeated directories and the system's own, whose mention would reorder the compiler's
    /// search. Notes which run-time directories are in site-packages.
    pub(super) fn normalize_dirs(&mut self, site_dirs: &SiteDirs, platform: Platform) {
        // In a cross build, naming this machine's directories would bring in its C library.
        let platforms = [platform, this_machine()];
        let system_includes = platforms.map(system_include_dirs).concat();
        let system_libraries = platforms.map(system_library_dirs).concat();
        self.include_dirs
            .retain(|dir| !system_includes.contains(dir));
        self.library_dirs
            .retain(|dir| !system_libraries.contains(dir));
        self.runtime_dirs
            .retain(|dir| !system_libraries.contains(&dir.path));

        for dir in &mut self.runtime_dirs {
            if let Some(relative) = site_dirs.relative(&dir.path) {
                dir.in_site_packages = Some(relative);
            }
        }

        self.include_dirs = unique(self.include_dirs.drain(..));
        self.library_dirs = unique(self.library_dirs.drain(..));
        self.runtime_dirs = unique(self.runtime_dirs.drain(..));
    }
}

/// The directory that is `joined` to an option, or else the next of `words`.
fn dir_argument<'a>(
    joined: &'a str,
    words: &mut impl Iterator<Item = &'a String>,
) -> Option<PathBuf> {
    let dir = if joined.is_empty() {
        words.next()?
    } else {
        joined
    };
    Some(normalize(Path::new(dir)))
}

/// The 17 of `c++17` or `gnu++1z`. C++98 gives `None`, since its number would outrank later ones.
fn cxx_year(name: &str) -> Option<u32> {
    let standard = Standard::parse(name).filter(|it| it.is_cxx)?;
    standard.year.checked_sub(2000)
}

/// Whether a flag is one of a distribution's own optimisation flags, which leak into wrappers.
/// nvcc's objects do not survive `-flto`.
fn is_packagers_choice(word: &str) -> bool {
    let prefixes = ["-O", "-flto", "-ffat-lto-objects", "-ffile-prefix-map"];
    word == "-g" || prefixes.iter().any(|start| word.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrappers_line_is_sorted_without_losing_flags() {
        let line = "-Wl,-z,relro -flto=auto -I/opt/m/include -DM=1 -pthread -L /opt/m/lib \
                    -Wl,-rpath -Wl,/opt/m/lib -Wl,--enable-new-dtags \
                    -Xlinker -rpath=/opt/f:/usr/lib -lmpi --std=c++17 -isystem /usr/include";
        let mut found = Dependency::default();
        found.add_mixed_flags(&shlex::split(line).unwrap());
        found.normalize_dirs(&SiteDirs::default(), this_machine());
        assert_eq!(
            found.cxxflags(),
            ["-I/opt/m/include", "-DM=1", "-pthread", "-std=c++17"]
        );
        assert_eq!(
            found.ldflags(),
            ["-L/opt/m/lib", "-Wl,-z,relro", "-pthread", "-lmpi"]
        );
        let runtime: Vec<_> = found
            .runtime_dirs
            .iter()
            .map(|dir| dir.path.to_str().unwrap())
            .collect();
        assert_eq!(runtime, ["/opt/m/lib", "/opt/f"]);
    }
}
