//! Finds the parts of a set, and reads the file straight from them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::label::{Label, Set, number_in};
use super::place::Place;
use crate::archive::{self, Source};
use crate::event::Events;

/// The parts of one set that are at hand. They are known by their labels, whatever they are called.
#[derive(Clone)]
pub struct Volumes {
    pub(super) set: Set,
    pub(super) folder: PathBuf,
    pub(super) found: BTreeMap<u64, Place>,
    /// What there is to say of each part of another set that lay among them.
    pub(super) foreign: Vec<String>,
}

type PartsBySet = BTreeMap<Set, BTreeMap<u64, Place>>;

/// Sorts the parts in a folder into their sets.
fn scan_folder(folder: &Path) -> Result<PartsBySet> {
    let mut by_set = PartsBySet::new();
    for path in crate::fsx::entries(folder)? {
        let Some(label) = Label::of(&path) else { continue };
        for (number, place) in Place::all_in(&path, &label) {
            by_set.entry(label.set.clone()).or_default().entry(number).or_insert(place);
        }
    }
    Ok(by_set)
}

impl Volumes {
    /// The set in a folder, or the one that a file belongs to.
    pub(in crate::transit) fn find(path: &Path, events: &Events) -> Result<Option<Self>> {
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let label = Label::of(path);
        let set = match &label {
            Some(label) => Some(label.set.clone()),
            None if path.is_dir() => choose(&scan_folder(folder)?, folder)?,
            // Its label may be what is damaged.
            None => number_in(path).and_then(|number| {
                scan_folder(folder).ok()?.into_keys().find(|set| path.ends_with(set.file_name(number)))
            }),
        };
        let Some(set) = set else { return Ok(None) };
        let mut volumes = Self { set, folder: PathBuf::new(), found: BTreeMap::new(), foreign: Vec::new() };
        volumes.look_in(folder)?;
        let named = label.map(|label| Place::all_in(path, &label)).unwrap_or_default();
        if named.len() > 1 {
            events.warn(format!(
                "{} is {} parts put end to end, and is read as those; `join` makes the original file of them",
                path.display(),
                named.len()
            ));
        }
        volumes.found.extend(named);
        volumes.foreign.iter().for_each(|foreign| events.warn(format!("{foreign}, and is left out")));
        for (number, Place { path, within }) in &volumes.found {
            if within.is_none() && number_in(path).is_some_and(|named| named != *number) {
                events.warn(format!(
                    "{} is really {}, and is used as that",
                    path.display(),
                    volumes.set.part_name(*number)
                ));
            }
        }
        Ok(Some(volumes))
    }

    /// Forgets what was at hand, and takes what `folder` holds now.
    pub(super) fn look_in(&mut self, folder: &Path) -> Result<()> {
        let mut by_set = scan_folder(folder)?;
        (self.folder, self.found) = (folder.to_owned(), by_set.remove(&self.set).unwrap_or_default());
        for number in 1..=self.set.count() {
            let path = folder.join(self.set.file_name(number));
            if !self.found.contains_key(&number) && path.is_file() && Label::of(&path).is_none() {
                self.found.insert(number, Place::whole(&path));
            }
        }
        let ours = self.set.describe();
        let others = by_set.iter().flat_map(|(set, parts)| parts.values().map(move |it| (set, it.path.display())));
        self.foreign = others
            .map(|(set, path)| format!("{path} belongs to another build, {}, not {ours}", set.describe()))
            .collect();
        Ok(())
    }

    pub(in crate::transit) fn has_parity(&self) -> bool {
        self.set.parity_bytes > 0
    }

    pub(in crate::transit) fn files(&self) -> Vec<PathBuf> {
        self.found.values().map(|place| place.path.clone()).collect()
    }

    /// The file, read straight from its parts, if all that hold some of it are at hand.
    pub(in crate::transit) fn direct(&self) -> Option<Arc<dyn Source>> {
        let is_whole = |number| {
            let has_its_size =
                |path: &Path| path.metadata().is_ok_and(|meta| meta.len() == self.set.part_bytes(number));
            self.found.get(&number).is_some_and(|place| place.within.is_some() || has_its_size(&place.path))
        };
        self.set.needed().all(is_whole).then(|| Arc::new(self.clone()) as _)
    }

    /// Names the parts that hold some of these bytes of the file.
    pub fn holding(&self, range: &std::ops::Range<u64>) -> String {
        let overlaps =
            |number: &u64| self.set.slice(*number).start < range.end && range.start < self.set.slice(*number).end;
        self.set.needed().filter(overlaps).map(|number| self.set.part_name(number)).collect::<Vec<_>>().join(" or ")
    }

    /// The length of the stub at the front of `path`, if that is a first part and others are still to come.
    pub fn stub_awaiting_parts(path: &Path) -> Option<u64> {
        let label = Label::of(path).filter(|label| label.number == 1)?;
        Self::find(path, &Events::default()).ok()??.direct().is_none().then_some(label.set.stub_bytes)
    }
}

/// The set that a folder is most likely meant for: the only complete one, or else the one with the most parts there.
fn choose(by_set: &PartsBySet, folder: &Path) -> Result<Option<Set>> {
    let is_complete = |set: &Set| set.needed().all(|number| by_set[set].contains_key(&number));
    let complete: Vec<_> = by_set.keys().filter(|set| is_complete(set)).collect();
    if complete.len() > 1 {
        let sets: Vec<_> =
            complete.iter().map(|set| format!("{} of {}", by_set[set][&1].path.display(), set.describe())).collect();
        bail!("{} holds several sets of parts; name the first part of one: {}", folder.display(), sets.join(", or "));
    }
    Ok(by_set.keys().max_by_key(|set| (is_complete(set), by_set[*set].len(), by_set[*set].contains_key(&1))).cloned())
}

impl Source for Volumes {
    fn size(&self) -> u64 {
        self.set.bytes
    }

    /// Opens each part anew, since there may be more of them than a process can hold open.
    fn read_exact_at(&self, mut buf: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buf.is_empty() {
            let number = offset / self.set.slice_bytes + 1;
            let place =
                self.found.get(&number).filter(|_| offset < self.set.bytes).ok_or(io::ErrorKind::UnexpectedEof)?;
            let slice = self.set.slice(number);
            let (here, rest) = buf.split_at_mut((slice.end - offset).min(buf.len() as u64) as usize);
            let source = archive::open_source(&place.path).map_err(io::Error::other)?;
            let name_part =
                |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.set.part_name(number)));
            source.read_exact_at(here, place.start() + offset - slice.start).map_err(name_part)?;
            (offset, buf) = (offset + here.len() as u64, rest);
        }
        Ok(())
    }
}
