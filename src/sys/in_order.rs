//! A parallel map that keeps the order of its jobs, and only a few of their results in memory.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::Result;

/// More threads than this would only wait for the disk, and each holds a few MiB.
pub const MOST_THREADS: usize = 16;
/// How many finished results, beyond one for each thread, may wait for an earlier one.
const BACKLOG: usize = 16;

/// Runs `work` on up to `threads` threads, each with a `State` of its own, and hands the results to
/// `consume` in the order of `jobs`. The first error, in that order, ends the run.
pub fn map_in_order<Job, State: Default, Output: Send>(
    threads: usize,
    jobs: impl Iterator<Item = Job> + Send,
    work: impl Fn(&mut State, Job) -> Result<Output> + Sync,
    mut consume: impl FnMut(Output) -> Result<()>,
) -> Result<()> {
    let threads = threads.clamp(1, MOST_THREADS);
    let (receivers, receivers_in_order) = sync_channel(threads + BACKLOG);
    let queue = Mutex::new(Some(JobQueue { jobs, receivers }));

    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let mut state = State::default();
                while let Some((job, result_sender)) = take_job(&queue) {
                    let _ = result_sender.send(work(&mut state, job));
                }
            });
        }

        // Leaving this loop early drops the channel, which ends the workers.
        for receiver in receivers_in_order {
            consume(receiver.recv()??)?;
        }
        Ok(())
    })
}

/// The jobs that no worker has taken yet.
struct JobQueue<Jobs, Output> {
    jobs: Jobs,
    /// Each job's result has a channel of its own, whose receiver goes to the consumer through here.
    receivers: SyncSender<Receiver<Output>>,
}

/// The next job, and where to send its result. The job takes its place among the results before the
/// lock is released, which keeps them in order.
///
/// When the jobs run out or the consumer is gone, the queue is dropped, which ends every thread.
fn take_job<Jobs: Iterator, Output>(
    shared: &Mutex<Option<JobQueue<Jobs, Output>>>,
) -> Option<(Jobs::Item, SyncSender<Output>)> {
    let mut slot = shared.lock().ok()?;
    let mut queue = slot.take()?;
    let job = queue.jobs.next()?;
    let (sender, receiver) = sync_channel(1);
    queue.receivers.send(receiver).ok()?;
    *slot = Some(queue);
    Some((job, sender))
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
