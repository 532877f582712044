//! The files of a pass's frames. A thread of its own writes or reads them, since the one at the other end sets the pace.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use fs_err::File;

use super::folder;
use crate::backup::{Frame, FrameSink};
use crate::dir::Dir;
use crate::pipeline::Pipeline;

const FRAMES_PER_SEGMENT: u64 = 8;

/// Where the next frame lies.
struct Cursor {
    spool: PathBuf,
    pass: u64,
    frames: u64,
    segment: Arc<File>,
    open: fn(PathBuf) -> io::Result<File>,
}

impl Cursor {
    fn new(spool: &Dir, pass: u64, open: fn(PathBuf) -> io::Result<File>) -> io::Result<Self> {
        let segment = Arc::new(open(folder::segment(spool.path(), pass, 0))?);
        Ok(Self { spool: spool.path().to_owned(), pass, frames: 0, segment, open })
    }

    fn advance(&mut self) -> io::Result<Arc<File>> {
        if self.frames > 0 && self.frames.is_multiple_of(FRAMES_PER_SEGMENT) {
            let next = folder::segment(&self.spool, self.pass, self.frames / FRAMES_PER_SEGMENT);
            self.segment = Arc::new((self.open)(next)?);
        }
        self.frames += 1;
        Ok(self.segment.clone())
    }
}

pub(super) struct FrameWriter {
    cursor: Cursor,
    writes: Pipeline<io::Result<()>>,
}

impl FrameWriter {
    pub fn create(spool: &Dir, pass: u64) -> io::Result<Self> {
        Ok(Self { cursor: Cursor::new(spool, pass, File::create)?, writes: Pipeline::one_at_a_time() })
    }
}

impl FrameSink for FrameWriter {
    fn add(&mut self, frame: Frame) -> io::Result<()> {
        if self.writes.is_full() {
            self.writes.pop().transpose()?;
        }
        let segment = self.cursor.advance()?;
        self.writes.push(move || (&*segment).add(frame));
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        std::iter::from_fn(|| self.writes.pop()).collect()
    }
}

/// It deletes what it has read, so the spool shrinks as the backup grows.
pub(super) struct FrameReader {
    cursor: Cursor,
    reads: Pipeline<io::Result<Frame>>,
}

impl FrameReader {
    pub fn open(spool: &Dir, pass: u64) -> io::Result<Self> {
        let open_and_unlink =
            |path: PathBuf| File::open(&path).and_then(|file| fs_err::remove_file(path).map(|()| file));
        Ok(Self { cursor: Cursor::new(spool, pass, open_and_unlink)?, reads: Pipeline::one_at_a_time() })
    }

    /// Reading ahead past the last frame fails, which shows only if that result is asked for.
    pub fn read(&mut self) -> io::Result<Frame> {
        while !self.reads.is_full() {
            let segment = self.cursor.advance();
            self.reads.push(move || Frame::read(&mut &*segment?));
        }
        self.reads.pop().expect("the pipeline is full")
    }
}
