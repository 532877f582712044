//! File operations that survive a crash, can be repeated, and ignore the umask.

use std::fs::Permissions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;

use crate::dir::{self, Dir};

/// What a file system allows for one name.
const NAME_BYTES: usize = 255;

/// Creates a folder with `mode`, and its missing parents with 0755. One that exists is left as it is.
pub fn make_dir(path: &Path, mode: u32) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
        make_dir(parent, 0o755)?;
    }
    match fs::create_dir(path) {
        Err(_) if path.is_dir() => Ok(()),
        made => Ok(made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))?),
    }
}

/// The name under which `path` is prepared. It is always the same, so interrupted runs leave no pile.
pub fn draft_of(path: &Path) -> PathBuf {
    let mut name = std::ffi::OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(".new");
    if name.len() > NAME_BYTES {
        name = format!(".{}.new", blake3::hash(name.as_encoded_bytes()).to_hex()).into();
    }
    path.with_file_name(name)
}

/// For what is named by an id: the whole name, or `ID` in a hidden name such as `.ID.new`. An operator's `ID.bak` is no id.
pub(crate) fn id_of(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    if name.starts_with('.') { name.split('.').find(|word| !word.is_empty()).unwrap_or_default() } else { name }
}

/// Replaces a file atomically and durably with what `fill` writes.
pub fn replace_with(path: &Path, mode: u32, fill: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    let draft = draft_of(path);
    make_dir(parent(path)?, 0o755)?;
    remove(&draft)?;
    let mut file = fs::OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = fill(&mut file).and_then(|()| {
        file.set_permissions(Permissions::from_mode(mode))?;
        Ok(file.sync_all()?)
    });
    drop(file);
    if written.is_err() {
        remove(&draft)?;
    }
    written?;
    rename(&draft, path)
}

/// Makes a file that has no name yet the one at `path`, atomically and durably. It must be on the same mount.
pub(crate) fn give_name(file: &std::fs::File, mode: u32, path: &Path) -> Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let (handle, draft) = (format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)), draft_of(path));
    make_dir(parent(path)?, 0o755)?;
    remove(&draft)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    linkat(CWD, handle, CWD, &draft, AtFlags::SYMLINK_FOLLOW)?;
    file.sync_all()?;
    rename(&draft, path)
}

/// What a user other than root can still write to a file system.
pub(crate) fn free_bytes(disk: &rustix::fs::StatVfs) -> u64 {
    disk.f_bavail * disk.f_frsize
}

/// Replaces a file atomically and durably.
pub fn write(path: &Path, mode: u32, content: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, mode, |file| Ok(file.write_all(content.as_ref())?))
}

/// Points a symbolic link at `target` with one rename.
pub fn link(path: &Path, target: &Path) -> Result<()> {
    let draft = draft_of(path);
    remove(&draft)?;
    fs::os::unix::fs::symlink(target, &draft)?;
    rename(&draft, path)
}

/// Renames, and waits until the new name is on the disk.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to)?;
    Ok(fs::File::open(parent(to)?)?.sync_all()?)
}

/// Flushes the whole file system that holds `path`.
pub(crate) fn sync_all_of(path: &Path) -> Result<()> {
    rustix::fs::syncfs(fs::File::open(path)?).with_context(|| format!("cannot flush {} to disk", path.display()))
}

/// Has the disk take what `work` writes near `folder` while that goes on, so that the flush after it has little left to do.
pub(crate) fn flushing(folder: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
    repeating(Duration::from_millis(100), || sync_all_of(folder), work)
}

/// [`replace_with`] for a large file, which the disk takes while it is being filled. It does not crowd the page cache.
pub(crate) fn replace_large(path: &Path, mode: u32, fill: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    replace_with(path, mode, |file| {
        let same = file.try_clone()?;
        let flush = || {
            same.sync_data()?;
            // It is only advice.
            let _ = rustix::fs::fadvise(same.file(), 0, None, rustix::fs::Advice::DontNeed);
            Ok(())
        };
        repeating(Duration::from_millis(10), flush, || fill(file))
    })
}

fn repeating(pause: Duration, flush: impl Fn() -> Result<()> + Send, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let (running, ended) = mpsc::channel::<()>();
    let flush = move || {
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            flush()?;
        }
        anyhow::Ok(())
    };
    std::thread::scope(|scope| {
        let flusher = std::thread::Builder::new().spawn_scoped(scope, flush);
        let outcome = work();
        drop(running);
        outcome.and(flusher.map_or(Ok(()), |flusher| flusher.join().expect("it does not panic")))
    })
}

/// [`sync_all_of`], for a folder that need not exist.
pub(crate) fn sync_all_if_exists(path: &Path) -> Result<()> {
    if path.exists() { sync_all_of(path) } else { Ok(()) }
}

/// Removes a file, link or tree, if it is there. It fails at a mount in the tree, and leaves that as it is.
pub fn remove(path: &Path) -> Result<()> {
    match remove_around_mounts(path)?.first() {
        Some(mount) => bail!("cannot remove {}: {} is a mount; unmount it", path.display(), dir::shown(mount)),
        None => Ok(()),
    }
}

/// Removes all of a tree but its mounts and the folders that lead to them. Gives those mounts.
pub(crate) fn remove_around_mounts(path: &Path) -> Result<Vec<PathBuf>> {
    match fs::symlink_metadata(path) {
        // Nothing was ever made by a name that is too long.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => Ok(Vec::new()),
        Ok(meta) if !meta.is_dir() => match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(vec![path.to_owned()]),
            removed => Ok(removed.map(|()| Vec::new())?),
        },
        _ => dir::remove(&Dir::open(parent(path)?)?, path.file_name().unwrap_or_default()),
    }
}

/// Removes a folder unless something is left in it, or it is a link or a mount point.
pub(crate) fn remove_if_empty(folder: &Path) {
    // Every reason for which this can fail is a reason to keep the folder.
    let _ = std::fs::remove_dir(folder);
}

/// The room that a folder takes now. What vanishes while it is looked at counts for nothing.
pub fn disk_bytes(folder: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(|it| it.path().symlink_metadata().ok());
    files.map(|file| file.blocks() * 512 / if file.is_dir() { 1 } else { file.nlink().max(1) }).sum()
}

/// What a folder holds, sorted; nothing if it does not exist.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listing => listing?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?,
    };
    paths.sort();
    Ok(paths)
}

/// Whether anything has this name, a dangling link included.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The first folder on the way up that exists.
pub(crate) fn nearest(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"))
}

fn parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().with_context(|| format!("{} is not a file name", path.display()))?;
    Ok(if parent.as_os_str().is_empty() { Path::new(".") } else { parent })
}
