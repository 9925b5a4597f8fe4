//! Asks nvcc for its version, its architectures and its directories.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::detect::prefix::{real, real_dirs};
use crate::detect::remember::{Watched, is_script};
use crate::detect::{Detector, Tool, Version};
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;

/// Where Debian keeps the program that its `/usr/bin/nvcc` wraps, below `/usr`.
pub(super) const DEBIAN_HOME: &str = "lib/nvidia-cuda-toolkit";

pub(super) struct Nvcc {
    pub tool: Tool,
    /// The directory above the real program's.
    pub home: PathBuf,
    pub archs: Vec<u32>,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
}

/// nvcc looks for its profile beside the name that it is called by, so links are followed until there is one.
pub(super) fn callable(path: &Path) -> PathBuf {
    let in_real_dir = |path: &Path| {
        real(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default())
    };
    let mut path = in_real_dir(path);
    for _ in 0..40 {
        match path.read_link() {
            Ok(target) if !path.with_file_name("nvcc.profile").exists() => {
                path = in_real_dir(&path.with_file_name(target));
            }
            _ => break,
        }
    }
    let debian = path
        .ancestors()
        .nth(2)
        .map(|usr| usr.join(DEBIAN_HOME).join("bin/nvcc"));
    debian
        .filter(|debian| debian.is_file() && is_script(&path))
        .unwrap_or(path)
}

impl Detector {
    pub(super) fn describe_nvcc(&self, path: &Path, watched: &mut Watched) -> Result<Nvcc> {
        let ask = |flag: &str| stdout_of(self.env.command(path).arg(flag));
        let banner = ask("--version")?;
        let version = banner
            .split_once(", V")
            .and_then(|(_, rest)| Version::find(rest));
        let version = version.with_context(|| {
            format!("{} does not give its version as nvcc does", path.display())
        })?;
        // Before 11.1, only the help lists them.
        let listing = ask("--list-gpu-arch").or_else(|_| ask("--help"))?;
        let number = |rest: &str| {
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        let mut archs: Vec<u32> = unique(listing.split("compute_").skip(1).filter_map(number));
        archs.sort_unstable();

        // It prints its settings before it looks for a host compiler, so failure here does no harm.
        let dry_run = self
            .env
            .command(path)
            .args(["--dryrun", "-E", "-x", "cu", "/dev/null"])
            .output()?;
        let log = String::from_utf8_lossy(&dry_run.stderr);
        let setting = |name: &str| {
            log.lines()
                .rev()
                .find_map(|line| line.strip_prefix(&format!("#$ {name}=")))
        };
        let dirs = |names: &[&str], flag: &str| -> Vec<PathBuf> {
            let words = names
                .iter()
                .filter_map(|name| shlex::split(setting(name)?))
                .flatten();
            words
                .map(|word| PathBuf::from(word.trim_start_matches(flag)))
                .filter(|dir| dir.is_absolute())
                .collect()
        };
        let here = real(setting("_HERE_").map_or(path.parent().unwrap_or(path), Path::new));
        let home = here.parent().unwrap_or(&here).to_owned();

        let mut programs = vec![here.clone(), home.join("nvvm/bin")];
        programs.extend(setting("CICC_PATH").map(PathBuf::from));
        // Debian keeps ptxas and its like in /usr/bin.
        programs.extend(
            home.ancestors()
                .nth(2)
                .filter(|_| home.ends_with(DEBIAN_HOME))
                .map(|usr| usr.join("bin")),
        );
        let parts = [
            "nvcc",
            "nvcc.profile",
            "cicc",
            "ptxas",
            "cudafe++",
            "fatbinary",
            "nvlink",
        ];
        let parts = parts.iter().filter_map(|name| {
            programs
                .iter()
                .map(|dir| dir.join(name))
                .find(|file| file.is_file())
        });
        let libdevice =
            setting("NVVMIR_LIBRARY_DIR").map(|dir| real(Path::new(dir)).join("libdevice.10.bc"));
        let files = unique(
            [path.to_owned()]
                .into_iter()
                .chain(parts)
                .chain(libdevice.filter(|file| file.is_file())),
        );

        let (includes, libraries) = (
            dirs(&["INCLUDES", "SYSTEM_INCLUDES"], "-I"),
            dirs(&["LIBRARIES"], "-L"),
        );
        watched.watch_program(path);
        if setting("_HERE_").is_none() {
            watched.give_up();
        }
        watched.watch_all(
            files
                .iter()
                .chain(&programs)
                .chain(&includes)
                .chain(&libraries),
        );
        Ok(Nvcc {
            tool: Tool {
                version,
                files,
                ..Tool::at(path)
            },
            home,
            archs,
            include_dirs: real_dirs(includes),
            library_dirs: real_dirs(libraries),
        })
    }
}
