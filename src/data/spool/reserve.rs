//! The disk space that a draft leaves to the running apps. How well the data compresses shows only on the way.

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::store::{MOST_UNWRITTEN, Store};
use crate::dir::{Dir, shown};
use crate::fsx;

const MOST_RESERVED: u64 = 2 << 30;
/// The disk is looked at again after this much.
const STEP: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
#[error(
    "{folder} has too little disk space for the snapshot: it had {free} free, of which {reserved} must stay so. Free more there"
)]
pub(in crate::data) struct NoRoom {
    folder: String,
    free: ByteSize,
    reserved: ByteSize,
}

pub(super) struct Reserve<'a> {
    spool: &'a Dir,
    free_at_first: u64,
    bytes: u64,
    /// What has been taken since the last look.
    taken: u64,
    /// What this draft leaves to the last pass. It is `None` once that has proved too much.
    deferred: Option<u64>,
}

impl<'a> Reserve<'a> {
    /// `promised` is what the drafts of other apps have deferred.
    pub fn of(spool: &'a Dir, promised: u64) -> Result<Self> {
        let disk = rustix::fs::fstatvfs(spool)?;
        let (size, free) = (disk.f_blocks * disk.f_frsize, fsx::free_bytes(&disk));
        Ok(Self {
            spool,
            free_at_first: free,
            bytes: (size / 20).min(free / 2).min(MOST_RESERVED) + promised,
            taken: 0,
            deferred: Some(0),
        })
    }

    /// Fails unless there is room for this much more.
    pub fn take(&mut self, bytes: u64, store: &mut Store) -> Result<()> {
        self.taken += bytes;
        if self.taken >= STEP {
            self.taken = 0;
            if !self.has_room(bytes + MOST_UNWRITTEN)? {
                store.flush()?;
            }
            let folder = || shown(self.spool.path().parent().unwrap_or(self.spool.path()));
            ensure!(
                self.has_room(bytes)?,
                NoRoom { folder: folder(), free: ByteSize(self.free_at_first), reserved: ByteSize(self.bytes) }
            );
        }
        Ok(())
    }

    /// Says whether so much can be left to the last pass.
    pub fn defer(&mut self, bytes: u64) -> bool {
        self.deferred.as_mut().map(|deferred| *deferred += bytes).is_some()
    }

    /// Gives what a pass has deferred, if that has room even uncompressed. Otherwise no later pass defers anything.
    pub fn end_pass(&mut self) -> Result<Option<u64>> {
        let Some(bytes @ 1..) = self.deferred else { return Ok(Some(0)) };
        let fits = self.has_room(bytes)?;
        self.deferred = fits.then_some(0);
        Ok(fits.then_some(bytes))
    }

    fn has_room(&self, bytes: u64) -> Result<bool> {
        let disk = rustix::fs::fstatvfs(self.spool)?;
        Ok(fsx::free_bytes(&disk) >= self.bytes + bytes)
    }
}
