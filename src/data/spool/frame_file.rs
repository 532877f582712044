//! The file of a pass's frames. A thread of its own writes or reads it, since the one at the other end sets the pace.

use std::io;
use std::sync::Arc;

use fs_err::File;

use crate::backup::{Frame, FrameSink};
use crate::pipeline::Pipeline;

pub(super) struct FrameWriter {
    file: Arc<File>,
    writes: Pipeline<io::Result<()>>,
}

impl FrameWriter {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), writes: Pipeline::one_at_a_time() }
    }
}

impl FrameSink for FrameWriter {
    fn add(&mut self, frame: Frame) -> io::Result<()> {
        if self.writes.is_full() {
            self.writes.pop().transpose()?;
        }
        let file = self.file.clone();
        self.writes.push(move || (&*file).add(frame));
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        std::iter::from_fn(|| self.writes.pop()).collect()
    }
}

pub(super) struct FrameReader {
    file: Arc<File>,
    reads: Pipeline<io::Result<Frame>>,
}

impl FrameReader {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), reads: Pipeline::one_at_a_time() }
    }

    pub fn read(&mut self) -> io::Result<Frame> {
        while !self.reads.is_full() {
            let file = self.file.clone();
            self.reads.push(move || Frame::read(&mut &*file));
        }
        self.reads.pop().expect("the pipeline is full")
    }
}
