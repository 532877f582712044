//! Looks over a bundle that is a folder.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use knarr::internal::archive::{Entry, EntryKind};
use knarr::internal::process;
use rustix::fs::Access;

use super::file::{Contents, MAX_PROGRAMS, PROGRAM_DEPTH, Probed, head, resolve};
use super::sensitive::{KEY_FILE_BYTES, Sensitive};

pub(super) fn probe(bundle: &Path, wanted: &[&str]) -> Result<Contents> {
    let mut found = Contents::default();
    scan(bundle, Path::new(""), rustix::process::geteuid().is_root(), &mut found.sensitive)?;
    let on_disk = |path: &[u8]| bundle.join(OsStr::from_bytes(path));
    let read_link = |path: &[u8]| Some(on_disk(path).read_link().ok()?.into_os_string().into_vec());
    for name in wanted {
        if let Some(file) = resolve(name, read_link).map(|path| on_disk(&path)).filter(|path| path.is_file()) {
            let mode = fs_err::metadata(&file)?.mode() & 0o7777;
            found.files.insert((*name).to_owned(), Probed { mode, head: head(&file)? });
        }
    }
    if wanted.iter().any(|name| !found.files.contains_key(*name)) {
        found.programs = programs_in(bundle);
    }
    Ok(found)
}

/// Finds what would stop the packer, and what is sensitive. It opens few files: every build pays for this walk.
fn scan(folder: &Path, inside: &Path, reads_all: bool, sensitive: &mut Sensitive) -> Result<()> {
    for item in fs_err::read_dir(folder)? {
        let item = item?;
        let (kind, path) = (item.file_type()?, inside.join(item.file_name()));
        let entry = Entry::new(path.as_os_str().as_bytes(), EntryKind::Folder, 0);
        entry.check().map_err(|fault| anyhow!("{path:?} {fault}"))?;
        if kind.is_dir() {
            sensitive.note_folder(&entry.path);
            scan(&item.path(), &path, reads_all, sensitive)?;
        } else if !kind.is_symlink() {
            ensure!(kind.is_file(), "{path:?} is a device, socket or pipe, which an installer cannot carry; remove it");
            if !reads_all {
                rustix::fs::access(item.path(), Access::READ_OK).with_context(|| format!("cannot read {path:?}"))?;
            }
            if sensitive.note_file(&entry.path) && item.metadata()?.len() <= KEY_FILE_BYTES {
                sensitive.note_content(&entry.path, &fs_err::read(item.path())?);
            }
        }
    }
    Ok(())
}

/// The relative paths of the first few executables near the top of a folder, hidden ones and libraries aside.
pub(crate) fn programs_in(folder: &Path) -> Vec<String> {
    let wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name.contains(".so") || name == "node_modules")
    };
    let walk =
        walkdir::WalkDir::new(folder).max_depth(PROGRAM_DEPTH).sort_by_file_name().into_iter().filter_entry(wanted);
    let mut programs: Vec<_> = walk.flatten().filter(|entry| process::is_executable(entry.path())).collect();
    programs.sort_by_key(walkdir::DirEntry::depth);
    let relative = |entry: &walkdir::DirEntry| Some(entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned());
    programs.iter().filter_map(relative).take(MAX_PROGRAMS).collect()
}
