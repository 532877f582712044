//! The system calls for new namespaces.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

pub(super) fn unshare(namespaces: UnshareFlags) -> Result<()> {
    // SAFETY: it is unsafe only with the flag for open files, which no caller gives.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }.context("this host does not allow new namespaces")
}

/// Lets an ordinary user make sandboxes, and stay that user. The programs that this process starts inherit the right.
/// It must have one thread.
pub fn gain_privileges() -> Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(UnshareFlags::NEWUSER)?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    let all = thread::capabilities(None)?;
    thread::set_capabilities(None, CapabilitySets { inheritable: all.permitted, ..all })?;
    let known = (CapabilitySet::all() & all.permitted).iter();
    Ok(known.into_iter().try_for_each(|it| thread::configure_capability_in_ambient_set(it, true))?)
}

/// The programs that this thread starts from now on inherit none of that.
pub fn drop_privileges() -> Result<()> {
    Ok(thread::clear_ambient_capability_set()?)
}

pub(super) fn bring_up_loopback() -> Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeros are a valid `ifreq`, and the call reads only that.
    let done = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &request)
    };
    if done == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()).context("cannot bring up the loopback") }
}
