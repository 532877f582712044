//! Writing a backup from front to back.

use std::io::{self, Write};

use anyhow::Result;

use super::contents::{self, Contents};
use super::frame::{CONTENT_BYTES, END, Pipeline, Record, START};
use crate::state::document;
use crate::state::schema::Stored;

/// It makes up for the time that the snapshot takes.
const LEVEL: i32 = 1;

/// Takes the tar entries of one app after another.
pub struct Writer<'a> {
    out: &'a mut (dyn Write + Send),
    section: u32,
    pending: Vec<u8>,
    frames: Pipeline<(Record, Vec<u8>)>,
    records: blake3::Hasher,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut (dyn Write + Send), contents: &Contents) -> Result<Self> {
        out.write_all(&START)?;
        let mut this = Self { out, section: 0, pending: Vec::new(), frames: Pipeline::new(), records: <_>::default() };
        let (text, mut header) = (document::print(&contents.to_stored())?, tar::Header::new_gnu());
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        header.set_path(contents::NAME)?;
        header.set_cksum();
        this.write_all(&[header.as_bytes(), text.as_bytes(), &vec![0; text.len().wrapping_neg() % 512]].concat())?;
        Ok(this)
    }

    /// What is written from now on is the data of the next app.
    pub fn next_app(&mut self) -> io::Result<()> {
        self.end_frame()?;
        self.section += 1;
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.next_app()?;
        self.write_all(&[0; 1024])?;
        self.end_frame()?;
        while self.write_oldest()? {}
        let last = Record { section: END, packed_bytes: 0, bytes: 0, digest: self.records.finalize() };
        self.out.write_all(&last.to_bytes())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        if self.frames.is_full() {
            self.write_oldest()?;
        }
        let (section, content) =
            (self.section, std::mem::replace(&mut self.pending, Vec::with_capacity(CONTENT_BYTES)));
        self.frames.push(move || {
            let frame = zstd::bulk::compress(&content, LEVEL)?;
            let (packed_bytes, bytes) = (frame.len() as u32, content.len() as u32);
            Ok((Record { section, packed_bytes, bytes, digest: blake3::hash(&frame) }, frame))
        });
        Ok(())
    }

    /// Says whether there was a frame.
    fn write_oldest(&mut self) -> io::Result<bool> {
        let Some((record, frame)) = self.frames.pop().transpose()? else { return Ok(false) };
        self.records.update(&record.to_bytes());
        self.out.write_all(&record.to_bytes())?;
        self.out.write_all(&frame).map(|()| true)
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() == CONTENT_BYTES {
            self.end_frame()?;
        }
        let taken = bytes.len().min(CONTENT_BYTES - self.pending.len());
        self.pending.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
