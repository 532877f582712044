//! A walk for which other threads list the folders that it is about to come to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, Weak};
use std::thread;

use anyhow::Result;

use super::handle::{Dir, Entry};
use super::walk::{Step, walk};
use crate::system;

/// These bound the open folders and the memory: the listings at any time, their depth, and the entries of each.
const MOST_LISTINGS: usize = 128;
const MOST_DEPTH: usize = 32;
const MOST_ENTRIES: usize = 512;
const MOST_THREADS: usize = 4;

type Visit<'a> = &'a mut dyn FnMut(Step) -> Result<bool>;
/// Where an entry comes in the walk: its number in each folder on the way to it.
type Position = Vec<usize>;
type Waiting = BTreeMap<Position, Weak<Subfolder>>;

/// Like [`walk`], for a visitor that changes nothing. It may see an entry as that was a little earlier.
pub fn walk_ahead(root: &Dir, mut visit: impl FnMut(Step) -> Result<bool>) -> Result<()> {
    let lister = Lister { waiting: Mutex::new(Some(Waiting::new())), wake: Condvar::new(), listings: Arc::new(()) };
    thread::scope(|scope| {
        for _ in 1..system::cores().min(MOST_THREADS) {
            // The walk does whatever no other thread has done.
            let _ = thread::Builder::new().spawn_scoped(scope, || lister.work());
        }
        let _stop = Stop(&lister);
        lister
            .visit(lister.list(root.try_clone()?, root.names()?, Vec::new())?, &mut PathBuf::new(), &mut visit)
            .map(drop)
    })
}

struct Listing {
    folder: Arc<Dir>,
    position: Position,
    entries: Vec<(Entry, Option<Arc<Subfolder>>)>,
    /// The names after those, which have not been examined.
    rest: std::iter::Enumerate<std::vec::IntoIter<OsString>>,
    _counted: Arc<()>,
}

/// A folder that the first thread to come to it lists.
struct Subfolder {
    parent: Arc<Dir>,
    entry: Entry,
    position: Position,
    listing: OnceLock<Mutex<Option<Listing>>>,
}

impl Subfolder {
    fn opened(&self) -> Option<Arc<Dir>> {
        Some(self.listing.get()?.lock().ok()?.as_ref()?.folder.clone())
    }
}

struct Lister {
    /// It is `None` once the walk has ended.
    waiting: Mutex<Option<Waiting>>,
    wake: Condvar,
    listings: Arc<()>,
}

struct Stop<'a>(&'a Lister);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        *self.0.waiting() = None;
        self.0.wake.notify_all();
    }
}

