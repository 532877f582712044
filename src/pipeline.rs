//! Jobs that run side by side, and whose results come in order.

use std::collections::VecDeque;
use std::thread::{self, JoinHandle};

use crate::system;

enum Job<T> {
    Running(JoinHandle<T>),
    Done(T),
}

pub struct Pipeline<T> {
    jobs: VecDeque<Job<T>>,
    most: usize,
}

impl<T: Send + 'static> Pipeline<T> {
    pub fn new() -> Self {
        Self { jobs: VecDeque::new(), most: system::cores().min(8) + 3 }
    }

    /// Whether every core has work. That bounds the memory too.
    pub fn is_full(&self) -> bool {
        self.jobs.len() >= self.most
    }

    pub fn push(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        self.jobs.push_back(Job::Running(thread::spawn(job)));
    }

    /// Adds a result that takes no work.
    pub fn push_result(&mut self, result: T) {
        self.jobs.push_back(Job::Done(result));
    }
}

impl<T> Pipeline<T> {
    pub fn pop(&mut self) -> Option<T> {
        self.jobs.pop_front().map(|job| match job {
            Job::Running(thread) => thread.join().expect("no job panics"),
            Job::Done(result) => result,
        })
    }
}

/// After a failure, no job may go on behind the back of whoever cleans up.
impl<T> Drop for Pipeline<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
