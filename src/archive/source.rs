//! Where an installer's bytes come from.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use super::buffer::Buffer;
use super::error::{Error, Result};
use crate::sha256::Sha256;

/// Random access to the bytes of an installer: a file, a set of volumes, a link. It need not be trusted.
pub trait Source: Send + Sync {
    /// The length of the whole installer.
    fn size(&self) -> u64;

    /// Fills `buf` from `offset`. Several threads call it at once. Where it is slow, the offsets mostly ascend.
    fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()>;

    /// The file that it is, if it is all of one.
    #[doc(hidden)]
    fn file(&self) -> Option<&File> {
        None
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.get(offset..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), buf)
    }
}

impl Source for File {
    fn size(&self) -> u64 {
        self.metadata().map_or(0, |meta| meta.len())
    }

    fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buf, offset)
    }

    fn file(&self) -> Option<&File> {
        Some(self)
    }
}

/// Opens a regular file.
pub fn open(path: &Path) -> Result<Arc<dyn Source>> {
    let open = || {
        // Without NONBLOCK, opening a named pipe would wait for a writer.
        let file = File::from(rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    };
    Ok(Arc::new(open().map_err(|source| Error::Open { path: path.to_owned(), source })?))
}

/// Reads `range`, unchecked, into `buffer`.
pub(super) fn read<'a>(source: &dyn Source, range: &Range<u64>, buffer: &'a mut Buffer) -> Result<&'a [u8]> {
    let bytes = buffer.room((range.end - range.start) as usize);
    fill(source, range, bytes)?;
    Ok(bytes)
}

fn fill(source: &dyn Source, range: &Range<u64>, bytes: &mut [u8]) -> Result<()> {
    match source.read_exact_at(bytes, range.start) {
        Ok(()) => Ok(()),
        Err(_) if (1..range.end).contains(&source.size()) => Err(Error::Truncated { missing: None }),
        Err(source) => Err(Error::Read { offset: range.start, source }),
    }
}

type Sink<'a> = &'a dyn Fn(&[u8], u64) -> Result<()>;

/// A run of the file whose SHA-256 is in the statement.
pub(super) struct Pinned {
    pub what: &'static str,
    pub range: Range<u64>,
    pub sha256: [u8; 32],
}

impl Pinned {
    pub fn read(&self, source: &dyn Source) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (self.range.end - self.range.start) as usize];
        fill(source, &self.range, &mut bytes)?;
        self.check(Sha256::digest(&bytes))?;
        Ok(bytes)
    }

    /// Checks the bytes without keeping them, against a BLAKE3 digest too if there is one. `sink` gets each piece, unchecked,
    /// with its offset. Returns their hash for a longer run to go on from.
    pub fn scan(&self, source: &dyn Source, blake3: Option<[u8; 32]>, sink: Sink) -> Result<Sha256> {
        let (mut hash, mut second) = (Sha256::new(), blake3::Hasher::new());
        self.stream(source, &mut |bytes, offset| {
            hash.update(bytes);
            second.update(bytes);
            sink(bytes, offset)
        })?;
        self.check(hash.clone().finalize())?;
        if blake3.is_none_or(|pinned| second.finalize() == pinned) { Ok(hash) } else { Err(self.damaged()) }
    }

    /// Checks the bytes against a BLAKE3 digest alone.
    pub fn scan_blake3(&self, source: &dyn Source, pinned: [u8; 32]) -> Result<()> {
        let mut hash = blake3::Hasher::new();
        self.stream(source, &mut |bytes, _| {
            hash.update(bytes);
            Ok(())
        })?;
        if hash.finalize() == pinned { Ok(()) } else { Err(self.damaged()) }
    }

    pub fn check(&self, sha256: [u8; 32]) -> Result<()> {
        if sha256 == self.sha256 { Ok(()) } else { Err(self.damaged()) }
    }

    fn stream(&self, source: &dyn Source, sink: &mut dyn FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
        const STEP: u64 = 256 << 10;
        let mut buffer = Buffer::default();
        for start in self.range.clone().step_by(STEP as usize) {
            sink(read(source, &(start..self.range.end.min(start + STEP)), &mut buffer)?, start)?;
        }
        Ok(())
    }

    fn damaged(&self) -> Error {
        Error::Damaged { what: self.what.to_owned(), range: self.range.clone() }
    }
}
