//! Says what a long wait is for, where no bar can show it.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use crate::output;

const EVERY: Duration = Duration::from_secs(30);

/// Repeats a task's title until it is dropped.
pub struct Reminder {
    _until_dropped: Sender<()>,
}

impl Reminder {
    pub fn of(title: String) -> Self {
        let (sender, ended) = channel();
        let remind = move || {
            let rounds = (1..).take_while(|_| ended.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout));
            rounds.for_each(|round| output::note(format!("  {title} ({} s so far)", (EVERY * round).as_secs())));
        };
        // Without a thread there is only no reminder.
        let _ = std::thread::Builder::new().spawn(remind);
        Self { _until_dropped: sender }
    }
}
