//! Looks over a bundle that is a folder.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use knarr::internal::archive::{Entry, EntryKind};
use knarr::internal::process;
use knarr::internal::system;
use rustix::fs::Access;

use super::file::{Contents, Destination, MAX_PROGRAMS, PROGRAM_DEPTH, Probed, head};
use super::program::{Program, is_command, is_library};
use super::sensitive::KEY_FILE_BYTES;

pub(super) fn probe(bundle: &Path, wanted: &[&str]) -> Result<Contents> {
    let mut found = Contents::default();
    scan(bundle, Path::new(""), system::is_root(), &mut found)?;
    let on_disk = |path: &[u8]| bundle.join(OsStr::from_bytes(path));
    for name in wanted {
        let Destination::Inside(path) = found.follow(name.as_bytes()) else { continue };
        let file = on_disk(&path);
        if file.is_file() {
            let mode = fs_err::metadata(&file)?.mode() & 0o7777;
            found.files.insert((*name).to_owned(), Probed { mode, head: head(&file)? });
            note_code(&file, path, &mut found)?;
        }
    }
    if wanted.iter().any(|name| !found.files.contains_key(*name)) {
        found.programs = programs_in(bundle);
    }
    Ok(found)
}

/// Finds what would stop the packer, what is sensitive, and the links and the code. It opens few files: every build pays for this walk.
fn scan(folder: &Path, inside: &Path, reads_all: bool, found: &mut Contents) -> Result<()> {
    for item in fs_err::read_dir(folder)? {
        let item = item?;
        let (kind, path) = (item.file_type()?, inside.join(item.file_name()));
        let entry = Entry::new(path.as_os_str().as_bytes(), EntryKind::Folder, 0);
        entry.check().map_err(|fault| anyhow!("{path:?} {fault}"))?;
        if kind.is_dir() {
            found.sensitive.note_folder(&entry.path);
            scan(&item.path(), &path, reads_all, found)?;
        } else if kind.is_symlink() {
            found.links.insert(entry.path, fs_err::read_link(item.path())?.into_os_string().into_vec());
        } else {
            ensure!(kind.is_file(), "{path:?} is a device, socket or pipe, which an installer cannot carry; remove it");
            if !reads_all {
                rustix::fs::access(item.path(), Access::READ_OK).with_context(|| format!("cannot read {path:?}"))?;
            }
            if found.sensitive.note_file(&entry.path) && item.metadata()?.len() <= KEY_FILE_BYTES {
                found.sensitive.note_content(&entry.path, &fs_err::read(item.path())?);
            }
            if is_library(&entry.path) || is_command(&entry.path) && item.metadata()?.mode() & 0o111 != 0 {
                note_code(&item.path(), entry.path, found)?;
            }
        }
    }
    Ok(())
}

fn note_code(file: &Path, path: Vec<u8>, found: &mut Contents) -> Result<()> {
    let program = Program::read(&head(file)?, || Ok(fs_err::File::open(file)?.into()))?;
    found.code.extend(program.map(|program| (path, program)));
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
