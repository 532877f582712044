//! Watching what a throwaway site tries to reach.
//!
//! The site's only route leads to the watcher. It gives each name an address of its own and refuses each connection, so
//! it sees names and ports, and nothing gets out. Until it answers, the socket is open and tells who has sent a packet.

mod attempt;
pub(crate) mod guest;
mod names;
mod network;
mod packet;
mod sender;
mod watcher;

pub use attempt::{Attempt, Kind, Origin};
pub use network::use_as_name_server;
pub use sender::VENDOR_MARK;
pub use watcher::Watcher;
