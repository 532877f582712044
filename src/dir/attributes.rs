//! Giving a copy the owner, mode, times and extended attributes of its original.

use std::ffi::OsStr;
use std::os::fd::AsFd;

use anyhow::Result;
use rustix::fs::{self as sys, AtFlags, FileType, Gid, Uid, XattrFlags};
use rustix::io::Errno;

use super::handle::{Dir, Stat};

/// What Linux allows for one attribute's value, and for the list of their names.
const XATTR_BYTES: usize = 64 << 10;

/// For an open file or folder. `stat` is that of `from`.
pub fn copy_attributes(from: impl AsFd, stat: &Stat, to: impl AsFd) -> Result<()> {
    let (from, to) = (from.as_fd(), to.as_fd());
    let has = sys::fstat(to)?;
    // First, since it clears set-user-id and capabilities.
    if (has.st_uid, has.st_gid) != stat.owner {
        as_owner_may(sys::fchown(to, Some(Uid::from_raw(stat.owner.0)), Some(Gid::from_raw(stat.owner.1))))?;
    }
    // They may be inherited.
    for list in ["system.posix_acl_access", "system.posix_acl_default"] {
        let _ = sys::fremovexattr(to, list);
    }
    copy_xattrs(
        |list| sys::flistxattr(from, list),
        |name, value| sys::fgetxattr(from, name, value),
        |name, value| sys::fsetxattr(to, name, value, XattrFlags::empty()),
    )?;
    sys::fchmod(to, stat.permissions())?;
    Ok(sys::futimens(to, &stat.times())?)
}

/// For a link or a special file, which is never opened. Nobody else can write to `to`.
pub(super) fn copy_attributes_at(from: &Dir, name: &OsStr, stat: &Stat, to: &Dir) -> Result<()> {
    let (user, group) = (Uid::from_raw(stat.owner.0), Gid::from_raw(stat.owner.1));
    as_owner_may(sys::chownat(to, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW))?;
    let (original, copy) = (from.proc_path(name), to.proc_path(name));
    copy_xattrs(
        |list| sys::llistxattr(&original, list),
        |name, value| sys::lgetxattr(&original, name, value),
        |name, value| sys::lsetxattr(&copy, name, value, XattrFlags::empty()),
    )?;
    if stat.kind() != FileType::Symlink {
        sys::chmodat(to, name, stat.permissions(), AtFlags::empty())?;
    }
    Ok(sys::utimensat(to, name, &stat.times(), AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Removes the extended attributes that an earlier copy has given a file.
pub(super) fn clear_xattrs(file: impl AsFd) -> Result<()> {
    let mut names = vec![0; sys::flistxattr(&file, &mut [0; 0]).unwrap_or(0)];
    let length = if names.is_empty() { 0 } else { sys::flistxattr(&file, &mut names)? };
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        // A label cannot be removed, only replaced.
        if name != b"security.selinux" {
            sys::fremovexattr(&file, name)?;
        }
    }
    Ok(())
}

/// Only root can give a file away.
fn as_owner_may(changed: rustix::io::Result<()>) -> rustix::io::Result<()> {
    match changed {
        Err(Errno::PERM) if !rustix::process::geteuid().is_root() => Ok(()),
        changed => changed,
    }
}

fn copy_xattrs(
    list: impl Fn(&mut [u8]) -> rustix::io::Result<usize>,
    get: impl Fn(&[u8], &mut [u8]) -> rustix::io::Result<usize>,
    set: impl Fn(&[u8], &[u8]) -> rustix::io::Result<()>,
) -> Result<()> {
    if !list(&mut []).is_ok_and(|length| length > 0) {
        return Ok(());
    }
    let (mut names, mut value) = (vec![0; XATTR_BYTES], vec![0; XATTR_BYTES]);
    let length = list(&mut names)?;
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        match get(name, &mut value).and_then(|length| set(name, &value[..length])) {
            // The file system, or this user, cannot have that kind.
            Err(Errno::NOTSUP | Errno::PERM | Errno::ACCESS | Errno::NODATA | Errno::INVAL) => {}
            copied => copied?,
        }
    }
    Ok(())
}
