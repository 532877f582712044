//! Writing a backup from front to back.

use std::io::{self, Write};

use anyhow::Result;

use super::compressor::Compressor;
use super::contents::{self, Contents};
use super::frame::{END, RECORD_BYTES, Record, START};
use crate::state::document;
use crate::state::schema::Stored;

/// Takes the tar entries of one app after another.
pub struct Writer<'a>(Compressor<Chain<'a>>);

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut (dyn Write + Send), contents: &Contents) -> Result<Self> {
        out.write_all(&START)?;
        let chain = Chain { out, section: 0, record: Vec::new(), frame_bytes: 0, records: <_>::default() };
        let mut this = Self(Compressor::new(chain));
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
        self.flush()?;
        self.0.out.section += 1;
        Ok(())
    }

    /// The same, for data that has been through a [`Compressor`] already.
    pub(crate) fn next_compressed_app(&mut self) -> io::Result<&mut (dyn Write + Send)> {
        self.next_app()?;
        Ok(&mut self.0.out)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.next_app()?;
        self.write_all(&[0; 1024])?;
        self.flush()?;
        let Chain { out, records, .. } = &mut self.0.out;
        out.write_all(&Record { section: END, packed_bytes: 0, bytes: 0, digest: records.finalize() }.to_bytes())
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Passes records and their frames on. It gives each record its section, and keeps the digest of them all.
struct Chain<'a> {
    out: &'a mut (dyn Write + Send),
    section: u32,
    /// What has come of the next record.
    record: Vec<u8>,
    /// What is still to come of the last record's frame.
    frame_bytes: usize,
    records: blake3::Hasher,
}

impl Write for Chain<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.frame_bytes > 0 {
            let taken = self.out.write(&bytes[..bytes.len().min(self.frame_bytes)])?;
            self.frame_bytes -= taken;
            return Ok(taken);
        }
        let taken = bytes.len().min(RECORD_BYTES - self.record.len());
        self.record.extend_from_slice(&bytes[..taken]);
        if let Some(whole) = self.record.first_chunk() {
            let record = Record::parse(whole).ok_or(io::ErrorKind::InvalidData)?;
            let numbered = Record { section: self.section, ..record }.to_bytes();
            self.records.update(&numbered);
            self.out.write_all(&numbered)?;
            self.record.clear();
            self.frame_bytes = record.packed_bytes as usize;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
