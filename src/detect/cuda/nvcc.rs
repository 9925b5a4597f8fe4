//! Asks nvcc for its version, its architectures and its directories.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::detect::prefix::{find_file, real, real_dirs};
use crate::detect::{Detector, LooseVersion, Tool};
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;
use crate::sys::watched::{Watched, is_script};

/// Where Debian keeps the program that its `/usr/bin/nvcc` wraps, below `/usr`.
pub(super) const DEBIAN_HOME: &str = "lib/nvidia-cuda-toolkit";

/// The files behind nvcc that decide what it outputs.
const PARTS: [&str; 7] = [
    "nvcc",
    "nvcc.profile",
    "cicc",
    "ptxas",
    "cudafe++",
    "fatbinary",
    "nvlink",
];

/// The most symbolic links that are followed in a row, as in Linux.
const MAX_LINKS: usize = 40;

pub(super) struct DescribedNvcc {
    pub tool: Tool,
    /// The directory above the `bin` that holds the real program.
    pub home: PathBuf,
    /// The architectures that it compiles for, such as 75 and 120, in order.
    pub archs: Vec<u32>,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
}

/// What `nvcc --dryrun` prints, which starts with its settings as `#$ NAME=value` lines.
pub struct DryRunLog(String);

impl DryRunLog {
    pub fn new(stderr: &[u8]) -> Self {
        Self(String::from_utf8_lossy(stderr).into_owned())
    }

    /// The host compiler's commands that preprocess the source, one for each pass.
    pub fn preprocessor_commands(&self) -> Vec<Vec<String>> {
        let lines = self.0.lines().filter_map(|line| line.strip_prefix("#$ "));
        lines
            .filter_map(shlex::split)
            .filter(|words| words.windows(2).any(|pair| pair == ["-E", "-x"]))
            // Under `--threads`, each command ends in redirections.
            .map(|words| words.into_iter().take_while(|word| word != ">").collect())
            .collect()
    }

    /// The files that decide the output of the nvcc at `path`, whose real program is in `bin_dir`,
    /// and the directories in which they were looked for.
    pub fn parts(&self, path: &Path, bin_dir: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let dirs = part_dirs(bin_dir, self);
        let mut files = vec![path.to_owned()];
        files.extend(PARTS.iter().filter_map(|name| find_file(&dirs, name)));
        files.extend(self.libdevice());
        (files, dirs)
    }

    /// The last value that is given to a setting.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let start = format!("#$ {name}=");
        self.0
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(&start))
    }

    /// The absolute directories in the settings `names`, which list them with `flag`.
    pub fn dirs(&self, names: &[&str], flag: &str) -> Vec<PathBuf> {
        names
            .iter()
            .filter_map(|name| shlex::split(self.setting(name)?))
            .flatten()
            .map(|word| PathBuf::from(word.trim_start_matches(flag)))
            .filter(|dir| dir.is_absolute())
            .collect()
    }

    /// The bitcode library of mathematical functions that nvcc links into device code.
    fn libdevice(&self) -> Option<PathBuf> {
        let dir = real(Path::new(self.setting("NVVMIR_LIBRARY_DIR")?));
        find_file(&[dir], "libdevice.10.bc")
    }
}

/// The `/usr` above `home`, if `home` is where Debian keeps nvcc.
pub(super) fn usr_of_debian_home(home: &Path) -> Option<&Path> {
    home.ancestors()
        .nth(2)
        .filter(|_| home.ends_with(DEBIAN_HOME))
}

/// The path to run an nvcc by. It looks for `nvcc.profile` beside the name that it is called by, so
/// links are followed until there is one. Debian's wrapper script gives way to the real program.
pub fn callable_path(path: &Path) -> PathBuf {
    let mut path = in_real_dir(path);
    for _ in 0..MAX_LINKS {
        match path.read_link() {
            Ok(target) if !path.with_file_name("nvcc.profile").exists() => {
                path = in_real_dir(&path.with_file_name(target));
            }
            _ => break,
        }
    }

    if let Some(usr) = path.ancestors().nth(2) {
        let wrapped = usr.join(DEBIAN_HOME).join("bin/nvcc");
        if wrapped.is_file() && is_script(&path) {
            return wrapped;
        }
    }
    path
}

/// `path` with the links in its directory resolved, but not the file itself.
fn in_real_dir(path: &Path) -> PathBuf {
    real(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default())
}

impl Detector {
    pub(super) fn describe_nvcc(
        &self,
        path: &Path,
        watched: &mut Watched,
    ) -> Result<DescribedNvcc> {
        let version = self.nvcc_version(path)?;
        let archs = self.nvcc_archs(path)?;
        let log = self.nvcc_dry_run(path)?;

        let bin_dir = match log.setting("_HERE_") {
            Some(dir) => real(Path::new(dir)),
            None => {
                // The directory is a guess, so the files below may not be those that nvcc uses.
                watched.do_not_cache();
                real(path.parent().unwrap_or(path))
            }
        };
        let home = bin_dir.parent().unwrap_or(&bin_dir).to_owned();
        let (files, part_dirs) = log.parts(path, &bin_dir);
        let include_dirs = log.dirs(&["INCLUDES", "SYSTEM_INCLUDES"], "-I");
        let library_dirs = log.dirs(&["LIBRARIES"], "-L");

        watched.watch_program(path);
        for paths in [&files, &part_dirs, &include_dirs, &library_dirs] {
            watched.watch_all(paths);
        }
        Ok(DescribedNvcc {
            tool: Tool {
                version,
                files: unique(files),
                ..Tool::at(path)
            },
            home,
            archs,
            include_dirs: real_dirs(include_dirs),
            library_dirs: real_dirs(library_dirs),
        })
    }

    fn nvcc_version(&self, path: &Path) -> Result<LooseVersion> {
        let banner = stdout_of(self.env.command(path).arg("--version"))?;
        banner
            .split_once(", V")
            .and_then(|(_, rest)| LooseVersion::find(rest))
            .with_context(|| format!("{} does not give its version as nvcc does", path.display()))
    }

    fn nvcc_archs(&self, path: &Path) -> Result<Vec<u32>> {
        let ask = |flag: &str| stdout_of(self.env.command(path).arg(flag));
        // Before CUDA 11.1, only the help lists them.
        let listing = ask("--list-gpu-arch").or_else(|_| ask("--help"))?;

        let mut archs = unique(listing.split("compute_").skip(1).filter_map(leading_number));
        archs.sort_unstable();
        Ok(archs)
    }

    fn nvcc_dry_run(&self, path: &Path) -> Result<DryRunLog> {
        // nvcc prints its settings before it looks for a host compiler, so its status is ignored.
        let args = ["--dryrun", "-E", "-x", "cu", "/dev/null"];
        let output = self.env.command(path).args(args).output()?;
        Ok(DryRunLog::new(&output.stderr))
    }
}

/// The directories that may hold the `PARTS` of the nvcc in `bin_dir`.
fn part_dirs(bin_dir: &Path, log: &DryRunLog) -> Vec<PathBuf> {
    let home = bin_dir.parent().unwrap_or(bin_dir);
    let mut dirs = vec![bin_dir.to_owned(), home.join("nvvm/bin")];
    if let Some(dir) = log.setting("CICC_PATH") {
        dirs.push(dir.into());
    }
    // Debian keeps ptxas and its like in /usr/bin.
    if let Some(usr) = usr_of_debian_home(home) {
        dirs.push(usr.join("bin"));
    }
    dirs
}

fn leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
