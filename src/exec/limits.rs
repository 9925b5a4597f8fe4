//! How much of the machine a build may use.

use std::path::Path;

use anyhow::Result;

use crate::sys::env::Env;
use crate::sys::error::usage;

/// The variables that set the number of jobs. The first that is set counts.
const JOBS_VARIABLES: [&str; 2] = ["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"];
/// The share of available memory that steps may take. The rest allows for wrong estimates and for
/// other programs.
const MEMORY_PERCENT: u64 = 85;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Threads that running steps may have together.
    pub jobs: usize,
    /// Bytes that running steps may need together.
    pub memory: u64,
}

impl Limits {
    /// The limits on this machine, where `jobs_flag` is the value of `--jobs`.
    pub fn of(jobs_flag: Option<usize>, env: &Env) -> Result<Self> {
        let jobs = match jobs_flag {
            Some(jobs) => jobs,
            None => default_jobs(env)?,
        };
        let memory = memory_budget();
        Ok(Self { jobs, memory })
    }
}

/// The bytes that steps which start now may need together.
pub fn memory_budget() -> u64 {
    let available = available_memory(Path::new("/"));
    available.map_or(u64::MAX, |bytes| bytes / 100 * MEMORY_PERCENT)
}

fn default_jobs(env: &Env) -> Result<usize> {
    let variable = JOBS_VARIABLES
        .into_iter()
        .find_map(|name| Some((name, env.get(name)?)));
    let Some((name, value)) = variable else {
        // The standard library takes affinity and cgroup quotas into account.
        return Ok(std::thread::available_parallelism().map_or(1, usize::from));
    };
    match value.trim().parse() {
        Ok(jobs) if jobs > 0 => Ok(jobs),
        _ => Err(usage(
            format!("{name} is `{value}`"),
            "set it to the number of jobs to run at once, 1 or more",
        )),
    }
}

/// The least of what the kernel has available and what each enclosing cgroup has left, or `None`
/// where neither can be read. `root` is the root of the file system.
fn available_memory(root: &Path) -> Option<u64> {
    let kibibytes = number_after("MemAvailable:", &root.join("proc/meminfo"));
    let memberships = std::fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let in_cgroups = memberships
        .lines()
        .filter_map(|line| memory_left_in_cgroup(root, line));
    in_cgroups.chain(kibibytes.map(|amount| amount << 10)).min()
}

/// Where one version of cgroups tells of memory.
struct CgroupFiles {
    mount: &'static str,
    limit_file: &'static str,
    /// The line of `memory.stat` that counts what cannot be reclaimed.
    used_field: &'static str,
}

const CGROUP_V1: CgroupFiles = CgroupFiles {
    mount: "sys/fs/cgroup/memory",
    limit_file: "memory.limit_in_bytes",
    used_field: "total_rss ",
};
const CGROUP_V2: CgroupFiles = CgroupFiles {
    mount: "sys/fs/cgroup",
    limit_file: "memory.max",
    used_field: "anon ",
};

/// The least that is left in the cgroup on one line of `/proc/self/cgroup`, or in any above it.
fn memory_left_in_cgroup(root: &Path, membership: &str) -> Option<u64> {
    let fields: Vec<_> = membership.splitn(3, ':').collect();
    let (files, group) = match fields[..] {
        [_, "", group] => (CGROUP_V2, group),
        [_, "memory", group] => (CGROUP_V1, group),
        _ => return None,
    };
    let left_in = |group: &Path| {
        let dir = root.join(files.mount).join(group);
        let limit = number_after("", &dir.join(files.limit_file))?;
        let used = number_after(files.used_field, &dir.join("memory.stat")).unwrap_or(0);
        Some(limit.saturating_sub(used))
    };
    Path::new(group.trim_start_matches('/'))
        .ancestors()
        .filter_map(left_in)
        .min()
}

/// The first number in `file` that follows `prefix` at the start of a line.
fn number_after(prefix: &str, file: &Path) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut rests = text.lines().filter_map(|line| line.strip_prefix(prefix));
    rests.find_map(|rest| rest.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [(
            "proc/meminfo",
            "MemTotal: 9000 kB\nMemAvailable:   8000 kB\n",
        )]
        .iter()
        .chain(files)
        {
            crate::sys::atomic::write(&root.path().join(path), text).unwrap();
        }
        available_memory(root.path())
    }

    #[test]
    fn a_limit_on_any_enclosing_cgroup_bounds_memory() {
        assert_eq!(memory_with(&[]), Some(8000 << 10));
        let version_2 = [
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("sys/fs/cgroup/pod/job/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "5000\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 1000\nfile 3000\n"),
        ];
        assert_eq!(memory_with(&version_2), Some(4000));
        let version_1 = [
            ("proc/self/cgroup", "4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n"),
        ];
        assert_eq!(memory_with(&version_1), Some(3000));
    }

    #[test]
    fn the_flag_beats_the_variables() {
        let env = Env::default()
            .with("MAX_JOBS", "3")
            .with("CMAKE_BUILD_PARALLEL_LEVEL", "5");
        assert_eq!(Limits::of(None, &env).unwrap().jobs, 3);
        assert_eq!(Limits::of(Some(7), &env).unwrap().jobs, 7);
        assert!(Limits::of(None, &env.with("MAX_JOBS", "0")).is_err());
    }
}
