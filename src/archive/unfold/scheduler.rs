//! Which frame each thread takes next.
//!
//! A frame that lies wholly inside one file has no header to read, so it needs no turn. And a file system lets one
//! thread at a time write to a file, so where the disk sets the pace, threads do best in different files.

use std::collections::VecDeque;
use std::thread::ThreadId;

use crate::archive::frame::Frame;

/// `F` is the file that a frame lies in.
pub(super) enum Job<'a, F> {
    /// A frame that may hold headers. The frames in `passed` lie between it and that of the turn before.
    Turn {
        number: usize,
        passed: &'a [&'a Frame],
        frame: &'a Frame,
    },
    Inside(&'a Frame, F),
}

/// Frames inside one file that nobody has taken yet. There is at least one.
struct FrameRun<'a, F> {
    frames: &'a [&'a Frame],
    file: F,
    last_taker: Option<ThreadId>,
}

pub(super) struct Scheduler<'a, F> {
    /// Those after the frame of the last turn that was handed out.
    frames: &'a [&'a Frame],
    /// How many of them are known to need no turn.
    passed: usize,
    turns: usize,
    runs: VecDeque<FrameRun<'a, F>>,
}

impl<'a, F: Clone> Scheduler<'a, F> {
    pub fn new(frames: &'a [&'a Frame]) -> Self {
        Self { frames, passed: 0, turns: 0, runs: VecDeque::new() }
    }

    /// Learns that a file's data runs on until `end` in the tar.
    pub fn file_continues(&mut self, part: usize, end: u64, file: F) {
        let ahead = &self.frames[self.passed..];
        // A part's last frame always takes a turn, in which the part is held against the index.
        let inside = ahead.windows(2).take_while(|pair| pair[0].tar.end < end && pair[1].part == part).count();
        self.passed += inside;
        if inside > 0 {
            self.runs.push_back(FrameRun { frames: &ahead[..inside], file, last_taker: None });
        }
    }

    /// Hands out the earliest frame or, with `apart`, the earliest outside the files that other threads are in.
    pub fn next_job(&mut self, thread: ThreadId, apart: bool) -> Option<Job<'a, F>> {
        let suits = |run: &FrameRun<F>| !apart || run.last_taker.is_none_or(|taker| taker == thread);
        match self.runs.iter().position(suits) {
            Some(place) => self.inside(place, thread),
            None => self.turn().or_else(|| self.inside(0, thread)),
        }
    }

    pub fn stop(&mut self) {
        *self = Self::new(&[]);
    }

    fn turn(&mut self) -> Option<Job<'a, F>> {
        let (passed, [frame, rest @ ..]) = self.frames.split_at(self.passed) else { return None };
        let number = self.turns;
        (self.frames, self.passed, self.turns) = (rest, 0, number + 1);
        Some(Job::Turn { number, passed, frame })
    }

    /// The last frame takes the run's `F` with it, so that only jobs hold a file that is all handed out.
    fn inside(&mut self, place: usize, thread: ThreadId) -> Option<Job<'a, F>> {
        let FrameRun { frames, file, .. } = self.runs.remove(place)?;
        if frames.len() > 1 {
            let rest = FrameRun { frames: &frames[1..], file: file.clone(), last_taker: Some(thread) };
            self.runs.insert(place, rest);
        }
        Some(Job::Inside(frames[0], file))
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    /// Frame `n` holds the tar from `n` to `n + 1`.
    fn frames(parts: &[usize]) -> Vec<Frame> {
        let frame = |(start, part): (u64, &usize)| Frame {
            packed: 0..0,
            tar: start..start + 1,
            sha256: [0; 32],
            blake3: None,
            part: *part,
        };
        (0..).zip(parts).map(frame).collect()
    }

    fn show(job: Option<Job<char>>) -> String {
        match job {
            Some(Job::Turn { passed, frame, .. }) => format!("{}-{}", frame.tar.start, passed.len()),
            Some(Job::Inside(frame, file)) => format!("{}{file}", frame.tar.start),
            None => "none".to_owned(),
        }
    }

    /// Two threads ask by turns, for a file `a` in frames 0 to 4 and a file `b` in frames 4 to 10.
    fn two_files(apart: bool) -> String {
        let frames = frames(&[0; 11]);
        let frames: Vec<_> = frames.iter().collect();
        let mut scheduler = Scheduler::new(&frames);
        let threads = [thread::current().id(), thread::spawn(|| thread::current().id()).join().unwrap()];
        let jobs = threads.iter().cycle().take(12).map(|thread| {
            let job = scheduler.next_job(*thread, apart);
            match job {
                Some(Job::Turn { number: 0, .. }) => scheduler.file_continues(0, 5, 'a'),
                Some(Job::Turn { number: 1, .. }) => scheduler.file_continues(0, 11, 'b'),
                _ => {}
            }
            show(job)
        });
        jobs.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_slow_medium_is_read_from_front_to_back() {
        assert_eq!(two_files(false), "0-0 1a 2a 3a 4-3 5b 6b 7b 8b 9b 10-5 none");
    }

    #[test]
    fn threads_share_a_file_only_when_nothing_else_is_left() {
        assert_eq!(two_files(true), "0-0 1a 4-3 2a 5b 3a 6b 10-5 7b 8b 9b none");
    }

    #[test]
    fn a_file_that_claims_too_much_is_followed_only_to_the_end_of_its_part() {
        let frames = frames(&[0, 0, 0, 1, 1, 1]);
        let frames: Vec<_> = frames.iter().collect();
        let mut scheduler = Scheduler::new(&frames);
        let jobs = (0..4).map(|_| {
            let job = scheduler.next_job(thread::current().id(), false);
            scheduler.file_continues(0, 99, 'a');
            show(job)
        });
        assert_eq!(jobs.collect::<Vec<_>>(), ["0-0", "1a", "2-1", "3-0"]);
        scheduler.stop();
        assert_eq!(show(scheduler.next_job(thread::current().id(), false)), "none");
    }
}
