//! The tree that unpacking an archive would leave, worked out without unpacking it.
//!
//! An archive may name a folder after its content or not at all, and a later member replaces an earlier one. So the
//! archive is read twice: once for this listing, and once for the data of the files that remain.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use knarr::internal::archive::{Content, Entry, EntryKind, Feed, Owner, limits};
use knarr::internal::os_metadata::is_os_metadata;

use super::file::{Contents, MAX_PROGRAMS, PROGRAM_DEPTH, resolve, show};
use super::members::{Members, Reasons};
use super::program::{is_command, is_library};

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

    /// The names directly in `folder`, which is empty or ends in a slash, without what macOS and Windows left.
    fn names_in<'a>(&'a self, folder: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a Node)> {
        let inside = self.nodes.iter().filter_map(move |(path, node)| Some((path.strip_prefix(folder)?, node)));
        inside.filter(|(name, _)| !name.contains(&b'/') && !in_os_metadata(name))
    }

    /// The name of the only thing in `folder`, if that is a folder too.
    fn only_folder_in(&self, folder: &[u8]) -> Option<Vec<u8>> {
        match self.names_in(folder).take(2).collect::<Vec<_>>()[..] {
            [(name, node)] if node.shape == Shape::Folder => Some(name.to_vec()),
            _ => None,
        }
    }

    /// The folders that everything lies in, down to the one that holds `wanted`.
    fn top_folders_above(&self, wanted: &str) -> Option<Vec<String>> {
        let (mut names, mut top) = (Vec::new(), Vec::new());
        loop {
            let name = self.only_folder_in(&top)?;
            names.push(String::from_utf8_lossy(&name).into_owned());
            top = [&top[..], &name[..], b"/"].concat();
            if self.file_at(&format!("{}/{wanted}", names.join("/"))).is_some() {
                return Some(names);
            }
        }
    }

    /// The regular file that `path` is, or leads to.
    fn file_at(&self, path: &str) -> Option<(&[u8], &Node)> {
        let read_link = |path: &[u8]| match &self.nodes.get(path)?.shape {
            Shape::Symlink(to) => Some(to.to_vec()),
            _ => None,
        };
        let (path, node) = self.nodes.get_key_value(&resolve(path, read_link)?[..])?;
        (node.shape == Shape::File).then_some((path, node))
    }

    /// The first few executables near the top.
    fn programs(&self) -> Vec<String> {
        let executables = self.nodes.iter().filter(|(_, node)| node.shape == Shape::File && node.mode & 0o111 != 0);
        let paths = executables.filter_map(|(path, _)| str::from_utf8(path).ok());
        let near = paths.filter(|path| path.split('/').count() <= PROGRAM_DEPTH && !path.contains(".so"));
        near.take(MAX_PROGRAMS).map(str::to_owned).collect()
    }

    pub fn with(self, members: impl Members + 'static) -> Listed {
        Listed { listing: self, members: Box::new(members) }
    }
}

/// Whether `path` is something that macOS or Windows left, or lies in it.
pub(super) fn in_os_metadata(path: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(path)).ancestors().any(is_os_metadata)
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
pub(super) struct Listed {
    listing: Listing,
    members: Box<dyn Members>,
}

impl Listed {
    /// Takes `count` top folders off every name. Unlike tar, it refuses to drop or merge what lies beside them.
    pub fn strip(&mut self, count: u32) -> Result<()> {
        let mut top = Vec::new();
        for done in 0..count {
            let Some(name) = self.listing.only_folder_in(&top) else {
                let names: Vec<_> = self.listing.names_in(&top).take(4).map(|(name, _)| show(name)).collect();
                let place = if done == 0 { "its top".to_owned() } else { show(&top) };
                let holds = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
                bail!("`strip: {count}` needs a single folder in {place}, but finds {holds}; write `strip: {done}`");
            };
            top = [&top[..], &name[..], b"/"].concat();
        }
        if count > 0 {
            let kept = std::mem::take(&mut self.listing.nodes).into_iter().filter(|(path, _)| !in_os_metadata(path));
            self.listing.nodes =
                kept.filter_map(|(path, node)| Some((path.strip_prefix(&top[..])?.into(), node))).collect();
        }
        Ok(())
    }

    pub fn probe(mut self, wanted: &[&str]) -> Result<Contents> {
        let (mut found, mut files) = (Contents::default(), BTreeMap::<u32, Reasons>::new());
        for name in wanted {
            if let Some((path, node)) = self.listing.file_at(name) {
                let reasons = files.entry(node.position).or_default();
                reasons.wanted.push(name);
                reasons.code.push(path);
            } else if found.top_folders.is_empty() {
                found.top_folders = self.listing.top_folders_above(name).unwrap_or_default();
                found.programs = self.listing.programs();
            }
        }
        for (path, node) in &self.listing.nodes {
            match &node.shape {
                Shape::Folder => found.sensitive.note_folder(path),
                Shape::Symlink(to) => drop(found.links.insert(path.to_vec(), to.to_vec())),
                Shape::File => {
                    if found.sensitive.note_file(path) {
                        files.entry(node.position).or_default().keys.push(path);
                    }
                    if is_library(path) || is_command(path) && node.mode & 0o111 != 0 {
                        files.entry(node.position).or_default().code.push(path);
                    }
                }
            }
        }
        for (position, reasons) in files {
            reasons.read(&mut *self.members, position, &mut found)?;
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

struct Replay {
    order: std::vec::IntoIter<(Box<[u8]>, Node)>,
    members: Box<dyn Members>,
    /// The latest file's position and first name.
    latest: Option<(u32, Vec<u8>)>,
}

impl Feed for Replay {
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
