//! How much of the machine a build may use.

use std::path::Path;

use anyhow::Result;

use crate::sys::env::Env;
use crate::sys::error::usage;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub jobs: usize,
    /// Bytes that running steps may need together.
    pub memory: u64,
}

impl Limits {
    pub fn of(flag: Option<usize>, env: &Env) -> Result<Self> {
        let variable = ["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"]
            .into_iter()
            .find_map(|name| Some((name, env.get(name)?)));
        let jobs = match (flag, variable) {
            (Some(jobs), _) => jobs,
            (None, Some((name, value))) => value
                .trim()
                .parse()
                .ok()
                .filter(|jobs| *jobs > 0)
                .ok_or_else(|| {
                    usage(
                        format!("{name} is `{value}`"),
                        "set it to the number of jobs to run at once, 1 or more",
                    )
                })?,
            // The standard library counts affinity and cgroup quotas.
            (None, None) => std::thread::available_parallelism().map_or(1, usize::from),
        };
        // The rest is headroom for wrong estimates and for other programs.
        let memory = available_memory(Path::new("/")).map_or(u64::MAX, |bytes| bytes / 100 * 85);
        Ok(Self { jobs, memory })
    }
}

/// The least of what the kernel has available and what each enclosing cgroup has left.
fn available_memory(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).ok();
    let field = |path: &Path, name: &str| -> Option<u64> {
        read(path)?.lines().find_map(|line| {
            line.strip_prefix(name)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
    };
    let mut amounts =
        vec![field(Path::new("proc/meminfo"), "MemAvailable:").map(|kibibytes| kibibytes << 10)];
    for line in read(Path::new("proc/self/cgroup"))
        .unwrap_or_default()
        .lines()
    {
        let (mount, limit, used, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", "anon ", group),
            [_, "memory", group] => (
                "sys/fs/cgroup/memory",
                "memory.limit_in_bytes",
                "total_rss ",
                group,
            ),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let dir = Path::new(mount).join(group);
            let used = field(&dir.join("memory.stat"), used).unwrap_or(0);
            amounts.push(field(&dir.join(limit), "").map(|limit| limit.saturating_sub(used)));
        }
    }
    amounts.into_iter().flatten().min()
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
