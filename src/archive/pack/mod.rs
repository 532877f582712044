//! Writes an installer file.

#[doc(hidden)]
mod feed;
mod folder;
mod holes;
mod plan;
mod umask;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::crew::{self, Relay};
use super::digest::PartHash;
use super::index::{self, Record, Stored};
use super::{Compressor, Entry, Kind, Part, Seal, Statement, frame, header, limits, statement};
use crate::sha256::Sha256;
pub use feed::{Content, Feed, Owner, Stamp};
use plan::{Draft, Planner};

/// How to pack. Only `level` and `mtime` affect the bytes that are written.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PackOptions {
    /// The zstd level, 1 to 22. Higher levels also use larger frames.
    pub level: i32,
    /// The time of every entry, in seconds since 1970.
    pub mtime: u64,
    /// 0 for one on each core.
    pub threads: usize,
}

impl Default for PackOptions {
    /// Level 3 on all cores, dated 2 January 1980: `tar` warns about 1970, and zip files cannot hold an earlier year.
    fn default() -> Self {
        Self { level: 3, mtime: 315_619_200, threads: 0 }
    }
}

impl PackOptions {
    /// Sets the zstd level.
    #[must_use]
    pub fn with_level(self, level: i32) -> Self {
        Self { level, ..self }
    }

    /// Sets the time of every entry.
    #[must_use]
    pub fn with_mtime(self, mtime: u64) -> Self {
        Self { mtime, ..self }
    }

    /// Sets the number of threads.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The size at which the installer's frame `number` is full, while it takes a file of `stored` bytes.
    ///
    /// One large file gains little from a large frame, and a smaller one stays in the cache from its reading to its
    /// writing. After 64 GiB of such frames the room in the index counts for more.
    fn frame_bytes(&self, number: usize, stored: u64) -> usize {
        match self.level {
            ..=3 if stored >= 4 << 20 && number < 32_768 => 2 << 20,
            ..=9 => 4 << 20,
            10..=15 => 8 << 20,
            _ => 12 << 20,
        }
    }
}

/// Writes a file from front to back: the stub, each part as it is added, and at last the index and the seal.
/// After an error the output is of no use.
pub struct Packer<'a> {
    output: Output<'a>,
    options: PackOptions,
    stub_bytes: u64,
    stub_sha256: String,
    watcher: Watcher<'a>,
}

/// Hears of each entry that is packed, in order: its part, itself, and a file's SHA-256 unless it is mostly holes.
type Watcher<'a> = &'a (dyn Fn(&str, &Entry, Option<[u8; 32]>) + Sync);

struct Output<'a> {
    file: &'a mut File,
    offset: u64,
    body: Sha256,
    index: Stored,
}

impl Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.body.update(bytes);
        self.offset += bytes.len() as u64;
        self.file.write_all(bytes).context(CANNOT_WRITE)
    }

    fn write_frame(&mut self, packed: &[u8], record: Record) -> Result<()> {
        self.index.push(record);
        self.write(packed)
    }
}

const CANNOT_WRITE: &str = "cannot write the installer";

impl<'a> Packer<'a> {
    /// Starts with the stub. `out` must be empty.
    pub fn new(out: &'a mut File, stub: &[u8], options: PackOptions) -> Result<Self> {
        ensure!((1..=22).contains(&options.level), "{} is not a compression level: use 1 to 22", options.level);
        ensure!(options.mtime <= header::LAST_MTIME, "the time {} is too late for tar: give seconds", options.mtime);
        limits::check("the stub's size in bytes", stub.len() as u64, limits::STUB_BYTES)?;
        let mut output = Output { file: out, offset: 0, body: Sha256::new(), index: Stored::behind(stub) };
        output.write(stub)?;
        Ok(Self {
            stub_bytes: output.offset,
            stub_sha256: hex::encode(output.body.clone().finalize()),
            output,
            options,
            watcher: &|_, _, _| {},
        })
    }

    /// Reports what is packed from now on, so that nobody has to read the inputs again.
    #[doc(hidden)]
    pub fn watch(&mut self, watcher: Watcher<'a>) {
        self.watcher = watcher;
    }

    /// Adds a part that is one file.
    pub fn add_bytes(&mut self, part: &str, mode: u32, content: &[u8]) -> Result<()> {
        let entry = Entry::new("", Kind::File { size: content.len() as u64, extents: None }, mode);
        self.add_feed(part, &mut feed::Bytes { entry: Some(entry), content })
    }

    /// Adds a file, with mode 0755 or 0644, or a folder with all in it as it is.
    ///
    /// The folder itself gets mode 0755, what belongs to its owner is recorded as root's, and what a umask other than
    /// 022 did to the whole tree is undone.
    pub fn add_path(&mut self, part: &str, path: &Path) -> Result<()> {
        if fs_err::metadata(path)?.is_dir() {
            self.add_feed(part, &mut folder::Folder::new(path)?)
        } else {
            self.add_feed(part, &mut feed::chosen(&[(String::new(), path.to_owned())])?.into_iter())
        }
    }

