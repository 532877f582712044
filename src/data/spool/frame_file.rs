//! The file of a pass's frames. A thread of its own writes it, since the one that reads the data sets the pace.

use std::io;
use std::sync::Arc;

use fs_err::File;

use crate::backup::{Frame, FrameSink};
use crate::pipeline::Pipeline;

pub(super) struct FrameFile {
    file: Arc<File>,
    writes: Pipeline<io::Result<()>>,
}

impl FrameFile {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), writes: Pipeline::one_at_a_time() }
    }
}

impl FrameSink for FrameFile {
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
