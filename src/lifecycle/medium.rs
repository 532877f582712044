//! Reading an installer's medium once.

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use rustix::fs::{Mode, OFlags};

use super::admission::Installer;
use super::frontend::Frontend;
use crate::archive::{self, Archive};
use crate::fsx;

/// Unlike a file that has lost its name, one that is made so can be given one.
const NAMELESS: OFlags = OFlags::TMPFILE.union(OFlags::RDWR).union(OFlags::CLOEXEC);

/// What an installer is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A plan or a trial.
    Read,
    /// An install, after which the site keeps it.
    Keep,
}

/// Checks every byte. An installer that is to be kept is written to the site's disk in the same pass, and is read from there
/// from then on. That copy, which this gives, has no name until a transaction begins, so a refusal leaves nothing.
pub fn read_medium(frontend: &dyn Frontend, installer: &mut Installer, purpose: Purpose) -> Result<Option<Arc<File>>> {
    let events = frontend.events();
    let progress = |bytes| events.progress(bytes);
    if let Some(copy) = (purpose == Purpose::Keep).then(|| room_for_copy(frontend, installer)).flatten().map(Arc::new) {
        match installer.archive.verify_into(&copy, &progress) {
            Ok(()) => {
                installer.archive = Arc::new(Archive::from_source(copy.clone())?);
                return Ok(Some(copy));
            }
            // Preflight explains what is wrong with the disk.
            Err(archive::Error::Copy(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(installer.archive.verify_digests(&progress).map(|()| None)?)
}

/// `None` if no copy is needed, or if it would crowd the disk of the running apps before any plan has been approved.
fn room_for_copy(frontend: &dyn Frontend, installer: &Installer) -> Option<File> {
    let (archive, folder) = (&installer.archive, frontend.layout().ok()?.installers_dir(installer.product()));
    if archive.working_copy().is_some() || folder.join(archive.digest()).exists() {
        return None;
    }
    let folder = fsx::nearest(&folder);
    let disk = rustix::fs::statvfs(folder).ok()?;
    (fsx::free_bytes(&disk) / 2 > archive.source().size())
        .then(|| rustix::fs::open(folder, NAMELESS, Mode::RUSR | Mode::WUSR).ok())?
        .map(File::from)
}

/// A file with no name on the site's own disk, since the temporary folder is often tiny.
pub fn scratch_file(frontend: &dyn Frontend) -> Result<File> {
    Ok(tempfile::tempfile_in(fsx::nearest(&frontend.layout()?.state_dir()))?)
}
