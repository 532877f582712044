//! Puts the parts together as they come, reading each medium once.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::find::Volumes;
use super::label::Label;
use super::place::Place;
use crate::archive;
use crate::event::Events;
use crate::transit::error::DataLoss;
use crate::transit::medium::{self, CANNOT_WRITE, Salvager, Window};
use crate::transit::parity;

/// A part that is not at hand.
pub struct Wanted<'a> {
    pub part: &'a str,
    /// Where it was looked for.
    pub folder: &'a Path,
    /// The parity is as large as all that is missing.
    pub dispensable: bool,
}

/// Gives the folder to look in next, or `None` if the part is not to be had.
pub type Ask<'a> = &'a dyn Fn(Wanted) -> Result<Option<PathBuf>>;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Sound,
    Damaged,
    Missing,
}

impl Volumes {
    pub(in crate::transit) fn gather(&self, out: &File, ask: Ask, events: &Events) -> Result<()> {
        let mut salvager = Salvager::default();
        self.gather_with(&mut salvager, out, ask, events).map_err(|error| salvager.explain(error))
    }

    fn gather_with(&self, salvager: &mut Salvager, out: &File, ask: Ask, events: &Events) -> Result<()> {
        let (set, mut at_hand, mut parts) = (&self.set, self.clone(), BTreeMap::new());
        let is_whole = |parts: &BTreeMap<_, _>| set.needed().all(|number| parts.get(&number) == Some(&Part::Sound));
        loop {
            for (number, place) in std::mem::take(&mut at_hand.found) {
                if !is_whole(&parts) && parts.get(&number).is_none_or(|part| *part == Part::Missing) {
                    parts.insert(number, self.copy(salvager, number, &place, out, events)?);
                }
            }
            if is_whole(&parts) {
                return out.set_len(set.bytes).context(CANNOT_WRITE);
            }
            let Some(next) = (1..=set.count()).find(|number| !parts.contains_key(number)) else { break };
            let absent = (1..=set.count()).filter(|number| parts.get(number).is_none_or(|part| *part == Part::Missing));
            let bytes: u64 = absent.map(|number| set.slice(number)).map(|slice| slice.end - slice.start).sum();
            let (part, dispensable) = (&set.part_name(next), bytes <= set.parity_bytes);
            match ask(Wanted { part, folder: &at_hand.folder, dispensable })? {
                None => drop(parts.insert(next, Part::Missing)),
                Some(folder) => match at_hand.look_in(&folder) {
                    Ok(()) => at_hand.foreign.iter().for_each(|foreign| events.warn(foreign)),
                    Err(error) => events.warn(format!("{error:#}")),
                },
            }
        }

        let faults = parts.iter().filter(|(_, part)| **part != Part::Sound).map(|(number, part)| {
            format!("{} is {}", set.part_name(*number), if *part == Part::Missing { "missing" } else { "damaged" })
        });
        let faults = faults.collect::<Vec<_>>().join("; ");
        let account = || [std::slice::from_ref(&faults), &at_hand.foreign].concat().join("; ");
        if self.has_parity() {
            out.set_len(set.bytes + set.parity_bytes).context(CANNOT_WRITE)?;
            parity::repair_in_place(out, &Window(out, set.bytes..u64::MAX), events).with_context(account)?;
        } else {
            // Labels may be all that is damaged.
            ensure!(
                !parts.values().any(|part| *part == Part::Missing) && hex::encode(medium::sha256(out)?) == set.sha256,
                DataLoss(format!("{}. Put a sound copy of each part into {}", account(), self.folder.display()))
            );
        }
        events.warn(format!("{faults}; the file is whole all the same"));
        out.set_len(set.bytes).context(CANNOT_WRITE)
    }

    fn copy(&self, salvager: &mut Salvager, number: u64, place: &Place, out: &File, events: &Events) -> Result<Part> {
        let Ok(source) = archive::open_source(&place.path).inspect_err(|error| events.warn(error.to_string())) else {
            return Ok(Part::Missing);
        };
        let slice = self.set.slice(number);
        events.transfer(format!("Reading {}", self.set.part_name(number)), slice.end - slice.start);
        let content = Window(&*source, place.start()..place.start() + slice.end - slice.start);
        let sha256 = salvager.copy(&content, out, slice.start, events)?;
        let end = place.within.as_ref().map_or(source.size(), |range| range.end);
        let sound = Label::before(&*source, end).is_some_and(|label| label.sha256 == hex::encode(sha256));
        Ok(if sound { Part::Sound } else { Part::Damaged })
    }
}
