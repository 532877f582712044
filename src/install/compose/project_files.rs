//! The carried files in a project's folder.
//!
//! That folder lies in the app's data, since containers write into it and keep it mounted from one release to the next.
//! Only a file that holds just what Knarr wrote is replaced or deleted, and no link in the folder is followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::home::Home;
use super::plan::ComposePlan;
use crate::dir::{Dir, shown};
use crate::fsx;
use crate::install::config::{Edit, saved_names};
use crate::nofollow::{self, Found};
use crate::product::compose::OWN_FOLDER;
use crate::state::document;
use crate::state::schema::v2::ProjectFiles;

/// In the app's data, so that a snapshot has it with the files.
const RECORD: &str = "project-files.json";

/// Where a file's content comes from.
enum Source<'a> {
    Release(PathBuf),
    Template(&'a [u8]),
}

impl Source<'_> {
    fn digest(&self) -> Result<String> {
        match self {
            Self::Release(path) => digest_at(path)?.with_context(|| format!("{} is gone", path.display())),
            Self::Template(content) => digest_of(*content),
        }
    }

    /// The mode lets a container's user read it. Other users of the node cannot enter the app's data.
    fn write(&self, to: &Path) -> Result<()> {
        match self {
            Self::Release(path) if path.is_symlink() => fsx::link(to, &fs_err::read_link(path)?),
            Self::Release(path) => fsx::replace_with(to, fs_err::metadata(path)?.mode() & 0o777, |file| {
                Ok(io::copy(&mut File::open(path)?, file).map(drop)?)
            }),
            Self::Template(content) => fsx::write(to, 0o644, content),
        }
    }
}

fn digest_of(content: impl Read) -> Result<String> {
    Ok(blake3::Hasher::new().update_reader(content)?.finalize().to_hex().to_string())
}

/// An empty file only makes a place for the site's data.
fn is_blank(digest: &str) -> bool {
    *digest == *blake3::hash(&[]).to_hex()
}

/// Of a file's content or a link's target. `None` if nothing is there.
fn digest_at(path: &Path) -> Result<Option<String>> {
    Ok(match nofollow::open(path)? {
        Found::Nothing => None,
        Found::File(file) => Some(digest_of(file)?),
        Found::Other => Some(format!("link {}", path.read_link().unwrap_or_default().display())),
    })
}

/// A path to an entry of the project's folder that leads through no link. It lasts as long as the handle beside it.
fn reach(top: &Dir, path: &Path) -> Result<Option<(Dir, PathBuf)>> {
    let folder = top.descend(path.parent().unwrap_or(path))?;
    Ok(folder.zip(path.file_name()).map(|(folder, name)| {
        let path = folder.proc_path(name);
        (folder, path)
    }))
}

/// Brings the folder to the files of the release in `release`. Says which edits it has put aside.
pub(super) fn update(home: Home, plan: &ComposePlan, release: &Path) -> Result<Vec<String>> {
    fsx::make_dir(&home.project_folder(), 0o755)?;
    let mut folder = Folder { top: Dir::open(&home.project_folder())?, saved: Vec::new() };
    let mut wanted = BTreeMap::new();
    let carried = walkdir::WalkDir::new(release).min_depth(1).into_iter();
    for entry in carried.filter_entry(|entry| entry.file_name() != OWN_FOLDER) {
        let entry = entry?;
        let path = entry.path().strip_prefix(release)?.to_owned();
        if entry.file_type().is_dir() {
            folder.make(&path, fs_err::metadata(entry.path())?.mode())?;
        } else {
            wanted.insert(path, Source::Release(entry.into_path()));
        }
    }
    wanted.extend(plan.templates.iter().map(|(path, content)| (path.into(), Source::Template(content.as_ref()))));

    let record = home.data().join(RECORD);
    let (before, mut after): (ProjectFiles, _) = (document::load(&record)?, ProjectFiles::default());
    for (path, written) in before.digests.iter().filter(|(path, _)| !wanted.contains_key(*path)) {
        if let Some((_held, file)) = reach(&folder.top, path)? {
            (digest_at(&file)?.as_ref() == Some(written)).then(|| fsx::remove(&file)).transpose()?;
        }
    }
    for (path, source) in wanted {
        let digest = source.digest()?;
        folder.put(&path, &source, &digest, before.digests.get(&path))?;
        after.digests.insert(path, digest);
    }
    document::save(&record, 0o600, &after).map(|()| folder.saved)
}

struct Folder {
    top: Dir,
    /// A sentence for each edit that has got another name.
    saved: Vec<String>,
}

impl Folder {
    /// Makes a folder and those that lead to it, unless they exist.
    fn make(&mut self, path: &Path, mode: u32) -> Result<Dir> {
        let mut folder = self.top.try_clone()?;
        for name in path {
            if let Some(entry) = folder.entry(name)?.filter(|entry| entry.stat.is_dir()) {
                folder = folder.enter(&entry)?;
                continue;
            }
            self.put_aside(&folder, &folder.proc_path(name))?;
            folder = folder.make(name)?;
            fs_err::set_permissions(folder.proc_path(".".as_ref()), PermissionsExt::from_mode(mode & 0o1777))?;
        }
        Ok(folder)
    }

    /// `written` is the digest of what Knarr last wrote there.
    fn put(&mut self, path: &Path, source: &Source, digest: &String, written: Option<&String>) -> Result<()> {
        let folder = self.make(path.parent().unwrap_or(path), 0o755)?;
        let file = folder.proc_path(path.file_name().unwrap_or_default());
        match digest_at(&file)? {
            // An edit stays for as long as the release's own file is the same.
            Some(found) if found == *digest || written == Some(digest) || is_blank(digest) => return Ok(()),
            Some(found) if Some(&found) != written => self.put_aside(&folder, &file)?,
            _ => {}
        }
        source.write(&file).with_context(|| folder.failed("write", path.file_name().unwrap_or_default()))
    }

    fn put_aside(&mut self, folder: &Dir, file: &Path) -> Result<()> {
        let Some(free) = saved_names(file).find(|name| !fsx::exists(name)).filter(|_| fsx::exists(file)) else {
            return Ok(());
        };
        let [old, new] = [file, &free].map(|path| shown(&folder.path().join(path.file_name().unwrap_or_default())));
        self.saved.push(format!("the edited {old} is saved as {new}"));
        fsx::rename(file, &free)
    }
}

/// The carried files that are edited or deleted.
pub(super) fn edits(home: Home) -> Result<Vec<Edit>> {
    let record: ProjectFiles = document::load(&home.data().join(RECORD))?;
    let (top, mut edits) = (Dir::find(&home.project_folder())?, Vec::new());
    for (path, written) in record.digests {
        let file = top.as_ref().map(|top| reach(top, &path)).transpose()?.flatten();
        let found = file.map(|(_held, file)| digest_at(&file)).transpose()?.flatten();
        if found.as_ref().is_none_or(|found| *found != written && !is_blank(&written)) {
            let name = path.to_string_lossy().into_owned();
            edits.push(Edit { name, path: home.project_folder().join(path), deleted: found.is_none() });
        }
    }
    Ok(edits)
}
