//! How a file's sectors fall into groups, and how a group's parity falls into records.

use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::archive::Source;
use crate::sha256::Sha256;
use crate::transit::medium::{self, CHUNK, SECTOR};

const MAGIC: &[u8; 8] = b"KNARRRS1";
const HEADER: usize = 44;
const CHECKSUM: usize = 4;
/// Sectors in a group. More even out scattered damage, and cost memory.
const MOST_ROWS: u64 = 8192;
/// Groups that are read together, since their sectors lie side by side.
const BATCH: u64 = 4;

/// How much of a file may be lost.
#[derive(Clone, Copy, Debug)]
pub struct Percent(f64);

impl FromStr for Percent {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = text.strip_suffix('%').unwrap_or(text).trim().parse().ok();
        number.filter(|number| (1.0..=100.0).contains(number)).map(Self).context("give a share from 1% to 100%")
    }
}

/// All that a record says of the whole: any one of them tells how to read the others.
pub(super) struct Geometry {
    pub bytes: u64,
    /// The start of the file's SHA-256.
    pub id: [u8; 16],
    pub groups: u64,
    /// Sectors in each group.
    pub rows: usize,
    /// Records for each group.
    pub records: usize,
    /// By how many places each row is rotated, so that damage at regular intervals meets all groups alike.
    rotations: Vec<u64>,
}

/// A record that matches its checksum.
pub(super) struct Record<'a> {
    pub shard: &'a [u8],
    /// Its share of the group's checksums.
    pub share: &'a [u8],
}

impl Geometry {
    pub fn new(bytes: u64, sha256: &[u8; 32], percent: Percent) -> Self {
        let id = std::array::from_fn(|at| sha256[at]);
        // A run of damage can touch a group once more at each of its ends.
        Self::with(bytes, id, |rows| (rows as f64 * percent.0 / 100.0).ceil() as usize + 2).rotated()
    }

    fn with(bytes: u64, id: [u8; 16], records: impl FnOnce(usize) -> usize) -> Self {
        let sectors = bytes.div_ceil(SECTOR as u64).max(1);
        let groups = sectors.div_ceil(MOST_ROWS);
        let rows = sectors.div_ceil(groups) as usize;
        Self { bytes, id, groups, rows, records: records(rows), rotations: Vec::new() }
    }

    fn rotated(self) -> Self {
        let rotation = |row: u64| little_endian(&Sha256::digest(row.to_le_bytes())[..8]) % self.groups;
        Self { rotations: (0..self.rows.max(self.records) as u64).map(rotation).collect(), ..self }
    }

    /// Finds the first whole record in `source`. Gives its geometry, and where record 0 belongs.
    pub fn find(source: &dyn Source) -> Option<(Self, u64)> {
        let (size, mut buffer) = (source.size(), vec![0; CHUNK + HEADER]);
        (0..size).step_by(CHUNK).find_map(|start| {
            let chunk = medium::before(size, &mut buffer, start);
            medium::salvage(source, chunk, start);
            memchr::memmem::find_iter(chunk, MAGIC).find_map(|at| {
                let header = chunk.get(at..at + HEADER)?;
                let [bytes, records, number] = [8..16, 32..36, 36..44].map(|field| little_endian(&header[field]));
                let geometry = Self::with(bytes, *header[16..].first_chunk()?, |_| records as usize);
                if bytes >> 44 != 0 || !(1..=geometry.rows + 2).contains(&geometry.records) {
                    return None;
                }
                let (mut record, offset) = (vec![0; geometry.record_bytes()], start + at as u64);
                source.read_exact_at(&mut record, offset).ok()?;
                geometry.read(&record, number)?;
                let origin = offset.checked_sub(number.checked_mul(record.len() as u64)?)?;
                Some((geometry.rotated(), origin))
            })
        })
    }

    /// How many of a group's records give its checksums back.
    pub fn quorum(&self) -> usize {
        self.records.div_ceil(4)
    }

    pub fn share_bytes(&self) -> usize {
        (self.rows * CHECKSUM).div_ceil(self.quorum()).next_multiple_of(2)
    }

    pub fn record_bytes(&self) -> usize {
        HEADER + SECTOR + self.share_bytes() + CHECKSUM
    }

    pub fn batches(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.groups).step_by(BATCH as usize).map(|first| first..self.groups.min(first + BATCH))
    }

    /// The number of a group's sector, or record, in a row.
    pub fn place(&self, row: usize, group: u64) -> u64 {
        row as u64 * self.groups + (group + self.rotations[row]) % self.groups
    }

    fn header(&self, number: u64) -> Vec<u8> {
        let records = (self.records as u32).to_le_bytes();
        [&MAGIC[..], &self.bytes.to_le_bytes(), &self.id, &records, &number.to_le_bytes()].concat()
    }

    pub fn write(&self, number: u64, Record { shard, share }: Record) -> Vec<u8> {
        let mut record = [&self.header(number), shard, share].concat();
        record.extend(checksum(&record));
        record
    }

    pub fn read<'a>(&self, record: &'a [u8], number: u64) -> Option<Record<'a>> {
        let (body, sum) = record.split_last_chunk()?;
        let (shard, share) = body.strip_prefix(&self.header(number)[..])?.split_at(SECTOR);
        (checksum(body) == *sum).then_some(Record { shard, share })
    }
}

pub(super) fn checksum(bytes: &[u8]) -> [u8; CHECKSUM] {
    crc32c::crc32c(bytes).to_le_bytes()
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The sectors, or the records, of a batch of groups.
pub(super) struct Grid {
    item_bytes: usize,
    rows: usize,
    batch: Range<u64>,
    buffer: Vec<u8>,
}

impl Grid {
    pub fn new(item_bytes: usize, rows: usize) -> Self {
        Self { item_bytes, rows, batch: 0..0, buffer: Vec::new() }
    }

    /// `read` fills a buffer from an offset.
    pub fn load(
        &mut self,
        geometry: &Geometry,
        batch: &Range<u64>,
        mut read: impl FnMut(&mut [u8], u64) -> Result<()>,
    ) -> Result<()> {
        let (width, item) = (batch.end - batch.start, self.item_bytes as u64);
        self.batch = batch.clone();
        self.buffer.resize(self.rows * (width * item) as usize, 0);
        for (row, line) in self.buffer.chunks_mut((width * item) as usize).enumerate() {
            let (first, start) = (geometry.place(row, batch.start), row as u64 * geometry.groups);
            let (head, wrapped) = line.split_at_mut((width.min(start + geometry.groups - first) * item) as usize);
            read(head, first * item)?;
            read(wrapped, start * item)?;
        }
        Ok(())
    }

    /// One group's items, with their rows.
    pub fn column(&self, group: u64) -> impl Iterator<Item = (usize, &[u8])> {
        let (skip, width) = (group - self.batch.start, self.batch.end - self.batch.start);
        self.buffer.chunks(self.item_bytes).skip(skip as usize).step_by(width as usize).enumerate()
    }
}
