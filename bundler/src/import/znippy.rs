//! Reads a `.znippy` file through znippy's own crate. It holds files and folders, but no links or owners.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::FileExt;
use knarr::internal::archive::{Entry, EntryKind, Stamp};
use znippy_common::fsmeta::{FsKind, read_fsmeta};
use znippy_common::{ArchiveReader, ChunkLoc, ZnippyArchive, ZnippyReader, blake3, codec};

use super::file::implied_mode;
use super::listing::{Listed, Listing};
use super::members::Members;

const BROKEN: &str = "it is not a whole .znippy file; make it or fetch it again";

pub(super) fn open(path: &Path) -> Result<Listed> {
    let file = fs_err::File::open(path)?;
    let stamp = Stamp::of(&file.metadata()?);
    let archive = ZnippyArchive::open(path).context(BROKEN)?;
    let (mut listing, mut modes, mut usual_mode) = (Listing::default(), HashMap::new(), None);
    for recorded in read_fsmeta(path).context(BROKEN)?.unwrap_or_default() {
        let mode = Some(recorded.mode & 0o7777).filter(|mode| *mode != 0);
        match recorded.kind {
            FsKind::Dir => {
                listing.add(0, Entry::new(recorded.relative_path, EntryKind::Folder, mode.unwrap_or(0o755)))?
            }
            FsKind::File => modes.extend(mode.map(|mode| (recorded.relative_path, mode))),
            FsKind::FileDefaultMode => usual_mode = mode,
        }
    }
    let mut names = archive.list_files()?;
    names.sort();
    for (position, name) in (0..).zip(&names) {
        let kind = EntryKind::File { size: archive.file_size(name).context(BROKEN)?, extents: None };
        listing.add(position, Entry::new(name.as_str(), kind, 0))?;
    }
    let deltas = znippy_common::read_delta_map(path).context(BROKEN)?.into_iter().map(|(name, ..)| name).collect();
    // Without a table of chunks, each file is read whole.
    let table = ArchiveReader::open(path).ok();
    let (path, current) = (path.to_owned(), Current::default());
    Ok(listing.with(Reader { path, file, stamp, archive, table, names, modes, usual_mode, deltas, current }))
}

struct Reader {
    path: PathBuf,
    file: fs_err::File,
    stamp: Stamp,
    archive: ZnippyArchive,
    table: Option<ArchiveReader>,
    names: Vec<String>,
    modes: HashMap<String, u32>,
    usual_mode: Option<u32>,
    /// Files that are stored as differences from others.
    deltas: HashSet<String>,
    current: Current,
}

/// The file that is being read, a chunk at a time.
#[derive(Default)]
struct Current {
    name: String,
    ahead: std::vec::IntoIter<ChunkLoc>,
    /// Where in the file `data` starts.
    start: u64,
    data: Vec<u8>,
}

impl Reader {
    /// A file's chunks, if they simply follow each other.
    fn chunks(&self, name: &str, size: u64) -> Option<Vec<ChunkLoc>> {
        let mut chunks = self.table.as_ref().filter(|_| !self.deltas.contains(name))?.locate(name);
        chunks.sort_by_key(|chunk| chunk.fdata_offset);
        let follow =
            |end, chunk: &ChunkLoc| chunk.uncompressed_size.checked_add(end).filter(|_| chunk.fdata_offset == end);
        (chunks.iter().try_fold(0, follow) == Some(size)).then_some(chunks)
    }

    fn next_chunk(&mut self) -> Result<()> {
        let Current { ahead, start, data, .. } = &mut self.current;
        let chunk = ahead.next().context("its chunks end too soon")?;
        ensure!(chunk.blob_size <= self.file.metadata()?.len(), "a chunk is longer than the archive");
        let mut blob = vec![0; chunk.blob_size.try_into()?];
        self.file.read_exact_at(&mut blob, chunk.blob_offset)?;
        if chunk.compressed {
            codec::decompress_into_budgeted(&blob, data, chunk.uncompressed_size.try_into()?)?;
        } else {
            *data = blob;
        }
        *start = chunk.fdata_offset;
        // All zeros is how znippy says that it recorded no checksum.
        let intact = chunk.checksum == [0; 32] || blake3::hash(data) == chunk.checksum;
        ensure!(intact && data.len() as u64 == chunk.uncompressed_size, "a chunk does not match its checksum");
        Ok(())
    }
}

fn damaged(name: &str) -> String {
    format!("{name:?} is damaged in it; make the archive or fetch it again")
}

impl Members for Reader {
    fn go_to(&mut self, position: u32) -> Result<Entry> {
        let name = self.names[position as usize].clone();
        let size = self.archive.file_size(&name).context(BROKEN)?;
        self.current = Current { name: name.clone(), ..Current::default() };
        match self.chunks(&name, size) {
            Some(chunks) => self.current.ahead = chunks.into_iter(),
            None => self.current.data = self.archive.extract_file_verified(&name).with_context(|| damaged(&name))?,
        }
        let mode = match self.modes.get(&name).copied().or(self.usual_mode) {
            Some(mode) => mode,
            None => {
                // An archive that was written from a stream has no modes.
                let head = &mut [0; 4][..size.min(4) as usize];
                self.read_at(head, 0)?;
                implied_mode(head)
            }
        };
        Ok(Entry::new(name, EntryKind::File { size, extents: None }, mode))
    }

    fn read_at(&mut self, mut buf: &mut [u8], mut offset: u64) -> Result<()> {
        while !buf.is_empty() {
            let Current { name, start, data, .. } = &self.current;
            let skip = offset.checked_sub(*start).with_context(|| damaged(name))?;
            let mut ready = data.get(skip as usize..).unwrap_or_default();
            match std::io::Read::read(&mut ready, buf)? {
                0 => self.next_chunk().with_context(|| damaged(&self.current.name))?,
                count => (buf, offset) = (&mut buf[count..], offset + count as u64),
            }
        }
        Ok(())
    }

    fn check_unchanged(&self) -> Result<()> {
        self.stamp.check(&fs_err::metadata(&self.path)?, &self.path)
    }
}
