//! What the writers of all formats have in common.

use std::ops::Range;

use anyhow::Result;

pub const SECTOR: usize = 512;
/// The unit in which a disk is written, and in which zeros are left out.
pub const GRAIN: usize = 64 << 10;

/// Writes one disk, from its start to its end.
pub trait Writer {
    /// What turns a grain into the bytes that the format stores, if those are others. Any thread may call it.
    fn encoder(&self) -> Option<Encoder> {
        None
    }

    /// Takes consecutive grains from the number `first` on, or one that is encoded. Those that it never gets are zeros.
    fn put(&mut self, first: u64, stored: &[u8]) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

/// It is told whether the grain is worth compressing.
pub type Encoder = fn(&[u8], bool) -> std::io::Result<Vec<u8>>;

/// The runs of grains in `bytes` that are not all zeros.
pub fn runs(bytes: &[u8]) -> Vec<Range<usize>> {
    static ZEROS: [u8; GRAIN] = [0; GRAIN];
    let mut runs: Vec<Range<usize>> = Vec::new();
    for start in (0..bytes.len()).step_by(GRAIN).filter(|start| bytes[*start..][..GRAIN] != ZEROS) {
        match runs.last_mut() {
            Some(last) if last.end == start => last.end += GRAIN,
            _ => runs.push(start..start + GRAIN),
        }
    }
    runs
}

/// `length` zeros, with each of `fields` at its offset.
pub fn record(length: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fields.iter().for_each(|(at, field)| bytes[*at..][..field.len()].copy_from_slice(field));
    bytes
}
