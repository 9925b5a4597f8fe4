//! Runs the tasks of one command on as many cores as its runner can spare.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::{PhaseOutput, PhaseRunner, PhaseTime, Phased};

/// How long tasks that are ready wait before the runner is asked for cores again.
const CORE_WAIT: Duration = Duration::from_millis(50);

/// A task's place in the driver's own order.
pub type TaskId = usize;

/// What a task has done.
#[derive(Default)]
pub struct Done {
    pub output: PhaseOutput,
    pub work: Work,
}

#[derive(Default, Clone, Copy, PartialEq)]
pub enum Work {
    /// Nothing that a user would know as a phase.
    #[default]
    Unlisted,
    Ran,
    Restored,
}

impl Done {
    pub fn ran(output: PhaseOutput) -> Self {
        let work = Work::Ran;
        Self { output, work }
    }
}

struct Task<'a> {
    name: String,
    after: Vec<TaskId>,
    is_urgent: bool,
    work: Box<dyn Fn() -> Result<Done> + Sync + 'a>,
}

/// Tasks in the order in which the driver would do their work, and print what they print.
#[derive(Default)]
pub struct Tasks<'a>(Vec<Task<'a>>);

impl<'a> Tasks<'a> {
    /// Adds a task that starts once the earlier ones in `after` have succeeded.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        after: impl IntoIterator<Item = TaskId>,
        work: impl Fn() -> Result<Done> + Sync + 'a,
    ) -> TaskId {
        self.0.push(Task {
            name: name.into(),
            after: after.into_iter().collect(),
            is_urgent: false,
            work: Box::new(work),
        });
        self.0.len() - 1
    }

    /// All tasks so far.
    pub fn ids(&self) -> Range<TaskId> {
        0..self.0.len()
    }

    /// Lets a task, and those that it waits for, start before all others.
    pub fn make_urgent(&mut self, id: TaskId) {
        self.0[id].is_urgent = true;
        for earlier in self.0[id].after.clone() {
            self.make_urgent(earlier);
        }
    }

    /// Runs the tasks. After a failure, those before it still run, since the driver would have
    /// stopped at the first of them that fails. An error of xbuild's own ends them all.
    pub fn run(&self, runner: &dyn PhaseRunner) -> Result<Phased> {
        let mut run = Run::new(&self.0);
        let (sender, results) = channel();
        std::thread::scope(|scope| {
            loop {
                let ready = run.ready();
                let busy = run.running.len();
                if busy + ready.len() == 0 {
                    return;
                }
                let free = (runner.hold_cores(busy, busy + ready.len())).saturating_sub(busy);
                for &id in ready.iter().take(free) {
                    run.running.push((id, Instant::now()));
                    let sender = sender.clone();
                    scope.spawn(move || sender.send((id, self.0[id].run_catching_panics())));
                }
                runner.show(&run.running_names());

                let ended = if ready.len() > free {
                    results.recv_timeout(CORE_WAIT).ok()
                } else {
                    results.recv().ok()
                };
                if let Some((id, result)) = ended {
                    run.on_ended(id, result);
                }
            }
        });
        run.finish()
    }
}

impl Task<'_> {
    /// A result is awaited from every task that starts, so a panic must give one too.
    fn run_catching_panics(&self) -> Result<Done> {
        catch_unwind(AssertUnwindSafe(&self.work))
            .unwrap_or_else(|_| Err(anyhow!("xbuild itself failed in {}", self.name)))
    }
}

/// How far the tasks have come.
struct Run<'a> {
    tasks: &'a [Task<'a>],
    running: Vec<(TaskId, Instant)>,
    outputs: Vec<Option<PhaseOutput>>,
    /// No task from this one on starts or counts.
    cut_off: TaskId,
    phases: Vec<PhaseTime>,
    error: Option<anyhow::Error>,
}