impl Lister {
    fn waiting(&self) -> MutexGuard<'_, Option<Waiting>> {
        self.waiting.lock().expect("no panic under this lock")
    }

    fn has_room(&self, most: usize) -> bool {
        Arc::strong_count(&self.listings) <= most
    }

    fn work(&self) {
        let is_idle = |waiting: &mut Option<Waiting>| {
            waiting.as_ref().is_some_and(|waiting| waiting.is_empty() || !self.has_room(MOST_LISTINGS))
        };
        while self.wake.wait_while(self.waiting(), is_idle).is_ok_and(|waiting| waiting.is_some()) {
            while self.list_next() {}
        }
    }

    /// Takes the folder that the walk will need first, since later ones would use up the room. Says whether it has one.
    fn list_next(&self) -> bool {
        let next = self.waiting().as_mut().filter(|_| self.has_room(MOST_LISTINGS)).and_then(Waiting::pop_first);
        if let Some(subfolder) = next.as_ref().and_then(|(_, subfolder)| subfolder.upgrade()) {
            self.listing_of(&subfolder);
        }
        next.is_some()
    }

    /// A folder that cannot be listed is left to an ordinary walk, which explains why.
    fn listing_of<'a>(
        &self,
        Subfolder { parent, entry, position, listing }: &'a Subfolder,
    ) -> &'a Mutex<Option<Listing>> {
        let list =
            || parent.enter_and_list(entry).and_then(|(folder, names)| self.list(folder, names, position.clone()));
        listing.get_or_init(|| Mutex::new(list().ok()))
    }

    fn list(&self, folder: Dir, names: Vec<OsString>, position: Position) -> Result<Listing> {
        let (folder, rest, _counted) = (Arc::new(folder), names.into_iter().enumerate(), self.listings.clone());
        let mut listing = Listing { folder, position, entries: Vec::new(), rest, _counted };
        self.examine_more(&mut listing).map(|()| listing)
    }

    fn examine_more(&self, Listing { folder, position, entries, rest, .. }: &mut Listing) -> Result<()> {
        for (number, name) in rest.take(MOST_ENTRIES) {
            let Some(entry) = folder.entry(name)? else { continue };
            // A mount may not answer.
            let is_listed = entry.stat.is_dir() && !entry.is_mount && position.len() < MOST_DEPTH;
            let subfolder = is_listed.then(|| entry.clone()).map(|entry| {
                Arc::new(Subfolder {
                    parent: folder.clone(),
                    entry,
                    position: [position, &[number][..]].concat(),
                    listing: OnceLock::new(),
                })
            });
            entries.push((entry, subfolder));
        }
        let subfolders =
            entries.iter().flat_map(|(_, subfolder)| subfolder).map(|it| (it.position.clone(), Arc::downgrade(it)));
        if let Some(waiting) = &mut *self.waiting() {
            waiting.extend(subfolders);
        }
        Ok(())
    }

    /// Visits all in a folder, and gives that.
    fn visit(&self, mut listing: Listing, path: &mut PathBuf, visit: Visit) -> Result<Arc<Dir>> {
        while !listing.entries.is_empty() || listing.rest.len() > 0 {
            // Waking a thread for each folder would cost more than it saves.
            self.has_room(MOST_LISTINGS / 2).then(|| self.wake.notify_all());
            for (entry, subfolder) in listing.entries.drain(..) {
                path.push(&entry.name);
                let (parent, entry) = (&*listing.folder, &entry);
                let opened = subfolder.as_ref().and_then(|it| it.opened());
                if visit(Step { parent, entry, path, left: None, opened: opened.as_deref() })?
                    && entry.stat.is_dir()
                    && let Some(left) = self.enter(parent, entry, subfolder, path, visit)?
                {
                    visit(Step { parent, entry, path, left: Some(&left), opened: None })?;
                }
                path.pop();
            }
            self.examine_more(&mut listing)?;
        }
        Ok(listing.folder)
    }

    /// Gives the folder, unless it is gone.
    fn enter(
        &self,
        parent: &Dir,
        entry: &Entry,
        subfolder: Option<Arc<Subfolder>>,
        path: &mut PathBuf,
        visit: Visit,
    ) -> Result<Option<Arc<Dir>>> {
        if let Some(subfolder) = subfolder {
            while subfolder.listing.get().is_none() && self.list_next() {}
            let listing = self.listing_of(&subfolder).lock().expect("no panic under this lock").take();
            if let Some(listing) = listing {
                return self.visit(listing, path, visit).map(Some);
            }
        }
        let folder = match parent.enter(entry) {
            Err(_) if parent.entry(&entry.name)?.is_none() => return Ok(None),
            folder => folder?,
        };
        walk(&folder, |step| visit(Step { path: &path.join(step.path), ..step }))?;
        Ok(Some(Arc::new(folder)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_the_steps_of_a_walk() {
        let top = tempfile::tempdir().unwrap();
        let wide = (0..2 * MOST_ENTRIES + 5).map(|number| format!("wide/{number}/{}", number % 3));
        for folder in wide.chain(["deep/".repeat(2 * MOST_DEPTH), "skip/a/b".to_owned()]) {
            fs_err::create_dir_all(top.path().join(&folder)).unwrap();
            fs_err::write(top.path().join(folder).join("file"), "").unwrap();
        }
        let root = Dir::open(top.path()).unwrap();
        let steps = |walk: &dyn Fn(Visit) -> Result<()>| {
            let mut steps = Vec::new();
            walk(&mut |Step { parent, entry, path, left, .. }| {
                steps.push((parent.stat.id, entry.stat.id, path.to_owned(), left.map(|it| it.stat.id)));
                Ok(entry.name != "skip" && entry.name != "2")
            })
            .map(|()| steps)
        };
        assert!(steps(&|visit| walk_ahead(&root, visit)).unwrap() == steps(&|visit| walk(&root, visit)).unwrap());
        assert!(
            walk_ahead(&root, |step| if step.entry.name == "700" { anyhow::bail!("stop") } else { Ok(true) }).is_err()
        );
    }
}
