//! Ports and addresses, over TCP and UDP, in IPv4 and IPv6.

mod endpoint;
mod port;
mod sockets;

pub use endpoint::{Endpoint, loopback_for};
pub use port::{Port, Protocol};
pub use sockets::{Listener, Socket, listeners, local_address, sockets};