impl<'a> Run<'a> {
    fn new(tasks: &'a [Task<'a>]) -> Self {
        Self {
            tasks,
            running: Vec::new(),
            outputs: vec![None; tasks.len()],
            cut_off: tasks.len(),
            phases: Vec::new(),
            error: None,
        }
    }

    /// The tasks that can start, in the order in which they should.
    fn ready(&self) -> Vec<TaskId> {
        let has_ended = |id: &TaskId| self.outputs[*id].is_some();
        let mut ready: Vec<_> = (0..self.cut_off)
            .filter(|id| !has_ended(id) && !self.running.iter().any(|(other, _)| other == id))
            .filter(|id| self.tasks[*id].after.iter().all(has_ended))
            .collect();
        ready.sort_by_key(|id| !self.tasks[*id].is_urgent);
        ready
    }

    fn running_names(&self) -> Vec<&str> {
        let names = self.running.iter().map(|(id, _)| &self.tasks[*id].name);
        names.map(String::as_str).collect()
    }

    fn on_ended(&mut self, id: TaskId, result: Result<Done>) {
        let position = self.running.iter().position(|(other, _)| *other == id);
        let (_, started) = self.running.remove(position.expect("it was running"));
        let Done { output, work } = match result {
            Ok(done) => done,
            Err(error) => {
                self.cut_off = 0;
                self.error.get_or_insert(error);
                return;
            }
        };

        if !output.status.success() {
            self.cut_off = self.cut_off.min(id + 1);
        }
        self.outputs[id] = Some(output);
        if work != Work::Unlisted {
            self.phases.push(PhaseTime {
                name: self.tasks[id].name.clone(),
                was_restored: work == Work::Restored,
                started,
                ended: Instant::now(),
            });
        }
    }

    fn finish(mut self) -> Result<Phased> {
        if let Some(error) = self.error {
            return Err(error);
        }
        self.outputs.truncate(self.cut_off);
        self.phases.sort_by_key(|phase| phase.started);
        Ok(Phased {
            outputs: self.outputs.into_iter().flatten().collect(),
            phases: self.phases,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    struct Cores(usize);

    impl PhaseRunner for Cores {
        fn run(&self, _: &[String], _: &[(String, String)]) -> Result<PhaseOutput> {
            unreachable!("these tasks start no process")
        }

        fn hold_cores(&self, _busy: usize, wanted: usize) -> usize {
            wanted.min(self.0)
        }
    }

    /// A task that prints its name and exits with `code`.
    fn add(tasks: &mut Tasks, name: &'static str, after: &[TaskId], code: i32) -> TaskId {
        tasks.add(name, after.to_vec(), move || {
            Ok(Done::ran(PhaseOutput {
                status: ExitStatus::from_raw(code << 8),
                stderr: name.into(),
                ..PhaseOutput::default()
            }))
        })
    }

    fn started(phased: &Phased) -> String {
        phased.phases.iter().map(|it| it.name.as_str()).collect()
    }

    #[test]
    fn urgent_tasks_start_first_and_print_in_their_place() {
        let mut tasks = Tasks::default();
        add(&mut tasks, "a", &[], 0);
        let b = add(&mut tasks, "b", &[], 0);
        let c = add(&mut tasks, "c", &[b], 0);
        tasks.make_urgent(c);
        let phased = tasks.run(&Cores(1)).unwrap();
        assert_eq!(started(&phased), "bca");
        assert_eq!(phased.printed_once(), "abc");
    }

    #[test]
    fn the_first_failure_in_the_drivers_order_is_the_one_reported() {
        for cores in [1, 4] {
            let mut tasks = Tasks::default();
            let a = add(&mut tasks, "a", &[], 0);
            add(&mut tasks, "b", &[a], 2);
            let c = add(&mut tasks, "c", &[], 3);
            add(&mut tasks, "d", &[c], 0);
            tasks.make_urgent(c);
            let phased = tasks.run(&Cores(cores)).unwrap();
            assert_eq!(phased.printed_once(), "ab");
            assert_eq!(phased.status().code(), Some(2));
            assert!(!started(&phased).contains('d'));
        }
    }
}
