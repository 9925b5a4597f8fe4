//! A parallel map that keeps the order of its jobs, and only a few of their results in memory.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;

use anyhow::Result;

/// More threads than this would only wait for the disk, and each holds a few MiB.
pub const MOST_THREADS: usize = 16;

/// Runs `work` on up to `threads` threads, each with a `State` of its own, and hands the results to `consume`.
pub fn map_in_order<Job, State: Default, Output: Send>(
    threads: usize,
    jobs: impl Iterator<Item = Job> + Send,
    work: impl Fn(&mut State, Job) -> Result<Output> + Sync,
    mut consume: impl FnMut(Output) -> Result<()>,
) -> Result<()> {
    let threads = threads.clamp(1, MOST_THREADS);
    let (promises, results) = sync_channel(threads + 16);
    let queue = Mutex::new(Some((jobs, promises)));
    // A job takes its place among the results before the next is handed out. Dropping the queue ends all threads.
    let next_job = || {
        let mut queue = queue.lock().ok()?;
        let (mut jobs, promises) = queue.take()?;
        let job = jobs.next()?;
        let (sender, promise) = sync_channel(1);
        promises.send(promise).ok()?;
        *queue = Some((jobs, promises));
        Some((job, sender))
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let mut state = State::default();
                while let Some((job, sender)) = next_job() {
                    let _ = sender.send(work(&mut state, job));
                }
            });
        }
        results
            .into_iter()
            .try_for_each(|promise| consume(promise.recv()??))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_stops_endless_jobs_and_all_before_it_arrive_in_order() {
        let mut seen = Vec::new();
        let work = |(): &mut (), job: u32| {
            if job == 500 {
                anyhow::bail!("job {job}")
            } else {
                Ok(job)
            }
        };
        let outcome = map_in_order(4, 0.., work, |job| {
            seen.push(job);
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "job 500");
        assert!(seen.into_iter().eq(0..500));
    }
}
