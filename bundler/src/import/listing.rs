//! The tree that unpacking an archive would leave, worked out without unpacking it.
//!
//! An archive may name a folder after its content or not at all, and a later member replaces an earlier one. So the
//! archive is read twice: once for this listing, and once for the data of the files that remain.

use std::collections::BTreeMap;
use std::ops::Bound;

use anyhow::{Context, Result, anyhow, bail, ensure};
use knarr::internal::archive::{Content, Entry, EntryKind, Feed, Owner, limits};

use super::file::{Contents, HEAD_BYTES, Probed, resolve, show};
use super::sensitive::KEY_FILE_BYTES;

/// An archive's members, by their position in it. Positions and offsets only ascend.
pub(super) trait Members: Send {
    /// Goes to a member that is a file, and describes it.
    fn go_to(&mut self, position: u32) -> Result<Entry>;

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> Result<()>;

    /// Fails if the archive has changed since it was listed.
    fn check_unchanged(&self) -> Result<()>;
}

/// Kept small, since there is one for every name.
#[derive(Clone)]
struct Node {
    position: u32,
    mode: u32,
    uid: u32,
    gid: u32,
    shape: Shape,
}

#[derive(Clone, PartialEq)]
enum Shape {
    Folder,
    File,
    Symlink(Box<[u8]>),
}

const IMPLIED_FOLDER: Node = Node { position: 0, mode: 0o755, uid: 0, gid: 0, shape: Shape::Folder };

#[derive(Default)]
pub(super) struct Listing {
    nodes: BTreeMap<Box<[u8]>, Node>,
    /// That of the first member.
    owner: Option<Owner>,
}

impl Listing {
    /// Takes in the next member, with its names as the archive spells them.
    pub fn add(&mut self, position: u32, mut entry: Entry) -> Result<()> {
        let name = show(&entry.path);
        entry.path = tidy(&entry.path)?;
        if let EntryKind::HardLink(to) = &mut entry.kind {
            *to = tidy(to)?;
        }
        if let EntryKind::File { extents, .. } = &mut entry.kind {
            *extents = None;
        }
        entry.check().map_err(|fault| anyhow!("{name} {fault}"))?;
        ensure!((self.nodes.len() as u64) < limits::ENTRIES, "it is past the limit of {} entries", limits::ENTRIES);
        let owner = *self.owner.get_or_insert(Owner { uid: entry.uid, gid: entry.gid });
        owner.replace_in(&mut entry);
        let Entry { path, kind, mode, uid, gid, .. } = entry;
        let node = |shape| Node { position, mode, uid, gid, shape };
        let node = match kind {
            EntryKind::Folder => node(Shape::Folder),
            EntryKind::File { .. } => node(Shape::File),
            EntryKind::Symlink(to) => node(Shape::Symlink(to.into())),
            EntryKind::HardLink(to) => (self.nodes.get(&to[..]).filter(|node| node.shape != Shape::Folder).cloned())
                .with_context(|| format!("{name} is a hard link to {}, which is no earlier file", show(&to)))?,
        };
        ensure!(node.shape == Shape::Folder || !self.holds_anything(&path), "{name} would replace a folder");
        if let Some(slash) = path.iter().rposition(|byte| *byte == b'/') {
            self.need_folder(&path[..slash], &name)?;
        }
        if !path.is_empty() {
            self.nodes.insert(path.into(), node);
        }
        Ok(())
    }

    fn need_folder(&mut self, mut folder: &[u8], name: &str) -> Result<()> {
        loop {
            match self.nodes.get(folder).map(|node| &node.shape) {
                Some(Shape::Folder) => return Ok(()),
                Some(Shape::File) => bail!("{name} lies inside {}, which is a file", show(folder)),
                Some(Shape::Symlink(_)) => bail!("{name} would be written through the link {}", show(folder)),
                None => self.nodes.insert(folder.into(), IMPLIED_FOLDER),
            };
            let Some(slash) = folder.iter().rposition(|byte| *byte == b'/') else { return Ok(()) };
            folder = &folder[..slash];
        }
    }

    fn holds_anything(&self, path: &[u8]) -> bool {
        let inside = [path, b"/"].concat();
        let mut later = self.nodes.range::<[u8], _>((Bound::Included(&inside[..]), Bound::Unbounded));
        path.is_empty() || later.next().is_some_and(|(next, _)| next.starts_with(&inside))
    }

