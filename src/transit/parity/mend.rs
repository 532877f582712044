//! Finds the damaged sectors of a file and works them out again.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use reed_solomon_simd::ReedSolomonDecoder;

use super::shape::{Grid, Record, Shape, checksum};
use crate::archive::Source;
use crate::event::Events;
use crate::transit::Lost;
use crate::transit::medium::{self, CANNOT_WRITE, SECTOR, Window};

/// How many ranges a message lists.
const LISTED: usize = 32;

/// Writes the original of `damaged` to the empty file `out`, and warns of what it repaired.
pub fn restore(damaged: &dyn Source, parity: &dyn Source, out: &File, events: &Events) -> Result<()> {
    let (shape, origin) = find(parity)?;
    let (have, need) = (damaged.size(), shape.bytes);
    ensure!(
        have + parity.size() >= need,
        Lost(format!("bytes {have} to {need} are lost, more than the parity makes up for, or it is another file's"))
    );
    events.transfer("Reading what can be read", have.min(need));
    medium::salvage_to(&Window(damaged, 0..need), out, 0, events)?;
    out.set_len(need).context(CANNOT_WRITE)?;
    mend_as(&shape, out, &Window(parity, origin..u64::MAX), events)
}

/// Repairs the start of `file` in place.
pub(in crate::transit) fn mend(file: &File, parity: &dyn Source, events: &Events) -> Result<()> {
    let (shape, origin) = find(parity)?;
    ensure!(shape.bytes <= file.size(), Lost("the parity is another file's".to_owned()));
    mend_as(&shape, file, &Window(parity, origin..u64::MAX), events)
}

fn find(parity: &dyn Source) -> Result<(Shape, u64)> {
    Shape::find(parity).context(Lost("no parity is left: copy it again from the original".to_owned()))
}

#[derive(Clone, Copy, PartialEq)]
enum Sector {
    Sound,
    Repaired,
    Lost,
    /// Too little of its group's parity is left to tell.
    Unknown,
}

fn mend_as(shape: &Shape, file: &File, parity: &dyn Source, events: &Events) -> Result<()> {
    events.transfer("Repairing", shape.bytes);
    let (mut sectors, mut records) = (Grid::new(SECTOR, shape.rows), Grid::new(shape.record_bytes(), shape.records));
    let decoder = ReedSolomonDecoder::new(shape.rows, shape.records, SECTOR)?;
    let mut mender = Mender { shape, file, decoder, fates: vec![Sector::Sound; shape.rows * shape.groups as usize] };
    let (parity_bytes, mut bad_records) = (parity.size(), 0);
    for batch in shape.batches() {
        sectors.load(shape, &batch, |buf, at| medium::read(file, medium::before(shape.bytes, buf, at), at))?;
        records.load(shape, &batch, |buf, at| {
            medium::salvage(parity, medium::before(parity_bytes, buf, at), at);
            Ok(())
        })?;
        for group in batch {
            let read = |(row, record)| Some((row, shape.read(record, shape.place(row, group))?));
            let sound: Vec<_> = records.column(group).filter_map(read).collect();
            bad_records += shape.records - sound.len();
            mender.group(group, &sectors, &sound)?;
            events.progress(shape.bytes / shape.groups);
        }
    }
    if !medium::sha256(&Window(file, 0..shape.bytes))?.starts_with(&shape.id) {
        bail!(Lost(mender.loss()));
    }
    mender.describe(Sector::Repaired).iter().for_each(|what| events.warn(format!("repaired from parity: {what}")));
    if bad_records > 0 {
        let all = shape.records as u64 * shape.groups;
        events.warn(format!("the parity is damaged too: {bad_records} of its {all} records are unusable"));
    }
    Ok(())
}

struct Mender<'a> {
    shape: &'a Shape,
    file: &'a File,
    decoder: ReedSolomonDecoder,
    fates: Vec<Sector>,
}

impl Mender<'_> {
    fn group(&mut self, group: u64, sectors: &Grid, records: &[(usize, Record)]) -> Result<()> {
        let shape = self.shape;
        let mut mark = |row, fate| self.fates[shape.place(row, group) as usize] = fate;
        let Some(quorum) = records.get(..shape.quorum()) else {
            (0..shape.rows).for_each(|row| mark(row, Sector::Unknown));
            return Ok(());
        };
        let shares = quorum.iter().map(|(row, record)| (*row, record.share));
        let sums = reed_solomon_simd::decode(quorum.len(), shape.records, [(0, &[0; 0]); 0], shares)?;
        let sums: Vec<u8> = (0..quorum.len()).filter_map(|share| sums.get(&share)).flatten().copied().collect();
        let (sound, bad): (Vec<_>, Vec<_>) =
            sectors.column(group).partition(|(row, sector)| sums.as_chunks().0.get(*row) == Some(&checksum(sector)));
        let fate = if bad.len() <= records.len() { Sector::Repaired } else { Sector::Lost };
        bad.iter().for_each(|(row, _)| mark(*row, fate));
        if bad.is_empty() || fate == Sector::Lost {
            return Ok(());
        }
        for (row, sector) in sound {
            self.decoder.add_original_shard(row, sector)?;
        }
        for (row, record) in &records[..bad.len()] {
            self.decoder.add_recovery_shard(*row, record.shard)?;
        }
        for (row, sector) in self.decoder.decode()?.restored_original_iter() {
            let offset = shape.place(row, group) * SECTOR as u64;
            let length = shape.bytes.saturating_sub(offset).min(SECTOR as u64) as usize;
            self.file.write_all_at(&sector[..length], offset).context(CANNOT_WRITE)?;
        }
        Ok(())
    }

    fn loss(&self) -> String {
        let lost = self.fates.iter().filter(|fate| **fate == Sector::Lost).count();
        let what = match self.describe(Sector::Lost) {
            Some(what) if lost > self.fates.len() / 2 => {
                format!("the parity is another file's, or else lost are {what}")
            }
            Some(what) => format!("the damage is more than the parity makes up for; lost are {what}"),
            None => "the file is damaged".to_owned(),
        };
        let unknown =
            self.fates.contains(&Sector::Unknown).then_some(", and too little parity is left to check all of it");
        format!("{what}{}; copy it again from the original", unknown.unwrap_or_default())
    }

    /// The ranges that met a fate, if any did.
    fn describe(&self, fate: Sector) -> Option<String> {
        let mut offset = 0;
        let runs = self.fates.chunk_by(PartialEq::eq).filter_map(|run| {
            let start = offset;
            offset = self.shape.bytes.min(start + (run.len() * SECTOR) as u64);
            (run[0] == fate && start < offset).then_some(start..offset)
        });
        let (mut listed, mut count, mut bytes, mut last) = (Vec::new(), 0, 0, 0);
        for Range { start, end } in runs {
            listed.extend((count < LISTED).then(|| format!("{start} to {end}")));
            (count, bytes, last) = (count + 1, bytes + end - start, end);
        }
        listed.extend((count > LISTED).then(|| format!("and {} more ranges up to {last}", count - LISTED)));
        (count > 0).then(|| format!("{} at bytes {}", ByteSize(bytes), listed.join(", ")))
    }
}
