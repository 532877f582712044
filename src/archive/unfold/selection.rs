//! Which entries are wanted, and where each goes.

use std::collections::BTreeMap;

use crate::archive::entry::{Entry, EntryKind, join, within};
use crate::archive::error::Result;
use crate::archive::open::Archive;
use crate::archive::pluck::normalize_path;

/// What one pass over the archive unfolds.
#[derive(Default)]
pub(super) struct Selection {
    parts: BTreeMap<usize, Wanted>,
}

#[derive(Default)]
struct Wanted {
    /// Where the part goes under the root.
    base: Vec<u8>,
    /// Paths in the part, each with how it was asked for until it is seen.
    paths: Vec<(Vec<u8>, Option<String>)>,
    /// Files that are not wanted although a hard link to them is, each with the place of the first such link.
    link_targets: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Wanted {
    fn covers(&self, path: &[u8]) -> bool {
        self.paths.iter().any(|(wanted, _)| within(path, wanted).is_some())
    }
}

impl Selection {
    /// The passes that make `base` a copy of a part.
    pub fn of_part(archive: &Archive, name: &str, base: &[u8]) -> Result<Vec<Self>> {
        let shared = archive.shared_within(name)?.into_iter().map(|(path, part)| (part, join(base, path.as_bytes())));
        let pass = |(part, base)| {
            let wanted = Wanted { base, paths: vec![(Vec::new(), None)], ..Wanted::default() };
            Ok(Self { parts: [(archive.part_number(part)?, wanted)].into() })
        };
        [(archive.original(name)?, base.to_vec())].into_iter().chain(shared).map(pass).collect()
    }

    /// The passes for these paths: one for the parts that hold their own content, and one for each place of shared content.
    pub fn of_paths(archive: &Archive, paths: &[String]) -> Result<Vec<Self>> {
        let (shared, mut passes) = (archive.shared_files()?, BTreeMap::<&str, Self>::new());
        let own =
            archive.parts().iter().map(|part| &part.name).enumerate().filter(|(_, name)| !shared.contains_key(*name));
        let mut places = Vec::from_iter(own.map(|(number, name)| ("", name, number)));
        for (place, part) in shared {
            places.push((place, place, archive.part_number(part)?));
        }
        let everything = paths.is_empty().then(String::new);
        for asked in paths.iter().chain(&everything) {
            let path = normalize_path(asked);
            let is_shared_file = shared.keys().any(|place| place.as_bytes() == path && archive.part(place).is_none());
            let mut found = path.is_empty();
            for (pass, place, number) in &places {
                let place = place.as_bytes();
                let whole = within(place, &path).map(|_| &[][..]);
                if let Some(inside) = whole.or(within(&path, place).filter(|_| !is_shared_file)) {
                    let wanted = passes.entry(pass).or_default().parts.entry(*number).or_default();
                    wanted.base = place.to_vec();
                    wanted.paths.push((inside.to_vec(), Some(asked.clone())));
                    found = true;
                }
            }
            if !found {
                return Err(archive.not_found(asked));
            }
        }
        Ok(passes.into_values().collect())
    }

    pub fn parts(&self) -> impl Iterator<Item = usize> {
        self.parts.keys().copied()
    }

    /// Where the entry goes, if it is wanted or is a folder on the way to something that is.
    pub fn place(&mut self, part: usize, entry: &Entry) -> Option<Vec<u8>> {
        let wanted = self.parts.get_mut(&part)?;
        let mut leads = false;
        for (path, unseen) in &mut wanted.paths {
            leads |= entry.kind == EntryKind::Folder && within(path, &entry.path).is_some();
            unseen.take_if(|_| *path == entry.path);
        }
        if leads || wanted.covers(&entry.path) {
            return Some(join(&wanted.base, &entry.path));
        }
        wanted.link_targets.remove(&entry.path)
    }

    /// Where the file is that a hard link at `place` names; nowhere if the link has to become the file.
    pub fn target(&mut self, part: usize, to: &[u8], place: &[u8]) -> Option<Vec<u8>> {
        let wanted = self.parts.get_mut(&part)?;
        if wanted.covers(to) {
            return Some(join(&wanted.base, to));
        }
        let first = wanted.link_targets.entry(to.to_vec()).or_insert_with(|| place.to_vec());
        (first != place).then(|| first.clone())
    }

    /// A path that was asked for and has not been seen.
    pub fn missing(&self) -> Option<&str> {
        self.parts.values().flat_map(|wanted| &wanted.paths).find_map(|(_, unseen)| unseen.as_deref())
    }

    /// Leaves only the targets of hard links wanted, and says whether there are any.
    pub fn select_link_targets(&mut self) -> bool {
        self.parts.retain(|_, wanted| {
            wanted.paths.clear();
            !wanted.link_targets.is_empty()
        });
        !self.parts.is_empty()
    }
}
