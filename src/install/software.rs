//! An app's releases: `opt/APP/releases/ID`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::plan::{NO_BUNDLE, RELEASE_DIGITS};
use crate::data::is_used;
use crate::dir::{self, Dir};
use crate::fsx;
use crate::layout::Layout;
use crate::text::Bytes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Staged {
    /// The app's software folder is empty or missing.
    Nothing,
    /// It holds something, but not this release.
    Other,
    /// This file of the release has changed.
    Damaged(String),
    Whole,
}

/// Unfolds a release beside the running one, with a list of its files by which damage is found later.
pub(super) fn stage(layout: &Layout, app: &str, release: &str, unfold: &dyn Fn(&Path) -> Result<()>) -> Result<()> {
    let folder = layout.releases_dir(app).join(release);
    let draft = fsx::draft_of(&folder);
    fsx::make_dir(&layout.releases_dir(app), 0o755)?;
    fsx::remove(&draft)?;
    if release == NO_BUNDLE { fsx::make_dir(&draft, 0o755) } else { unfold(&draft) }?;
    // The bundle's own folder may have been private to whoever built it.
    fs_err::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;

    let mut files = Vec::new();
    dir::walk(&Dir::open(&draft)?, |step| {
        let name = || Bytes::from(step.path.as_os_str().as_encoded_bytes().to_vec());
        files.extend(step.left.is_none().then(|| (name(), mark(&step.parent.proc_path(&step.entry.name)))));
        Ok(true)
    })?;
    fsx::sync_all_of(&draft)?;
    fsx::remove(&list_of(layout, app, release))?;
    fsx::remove(&folder)?;
    fsx::rename(&draft, &folder)?;
    fsx::write(&list_of(layout, app, release), 0o644, serde_json::to_vec(&files)?)
}

/// Files that the app added to its release are no damage.
pub(super) fn examine(layout: &Layout, app: &str, release: &str) -> Result<Staged> {
    let folder = layout.releases_dir(app).join(release);
    let list = std::fs::read(list_of(layout, app, release)).unwrap_or_default();
    let Some(files) = serde_json::from_slice::<Vec<(Bytes, Mark)>>(&list).ok().filter(|_| folder.is_dir()) else {
        return Ok(if is_used(&layout.software_dir(app)) { Staged::Other } else { Staged::Nothing });
    };
    let path = |name: &Bytes| folder.join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name.as_ref()));
    let root = Dir::open(&folder)?;
    // The whole path may be too long for the kernel.
    let mark_of = |path: PathBuf| {
        mark(&path).or_else(|| {
            let parent = root.descend(path.parent()?.strip_prefix(&folder).ok()?).ok()??;
            mark(&parent.proc_path(path.file_name()?))
        })
    };
    let changed = files.iter().find(|(name, was)| was.is_some() && mark_of(path(name)) != *was);
    Ok(changed.map_or(Staged::Whole, |(name, _)| Staged::Damaged(path(name).display().to_string())))
}

/// Removes every release but one; with none, the app's software folder too. An app whose data was kept is pruned
/// long after it left, when the folder may be someone else's. Says which mounts stay.
pub(super) fn prune(layout: &Layout, app: &str, release: Option<&str>) -> Result<Vec<String>> {
    let mut mounts = Vec::new();
    let keep = release.map(|release| [layout.releases_dir(app).join(release), list_of(layout, app, release)]);
    for entry in fsx::entries(&layout.releases_dir(app))? {
        if is_of_a_release(&entry) && !keep.iter().flatten().any(|kept| *kept == entry) {
            mounts.extend(fsx::remove_around_mounts(&entry)?);
        }
    }
    fsx::remove(&fsx::draft_of(&layout.app_dir(app)))?;
    if release.is_none() {
        if std::fs::read_link(layout.app_dir(app)).is_ok_and(|current| is_of_a_release(&current)) {
            fsx::remove(&layout.app_dir(app))?;
        }
        fsx::remove_if_empty(&layout.releases_dir(app));
        fsx::remove_if_empty(&layout.software_dir(app));
    }
    Ok(mounts.iter().map(|mount| format!("the mount {} stays", dir::shown(mount))).collect())
}

/// Whether a path is named as a release is, or its list of files, or a draft of either.
fn is_of_a_release(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let id = name.trim_start_matches('.').split('.').next().unwrap_or_default();
    id == NO_BUNDLE || (id.len() == RELEASE_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

fn list_of(layout: &Layout, app: &str, release: &str) -> PathBuf {
    layout.releases_dir(app).join(format!(".{release}.files"))
}

/// Mode, size and time of the last write; for anything but a file, the mode alone.
type Mark = Option<(u32, u64, i64, i64)>;

fn mark(path: &Path) -> Mark {
    let meta = path.symlink_metadata().ok()?;
    Some(if meta.is_file() {
        (meta.mode(), meta.len(), meta.mtime(), meta.mtime_nsec())
    } else {
        (meta.mode(), 0, 0, 0)
    })
}
