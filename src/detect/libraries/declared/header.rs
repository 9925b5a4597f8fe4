//! A library that is known by a header, and by the names of its library files if it has any.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Search, prefix_holding};
use crate::detect::prefix::{
    find_file, include_candidates, library_candidates, link_arg, shared_library,
};
use crate::detect::{Dependency, LinkSearchOptions, LooseVersion, Origin, arch_of_library};
use crate::manifest::LibraryHeader;
use crate::sys::lists::unique;

/// Marks the line of the preprocessor's output that has the version.
const VERSION_MARK: &str = "xbuild_version_is";

/// Where one installation keeps its files.
struct Installation {
    /// `None` for the places that the compiler searches unasked.
    prefix: Option<PathBuf>,
    include_dirs: Vec<PathBuf>,
    library_dirs: Vec<PathBuf>,
}

impl Search<'_> {
    pub(super) fn by_header(&mut self, header: &LibraryHeader) -> Result<Option<Dependency>> {
        for installation in self.installations()? {
            let mut dirs = installation.include_dirs.iter();
            let Some(dir) = dirs.find(|dir| dir.join(&header.path).is_file()) else {
                continue;
            };
            let file = dir.join(&header.path);
            let mut found = Dependency {
                root: (installation.prefix.clone())
                    .or_else(|| prefix_holding(dir))
                    .unwrap_or_else(|| dir.clone()),
                origin: Origin::new(file.display().to_string()),
                ..Dependency::default()
            };
            // Naming one of the compiler's own directories would reorder its search.
            if !self.main_compiler()?.1.include_dirs.contains(dir) {
                found.include_dirs.push(dir.clone());
            }
            if let Err(missing) = self.add_libraries(&mut found, header, &installation) {
                self.pass_over(&file, format!("there is no lib{missing} to go with it"));
                continue;
            }
            found.version = self.version_in(header, &found.include_dirs)?;
            if self.accepts(&found, &file)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn installations(&self) -> Result<Vec<Installation>> {
        let platform = self.detector.platform;
        let in_prefix = |prefix: PathBuf| Installation {
            include_dirs: include_candidates(&prefix, platform),
            library_dirs: library_candidates(&prefix, platform),
            prefix: Some(prefix),
        };
        if let Some(root) = &self.library.root {
            // A checkout of a library that is all headers may have no `include`.
            let mut installation = in_prefix(root.clone());
            installation.include_dirs.push(root.clone());
            installation.library_dirs.push(root.clone());
            return Ok(vec![installation]);
        }
        let mut all = Vec::from_iter(self.prefixes().into_iter().map(in_prefix));
        all.push(self.compilers_installation()?);
        Ok(all)
    }

    /// Where every compile and link searches, in order: by the environment's flags, or unasked.
    fn compilers_installation(&self) -> Result<Installation> {
        let env = &self.detector.env;
        let (_, compiler) = self.main_compiler()?;
        let mut flags = Dependency::default();
        flags.add_compile_flags(&env.words("CPPFLAGS")?);
        let mut include_dirs = [flags.include_dirs, env.paths("CPATH")].concat();
        include_dirs.extend_from_slice(&compiler.include_dirs);

        let link_flags = env.words("LDFLAGS")?;
        let of_flags = LinkSearchOptions::in_command(&link_flags).dirs;
        let mut library_dirs = Vec::from_iter(of_flags.iter().map(PathBuf::from));
        library_dirs.extend(env.paths("LIBRARY_PATH"));
        library_dirs.extend_from_slice(&compiler.library_dirs);

        include_dirs.retain(|dir| dir.is_absolute());
        library_dirs.retain(|dir| dir.is_absolute());
        Ok(Installation {
            prefix: None,
            include_dirs,
            library_dirs: unique(library_dirs),
        })
    }

    /// Has `found` link each of the header's libraries. The error is the name of one that is missing.
    fn add_libraries<'h>(
        &self,
        found: &mut Dependency,
        header: &'h LibraryHeader,
        installation: &Installation,
    ) -> Result<(), &'h str> {
        let arch = self.detector.platform.arch;
        for name in &header.libraries {
            let in_dir = |dir: &PathBuf| {
                let archive = || find_file(std::slice::from_ref(dir), &format!("lib{name}.a"));
                shared_library(dir, name).or_else(archive)
            };
            // A cross compiler also searches this machine's directories.
            let is_for_platform =
                |file: &PathBuf| arch_of_library(file).is_none_or(|it| it == arch);
            let mut files = installation.library_dirs.iter().filter_map(in_dir);
            let file = files.find(is_for_platform).ok_or(name.as_str())?;
            found.library_dirs.extend(file.parent().map(Path::to_owned));
            found.link_args.push(link_arg(&file));
        }
        Ok(())
    }

    /// The version that the header's macros spell. The preprocessor is asked, because they may be in
    /// a header that it includes.
    fn version_in(&self, header: &LibraryHeader, include_dirs: &[PathBuf]) -> Result<LooseVersion> {
        if header.version_macros.is_empty() {
            return Ok(LooseVersion::default());
        }
        let (kind, compiler) = self.main_compiler()?;
        let detector = self.detector;
        let macros = header.version_macros.join(" . ");
        let source = format!("#include <{}>\n{VERSION_MARK} {macros}\n", header.path);
        let mut flags = compiler.compile_flags.clone();
        flags.extend(include_dirs.iter().map(|it| format!("-I{}", it.display())));
        flags.extend(detector.env.words("CPPFLAGS")?);

        let question = ("version", compiler.tool.argv(), &flags, &source);
        let expanded: String = detector.cached_by_observing(question, |probe| {
            fs_err::write(probe.dir().join("probe"), &source)?;
            let mut command = compiler.tool.command(&detector.env);
            command.args(&flags);
            command.args(["-E", "-P", "-x", kind.name(), "probe"]);
            let printed = probe
                .stdout_of(&mut command)
                .with_context(|| format!("cannot read the version in {}", header.path))?;
            let (_, expanded) = printed.rsplit_once(VERSION_MARK).unwrap_or_default();
            Ok(expanded.to_owned())
        })?;
        Ok(version_spelled_by(&expanded))
    }
}

/// The version in what macros expand to, such as `(3) . 1U . 0` or `"v1.2"`. A macro that is not
/// defined stays a name, and ends it.
fn version_spelled_by(expanded: &str) -> LooseVersion {
    let is_decoration = |c: char| c.is_whitespace() || "()\"".contains(c);
    let text = expanded.replace(is_decoration, "");
    let parts = text.trim_start_matches('v').split('.');
    let numbers = parts.map_while(|part| {
        let digits = part.split(|c: char| !c.is_ascii_digit()).next();
        digits.filter(|it| !it.is_empty())
    });
    LooseVersion::new(&Vec::from_iter(numbers).join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macros_spell_a_version_in_many_ways() {
        for (expanded, expected) in [
            (" (3) . 1U . 0\n", "3.1.0"),
            (" \"v1.2\" \".\" \"3-dev\"", "1.2.3"),
            (" 107400", "107400"),
            (" 2 . X_MINOR . 5", "2"),
            (" X_1_VERSION", ""),
        ] {
            assert_eq!(version_spelled_by(expanded).to_string(), expected);
        }
    }
}
