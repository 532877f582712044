//! The sandbox's files.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, StatVfsMountFlags};
use rustix::mount::{self as sys, MountFlags, MountPropagationFlags, UnmountFlags};

use super::spec::{FOLDERS, ROOT, Root, SCRATCH, Sandbox};
use super::{cgroup, engine};
use crate::dir::Dir;
use crate::fsx;
use crate::system;

/// The sandbox has its own of these.
const OWN: [&str; 6] = ["/proc", "/sys", "/dev", "/run", "/tmp", "/var/tmp"];
/// To read these kinds of file system is to reach another machine or a live process.
const REMOTE: [&str; 9] = ["nfs", "cifs", "smb", "ceph", "fuse", "9p", "autofs", "afs", "lustre"];
const DEVICES: [&str; 9] = ["null", "zero", "full", "random", "urandom", "tty", "kvm", "fuse", "net/tun"];

/// Keeps this namespace's mounts from the host, and shows it its own processes.
pub(super) fn make_private() -> Result<()> {
    sys::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount("proc", "/proc".as_ref(), MountFlags::empty(), "")
}

/// Call it in a new mount namespace.
pub(super) fn replace_root(sandbox: &Sandbox) -> Result<()> {
    let root = match &sandbox.root {
        Root::CopyOfHost { fresh } => copy_host(&sandbox.scratch, fresh)?,
        Root::Own { shown } => furnish(&sandbox.scratch.join(ROOT), shown)?,
    };
    mount_kernel(&|path| within(&root, path.as_ref()), sandbox.has_containers)?;
    if let Root::CopyOfHost { .. } = sandbox.root {
        bind(&sandbox.scratch, &within(&root, SCRATCH.as_ref()))?;
    }
    std::env::set_current_dir(&root)?;
    rustix::process::pivot_root(".", ".")?;
    sys::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;
    sys::mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)?;

    // Only from here on does no link lead to the host's files.
    let temporary = ["/tmp", "/var/tmp"].map(|path| (Path::new(path), "other", 0o1777));
    let stores = engine::STORES.iter().filter(|_| sandbox.has_containers).map(|path| (Path::new(path), "other", 0o711));
    let Root::CopyOfHost { fresh } = &sandbox.root else {
        return temporary.into_iter().chain(stores).try_for_each(|(path, _, mode)| fsx::make_dir(path, mode));
    };
    let fresh = fresh.iter().map(|path| (path.as_path(), FOLDERS, 0o755));
    for (number, (path, kind, mode)) in temporary.into_iter().chain(stores).chain(fresh).enumerate() {
        let folder = Path::new(SCRATCH).join(kind).join(number.to_string());
        fsx::make_dir(&folder, mode)?;
        path.is_symlink().then(|| fsx::remove(path)).transpose()?;
        bind(&folder, path)?;
    }
    Ok(())
}

fn within(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// Gives the root.
fn copy_host(scratch: &Path, fresh: &[PathBuf]) -> Result<PathBuf> {
    let (host, memory) = (host_mounts()?, scratch.join("memory"));
    mount("tmpfs", &memory, MountFlags::empty(), "mode=700")?;
    let root = memory.join("root");
    let hidden = Vec::from_iter(OWN.iter().chain(&engine::STORES).map(PathBuf::from).chain(fresh.iter().cloned()));
    for (number, path) in host.iter().filter(|path| !hidden.iter().any(|own| path.starts_with(own))).enumerate() {
        let shown = show(path, &within(&root, path), &memory.join(number.to_string()));
        // Some, such as the FAT of /boot/efi, cannot be under an overlay. Their mount points are empty.
        if number == 0 {
            shown?;
        }
    }
    Ok(root)
}

/// Gives the root. No place that is `shown` lies behind a link, or within another.
fn furnish(root: &Path, shown: &[(PathBuf, PathBuf)]) -> Result<PathBuf> {
    bind(root, root)?;
    for (from, at) in shown {
        let at = within(root, at);
        bind(from, &at)?;
        // In a user's namespace, the flags that a mount has must be named again.
        let kept = StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC;
        let kept = MountFlags::from_bits_retain((rustix::fs::statvfs(&at)?.f_flag & kept).bits() as u32);
        sys::mount_remount(&at, MountFlags::BIND | MountFlags::RDONLY | kept, "")?;
    }
    Ok(root.to_owned())
}

/// The mount points of local file systems, each after the one that it lies in.
fn host_mounts() -> Result<Vec<PathBuf>> {
    let table = fs_err::read_to_string("/proc/self/mounts")?;
    let entries = table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((PathBuf::from(fields.next()?.replace("\\040", " ")), fields.next()?))
    });
    let is_local = |kind: &str| !REMOTE.iter().any(|remote| kind.starts_with(remote));
    let mounts = BTreeMap::from_iter([(PathBuf::from("/"), "")].into_iter().chain(entries));
    Ok(mounts.into_iter().filter(|(path, kind)| is_local(kind) || path.parent().is_none()).map(|it| it.0).collect())
}

