//! Writes QEMU's qcow2, version 3: the header, the data, and then the tables.

use std::collections::BTreeMap;

use anyhow::Result;
use fs_err::File;
use fs_err::os::unix::fs::FileExt;

use super::qcow2::MAGIC;
use super::writer::{GRAIN, Writer, record};

/// A cluster is a grain.
const CLUSTER: u64 = GRAIN as u64;
const ENTRIES: u64 = CLUSTER / 8;
/// In a table's entry: nothing else refers to the cluster.
const COPIED: u64 = 1 << 63;

pub struct Qcow2Writer<'a> {
    file: &'a File,
    size: u64,
    end: u64,
    /// The second-level tables, by their places in the first.
    tables: BTreeMap<u64, Vec<u64>>,
}

impl<'a> Qcow2Writer<'a> {
    pub fn new(file: &'a File, size: u64) -> Self {
        Self { file, size, end: CLUSTER, tables: BTreeMap::new() }
    }

    /// Adds whole clusters to the file, and gives where they start.
    fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        let start = self.end;
        self.file.write_all_at(bytes, start)?;
        self.end += (bytes.len() as u64).next_multiple_of(CLUSTER);
        Ok(start)
    }

    fn append_table(&mut self, entries: impl IntoIterator<Item = u64>) -> Result<u64> {
        self.append(&Vec::from_iter(entries.into_iter().flat_map(u64::to_be_bytes)))
    }
}

impl Writer for Qcow2Writer<'_> {
    fn put(&mut self, first: u64, stored: &[u8]) -> Result<()> {
        let start = self.append(stored)?;
        for (cluster, offset) in (first..).zip((start..self.end).step_by(GRAIN)) {
            self.tables.entry(cluster / ENTRIES).or_insert_with(|| vec![0; ENTRIES as usize])
                [(cluster % ENTRIES) as usize] = offset | COPIED;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let mut first_level = vec![0; self.size.div_ceil(ENTRIES * CLUSTER).max(1) as usize];
        for (place, table) in std::mem::take(&mut self.tables) {
            first_level[place as usize] = self.append_table(table)? | COPIED;
        }
        let (first_entries, first_table) = (first_level.len() as u32, self.append_table(first_level)?);

        // Every cluster is used once, those that count the uses among them. A count has two bytes.
        let with = |blocks: u64| self.end / CLUSTER + blocks + blocks.div_ceil(ENTRIES);
        let blocks = (1..).find(|blocks| with(*blocks) <= blocks * CLUSTER / 2).unwrap_or_default();
        let counts = self.append(&[0, 1].repeat(with(blocks) as usize))?;
        self.end = counts + blocks * CLUSTER;
        let count_table = self.append_table((0..blocks).map(|block| counts + block * CLUSTER))?;
        self.file.set_len(self.end)?;

        let fields: [(usize, &[u8]); 10] = [
            (0, MAGIC),
            (4, &3u32.to_be_bytes()),
            (20, &CLUSTER.ilog2().to_be_bytes()),
            (24, &self.size.to_be_bytes()),
            (36, &first_entries.to_be_bytes()),
            (40, &first_table.to_be_bytes()),
            (48, &count_table.to_be_bytes()),
            (56, &(blocks.div_ceil(ENTRIES) as u32).to_be_bytes()),
            // The width of a count as a power of two, and the length of this header.
            (96, &4u32.to_be_bytes()),
            (100, &104u32.to_be_bytes()),
        ];
        Ok(self.file.write_all_at(&record(112, &fields), 0)?)
    }
}
