//! The bundles, and the large files, that several apps have.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fs_err::os::unix::fs::FileExt;
use knarr::internal::archive::{Content, Entry, EntryKind, Feed, Stamp};
use knarr::internal::product::part;
use tempfile::TempPath;

use crate::import::{self, Bundle};
use crate::project::{Project, Source};

/// A smaller file is not worth a part of its own.
const LEAST_BYTES: u64 = 1 << 20;
/// An installer has room for only so many parts.
const MOST_FILES: usize = 2000;

/// One app's copy of a large file.
struct Copy {
    part: String,
    entry: Entry,
    content: Content,
    /// Holds the content of a file that lay in an archive.
    unpacked: Option<TempPath>,
}

/// Gives each path that is left out of its part, with the part that has its content.
pub(super) fn take_out(project: &mut Project) -> Result<BTreeMap<String, String>> {
    let (mut bundles, mut twins) = (BTreeMap::new(), BTreeMap::new());
    for name in project.product.apps.keys().map(|app| part::app(app)) {
        let Some(Source::Bundle(bundle)) = project.parts.get(&name) else { continue };
        let key = (fs_err::canonicalize(&bundle.path)?, bundle.strip);
        let (first, _) = bundles.entry(key).or_insert_with(|| (name.clone(), bundle.clone()));
        if *first != name {
            project.parts.insert(name.clone(), Source::Files(BTreeMap::new()));
            twins.insert(name, first.clone());
        }
    }
    let mut places = twins.clone();
    for (digest, mut copies) in repeated_files(&Vec::from_iter(bundles.into_values()))? {
        for Copy { part, entry, .. } in &copies {
            let holders = twins.iter().filter(|(_, first)| *first == part).map(|(twin, _)| twin).chain([part]);
            let path = String::from_utf8_lossy(&entry.path);
            places.extend(holders.map(|holder| (format!("{holder}/{path}"), part::shared_file(&digest))));
            project.left_out.entry(part.clone()).or_default().insert(entry.path.clone());
        }
        let Copy { entry, content, unpacked, .. } = copies.swap_remove(0);
        project.parts.insert(part::shared_file(&digest), Source::Entry(Entry { path: Vec::new(), ..entry }, content));
        project.generated.extend(unpacked);
    }
    Ok(places)
}

/// The files that two of the bundles have alike in all but their path, by a digest of all that. The largest come first.
fn repeated_files(bundles: &[(String, Bundle)]) -> Result<Vec<(String, Vec<Copy>)>> {
    if bundles.len() < 2 {
        return Ok(Vec::new());
    }
    let sizes = bundles.iter().map(|(_, bundle)| large_files(bundle)).collect::<Result<Vec<_>>>()?;
    let mut holders = BTreeMap::<u64, usize>::new();
    let distinct = sizes.iter().flat_map(|files| BTreeSet::from_iter(files.values()));
    distinct.for_each(|size| *holders.entry(*size).or_default() += 1);

    let mut copies = BTreeMap::<String, Vec<Copy>>::new();
    for ((part, bundle), mut wanted) in bundles.iter().zip(sizes) {
        wanted.retain(|_, size| holders[size] > 1);
        let mut feed = (!wanted.is_empty()).then(|| import::feed(bundle)).transpose()?;
        while let Some(feed) = &mut feed
            && let Some((entry, content)) = feed.next_entry()?
        {
            if wanted.contains_key(&entry.path) {
                let mut copy = Copy { part: part.clone(), entry, content, unpacked: None };
                copies.entry(copy.read(&mut **feed)?).or_default().push(copy);
            }
        }
    }
    let mut repeated =
        Vec::from_iter(copies.into_iter().filter(|(_, all)| all.iter().any(|it| it.part != all[0].part)));
    repeated.sort_by_key(|(_, all)| std::cmp::Reverse(all[0].entry.size()));
    repeated.truncate(MOST_FILES);
    Ok(repeated)
}

/// With their sizes. A hard link needs its file in the same part, and the map has only paths that need no escaping.
fn large_files(bundle: &Bundle) -> Result<BTreeMap<Vec<u8>, u64>> {
    let (mut feed, mut files) = (import::feed(bundle)?, BTreeMap::new());
    while let Some((Entry { path, kind, .. }, _)) = feed.next_entry()? {
        let is_plain = path.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(byte));
        match kind {
            EntryKind::File { size, .. } if size >= LEAST_BYTES && is_plain => files.insert(path, size),
            EntryKind::HardLink(file) => files.remove(&file),
            _ => None,
        };
    }
    Ok(files)
}

impl Copy {
    /// Gives the digest, and makes the content one that can be read again.
    fn read(&mut self, feed: &mut dyn Feed) -> Result<String> {
        let Entry { kind, mode, uid, gid, capability, .. } = &self.entry;
        let (whole, mut hash) = (0..self.entry.size(), blake3::Hasher::new());
        let extents = match kind {
            EntryKind::File { extents: Some(extents), .. } => &extents[..],
            _ => std::slice::from_ref(&whole),
        };
        hash.update(format!("{:?}", (mode, uid, gid, capability, whole.end, extents)).as_bytes());
        let file = match &self.content {
            Content::File(path, _) => fs_err::File::open(path)?,
            Content::Fed => {
                let path = self.unpacked.insert(tempfile::NamedTempFile::new()?.into_temp_path());
                fs_err::File::create(&**path)?
            }
        };
        let mut buffer = vec![0; 1 << 20];
        for run in extents {
            for offset in run.clone().step_by(buffer.len()) {
                let piece = &mut buffer[..(run.end - offset).min(1 << 20) as usize];
                if self.unpacked.is_some() {
                    feed.read_at(piece, offset)?;
                    file.write_all_at(piece, offset)?;
                } else {
                    file.read_exact_at(piece, offset)?;
                }
                hash.update(piece);
            }
        }
        if let Some(path) = &self.unpacked {
            self.content = Content::File(path.to_path_buf(), Stamp::of(&file.metadata()?));
        }
        Ok(hash.finalize().to_string())
    }
}
