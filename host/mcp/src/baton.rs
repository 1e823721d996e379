//! Runs a call on the thread that read its request, which saves it two changes of thread: a third
//! of a short call's round trip.
//!
//! One thread, the runner, drives a single-threaded runtime, and leaves it to run a call. Another
//! watches. If the call is not over in a few milliseconds, the watcher drives the runtime until
//! it is. Calls that come meanwhile go to tokio's blocking threads.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};

/// How often the watcher looks, while calls come.
const LOOK_EVERY: Duration = Duration::from_millis(2);

/// After this many looks with no call, the watcher sleeps until there is one.
const IDLE_LOOKS: u32 = 20;

/// How long jobs that were cancelled at the end may take to wind up, and write their audit records.
const LAST_JOBS: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

/// Hands calls to the runner.
#[derive(Clone)]
pub(crate) struct Baton {
    jobs: mpsc::UnboundedSender<Job>,
    state: Arc<State>,
}

struct State {
    /// The runner has a job, or is about to get one.
    taken: AtomicBool,
    /// Goes up as a job starts and as it ends, so it is odd during one.
    laps: watch::Sender<u64>,
    /// Each job holds a clone until it ends.
    alive: Arc<()>,
    watcher: Thread,
    asleep: AtomicBool,
}

impl Baton {
    /// Starts `job`, which may block for any time. Call it from a task of the runtime.
    pub fn pass(&self, job: Job) {
        let alive = self.state.alive.clone();
        let job: Job = Box::new(move || {
            let _alive = alive;
            job();
        });
        let refused = match self.state.taken.swap(true, SeqCst) {
            true => Some(job),
            false => self.jobs.send(job).err().map(|unsent| unsent.0),
        };
        if let Some(job) = refused {
            tokio::task::spawn_blocking(job);
        }
    }
}

/// Runs the future that `main` makes to its end. That must cancel its jobs: stuck ones are left.
pub(crate) fn run<F>(main: impl FnOnce(Baton) -> F) -> io::Result<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let (jobs, queue) = mpsc::unbounded_channel();
    let (taken, laps, alive, asleep) = Default::default();
    let state = Arc::new(State { taken, laps, alive, watcher: thread::current(), asleep });
    let (tell, ended) = std::sync::mpsc::channel();
    let (main, watcher) = (main(Baton { jobs, state: state.clone() }), thread::current());
    let over = runtime.spawn(async move {
        let _ = tell.send(AssertUnwindSafe(main).catch_unwind().await);
        watcher.unpark();
    });
    let over = over.map(drop).shared();

    let runner = thread::Builder::new().name("toolbay-mcp".into()).spawn({
        let (runtime, state, over) = (runtime.clone(), state.clone(), over.clone());
        move || {
            serve_jobs(&runtime, queue, &state, over);
            leave(runtime);
        }
    })?;
    let (mut last, mut idle) = (0, 0);
    let output = loop {
        if let Ok(output) = ended.try_recv() {
            break output;
        }
        let lap = *state.laps.borrow();
        idle = if lap == last { idle + 1 } else { 0 };
        if lap == last && lap % 2 == 1 {
            let mut laps = state.laps.subscribe();
            runtime.block_on(async {
                tokio::select! {
                    _ = laps.wait_for(|now| *now != lap) => {}
                    () = over.clone() => {}
                }
            });
        } else if idle < IDLE_LOOKS {
            thread::park_timeout(LOOK_EVERY);
        } else {
            state.asleep.store(true, SeqCst);
            if *state.laps.borrow() == lap {
                thread::park();
            }
            state.asleep.store(false, SeqCst);
        }
        last = lap;
    };
    let end = Instant::now();
    let is_busy = || state.taken.load(SeqCst) && !runner.is_finished();
    while (is_busy() || Arc::strong_count(&state.alive) > 1) && end.elapsed() < LAST_JOBS {
        thread::sleep(LOOK_EVERY);
    }
    if !is_busy() {
        let _ = runner.join();
    }
    leave(runtime);
    Ok(output.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

fn serve_jobs(
    runtime: &Runtime,
    mut queue: mpsc::UnboundedReceiver<Job>,
    state: &State,
    mut over: impl Future<Output = ()> + Unpin,
) {
    while let Some(job) = runtime.block_on(async {
        tokio::select! {
            biased;
            () = &mut over => None,
            Some(job) = queue.recv() => Some(job),
        }
    }) {
        state.laps.send_modify(|lap| *lap += 1);
        if state.asleep.load(SeqCst) {
            state.watcher.unpark();
        }
        // Whoever waits for the job learns of a panic by its dropped reply.
        let _ = catch_unwind(AssertUnwindSafe(job));
        state.laps.send_modify(|lap| *lap += 1);
        state.taken.store(false, SeqCst);
    }
}

/// The last thread to leave drops the tasks.
fn leave(runtime: Arc<Runtime>) {
    if let Some(runtime) = Arc::into_inner(runtime) {
        runtime.shutdown_background();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    async fn thread_of_a_job(baton: &Baton) -> Option<String> {
        let (tell, told) = oneshot::channel();
        baton.pass(Box::new(|| drop(tell.send(thread::current().name().map(String::from)))));
        told.await.unwrap()
    }

    #[test]
    fn a_stuck_job_stops_neither_timers_nor_other_jobs_nor_the_end() {
        let (_release, stuck) = std::sync::mpsc::channel::<()>();
        let threads = run(|baton| async move {
            // Long enough for the watcher to fall asleep.
            tokio::time::sleep(LOOK_EVERY * IDLE_LOOKS * 3).await;
            baton.pass(Box::new(move || stuck.recv().unwrap_or_default()));
            tokio::time::sleep(LOOK_EVERY).await;
            thread_of_a_job(&baton).await
        });
        assert_ne!(threads.unwrap().as_deref(), Some("toolbay-mcp"));
    }

    #[test]
    fn the_runner_goes_on_after_a_slow_job_and_a_panic() {
        let jobs: [Job; 2] =
            [Box::new(|| thread::sleep(LOOK_EVERY * 10)), Box::new(|| panic!("on purpose"))];
        let ended = run(|baton| async move {
            for job in jobs {
                baton.pass(job);
                while baton.state.taken.load(SeqCst) {
                    tokio::time::sleep(LOOK_EVERY).await;
                }
            }
            thread_of_a_job(&baton).await
        });
        assert_eq!(ended.unwrap().as_deref(), Some("toolbay-mcp"));
    }
}
