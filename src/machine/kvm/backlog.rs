//! QEMU lets one client at a time wait at a forwarded port. Any other that comes just then is put off for a second.

use std::os::fd::OwnedFd;

use rustix::net::{SocketType, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

use crate::fsx;

/// Lengthens the queue of each TCP port that QEMU listens on. A kernel before 5.6 cannot, and leaves them as they are.
pub(super) fn lengthen(qemu: Pid) -> Option<()> {
    let process = rustix::process::pidfd_open(qemu, PidfdFlags::empty()).ok()?;
    let is_tcp_listener = |socket: &OwnedFd| {
        sockopt::socket_type(socket) == Ok(SocketType::STREAM)
            && sockopt::socket_domain(socket) == Ok(rustix::net::AddressFamily::INET)
            && sockopt::socket_acceptconn(socket) == Ok(true)
    };
    let open = fsx::entries(format!("/proc/{}/fd", qemu.as_raw_pid()).as_ref()).ok()?;
    let numbers = open.iter().filter_map(|file| file.file_name()?.to_str()?.parse().ok());
    let copies = numbers.flat_map(|number| rustix::process::pidfd_getfd(&process, number, PidfdGetfdFlags::empty()));
    copies.filter(is_tcp_listener).try_for_each(|socket| rustix::net::listen(socket, libc::SOMAXCONN)).ok()
}
