//! QEMU's monitor, in its machine protocol.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

pub(super) const SOCKET: &str = "qmp.sock";

/// Connects to a socket in a machine's folder. The way through /proc keeps the socket's path short.
pub(super) fn connect(folder: &Path, socket: &str) -> std::io::Result<UnixStream> {
    let handle = fs_err::File::open(folder)?;
    UnixStream::connect(format!("/proc/self/fd/{}/{socket}", handle.as_raw_fd()))
}

/// Has the QEMU that runs in `folder` execute a command, and gives what that returns.
pub(super) fn execute(folder: &Path, command: &str) -> Result<Value> {
    let mut socket = connect(folder, SOCKET)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    let requests = format!("{}\n{}\n", json!({"execute": "qmp_capabilities"}), json!({"execute": command, "id": 1}));
    socket.write_all(requests.as_bytes())?;
    // QEMU drops the commands of a client that leaves before it has answered.
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    match lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()).find(|reply| reply["id"] == 1) {
        Some(reply) if reply["error"].is_null() => Ok(reply["return"].clone()),
        Some(reply) => bail!("QEMU refuses `{command}`: {}", reply["error"]["desc"]),
        None if command == "quit" => Ok(Value::Null),
        None => bail!("QEMU does not answer `{command}`"),
    }
}

/// Whether QEMU has paused the guest for want of room on the host. It hands every other disk error to the guest.
pub(super) fn is_out_of_space(folder: &Path) -> bool {
    execute(folder, "query-status").is_ok_and(|status| status["status"] == "io-error")
}

/// A system writes to its disk as it boots, however quiet its console is. One that hangs under KVM never gets that far.
pub(super) fn has_written(folder: &Path) -> bool {
    let disks = execute(folder, "query-blockstats").unwrap_or_default();
    disks.as_array().into_iter().flatten().any(|disk| {
        disk["device"].as_str().is_some_and(|it| it.starts_with("knarr-")) && disk["stats"]["wr_operations"] != 0
    })
}
