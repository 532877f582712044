//! Reads QEMU's qcow2 format: two levels of tables that lead from a guest's offset to a cluster of the file.

use std::io::Read;

use anyhow::{Result, ensure};
use fs_err::File;
use fs_err::os::unix::fs::FileExt;

pub const MAGIC: &[u8] = b"QFI\xfb";
const FLATTEN: &str = "make it whole with `qemu-img convert -O qcow2 OLD NEW`";
const CUT_SHORT: &str = "it is cut short; copy or fetch it again";
/// QEMU's own limit.
const MAX_FIRST_TABLE_BYTES: u64 = 32 << 20;

// The header's incompatible features.
const CORRUPT: u64 = 1 << 1;
const EXTERNAL_DATA: u64 = 1 << 2;
const NOT_DEFLATE: u64 = 1 << 3;
const SUBCLUSTERS: u64 = 1 << 4;

// A table's entry.
const OFFSET: u64 = 0x00ff_ffff_ffff_fe00;
const COMPRESSED: u64 = 1 << 62;
const ZERO: u64 = 1;

pub struct Qcow2 {
    cluster_bits: u64,
    features: u64,
    /// The offsets of the second-level tables; 0 for none.
    tables: Vec<u64>,
    file_bytes: u64,
}

impl Qcow2 {
    pub fn open(file: &File, header: &[u8; 512]) -> Result<Self> {
        let (version, cluster_bits) = (number(&header[4..8]), number(&header[20..24]));
        let (table_bytes, table) = (number(&header[36..40]) * 8, number(&header[40..48]));
        let sound = (2..=3).contains(&version) && (9..=21).contains(&cluster_bits);
        ensure!(sound && table_bytes <= MAX_FIRST_TABLE_BYTES, "its header is not that of a qcow2 image; {FLATTEN}");
        let features = if version == 3 { number(&header[72..80]) } else { 0 };
        ensure!(number(&header[8..16]) == 0, "it names a backing file, which would stay behind; {FLATTEN}");
        ensure!(features & EXTERNAL_DATA == 0, "it names an external data file, which would stay behind; {FLATTEN}");
        ensure!(number(&header[32..36]) == 0, "it is encrypted, and the site has no way to give its key; decrypt it");
        ensure!(features & CORRUPT == 0, "QEMU has marked it as corrupt; run `qemu-img check -r all` on it");

        let mut image = Self { cluster_bits, features, tables: Vec::new(), file_bytes: file.metadata()?.len() };
        image.tables = image.stored(file, table, table_bytes)?.chunks(8).map(|entry| number(entry) & OFFSET).collect();
        for &table in image.tables.iter().filter(|&&table| table != 0) {
            let entries = image.stored(file, table, 1 << cluster_bits)?;
            let starts = entries.chunks(image.entry_bytes()).map(|entry| image.start(number(&entry[..8])));
            ensure!(starts.max().unwrap_or(0) < image.file_bytes, CUT_SHORT);
        }
        Ok(image)
    }

    pub fn read_at(&self, file: &File, mut offset: u64, mut into: &mut [u8]) -> Result<()> {
        while !into.is_empty() {
            let cluster = self.cluster(file, offset >> self.cluster_bits)?;
            let read = (&cluster[offset as usize % cluster.len()..]).read(into)?;
            (offset, into) = (offset.saturating_add(read as u64), &mut into[read..]);
        }
        Ok(())
    }

    fn entry_bytes(&self) -> usize {
        if self.features & SUBCLUSTERS == 0 { 8 } else { 16 }
    }

    /// Where the cluster of a second-level entry is in the file; 0 if it is all zeros.
    fn start(&self, entry: u64) -> u64 {
        match entry {
            _ if entry & COMPRESSED != 0 => entry & ((1 << (70 - self.cluster_bits)) - 1),
            _ if entry & ZERO != 0 => 0,
            _ => entry & OFFSET,
        }
    }

    fn cluster(&self, file: &File, index: u64) -> Result<Vec<u8>> {
        let (size, entry_bytes) = (1 << self.cluster_bits, self.entry_bytes() as u64);
        let mut cluster = vec![0; size as usize];
        let per_table = size / entry_bytes;
        let Some(table) = self.tables.get((index / per_table) as usize).filter(|&&table| table != 0) else {
            return Ok(cluster);
        };
        let entry = self.stored(file, table + index % per_table * entry_bytes, entry_bytes)?;
        let (descriptor, subclusters) = (number(&entry[..8]), &entry[8..]);
        let start = self.start(descriptor);
        let rest = self.file_bytes.saturating_sub(start);
        if descriptor & COMPRESSED != 0 {
            // Either stream marks its own end, and takes at most two clusters.
            let packed = self.stored(file, start, rest.min(2 * size))?;
            match self.features & NOT_DEFLATE {
                0 => flate2::read::DeflateDecoder::new(&packed[..]).read_exact(&mut cluster)?,
                _ => zstd::Decoder::new(&packed[..])?.read_exact(&mut cluster)?,
            }
        } else if start != 0 {
            file.read_exact_at(&mut cluster[..rest.min(size) as usize], start)?;
            for (bit, subcluster) in cluster.chunks_mut(size as usize / 32).enumerate() {
                if !subclusters.is_empty() && number(subclusters) & 1 << bit == 0 {
                    subcluster.fill(0);
                }
            }
        }
        Ok(cluster)
    }

    /// Bytes of the file itself.
    fn stored(&self, file: &File, offset: u64, length: u64) -> Result<Vec<u8>> {
        ensure!(offset.saturating_add(length) <= self.file_bytes, CUT_SHORT);
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

/// A big-endian number.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
