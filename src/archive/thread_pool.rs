//! Threads that each take a frame from start to end, and take turns where order matters.
//!
//! There is no queue between stages, so memory is one frame a thread, and a frame stays in the cache of one core.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::system;

/// The threads to use for `frames` frames.
pub(crate) fn size(frames: usize) -> usize {
    system::cores_per_disk().min(frames)
}

/// Runs `work` on this thread and on `threads - 1` others. When one fails, `stop` must make the others return.
pub(crate) fn run<E: Send>(
    threads: usize,
    stop: impl Fn() + Sync,
    work: impl Fn() -> Result<(), E> + Sync,
) -> Result<(), E> {
    let worker = || {
        let outcome = catch_unwind(AssertUnwindSafe(&work));
        if !matches!(outcome, Ok(Ok(()))) {
            stop();
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    };
    thread::scope(|scope| {
        // Where the host allows no more threads, those that did start do all the work.
        let others: Vec<_> = (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, worker)).collect();
        let mine = worker();
        others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .fold(mine, Result::and)
    })
}

/// Hands out each item once, with its number.
pub(crate) fn next_item<'a, T>(items: &'a [T], next: &AtomicUsize) -> Option<(usize, &'a T)> {
    let number = next.fetch_add(1, Ordering::Relaxed);
    Some((number, items.get(number)?))
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // `run` passes the panic on.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// State that is used in turns numbered from 0.
pub(crate) struct Sequencer<S> {
    /// Whose turn it is: nobody's after a failure.
    inner: Mutex<(Option<usize>, S)>,
    passed: Condvar,
}

impl<S> Sequencer<S> {
    pub fn new(state: S) -> Self {
        Self { inner: Mutex::new((Some(0), state)), passed: Condvar::new() }
    }

    /// Waits for turn `number` and takes it. `None` means that another thread has failed.
    pub fn turn<T, E>(&self, number: usize, work: impl FnOnce(&mut S) -> Result<T, E>) -> Result<Option<T>, E> {
        let waited = self.passed.wait_while(lock(&self.inner), |(turn, _)| turn.is_some_and(|turn| turn != number));
        let (turn, state) = &mut *waited.unwrap_or_else(PoisonError::into_inner);
        if turn.take().is_none() {
            return Ok(None);
        }
        let value = work(state)?;
        *turn = Some(number + 1);
        self.passed.notify_all();
        Ok(Some(value))
    }

    pub fn stop(&self) {
        lock(&self.inner).0 = None;
        self.passed.notify_all();
    }

    pub fn into_inner(self) -> S {
        self.inner.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}
