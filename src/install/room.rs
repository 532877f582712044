//! Whether a node's file systems have room for what is to be written.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;

use crate::fsx::{self, nearest};

/// What is needed of each file system, by its device.
#[derive(Default)]
pub(crate) struct Room(BTreeMap<u64, (PathBuf, u64, u64)>);

impl Room {
    pub fn add(&mut self, path: &Path, (bytes, inodes): (u64, u64)) {
        let folder = nearest(path);
        let need = self.0.entry(device(folder)).or_insert_with(|| (folder.to_owned(), 0, 0));
        (need.1, need.2) = (need.1 + bytes, need.2 + inodes);
    }

    /// The bytes needed of the file system that holds `folder`.
    pub fn bytes(&self, folder: &Path) -> u64 {
        self.0.get(&device(folder)).map_or(0, |need| need.1)
    }

    pub fn problems(&self) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for &(ref folder, bytes, inodes) in self.0.values() {
            let free = rustix::fs::statvfs(folder)?;
            let (folder, free_bytes) = (folder.display(), fsx::free_bytes(&free));
            if bytes > free_bytes {
                let [needed, free, lacking] = [bytes, free_bytes, bytes - free_bytes].map(ByteSize);
                problems.push(format!(
                    "{folder} has {free} of disk space free, but {needed} is needed: free {lacking} there"
                ));
            }
            // Some file systems count no inodes.
            if free.f_files > 0 && inodes > free.f_favail {
                problems.push(format!(
                    "{folder} has {} inodes free, but {inodes} are needed: delete files there",
                    free.f_favail
                ));
            }
        }
        Ok(problems)
    }
}

impl FromIterator<(PathBuf, (u64, u64))> for Room {
    fn from_iter<T: IntoIterator<Item = (PathBuf, (u64, u64))>>(needs: T) -> Self {
        let mut room = Self::default();
        needs.into_iter().for_each(|(path, size)| room.add(&path, size));
        room
    }
}

fn device(folder: &Path) -> u64 {
    folder.metadata().map_or(0, |meta| meta.dev())
}
