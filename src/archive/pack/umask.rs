//! Takes the builder's umask out of a folder's modes, so that two checkouts of one tree pack to the same bytes.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const SET_GROUP_ID: u32 = 0o2000;
const STICKY: u32 = 0o1000;

/// How the surroundings in which a tree was made differ from umask 022.
pub(super) struct Umask {
    /// Write access for the group or others, and set-group-ID, where the top folder itself has them.
    added: u32,
    /// The group or others, where they have no access to anything. No service account could run such a tree.
    shut_out: u32,
}

impl Umask {
    pub fn of(top: &Path, meta: &Metadata) -> Result<Self> {
        Ok(Self { added: meta.mode() & (SET_GROUP_ID | 0o022), shut_out: shut_out(top, meta, GROUP | OTHERS)? })
    }

    pub fn undo(&self, meta: &Metadata) -> u32 {
        let mode = meta.mode() & 0o7777;
        let added = match (meta.is_dir(), mode & STICKY != 0) {
            _ if meta.is_symlink() => 0,
            (true, true) => self.added & SET_GROUP_ID,
            (true, false) => self.added,
            (false, _) => self.added & !SET_GROUP_ID,
        };
        let like_owner = (mode >> 6 & 0o5) * 0o011;
        mode & !added | like_owner & self.shut_out
    }
}

/// Those of `classes` that have no access to `path` or to anything in it. An ordinary tree answers at its top.
fn shut_out(path: &Path, meta: &Metadata, classes: u32) -> Result<u32> {
    let is_shut = |class: &u32| meta.is_symlink() || meta.mode() & class == 0;
    let mut classes = classes & [GROUP, OTHERS].into_iter().filter(is_shut).sum::<u32>();
    if classes != 0 && meta.is_dir() {
        for item in fs_err::read_dir(path)? {
            let item = item?;
            classes = shut_out(&item.path(), &item.metadata()?, classes)?;
            if classes == 0 {
                break;
            }
        }
    }
    Ok(classes)
}
