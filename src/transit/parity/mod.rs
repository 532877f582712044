//! Reed-Solomon parity for any file, in memory that does not grow with it.
//!
//! The sectors are interleaved across groups, so a run of damage meets all groups alike. The parity has no header or
//! table that could be lost: each record describes the whole and carries a share of its group's checksums.

mod geometry;
mod repair;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reed_solomon_simd::ReedSolomonEncoder;

use super::medium::{self, CANNOT_WRITE, SECTOR};
use crate::archive::Source;
use crate::event::Events;
pub use geometry::Percent;
use geometry::{Geometry, Grid, Record, checksum};
pub(super) use repair::repair_in_place;
pub use repair::restore;

/// Where a file's parity lies.
pub fn path_for(file: &Path) -> PathBuf {
    file.with_added_extension("parity")
}

/// Writes the parity of `source` to the empty file `out`. Gives the longest run of damage that it is sure to repair.
pub fn protect(source: &dyn Source, percent: Percent, out: &File, events: &Events) -> Result<u64> {
    events.transfer("Making parity", source.size());
    let geometry = Geometry::new(source.size(), &medium::sha256(source)?, percent);
    let mut sectors = Grid::new(SECTOR, geometry.rows);
    let mut encoder = ReedSolomonEncoder::new(geometry.rows, geometry.records, SECTOR)?;
    for batch in geometry.batches() {
        sectors.load(&geometry, &batch, |buf, at| medium::read(source, medium::before(geometry.bytes, buf, at), at))?;
        for group in batch {
            let mut sums = Vec::new();
            for (_, sector) in sectors.column(group) {
                encoder.add_original_shard(sector)?;
                sums.extend(checksum(sector));
            }
            sums.resize(geometry.quorum() * geometry.share_bytes(), 0);
            let shares =
                reed_solomon_simd::encode(geometry.quorum(), geometry.records, sums.chunks(geometry.share_bytes()))?;
            for (row, (shard, share)) in encoder.encode()?.recovery_iter().zip(&shares).enumerate() {
                let number = geometry.place(row, group);
                let record = geometry.write(number, Record { shard, share });
                out.write_all_at(&record, number * record.len() as u64).context(CANNOT_WRITE)?;
            }
            events.progress(geometry.bytes / geometry.groups);
        }
    }
    Ok((geometry.records as u64 - 2) * geometry.groups * SECTOR as u64)
}
