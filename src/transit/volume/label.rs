//! The end of each part, which says what set it belongs to and where.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::archive::Source;

pub(super) const LABEL_BYTES: u64 = 2048;
pub(super) const MOST_PARTS: u64 = 9999;
const OPENING: &str = "\nKNARR PART 1\n";

/// What the parts of one split have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Set {
    /// The release's name and version.
    pub release: String,
    /// The name that the parts' numbers were added to.
    pub file: String,
    pub sha256: String,
    pub bytes: u64,
    pub stub_bytes: u64,
    /// The parity follows the file, and the two are cut up as one.
    pub parity_bytes: u64,
    /// How much of them each part but the last holds.
    pub slice_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    pub set: Set,
    /// From 1.
    pub number: u64,
    /// Of this part's slice.
    pub sha256: String,
}

impl Set {
    pub fn count(&self) -> u64 {
        (self.bytes + self.parity_bytes).div_ceil(self.slice_bytes)
    }

    /// The parts that hold some of the file itself.
    pub fn needed(&self) -> std::ops::RangeInclusive<u64> {
        1..=self.bytes.div_ceil(self.slice_bytes)
    }

    pub fn slice(&self, number: u64) -> Range<u64> {
        (number - 1) * self.slice_bytes..(number * self.slice_bytes).min(self.bytes + self.parity_bytes)
    }

    /// The size of a part, with its label.
    pub fn part_bytes(&self, number: u64) -> u64 {
        self.slice(number).end - self.slice(number).start + LABEL_BYTES
    }

    pub fn file_name(&self, number: u64) -> String {
        format!("{}.{number:03}", self.file)
    }

    pub fn part_name(&self, number: u64) -> String {
        format!("part {number} of {} ({})", self.count(), self.file_name(number))
    }

    pub fn describe(&self) -> String {
        format!("{} (split {:.8} in {})", self.release, self.sha256, self.count())
    }
}

impl Label {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_string(self)?;
        let mut bytes = format!("{OPENING}{json}\n{:08x}\n", crc32c::crc32c(json.as_bytes())).into_bytes();
        ensure!(bytes.len() as u64 <= LABEL_BYTES, "the names of the file and its release are too long for a label");
        bytes.resize(LABEL_BYTES as usize, b'\n');
        Ok(bytes)
    }

    /// The label of a file, if it has a sound one.
    pub fn of(path: &Path) -> Option<Self> {
        let source = crate::archive::open_source(path).ok()?;
        Self::before(&*source, source.size())
    }

    /// The label that ends at the offset `end`, if it is sound.
    pub fn before(source: &dyn Source, end: u64) -> Option<Self> {
        let mut bytes = [0; LABEL_BYTES as usize];
        source.read_exact_at(&mut bytes, end.checked_sub(LABEL_BYTES)?).ok()?;
        let (json, sum) = str::from_utf8(&bytes).ok()?.strip_prefix(OPENING)?.trim_end().split_once('\n')?;
        let label: Self = serde_json::from_str(json).ok()?;
        let Set { bytes, stub_bytes, parity_bytes, slice_bytes, release, file, sha256 } = &label.set;
        let sound = u32::from_str_radix(sum, 16) == Ok(crc32c::crc32c(json.as_bytes()))
            && ![release, file, sha256].iter().any(|text| text.contains(char::is_control))
            && (bytes | parity_bytes | slice_bytes) >> 46 == 0
            && *bytes.min(slice_bytes) > 0
            && *stub_bytes <= crate::archive::limits::STUB_BYTES
            && label.set.count() <= MOST_PARTS
            && (1..=label.set.count()).contains(&label.number);
        sound.then_some(label)
    }
}

/// The number that a file's name ends in, if it ends as a part's does.
pub fn number_in(path: &Path) -> Option<u64> {
    let digits = path.extension()?.to_str()?;
    digits.parse().ok().filter(|number| format!("{number:03}") == digits)
}
