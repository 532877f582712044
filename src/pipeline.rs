//! Jobs that run side by side, and whose results come in order.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::system::cores_per_disk;

/// So many more jobs than cores may wait, so that no core has to.
const SPARE_JOBS: usize = 3;
/// A feeder is slow among small files and fast among large ones. A long queue evens that out.
const BACKGROUND_JOBS: usize = 12;
const BACKGROUND_NICENESS: i32 = 10;

type Job = Box<dyn FnOnce() + Send>;

pub struct Pipeline<T> {
    results: VecDeque<Receiver<T>>,
    jobs: Sender<Job>,
    waiting: Arc<Mutex<Receiver<Job>>>,
    threads: Vec<JoinHandle<()>>,
    limits: Limits,
}

struct Limits {
    threads: usize,
    /// Those that wait, run, or have a result that nobody has taken.
    jobs: usize,
    niceness: i32,
}

impl<T: Send + 'static> Pipeline<T> {
    /// Each job has a thread at once, so it may wait for the disk.
    pub fn new() -> Self {
        let jobs = cores_per_disk() + SPARE_JOBS;
        Self::with(Limits { threads: jobs, jobs, niceness: 0 })
    }

    /// For jobs that only compute. They take turns at the cores, and give way to the thread that feeds them.
    pub fn in_background() -> Self {
        Self::with(Limits { threads: cores_per_disk(), jobs: BACKGROUND_JOBS, niceness: BACKGROUND_NICENESS })
    }

    /// Each job ends before the next begins.
    pub fn one_at_a_time() -> Self {
        Self::with(Limits { threads: 1, jobs: SPARE_JOBS, niceness: 0 })
    }

    fn with(limits: Limits) -> Self {
        let (jobs, waiting) = mpsc::channel();
        Self { results: VecDeque::new(), jobs, waiting: Arc::new(Mutex::new(waiting)), threads: Vec::new(), limits }
    }

    /// Whether every core has work. That bounds the memory too.
    pub fn is_full(&self) -> bool {
        self.results.len() >= self.limits.jobs
    }

    /// Where the host allows no more threads, this one does the job.
    pub fn push(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        if self.threads.len() < self.limits.threads.min(self.results.len() + 1) {
            let (waiting, niceness) = (self.waiting.clone(), self.limits.niceness);
            self.threads.extend(thread::Builder::new().spawn(move || work(&waiting, niceness)));
        }
        if self.threads.is_empty() {
            return self.push_result(job());
        }
        let result = self.next_place();
        self.jobs.send(Box::new(move || drop(result.send(job())))).expect("the pipeline holds the receiver");
    }

    /// Adds a result that takes no work.
    pub fn push_result(&mut self, result: T) {
        self.next_place().send(result).expect("the pipeline holds the receiver");
    }

    fn next_place(&mut self) -> Sender<T> {
        let (place, result) = mpsc::channel();
        self.results.push_back(result);
        place
    }

    /// [`Self::pop`], if that would not have to wait.
    pub fn try_pop(&mut self) -> Option<T> {
        let result = self.results.front()?.try_recv().ok()?;
        self.results.pop_front();
        Some(result)
    }

    pub fn pop(&mut self) -> Option<T> {
        self.results.pop_front().map(|result| result.recv().expect("no job panics"))
    }
}

fn work(waiting: &Mutex<Receiver<Job>>, niceness: i32) {
    // On Linux it is for this thread alone.
    let _ = rustix::process::nice(niceness);
    std::iter::from_fn(|| waiting.lock().ok()?.recv().ok()).for_each(|job| job());
}

/// After a failure, no job may go on behind the back of whoever cleans up.
impl<T> Drop for Pipeline<T> {
    fn drop(&mut self) {
        self.jobs = mpsc::channel().0;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use super::*;

    #[test]
    fn results_keep_their_order_and_no_job_outlives_the_pipeline() {
        let without_threads = || {
            let mut pipeline = Pipeline::new();
            pipeline.limits.threads = 0;
            pipeline
        };
        for mut pipeline in [Pipeline::new(), Pipeline::in_background(), without_threads()] {
            let ended = Arc::new(AtomicUsize::new(0));
            for number in 0..8 {
                let ended = ended.clone();
                pipeline.push(move || {
                    thread::sleep(Duration::from_millis(8 - number));
                    ended.fetch_add(1, Ordering::Relaxed);
                    number
                });
            }
            assert_eq!([(); 3].map(|()| pipeline.pop()), [0, 1, 2].map(Some));
            drop(pipeline);
            assert_eq!(ended.load(Ordering::Relaxed), 8);
        }
    }
}
