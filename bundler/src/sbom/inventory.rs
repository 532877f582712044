//! The files that went into each part.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use knarr::internal::archive::{Entry, EntryKind};

/// How many programs of an app are listed, and how many of its other files. Digests do not compress: listing each of
/// 50,000 small files would add some 3% to their installer.
const LISTED: u64 = 1000;
/// Code that is loaded rather than run, and so often lacks the executable bit.
const LIBRARIES: [&[u8]; 7] = [b"so", b"jar", b"war", b"whl", b"wasm", b"node", b"dll"];

pub(super) struct File {
    /// In the installer.
    pub path: String,
    pub bytes: u64,
    pub sha256: Option<[u8; 32]>,
}

#[derive(Default)]
struct Listing {
    files: Vec<File>,
    /// Of other files, and of programs.
    counts: [u64; 2],
    unlisted: u64,
}

/// Listens to the packer.
#[derive(Default)]
pub struct Inventory(Mutex<BTreeMap<String, Listing>>);

impl Inventory {
    pub fn add(&self, part: &str, entry: &Entry, sha256: Option<[u8; 32]>) {
        let EntryKind::File { size, .. } = entry.kind else { return };
        let mut parts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let listing = parts.entry(part.to_owned()).or_default();
        let is_library = entry.path.split(|byte| *byte == b'.').skip(1).any(|suffix| LIBRARIES.contains(&suffix));
        let count = &mut listing.counts[usize::from(entry.mode & 0o111 != 0 || is_library)];
        *count += 1;
        if *count > LISTED && part.starts_with("apps/") {
            listing.unlisted += 1;
            return;
        }
        let inside = str::from_utf8(&entry.path).map_or_else(|_| entry.path.escape_ascii().to_string(), str::to_owned);
        let path = if inside.is_empty() { part.to_owned() } else { format!("{part}/{inside}") };
        listing.files.push(File { path, bytes: size, sha256 });
    }

    /// Lists what is carried once in each place where it belongs too.
    pub(super) fn add_shared(&self, places: &BTreeMap<String, String>) {
        let mut parts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let copy = |(place, holder): (&String, &String)| {
            let held = parts.get(holder)?;
            let files = held.files.iter().map(|file| File { path: file.path.replacen(holder, place, 1), ..*file });
            Some((Vec::from_iter(place.split('/').take(2)).join("/"), Vec::from_iter(files), held.unlisted))
        };
        for (part, files, unlisted) in Vec::from_iter(places.iter().filter_map(copy)) {
            let listing = parts.entry(part).or_default();
            listing.files.extend(files);
            listing.unlisted += unlisted;
        }
    }

    /// A part's listed files by name, and the number of the others.
    pub(super) fn take(&self, part: &str) -> (Vec<File>, u64) {
        let mut listing = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(part).unwrap_or_default();
        listing.files.sort_by(|one, other| one.path.cmp(&other.path));
        (listing.files, listing.unlisted)
    }
}