    pub fn with<M: Members>(self, members: M) -> Listed<M> {
        Listed { listing: self, members }
    }
}

/// Drops `./` and spare slashes.
fn tidy(name: &[u8]) -> Result<Vec<u8>> {
    let names: Vec<_> = name.split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b".")).collect();
    ensure!(
        !name.starts_with(b"/") && !names.contains(&&b".."[..]),
        "{} leads outside the bundle; make the archive again with relative names and no `..`",
        show(name)
    );
    Ok(names.join(&b'/'))
}

/// A listing, and the archive ready to be read again from its start.
pub(super) struct Listed<M> {
    listing: Listing,
    members: M,
}

impl<M: Members> Listed<M> {
    pub fn probe(mut self, wanted: &[&str]) -> Result<Contents> {
        let nodes = &self.listing.nodes;
        let read_link = |path: &[u8]| match &nodes.get(path)?.shape {
            Shape::Symlink(to) => Some(to.to_vec()),
            _ => None,
        };
        // By position: the wanted names of each file, and those under which it may be a key.
        let (mut found, mut files) = (Contents::default(), BTreeMap::<u32, (Vec<&str>, Vec<&[u8]>)>::new());
        for name in wanted {
            let node = resolve(name, read_link).and_then(|path| nodes.get(&path[..]));
            if let Some(node) = node.filter(|node| node.shape == Shape::File) {
                files.entry(node.position).or_default().0.push(name);
            }
        }
        for (path, node) in nodes {
            match node.shape {
                Shape::Folder => found.sensitive.note_folder(path),
                Shape::File if found.sensitive.note_file(path) => files.entry(node.position).or_default().1.push(path),
                _ => {}
            }
        }
        for (position, (names, keys)) in files {
            let entry = self.members.go_to(position)?;
            let mut head = vec![0; entry.size().min(KEY_FILE_BYTES) as usize];
            self.members.read_at(&mut head, 0)?;
            if entry.size() <= KEY_FILE_BYTES {
                keys.iter().for_each(|path| found.sensitive.note_content(path, &head));
            }
            head.truncate(HEAD_BYTES as usize);
            let probed = Probed { mode: entry.mode, head };
            found.files.extend(names.into_iter().map(|name| (name.to_owned(), probed.clone())));
        }
        Ok(found)
    }

    /// The folders by name, and then all else in the order of the archive.
    pub fn into_feed(self) -> impl Feed {
        let mut order: Vec<_> = [(Box::default(), IMPLIED_FOLDER)].into_iter().chain(self.listing.nodes).collect();
        let rank = |node: &Node| (node.shape != Shape::Folder).then_some(node.position);
        order.sort_unstable_by(|one, other| (rank(&one.1), &one.0).cmp(&(rank(&other.1), &other.0)));
        Replay { order: order.into_iter(), members: self.members, latest: None }
    }
}

struct Replay<M> {
    order: std::vec::IntoIter<(Box<[u8]>, Node)>,
    members: M,
    /// The latest file's position and first name.
    latest: Option<(u32, Vec<u8>)>,
}

impl<M: Members> Feed for Replay<M> {
    fn next_entry(&mut self) -> Result<Option<(Entry, Content)>> {
        let Some((path, Node { position, mode, uid, gid, shape })) = self.order.next() else {
            return self.members.check_unchanged().map(|()| None);
        };
        let mut entry = Entry { uid, gid, ..Entry::new(path, EntryKind::Folder, mode) };
        match (shape, &self.latest) {
            (Shape::Folder, _) => {}
            (Shape::Symlink(to), _) => (entry.kind, entry.mode) = (EntryKind::Symlink(to.into()), 0o777),
            (Shape::File, Some((latest, first))) if *latest == position => {
                entry.kind = EntryKind::HardLink(first.clone())
            }
            (Shape::File, _) => {
                entry = Entry { path: entry.path, uid, gid, ..self.members.go_to(position)? };
                self.latest = Some((position, entry.path.clone()));
            }
        }
        Ok(Some((entry, Content::Fed)))
    }

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> Result<()> {
        self.members.read_at(buf, offset)
    }
}
