//! One pass over the chosen parts.
//!
//! Threads check and decompress frames side by side, take turns to read the headers and make the folders, and then
//! write the files side by side again.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::cursor::{Cursor, Root};
use super::scheduler::{Job, Scheduler};
use super::tree::Tree;
use super::write::{Inside, Write};
use crate::archive::error::Result;
use crate::archive::frame::{Frame, Reader};
use crate::archive::open::{Archive, Progress};
use crate::archive::thread_pool::{self, Sequencer};
use crate::archive::walk::Walker;

pub(super) fn run(archive: &Archive, root: &Root, tree: &mut Tree, progress: Progress) -> Result<()> {
    let frames: Vec<&Frame> = tree.selection.parts().flat_map(|part| archive.index.frames_of(part)).collect();
    // A file that is not wanted is scheduled as `None`.
    let scheduler = Mutex::new(Scheduler::<Option<Inside>>::new(&frames));
    let sequencer = Sequencer::new((Walker::default(), tree));
    let next_job = |apart| thread_pool::lock(&scheduler).next_job(thread::current().id(), apart);
    let work = || {
        let (mut reader, mut cursor) = (archive.reader(), Cursor::new(root));
        let (mut reading, mut writing) = (Duration::ZERO, Duration::ZERO);
        // Threads in different files make a medium seek, so they part only where it is faster than the disk.
        while let Some(job) = next_job(reading < writing) {
            let (Job::Turn { frame, .. } | Job::Inside(frame, _)) = job;
            let writes: Vec<Write> = match job {
                Job::Inside(_, None) => Vec::new(),
                Job::Inside(_, Some(file)) => vec![file.write(frame, load(&mut reader, frame, &mut reading)?)],
                Job::Turn { number, passed, .. } => {
                    let (part, tar) = (&archive.parts()[frame.part], load(&mut reader, frame, &mut reading)?);
                    let turn = sequencer.turn(number, |(walker, tree)| {
                        passed.iter().try_for_each(|frame| walker.skip(part, frame))?;
                        let writes = tree.place(frame.part, walker.read(part, tar)?, &mut cursor)?;
                        if let Some(rest) = walker.rest(frame) {
                            thread_pool::lock(&scheduler).file_continues(frame.part, rest.end, tree.inside(rest));
                        }
                        Ok(writes)
                    })?;
                    let Some(writes) = turn else { break };
                    writes
                }
            };
            timed(&mut writing, || writes.into_iter().try_for_each(|write| write.perform(&mut cursor)))?;
            progress(frame.packed_bytes());
        }
        Ok(())
    };
    let stop = || {
        sequencer.stop();
        thread_pool::lock(&scheduler).stop();
    };
    thread_pool::run(thread_pool::size(frames.len()), stop, work)
}

fn load<'a>(reader: &'a mut Reader, frame: &'a Frame, reading: &mut Duration) -> Result<&'a [u8]> {
    timed(reading, || reader.load(frame))?.decompress()
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let value = work();
    *total += started.elapsed();
    value
}
