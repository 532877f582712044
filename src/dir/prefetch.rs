//! Having the kernel read files into its cache, without waiting for that.

use std::collections::HashMap;

use anyhow::Result;
use rustix::fs::{self as sys, OFlags};

use super::copy::open;
use super::handle::{Dir, Entry};

#[derive(Default)]
pub struct Prefetcher {
    /// For each device, whether it is a tmpfs, whose files are in memory already.
    in_memory: HashMap<u64, bool>,
}

impl Prefetcher {
    pub fn add(&mut self, folder: &Dir, file: &Entry) -> Result<()> {
        let is_tmpfs = || sys::fstatfs(folder).is_ok_and(|it| it.f_type == libc::TMPFS_MAGIC);
        if !*self.in_memory.entry(folder.stat.id.0).or_insert_with(is_tmpfs) {
            sys::fadvise(open(folder, file, OFlags::RDONLY)?.0, 0, None, sys::Advice::WillNeed)?;
        }
        Ok(())
    }
}
