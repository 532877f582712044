//! A physical server, installed from an ISO image through its BMC and then reached over SSH.

mod client;
mod definition;
mod drive;
mod install;
mod installation;
mod iso9660;
mod media;
mod preflight;
mod provider;
mod server;
#[cfg(test)]
mod tests;

pub(crate) use definition::Redfish;
