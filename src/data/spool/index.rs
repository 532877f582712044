//! Where each entry of the tar lies in a spool. The entries are in the order of their names, as a walk meets them.
//! A long entry has several records, one after another.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fs_err::File;

use crate::dir::Stamp;

const BUFFER_BYTES: usize = 128 << 10;

pub(super) enum Place {
    /// Its bytes in the tar are a part of what a pass has compressed.
    Frames { pass: u64, range: Range<u64>, digest: Option<blake3::Hash> },
    /// It is a large file, and has a copy of its own.
    Copy,
}

pub(super) struct Record {
    pub place: Place,
    /// While the original has this stamp, it need not be read again.
    pub stamp: Option<Stamp>,
}

pub(super) struct Writer {
    file: BufWriter<File>,
    /// How much it has written.
    pub length: u64,
}

impl Writer {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: BufWriter::with_capacity(BUFFER_BYTES, File::create(path)?), length: 0 })
    }

    pub fn add(&mut self, name: &Path, Record { place, stamp }: &Record) -> io::Result<()> {
        let name = name.as_os_str().as_bytes();
        let (pass, range, digest) = match place {
            Place::Frames { pass, range, digest } => (*pass, range.clone(), digest.map_or([0; 32], Into::into)),
            Place::Copy => (0, 0..0, [0; 32]),
        };
        let numbers = [pass, range.start, range.end, name.len() as u64].map(u64::to_le_bytes);
        [numbers.as_flattened(), &digest, &stamp.unwrap_or_default(), name].iter().try_for_each(|bytes| {
            self.length += bytes.len() as u64;
            self.file.write_all(bytes)
        })
    }

    /// Forgets what was added since it had this length.
    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.length = self.file.seek(SeekFrom::Start(length))?;
        self.file.get_ref().set_len(length)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.flush()
    }
}

pub(super) struct Reader {
    file: BufReader<File>,
    /// That of `next`.
    name: Vec<u8>,
    next: Option<Record>,
}

impl Reader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut this =
            Self { file: BufReader::with_capacity(BUFFER_BYTES, File::open(path)?), name: Vec::new(), next: None };
        this.read().map(|_| this)
    }

    /// The record that `read` will give, with its entry's name.
    pub fn peek(&self) -> Option<(&Path, &Record)> {
        self.next.as_ref().map(|record| (Path::new(std::ffi::OsStr::from_bytes(&self.name)), record))
    }

    pub fn read(&mut self) -> io::Result<Option<Record>> {
        if self.file.fill_buf()?.is_empty() {
            return Ok(self.next.take());
        }
        let (mut numbers, mut digest, mut stamp) = ([[0; 8]; 4], [0; 32], Stamp::default());
        for field in [numbers.as_flattened_mut(), &mut digest, &mut stamp] {
            self.file.read_exact(field)?;
        }
        let [pass, start, end, length] = numbers.map(u64::from_le_bytes);
        self.name.resize(length as usize, 0);
        self.file.read_exact(&mut self.name)?;
        let digest = (digest != [0; 32]).then(|| digest.into());
        let place = if start == end { Place::Copy } else { Place::Frames { pass, range: start..end, digest } };
        Ok(self.next.replace(Record { place, stamp: (stamp != Stamp::default()).then_some(stamp) }))
    }

    /// The next record of the entry `name`. Each name must come after the one before it.
    pub fn seek(&mut self, name: &Path) -> io::Result<Option<&Record>> {
        while self.peek().is_some_and(|(next, _)| next.as_os_str() != name && next < name) {
            self.read()?;
        }
        Ok(self.peek().filter(|(next, _)| next.as_os_str() == name).map(|(_, record)| record))
    }

    /// The same, and goes on to the record after it.
    pub fn take(&mut self, name: &Path) -> io::Result<Option<Record>> {
        if self.seek(name)?.is_some() { self.read() } else { Ok(None) }
    }
}
