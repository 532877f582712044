//! The system calls for new namespaces.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::UnshareFlags;

pub(super) fn unshare(namespaces: UnshareFlags) -> Result<()> {
    // SAFETY: it is unsafe only with the flag for open files, which no caller gives.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }.context("this host does not allow new namespaces")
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
