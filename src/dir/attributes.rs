//! Giving a copy the owner, mode, times and extended attributes of its original.

use std::ffi::OsStr;
use std::os::fd::AsFd;

use anyhow::Result;
use rustix::fs::{self as sys, AtFlags, FileType, Gid, Uid, XattrFlags};
use rustix::io::Errno;

use super::handle::{Dir, Stat};
use crate::system;

/// What Linux allows for one attribute's value, and for the list of their names.
const XATTR_BYTES: usize = 64 << 10;

/// Extended attributes, each a name and a value.
pub(super) type Xattrs = Vec<(Vec<u8>, Vec<u8>)>;

/// For an open file or folder. `stat` is that of `from`.
pub fn copy_attributes(from: impl AsFd, stat: &Stat, to: impl AsFd) -> Result<()> {
    set_attributes(to, stat, &xattrs(from)?)
}

pub(super) fn xattrs(file: impl AsFd) -> Result<Xattrs> {
    read_xattrs(
        sys::flistxattr_query(&file),
        |list| sys::flistxattr(&file, list),
        |name, value| sys::fgetxattr(&file, name, value),
    )
}

pub(super) fn set_attributes(to: impl AsFd, stat: &Stat, xattrs: &Xattrs) -> Result<()> {
    let to = to.as_fd();
    let has = sys::fstat(to)?;
    // First, since it clears set-user-id and capabilities.
    if (has.st_uid, has.st_gid) != stat.owner {
        as_owner_may(sys::fchown(to, Some(Uid::from_raw(stat.owner.0)), Some(Gid::from_raw(stat.owner.1))))?;
    }
    // They may be inherited.
    for list in ["system.posix_acl_access", "system.posix_acl_default"] {
        let _ = sys::fremovexattr(to, list);
    }
    write_xattrs(xattrs, |name, value| sys::fsetxattr(to, name, value, XattrFlags::empty()))?;
    sys::fchmod(to, stat.permissions())?;
    Ok(sys::futimens(to, &stat.times())?)
}

/// For a link or a special file, which is never opened. Nobody else can write to `to`.
pub(super) fn copy_attributes_at(from: &Dir, name: &OsStr, stat: &Stat, to: &Dir) -> Result<()> {
    set_attributes_at(to, name, stat)?;
    let (original, copy) = (from.proc_path(name), to.proc_path(name));
    let xattrs = read_xattrs(
        sys::llistxattr_query(&original),
        |list| sys::llistxattr(&original, list),
        |name, value| sys::lgetxattr(&original, name, value),
    )?;
    write_xattrs(&xattrs, |name, value| sys::lsetxattr(&copy, name, value, XattrFlags::empty()))
}

/// The same without extended attributes.
pub(super) fn set_attributes_at(to: &Dir, name: &OsStr, stat: &Stat) -> Result<()> {
    let (user, group) = (Uid::from_raw(stat.owner.0), Gid::from_raw(stat.owner.1));
    as_owner_may(sys::chownat(to, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW))?;
    if stat.kind() != FileType::Symlink {
        sys::chmodat(to, name, stat.permissions(), AtFlags::empty())?;
    }
    Ok(sys::utimensat(to, name, &stat.times(), AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Removes the extended attributes that an earlier copy has given a file.
pub(super) fn clear_xattrs(file: impl AsFd) -> Result<()> {
    let mut names = vec![0; sys::flistxattr_query(&file).unwrap_or(0)];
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
        Err(Errno::PERM) if !system::is_root() => Ok(()),
        changed => changed,
    }
}

/// Whether the file system, or this user, cannot have that kind of attribute.
fn is_unsupported(error: Errno) -> bool {
    matches!(error, Errno::NOTSUP | Errno::PERM | Errno::ACCESS | Errno::NODATA | Errno::INVAL)
}

fn read_xattrs(
    list_bytes: rustix::io::Result<usize>,
    list: impl Fn(&mut [u8]) -> rustix::io::Result<usize>,
    get: impl Fn(&[u8], &mut [u8]) -> rustix::io::Result<usize>,
) -> Result<Xattrs> {
    let mut xattrs = Xattrs::new();
    if !list_bytes.is_ok_and(|length| length > 0) {
        return Ok(xattrs);
    }
    let (mut names, mut value) = (vec![0; XATTR_BYTES], vec![0; XATTR_BYTES]);
    let length = list(&mut names)?;
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        match get(name, &mut value) {
            Err(error) if is_unsupported(error) => {}
            length => xattrs.push((name.to_vec(), value[..length?].to_vec())),
        }
    }
    Ok(xattrs)
}

fn write_xattrs(xattrs: &Xattrs, set: impl Fn(&[u8], &[u8]) -> rustix::io::Result<()>) -> Result<()> {
    let mut failures = xattrs.iter().filter_map(|(name, value)| set(name, value).err());
    failures.find(|error| !is_unsupported(*error)).map_or(Ok(()), |error| Err(error.into()))
}
