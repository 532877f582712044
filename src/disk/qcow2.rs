//! Reads QEMU's qcow2 format: two levels of tables that lead from a guest's offset to a cluster of the file.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;

use anyhow::{Result, ensure};

use crate::archive::Source;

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
    size: u64,
    /// The second-level tables, by their places in the first.
    tables: BTreeMap<u64, Vec<u8>>,
    file_bytes: u64,
}

impl Qcow2 {
    pub fn open(file: &dyn Source) -> Result<Self> {
        let mut header = [0; 104];
        file.read_exact_at(&mut header, 0)?;
        let (version, cluster_bits) = (number(&header[4..8]), number(&header[20..24]));
        let (table_bytes, table) = (number(&header[36..40]) * 8, number(&header[40..48]));
        let sound = (2..=3).contains(&version) && (9..=21).contains(&cluster_bits);
        ensure!(sound && table_bytes <= MAX_FIRST_TABLE_BYTES, "its header is not that of a qcow2 image; {FLATTEN}");
        let features = if version == 3 { number(&header[72..80]) } else { 0 };
        ensure!(number(&header[8..16]) == 0, "it names a backing file, which would stay behind; {FLATTEN}");
        ensure!(features & EXTERNAL_DATA == 0, "it names an external data file, which would stay behind; {FLATTEN}");
        ensure!(number(&header[32..36]) == 0, "it is encrypted, and the site has no way to give its key; decrypt it");
        ensure!(features & CORRUPT == 0, "QEMU has marked it as corrupt; run `qemu-img check -r all` on it");

        let mut image = Self {
            cluster_bits,
            features,
            size: number(&header[24..32]),
            tables: BTreeMap::new(),
            file_bytes: file.size(),
        };
        ensure!(
            image.size.div_ceil(image.table_span()) <= table_bytes / 8,
            "its tables are too small for its size; {FLATTEN}"
        );
        let first_level = image.stored(file, table, table_bytes)?;
        let tables =
            first_level.chunks(8).map(|entry| number(entry) & OFFSET).zip(0..).filter(|(offset, _)| *offset != 0);
        // In the order of the file, and each of them once.
        for (offset, place) in BTreeMap::from_iter(tables) {
            let entries = image.stored(file, offset, 1 << cluster_bits)?;
            let starts = entries.chunks(image.entry_bytes()).map(|entry| image.start(number(&entry[..8])));
            ensure!(starts.max().unwrap_or(0) < image.file_bytes, CUT_SHORT);
            image.tables.insert(place, entries);
        }
        Ok(image)
    }

    /// As its guest sees it.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether no cluster of a range has data.
    pub fn is_unallocated(&self, range: Range<u64>) -> bool {
        let mut clusters = range.start >> self.cluster_bits..range.end.div_ceil(1 << self.cluster_bits);
        clusters.all(|index| self.entry(index).is_none())
    }

    pub fn read_at(&self, file: &dyn Source, mut offset: u64, mut into: &mut [u8]) -> Result<()> {
        let size = 1 << self.cluster_bits;
        while !into.is_empty() {
            let (index, within) = (offset >> self.cluster_bits, offset as usize % size);
            let count = into.len().min(size - within);
            if count == size {
                self.read_cluster(file, index, &mut into[..size])?;
            } else {
                let mut cluster = vec![0; size];
                self.read_cluster(file, index, &mut cluster)?;
                into[..count].copy_from_slice(&cluster[within..][..count]);
            }
            (offset, into) = (offset.saturating_add(count as u64), &mut into[count..]);
        }
        Ok(())
    }

    /// How much of the disk one second-level table covers.
    fn table_span(&self) -> u64 {
        (1 << (2 * self.cluster_bits)) / self.entry_bytes() as u64
    }

    /// That of a cluster that has data.
    fn entry(&self, index: u64) -> Option<&[u8]> {
        let per_table = self.table_span() >> self.cluster_bits;
        let entry =
            self.tables.get(&(index / per_table))?.chunks(self.entry_bytes()).nth((index % per_table) as usize)?;
        (self.start(number(&entry[..8])) != 0).then_some(entry)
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

    fn read_cluster(&self, file: &dyn Source, index: u64, cluster: &mut [u8]) -> Result<()> {
        let size = cluster.len() as u64;
        let Some(entry) = self.entry(index) else {
            cluster.fill(0);
            return Ok(());
        };
        let (descriptor, subclusters) = (number(&entry[..8]), &entry[8..]);
        let start = self.start(descriptor);
        let rest = self.file_bytes.saturating_sub(start);
        if descriptor & COMPRESSED != 0 {
            // Either stream marks its own end, and takes at most two clusters.
            let packed = self.stored(file, start, rest.min(2 * size))?;
            match self.features & NOT_DEFLATE {
                0 => flate2::read::DeflateDecoder::new(&packed[..]).read_exact(cluster)?,
                _ => zstd::Decoder::new(&packed[..])?.read_exact(cluster)?,
            }
        } else {
            cluster[rest.min(size) as usize..].fill(0);
            file.read_exact_at(&mut cluster[..rest.min(size) as usize], start)?;
            for (bit, subcluster) in cluster.chunks_mut(size as usize / 32).enumerate() {
                if !subclusters.is_empty() && number(subclusters) & 1 << bit == 0 {
                    subcluster.fill(0);
                }
            }
        }
        Ok(())
    }

    /// Bytes of the file itself.
    fn stored(&self, file: &dyn Source, offset: u64, length: u64) -> Result<Vec<u8>> {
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
