//! A file, folder or link in a part.

use std::ops::Range;

use super::limits;

/// The unit of holes, of disk space, and of the data that a frame holds of a file that runs on into the next.
pub(super) const DISK_BLOCK: u64 = 4096;
/// The one extended attribute that is carried.
pub(super) const CAPABILITY: &str = "security.capability";

/// A run of data in a sparse file.
pub type Extent = Range<u64>;

/// Everything about an entry but its data and its time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Within the part; empty for the part itself.
    pub path: Vec<u8>,
    pub kind: EntryKind,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// The value of `security.capability`; empty for none.
    pub capability: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Folder,
    /// Without `extents`, all of it is data.
    File {
        size: u64,
        extents: Option<Vec<Extent>>,
    },
    Symlink(Vec<u8>),
    /// Another name for an earlier file of the same part.
    HardLink(Vec<u8>),
}

impl Entry {
    /// An entry that belongs to root.
    pub fn new(path: impl Into<Vec<u8>>, kind: EntryKind, mode: u32) -> Self {
        Self { path: path.into(), kind, mode, uid: 0, gid: 0, capability: Vec::new() }
    }

    /// A file's length; 0 for anything else.
    pub fn size(&self) -> u64 {
        if let EntryKind::File { size, .. } = self.kind { size } else { 0 }
    }

    /// The bytes of data that follow the header.
    pub fn stored(&self) -> u64 {
        self.extents().map_or(self.size(), |extents| extents.iter().map(|run| run.end - run.start).sum())
    }

    pub(super) fn extents(&self) -> Option<&[Extent]> {
        if let EntryKind::File { extents, .. } = &self.kind { extents.as_deref() } else { None }
    }

    /// Where in the file the stored bytes `range` belong: each run's offset, and its place counted from `range.start`.
    pub(super) fn runs(&self, range: Range<u64>) -> Vec<(u64, Range<usize>)> {
        let whole = 0..self.size();
        let (mut runs, mut position) = (Vec::new(), 0);
        for extent in self.extents().unwrap_or(std::slice::from_ref(&whole)) {
            let next = position + (extent.end - extent.start);
            let (start, end) = (position.max(range.start), next.min(range.end));
            if start < end {
                let place = (start - range.start) as usize..(end - range.start) as usize;
                runs.push((extent.start + (start - position), place));
            }
            position = next;
            if position >= range.end {
                break;
            }
        }
        runs
    }

    /// Says what keeps this entry out of any archive.
    pub fn check(&self) -> Result<(), String> {
        check_path(&self.path)?;
        if self.mode > 0o7777 || self.uid == u32::MAX || self.gid == u32::MAX || self.capability.len() > 64 {
            return Err("has an impossible mode, owner or capability".to_owned());
        }
        match &self.kind {
            EntryKind::File { size, .. } if *size > limits::FILE_BYTES => {
                Err(format!("is longer than the limit of {} bytes", limits::FILE_BYTES))
            }
            EntryKind::File { size, extents: Some(extents) } if !is_map(extents, *size) => {
                Err("has an impossible map of holes".to_owned())
            }
            EntryKind::Symlink(to) if !(1..=limits::PATH_BYTES).contains(&to.len()) || to.contains(&0) => {
                Err("is a link with an impossible target".to_owned())
            }
            EntryKind::HardLink(to) => check_path(to).map_err(|fault| format!("links to a name that {fault}")),
            _ => Ok(()),
        }
    }
}

fn is_map(extents: &[Extent], size: u64) -> bool {
    let aligned = |offset: u64| offset.is_multiple_of(DISK_BLOCK);
    extents.len() <= limits::EXTENTS
        && extents.is_sorted_by(|earlier, later| earlier.end < later.start)
        && extents.iter().all(|run| run.start < run.end && run.end <= size)
        && extents.iter().all(|run| aligned(run.start) && (aligned(run.end) || run.end == size))
}

pub(super) fn check_path(path: &[u8]) -> Result<(), String> {
    if path.len() > limits::PATH_BYTES {
        return Err(format!("is longer than the limit of {} bytes", limits::PATH_BYTES));
    }
    for (depth, name) in names(path).enumerate() {
        if matches!(name, b"" | b"." | b"..") || name.contains(&0) {
            return Err("is not a plain relative path: it could lead outside its folder".to_owned());
        } else if name.len() > limits::NAME_BYTES {
            return Err(format!("holds a name longer than the limit of {} bytes", limits::NAME_BYTES));
        } else if depth == limits::DEPTH {
            return Err(format!("is nested deeper than the limit of {} folders", limits::DEPTH));
        }
    }
    Ok(())
}

/// The names along a path; none for the empty one.
pub(super) fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/').filter(|_| !path.is_empty())
}

/// A path's folder and its last name.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter().rposition(|byte| *byte == b'/').map_or((&[], path), |slash| (&path[..slash], &path[slash + 1..]))
}

/// Joins two paths, either of which may be empty.
pub(super) fn join(folder: &[u8], path: &[u8]) -> Vec<u8> {
    [folder, if folder.is_empty() || path.is_empty() { b"" } else { b"/" }, path].concat()
}

/// What is left of `path` inside `folder`, if it is that folder or lies in it.
pub(super) fn within<'a>(path: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() || folder.is_empty() { Some(rest) } else { rest.strip_prefix(b"/") }
}

/// A path for a message, with anything that could steer a terminal escaped.
pub(super) fn show(part: &str, path: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&join(part.as_bytes(), path)))
}
