//! Which entries are wanted, and where each goes.

use std::collections::{BTreeMap, BTreeSet};

use crate::archive::entry::{Entry, EntryKind, join, within};
use crate::archive::error::Result;
use crate::archive::open::Archive;
use crate::archive::pluck::normalize_path;

pub(super) struct Selection {
    parts: BTreeMap<usize, Wanted>,
    /// The wanted files that are parts of their own: each such part, and where it goes.
    pub shared: Vec<(String, Vec<u8>)>,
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
    pub fn of_part(number: usize, base: &[u8]) -> Self {
        let wanted = Wanted { base: base.to_vec(), paths: vec![(Vec::new(), None)], ..Wanted::default() };
        Self { parts: [(number, wanted)].into(), shared: Vec::new() }
    }

    pub fn of_paths(archive: &Archive, paths: &[String]) -> Result<Self> {
        let mut parts = BTreeMap::<usize, Wanted>::new();
        let mut shared = BTreeSet::new();
        let everything = paths.is_empty().then(String::new);
        for asked in paths.iter().chain(&everything) {
            let path = normalize_path(asked);
            let wanted = archive.shared_files()?.iter().filter(|(file, _)| within(file.as_bytes(), &path).is_some());
            shared.extend(wanted.map(|(file, part)| (part.clone(), file.as_bytes().to_vec())));
            if shared.iter().any(|(_, file)| *file == path) {
                continue;
            }
            let mut found = path.is_empty();
            for (number, part) in archive.parts().iter().enumerate() {
                let name = part.name.as_bytes();
                if let Some(inside) = within(&path, name).or(within(name, &path).map(|_| &[][..])) {
                    let wanted = parts.entry(number).or_default();
                    wanted.base = name.to_vec();
                    wanted.paths.push((inside.to_vec(), Some(asked.clone())));
                    found = true;
                }
            }
            if !found {
                return Err(archive.not_found(asked));
            }
        }
        Ok(Self { parts, shared: shared.into_iter().collect() })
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
