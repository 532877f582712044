//! Reed-Solomon parity for any file, in memory that does not grow with it.
//!
//! The sectors are dealt to groups like cards, so a run of damage meets all groups alike. The parity has no header or
//! table that could be lost: each record describes the whole and carries a share of its group's checksums.

mod mend;
mod shape;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use reed_solomon_simd::ReedSolomonEncoder;

use super::medium::{self, CANNOT_WRITE, SECTOR};
use crate::archive::Source;
use crate::event::Events;
pub(super) use mend::mend;
pub use mend::restore;
use shape::{Grid, Record, Shape, checksum};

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

/// Where a file's parity lies.
pub fn path_for(file: &Path) -> PathBuf {
    file.with_added_extension("parity")
}

/// Writes the parity of `source` to the empty file `out`. Gives the longest run of damage that it is sure to repair.
pub fn protect(source: &dyn Source, percent: Percent, out: &File, events: &Events) -> Result<u64> {
    events.transfer("Making parity", source.size());
    let shape = Shape::new(source.size(), &medium::sha256(source)?, percent);
    let mut sectors = Grid::new(SECTOR, shape.rows);
    let mut encoder = ReedSolomonEncoder::new(shape.rows, shape.records, SECTOR)?;
    for batch in shape.batches() {
        sectors.load(&shape, &batch, |buf, at| medium::read(source, medium::before(shape.bytes, buf, at), at))?;
        for group in batch {
            let mut sums = Vec::new();
            for (_, sector) in sectors.column(group) {
                encoder.add_original_shard(sector)?;
                sums.extend(checksum(sector));
            }
            sums.resize(shape.quorum() * shape.share_bytes(), 0);
            let shares = reed_solomon_simd::encode(shape.quorum(), shape.records, sums.chunks(shape.share_bytes()))?;
            for (row, (shard, share)) in encoder.encode()?.recovery_iter().zip(&shares).enumerate() {
                let number = shape.place(row, group);
                let record = shape.write(number, Record { shard, share });
                out.write_all_at(&record, number * record.len() as u64).context(CANNOT_WRITE)?;
            }
            events.progress(shape.bytes / shape.groups);
        }
    }
    Ok((shape.records as u64 - 2) * shape.groups * SECTOR as u64)
}