    /// Adds a folder that holds the given files under the given relative names, each with mode 0755 or 0644.
    /// Links are followed.
    pub fn add_files(&mut self, part: &str, files: &[(String, PathBuf)]) -> Result<()> {
        let mut entries = feed::chosen(files)?;
        if entries.is_empty() {
            entries.push((Entry::new("", Kind::Folder, 0o755), Content::Fed));
        }
        self.add_feed(part, &mut entries.into_iter())
    }

    /// Adds a part from any source of entries.
    #[doc(hidden)]
    pub fn add_feed(&mut self, name: &str, feed: &mut dyn Feed) -> Result<()> {
        ensure!(index::is_part_name(name), "{name:?} cannot name a part: use a plain relative path of up to 255 bytes");
        let (options, watcher) = (self.options, self.watcher);
        let (start, first_frame) = (self.output.offset, self.output.index.frames.len());
        let own = self.output.file.metadata().context(CANNOT_WRITE)?;
        let planner = Mutex::new(Planner::new(name, feed, options, first_frame, (own.dev(), own.ino())));
        let (content, output) = (Relay::new(PartHash::default()), Relay::new(&mut self.output));
        let work = || -> Result<()> {
            let (mut draft, mut compressor) = (Draft::default(), Compressor::new(options.level)?);
            loop {
                let Some(number) = crew::lock(&planner).plan(&mut draft)? else { return Ok(()) };
                let (tar, leaves) = draft.complete()?;
                let hash = |content: &mut PartHash| {
                    content.add(leaves, |entry, sha256| watcher(name, entry, sha256));
                    anyhow::Ok(())
                };
                let Some(()) = content.turn(number, hash)? else { return Ok(()) };
                let packed = compressor.compress(tar)?;
                let record = Record::of(packed, tar);
                let Some(()) = output.turn(number, |output| output.write_frame(packed, record))? else { return Ok(()) };
            }
        };
        let stop = || {
            content.stop();
            output.stop();
        };
        crew::run(if options.threads == 0 { crew::cores() } else { options.threads }, stop, work)?;
        let digest = content.into_inner().finish();
        let ledger = &crew::lock(&planner).ledger;
        self.output.index.parts.push(Part {
            name: name.to_owned(),
            digest,
            bytes: ledger.bytes,
            disk_bytes: ledger.disk_bytes,
            packed_bytes: self.output.offset - start,
            entries: ledger.entries,
            frames: (self.output.index.frames.len() - first_frame) as u64,
        });
        Ok(())
    }

    /// The parts added so far.
    #[doc(hidden)]
    pub fn parts(&self) -> &[Part] {
        &self.output.index.parts
    }

    /// Writes the index and the seal. `sign` gets the statement's text and returns armored signatures over it.
    pub fn finish(
        mut self,
        name: &str,
        version: &str,
        target: &str,
        sign: impl FnOnce(&str) -> Result<Vec<String>>,
    ) -> Result<Seal> {
        for value in [name, version, target] {
            ensure!(statement::is_value(value), "{value:?} cannot stand in a statement: use printable ASCII");
        }
        index::check_parts(self.parts())?;
        let mut compressor = Compressor::new(self.options.level)?;
        let end = compressor.compress(&frame::END_OF_TAR)?;
        self.output.write_frame(end, Record::of(end, &frame::END_OF_TAR))?;
        let index = std::mem::take(&mut self.output.index).into_bytes(limits::INDEX_BYTES)?;
        let index_offset = self.output.offset;
        limits::check("the index's size in bytes", index.len() as u64, limits::INDEX_BYTES)?;
        self.output.write(&index)?;
        let lines = [
            ("format", statement::FORMAT.to_owned()),
            ("name", name.to_owned()),
            ("version", version.to_owned()),
            ("stub-bytes", self.stub_bytes.to_string()),
            ("body-sha256", hex::encode(self.output.body.finalize())),
            ("target", target.to_owned()),
            ("required-features", statement::FEATURES.join(" ")),
            ("stub-sha256", self.stub_sha256),
            ("index-offset", index_offset.to_string()),
            ("index-bytes", index.len().to_string()),
            ("index-sha256", hex::encode(Sha256::digest(&index))),
            ("zstd-level", self.options.level.to_string()),
            ("zstd-version", zstd::zstd_safe::version_string().to_owned()),
        ];
        let statement = Statement::parse(&lines.map(|(key, value)| format!("{key}: {value}\n")).concat())?;
        let bytes = Seal { signatures: sign(statement.text())?, statement }.to_bytes()?;
        self.output.file.write_all(&bytes).context(CANNOT_WRITE)?;
        Ok(Seal::parse(&bytes)?)
    }
}
