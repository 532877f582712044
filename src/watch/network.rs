//! The route to the watcher: a pair of virtual cards, whose far end has no address.

use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use crate::fsx;
use crate::process::command;

const FAR_END: &str = "knarr-watcher";
/// These ranges are set aside for benchmarks and for documentation.
const ROUTE: &str = "\
link add knarr-out type veth peer name knarr-watcher
link set knarr-out arp off up
link set knarr-watcher arp off up
address add 198.18.0.2/30 dev knarr-out
route replace default via 198.18.0.1 dev knarr-out
";
const ROUTE_V6: &str = "\
address add 2001:db8::2/64 dev knarr-out nodad
route replace ::/0 via 2001:db8::1 dev knarr-out
";
const NAME_SERVER: &str = "nameserver 198.18.0.1\n";

/// Sends all that would leave this network to a socket, which reads and writes one Ethernet frame at a time.
pub(super) fn divert() -> Result<File> {
    let ip = |lines: &str| command("ip").args(["-batch", "-"]).input(lines.as_bytes())?.run();
    if index_of_far_end().is_err() {
        ip(ROUTE).context("cannot make the network, which takes `ip` from iproute2 and the kernel's veth")?;
        // A kernel with no IPv6 sends none.
        let _ = ip(ROUTE_V6);
    }
    let socket = net::socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let (sll_family, sll_protocol) = (libc::AF_PACKET as u16, (libc::ETH_P_ALL as u16).to_be());
    // SAFETY: zeros are a valid `sockaddr_ll`, and the call reads only that.
    let done = unsafe {
        let card =
            libc::sockaddr_ll { sll_family, sll_protocol, sll_ifindex: index_of_far_end()?, ..std::mem::zeroed() };
        libc::bind(socket.as_raw_fd(), (&raw const card).cast(), size_of_val(&card) as libc::socklen_t)
    };
    if done == 0 { Ok(socket.into()) } else { Err(std::io::Error::last_os_error()).context("cannot watch the network") }
}

fn index_of_far_end() -> Result<i32> {
    let socket = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    Ok(net::netdevice::name_to_index(socket, FAR_END)? as i32)
}

/// Has this system ask the watcher for every name.
pub fn use_as_name_server() -> Result<()> {
    fsx::write("/etc/resolv.conf".as_ref(), 0o644, NAME_SERVER)
}
