//! Sorts the flags that pkg-config, MPI's wrappers and frameworks print into a `Dependency`.

use std::path::{Path, PathBuf};

use super::prefix::{real, shared_library};
use super::{
    Dependency, RuntimeDir, SiteDirs, system_include_dirs, system_library_dirs, this_machine,
};
use crate::sys::lists::unique;
use crate::sys::paths::normalize;
use crate::target::Platform;

impl Dependency {
    pub(super) fn add_compile_flags(&mut self, words: &[String]) {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let standard = word.trim_start_matches('-').strip_prefix("std=");
            if let Some(dir) = word.strip_prefix("-I").or(word.strip_prefix("-isystem")) {
                self.include_dirs
                    .extend(value(dir, &mut words).map(|dir| normalize(Path::new(dir))));
            } else if let Some((_, year)) = standard.and_then(|name| name.split_once("++")) {
                self.min_cxx_std = self
                    .min_cxx_std
                    .max(year.parse().ok().filter(|year| *year < 98));
            } else if standard.is_none() && !is_packagers_choice(word) {
                self.compile_flags.push(word.clone());
            }
        }
    }

    pub(super) fn add_link_flags(&mut self, words: &[String]) {
        let mut words = words.iter();
        // `-Wl,-rpath -Wl,DIR` spreads one option over two words.
        let mut rpath_follows = false;
        while let Some(word) = words.next() {
            if let Some(dir) = word.strip_prefix("-L") {
                self.library_dirs
                    .extend(value(dir, &mut words).map(|dir| normalize(Path::new(dir))));
            } else if word == "-Xlinker" {
                self.add_linker_options(words.next().map(String::as_str), &mut rpath_follows);
            } else if let Some(options) = word.strip_prefix("-Wl,") {
                self.add_linker_options(options.split(','), &mut rpath_follows);
            } else if !is_packagers_choice(word) {
                self.link_args.push(word.clone());
            }
        }
    }

    /// One command line that both compiles and links, as MPICH shows it.
    pub(super) fn add_mixed_flags(&mut self, words: &[String]) {
        let (mut compile, mut link) = (Vec::new(), Vec::new());
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            let takes_value =
                ["-L", "-Xlinker", "-framework", "-I", "-isystem", "-D"].contains(&word.as_str());
            let links = ["-L", "-l", "-Wl,", "-Xlinker", "-framework", "/"]
                .iter()
                .any(|start| word.starts_with(start));
            if word == "-pthread" {
                link.push(word.clone());
            }
            let side = if links { &mut link } else { &mut compile };
            side.push(word);
            side.extend(words.by_ref().take(usize::from(takes_value)));
        }
        self.add_compile_flags(&compile);
        self.add_link_flags(&link);
    }

    /// Run-time paths are taken out, because the wheel's own are written in one place.
    fn add_linker_options<'a>(
        &mut self,
        options: impl IntoIterator<Item = &'a str>,
        rpath_follows: &mut bool,
    ) {
        let mut kept = Vec::new();
        for option in options {
            let bare = option.trim_start_matches('-');
            let dirs = if std::mem::take(rpath_follows) {
                Some(option)
            } else {
                bare.strip_prefix("rpath=")
            };
            if let Some(dirs) = dirs {
                dirs.split(':')
                    .for_each(|dir| self.add_runtime_dir(Path::new(dir)));
            } else if option.starts_with('-') && (bare == "rpath" || bare == "R") {
                *rpath_follows = true;
            } else if !option.ends_with("able-new-dtags") {
                kept.push(option);
            }
        }
        if !kept.is_empty() {
            self.link_args.push(format!("-Wl,{}", kept.join(",")));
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
        let dirs = || self.library_dirs.iter();
        let find = |arg: &String| match (arg.strip_prefix("-l:"), arg.strip_prefix("-l")) {
            (Some(file), _) => dirs().map(|dir| dir.join(file)).find(|path| path.is_file()),
            (_, Some(name)) => dirs().find_map(|dir| shared_library(dir, name)),
            _ => Some(PathBuf::from(arg)).filter(|path| path.is_absolute()),
        };
        self.link_args
            .iter()
            .filter_map(find)
            .filter(|path| path.extension().is_none_or(|end| end != "a"))
            .collect()
    }

    /// Adds the directory of each shared library that is linked, unless the loader looks there anyway.
    pub(super) fn add_runtime_dirs_of_libraries(&mut self, platform: Platform) {
        let standard = system_library_dirs(platform);
        for library in self.shared_libraries() {
            if !standard
                .iter()
                .any(|dir| real(&library).parent() == Some(dir))
            {
                self.add_runtime_dir(library.parent().unwrap_or(&library));
            }
        }
    }

    /// Takes on what building against `other` needs.
    pub(super) fn include(&mut self, other: Dependency) {
        self.include_dirs.extend(other.include_dirs);
        self.library_dirs.extend(other.library_dirs);
        self.link_args.extend(other.link_args);
        self.runtime_dirs.extend(other.runtime_dirs);
    }

    /// Drops repeats and the system's own directories, whose mention would reorder the compiler's search.
    pub(super) fn tidy(mut self, site_dirs: &SiteDirs, platform: Platform) -> Self {
        // In a cross build, naming this machine's directories would bring in its C library.
        let platforms = [platform, this_machine()];
        let includes = platforms.map(system_include_dirs).concat();
        let libraries = platforms.map(system_library_dirs).concat();
        self.include_dirs = unique(
            self.include_dirs
                .into_iter()
                .filter(|dir| !includes.contains(dir)),
        );
        self.library_dirs = unique(
            self.library_dirs
                .into_iter()
                .filter(|dir| !libraries.contains(dir)),
        );
        let placed = self
            .runtime_dirs
            .into_iter()
            .filter(|dir| !libraries.contains(&dir.path))
            .map(|dir| RuntimeDir {
                in_site_packages: site_dirs.relative(&dir.path).or(dir.in_site_packages),
                ..dir
            });
        self.runtime_dirs = unique(placed);
        self
    }
}

/// The value that is joined to an option, or else the next word.
fn value<'a>(joined: &'a str, words: &mut impl Iterator<Item = &'a String>) -> Option<&'a str> {
    if joined.is_empty() {
        words.next().map(String::as_str)
    } else {
        Some(joined)
    }
}

/// Distributions leak their own optimisation flags into wrappers. nvcc's objects do not survive `-flto`.
fn is_packagers_choice(word: &str) -> bool {
    word == "-g"
        || ["-O", "-flto", "-ffat-lto-objects", "-ffile-prefix-map"]
            .iter()
            .any(|start| word.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrappers_line_is_sorted_without_losing_flags() {
        let line = "-Wl,-z,relro -flto=auto -I/opt/m/include -DM=1 -pthread -L /opt/m/lib -Wl,-rpath -Wl,/opt/m/lib \
                    -Wl,--enable-new-dtags -Xlinker -rpath=/opt/f:/usr/lib -lmpi --std=c++17 -isystem /usr/include";
        let mut found = Dependency::default();
        found.add_mixed_flags(&shlex::split(line).unwrap());
        let found = found.tidy(&SiteDirs::default(), this_machine());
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
