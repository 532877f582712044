//! Looks over a bundle that is a folder.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use knarr::archive::{Entry, Kind};
use rustix::fs::Access;

use super::Probed;

pub(super) fn probe(bundle: &Path, wanted: &[&str]) -> Result<BTreeMap<String, Probed>> {
    survey(bundle, Path::new(""), rustix::process::geteuid().is_root())?;
    let on_disk = |path: &[u8]| bundle.join(OsStr::from_bytes(path));
    let read_link = |path: &[u8]| Some(on_disk(path).read_link().ok()?.into_os_string().into_vec());
    let mut found = BTreeMap::new();
    for name in wanted {
        if let Some(file) = super::resolve(name, read_link).map(|path| on_disk(&path)).filter(|path| path.is_file()) {
            let mode = fs_err::metadata(&file)?.mode() & 0o7777;
            found.insert((*name).to_owned(), Probed { mode, head: super::head(&file)? });
        }
    }
    Ok(found)
}

/// Finds what would stop the packer, without opening a file: every build pays for this walk.
fn survey(folder: &Path, inside: &Path, reads_all: bool) -> Result<()> {
    for item in fs_err::read_dir(folder)? {
        let item = item?;
        let (kind, path) = (item.file_type()?, inside.join(item.file_name()));
        let entry = Entry::new(path.as_os_str().as_bytes(), Kind::Folder, 0);
        entry.check().map_err(|fault| anyhow!("{path:?} {fault}"))?;
        if kind.is_dir() {
            survey(&item.path(), &path, reads_all)?;
        } else if !kind.is_symlink() {
            ensure!(kind.is_file(), "{path:?} is a device, socket or pipe, which an installer cannot carry; remove it");
            if !reads_all {
                rustix::fs::access(item.path(), Access::READ_OK).with_context(|| format!("cannot read {path:?}"))?;
            }
        }
    }
    Ok(())
}
