//! A host and a media server for the tests.

use std::net::TcpListener;
use std::os::unix::fs::FileExt;

use crate::layout::Layout;
use crate::machine::host::Host;
use crate::machine::redfish::media::MediaServer;

pub fn host(root: &std::path::Path) -> Host {
    Host::new(Layout::new(root), "site", None, Default::default())
}

/// Serves two images that each have `bytes` at `offset`, and end there.
pub fn media(offset: u64, bytes: &[u8]) -> MediaServer {
    let image = |extension| {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(bytes, offset).unwrap();
        (file, extension)
    };
    MediaServer::start(TcpListener::bind("127.0.0.1:0").unwrap(), vec![image("iso"), image("img")]).unwrap()
}