/// Shows one of the host's mounts at `at`, with its changes in `changes`.
fn show(path: &Path, at: &Path, changes: &Path) -> Result<()> {
    if path.is_file() {
        return fsx::write(at, fs_err::metadata(path)?.mode(), fs_err::read(path)?);
    }
    let (lower, upper) = (Dir::open(path)?, changes.join("upper"));
    fsx::make_dir(&upper, lower.stat.mode & 0o7777)?;
    std::os::unix::fs::chown(&upper, Some(lower.stat.owner.0), Some(lower.stat.owner.1))?;
    fsx::make_dir(&changes.join("work"), 0o700)?;
    // These paths need no quoting.
    let changes = Dir::open(changes)?;
    let [lower, upper, work] =
        [(&lower, "."), (&changes, "upper"), (&changes, "work")].map(|(folder, name)| folder.proc_path(name.as_ref()));
    let options = format!("lowerdir={},upperdir={},workdir={}", lower.display(), upper.display(), work.display());
    mount("overlay", at, MountFlags::empty(), &options)
}

/// What the kernel shows. Nothing there can change a setting of the host.
fn mount_kernel(inside: &dyn Fn(&str) -> PathBuf, has_containers: bool) -> Result<()> {
    mount("proc", &inside("/proc"), MountFlags::empty(), "")?;
    bind(&inside("/proc/sys/net"), &inside("/proc/sys/net"))?;
    sys::mount_bind_recursive(inside("/proc/sys"), inside("/proc/sys"))?;
    sys::mount_remount(inside("/proc/sys"), MountFlags::BIND | MountFlags::RDONLY, "")?;
    mount("sysfs", &inside("/sys"), MountFlags::RDONLY, "")?;
    if has_containers {
        mount("cgroup2", &inside(cgroup::ROOT), MountFlags::empty(), "")?;
    }
    ["/run", "/dev"].iter().try_for_each(|path| mount("tmpfs", &inside(path), MountFlags::empty(), "mode=755"))?;
    fsx::make_dir(&inside("/run/lock"), 0o1777)?;
    mount("tmpfs", &inside("/dev/shm"), MountFlags::empty(), "mode=1777")?;
    mount("devpts", &inside("/dev/pts"), MountFlags::empty(), "newinstance,ptmxmode=666")?;
    fsx::make_dir(&inside("/dev/net"), 0o755)?;
    for path in DEVICES.map(|name| format!("/dev/{name}")) {
        let Ok(device) = std::fs::metadata(&path) else { continue };
        if !system::is_root() {
            // A user can make no device, and cannot change the host's.
            bind(path.as_ref(), &inside(&path))?;
            continue;
        }
        rustix::fs::mknodat(CWD, inside(&path), FileType::CharacterDevice, Mode::empty(), device.rdev())?;
        std::os::unix::fs::chown(inside(&path), Some(device.uid()), Some(device.gid()))?;
        fs_err::set_permissions(inside(&path), PermissionsExt::from_mode(device.mode()))?;
    }
    let links =
        [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")];
    Ok(links.iter().try_for_each(|(name, target)| fs_err::os::unix::fs::symlink(target, inside("/dev").join(name)))?)
}

fn mount(kind: &str, at: &Path, flags: MountFlags, options: &str) -> Result<()> {
    fsx::make_dir(at, 0o755)?;
    let options = CString::new(options)?;
    sys::mount(kind, at, kind, flags, options.as_c_str())
        .with_context(|| format!("cannot mount {kind} at {}", at.display()))
}

fn bind(from: &Path, at: &Path) -> Result<()> {
    fs_err::create_dir_all(if from.is_dir() { at } else { at.parent().unwrap_or(at) })?;
    (!at.exists()).then(|| fs_err::File::create(at)).transpose()?;
    sys::mount_bind(from, at).with_context(|| format!("cannot mount {} at {}", from.display(), at.display()))
}
