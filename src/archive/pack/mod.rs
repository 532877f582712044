//! Writes an installer file.

#[allow(missing_docs)]
pub(crate) mod feed;
pub(crate) mod folder;
mod holes;
mod options;
mod plan;
mod umask;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::digest::PartHash;
use super::entry::{Entry, EntryKind};
use super::frame::{self, Compressor};
use super::index::{Record, StoredIndex};
use super::part::{self, Part};
use super::seal::Seal;
use super::statement::{self, Statement};
use super::thread_pool::{self, Sequencer};
use super::{header, limits};
use crate::sha256::Sha256;
use crate::system;
use feed::{Content, Feed};
pub use options::PackOptions;
use plan::{Draft, Planner};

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
pub(crate) type Watcher<'a> = &'a (dyn Fn(&str, &Entry, Option<[u8; 32]>) + Sync);

struct Output<'a> {
    file: &'a mut File,
    offset: u64,
    body: Sha256,
    index: StoredIndex,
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
        let mut output = Output { file: out, offset: 0, body: Sha256::new(), index: StoredIndex::behind(stub) };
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
    pub(crate) fn watch(&mut self, watcher: Watcher<'a>) {
        self.watcher = watcher;
    }

    /// Adds a part that is one file.
    pub fn add_bytes(&mut self, part: &str, mode: u32, content: &[u8]) -> Result<()> {
        let entry = Entry::new("", EntryKind::File { size: content.len() as u64, extents: None }, mode);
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
            entries.push((Entry::new("", EntryKind::Folder, 0o755), Content::Fed));
        }
        self.add_feed(part, &mut entries.into_iter())
    }

    /// Adds a part from any source of entries.
    pub(crate) fn add_feed(&mut self, name: &str, feed: &mut dyn Feed) -> Result<()> {
        ensure!(part::is_part_name(name), "{name:?} cannot name a part: use a plain relative path of up to 255 bytes");
        let (options, watcher) = (self.options, self.watcher);
        let (start, first_frame) = (self.output.offset, self.output.index.frames.len());
        let own = self.output.file.metadata().context(CANNOT_WRITE)?;
        let planner = Mutex::new(Planner::new(name, feed, options, first_frame, (own.dev(), own.ino())));
        let (content, output) = (Sequencer::new(PartHash::default()), Sequencer::new(&mut self.output));
        let work = || -> Result<()> {
            let (mut draft, mut compressor) = (Draft::default(), Compressor::new(options.level)?);
            loop {
                let Some(number) = thread_pool::lock(&planner).plan(&mut draft)? else { return Ok(()) };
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
        thread_pool::run(if options.threads == 0 { system::cores() } else { options.threads }, stop, work)?;
        let digest = content.into_inner().finish();
        let validator = &thread_pool::lock(&planner).validator;
        self.output.index.parts.push(Part {
            name: name.to_owned(),
            digest,
            bytes: validator.bytes,
            disk_bytes: validator.disk_bytes,
            packed_bytes: self.output.offset - start,
            entries: validator.entries,
            frames: (self.output.index.frames.len() - first_frame) as u64,
        });
        Ok(())
    }

    /// The parts added so far.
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
        part::check_parts(self.parts())?;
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
