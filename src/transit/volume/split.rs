//! Cuts a file, and its parity, into parts.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;

use super::label::{LABEL_BYTES, Label, MOST_PARTS, Set, number_in};
use crate::archive::{Archive, Source};
use crate::event::Events;
use crate::fsx;
use crate::transit::medium::{self, SECTOR};
use crate::transit::parity::{self, Percent};
use crate::transit::patch::Patch;

/// What a file may take on each medium, with room left for its file system.
const MEDIA: [(&str, u64); 4] =
    [("cd", 700_000_000), ("dvd", 4_690_000_000), ("fat32", (4 << 30) - 1), ("bd", 25_000_000_000)];

/// The bytes that no part exceeds.
#[derive(Clone, Copy, Debug)]
pub struct PartSize(pub u64);

impl FromStr for PartSize {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let medium = MEDIA.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, bytes)| *bytes);
        let size = medium.or_else(|| text.parse().ok().map(|ByteSize(bytes)| bytes));
        size.map(Self).context("give a size such as 100MiB, or one of cd, dvd, fat32 and bd")
    }
}

pub struct Split {
    pub parts: Vec<PathBuf>,
    /// How many of them the parity makes up for, whichever they are.
    pub spare: u64,
}

pub struct Plan<'a> {
    /// What the parts' numbers are added to.
    pub name: &'a str,
    /// What the file is, or leads to.
    pub release: &'a Archive,
    pub size: PartSize,
    pub parity: Option<Percent>,
}

/// Writes the parts of an installer or a patch into `folder`.
pub fn split(source: &dyn Source, plan: Plan, folder: &Path, events: &Events) -> Result<Split> {
    let Plan { name, release, size, parity: percent } = plan;
    let stub_bytes = if Patch::starts(source) { 0 } else { release.frames()[0].packed.start };
    let least = stub_bytes.max(1).next_multiple_of(SECTOR as u64);
    let most = size.0.saturating_sub(LABEL_BYTES) / SECTOR as u64 * SECTOR as u64;
    let needed = least + LABEL_BYTES;
    ensure!(most >= least, "the first part must hold the whole stub to run: give a size of at least {needed} bytes");

    fsx::make_dir(folder, 0o755)?;
    let parity = tempfile::tempfile_in(folder).with_context(|| format!("cannot write into {}", folder.display()))?;
    let budget = percent.map(|percent| parity::protect(source, percent, &parity, events)).transpose()?;
    let total = source.size() + parity.size();
    let count = total.div_ceil(most);
    ensure!(count <= MOST_PARTS, "that would make {count} parts, past the limit of {MOST_PARTS}: give a larger size");
    let set = Set {
        release: crate::transit::title(release),
        file: name.replace(char::is_control, "_"),
        sha256: hex::encode(medium::sha256(source)?),
        bytes: source.size(),
        stub_bytes,
        parity_bytes: parity.size(),
        // Equal parts, so that the loss of one is as small as it can be.
        slice_bytes: total.div_ceil(count).next_multiple_of(SECTOR as u64).max(least),
    };
    refuse_stale(&set, folder)?;

    events.transfer("Writing the parts", total);
    let mut parts = Vec::new();
    for number in 1..=set.count() {
        let (path, slice) = (folder.join(set.file_name(number)), set.slice(number));
        fsx::replace_with(&path, if number == 1 && stub_bytes > 0 { 0o755 } else { 0o644 }, |out| {
            let sha256 = medium::hash_chunks(slice.end - slice.start, |chunk, offset| {
                let offset = slice.start + offset;
                let own = medium::before(set.bytes, chunk, offset).len();
                medium::read(source, &mut chunk[..own], offset)?;
                medium::read(&parity, &mut chunk[own..], offset.saturating_sub(set.bytes))?;
                events.progress(chunk.len() as u64);
                Ok(out.write_all(chunk)?)
            })?;
            Ok(out.write_all(&Label { set: set.clone(), number, sha256: hex::encode(sha256) }.to_bytes()?)?)
        })?;
        parts.push(path);
    }
    // A group's checksums need a quarter of its parity, and each lost part can touch a group twice more.
    let margin = 2 * set.bytes.div_ceil(16 << 20) * SECTOR as u64;
    let spare = budget.map_or(0, |budget| budget.min(set.parity_bytes / 4 * 3) / (set.slice_bytes + margin));
    Ok(Split { parts, spare })
}

/// Parts of two splits in one folder would end up on the same media.
fn refuse_stale(set: &Set, folder: &Path) -> Result<()> {
    for path in fsx::entries(folder)? {
        let what = match Label::of(&path) {
            Some(label) if label.set != *set => format!("a part of another split, {}", label.set.describe()),
            None if number_in(&path).is_some_and(|number| path.ends_with(set.file_name(number))) => "in the way".into(),
            _ => continue,
        };
        bail!("{} is {what}; remove the stale parts, or choose another folder", path.display());
    }
    Ok(())
}
