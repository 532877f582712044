//! The marker of an app's folder. It is an extended attribute, since `initdb` and its like want an empty folder.

use rustix::fs::{self as sys, XattrFlags};

use crate::dir::Dir;

/// Before Linux 6.6, tmpfs has only the second kind.
const NAMES: [&str; 2] = ["user.knarr.app", "trusted.knarr.app"];

/// The app that a folder is marked for.
pub(super) fn read(folder: &Dir) -> Option<String> {
    let mut value = [0; 256];
    let length = NAMES.iter().find_map(|name| sys::fgetxattr(folder, *name, &mut value).ok())?;
    Some(String::from_utf8_lossy(&value[..length]).into_owned())
}

/// On a file system that has no such attributes the folder stays unmarked, and its record says so.
pub(super) fn write(folder: &Dir, app: &str) {
    if read(folder).as_deref() != Some(app) {
        NAMES.iter().any(|name| sys::fsetxattr(folder, *name, app.as_bytes(), XattrFlags::empty()).is_ok());
    }
}

pub(super) fn remove(folder: &Dir) {
    for name in NAMES {
        let _ = sys::fremovexattr(folder, name);
    }
}
