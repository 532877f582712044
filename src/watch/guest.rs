//! The watcher inside a virtual machine. It reports on the serial console, which the host keeps even as an undo removes
//! the machine.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::attempt::{Attempt, Kind, Origin};
use super::network::use_as_name_server;
use super::watcher::Watcher;

/// While this variable is set, Knarr has every virtual machine that it boots watched.
pub const WATCH_GUESTS: &str = "KNARR_REHEARSAL";
const MARK: &str = "knarr-attempt ";
const SERIAL_PORTS: [&str; 2] = ["/dev/ttyAMA0", "/dev/ttyS0"];
/// A serial port is slow, so the same attempt is told no more often.
const REPEAT: Duration = Duration::from_secs(2);

/// The watcher lives for as long as this agent does.
pub fn start() -> Result<()> {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    let (watcher, mut told) = (Watcher::new()?, BTreeMap::new());
    let tell_once = move |attempt: Attempt| {
        told.retain(|_, when: &mut Instant| when.elapsed() < REPEAT);
        told.entry(attempt).or_insert_with_key(|attempt| {
            tell(attempt);
            Instant::now()
        });
    };
    // Whatever ends the watcher must fail the rehearsal.
    std::thread::spawn(|| watcher.run(tell_once).inspect_err(|_| tell(&unknown())));
    use_as_name_server()
}

/// The port is opened each time, since a login prompt hangs up on all who have it open.
fn tell(attempt: &Attempt) {
    let open = |port| std::fs::File::options().write(true).custom_flags(libc::O_NOCTTY).open(port).ok();
    let line = format!("\n{MARK}{}\n", serde_json::json!(attempt));
    let _ = SERIAL_PORTS.into_iter().find_map(open).map(|mut port| port.write_all(line.as_bytes()));
}

/// The attempt that a line of the console tells of. One that the kernel has written across still counts.
pub fn attempt_in(line: &str) -> Option<Attempt> {
    Some(serde_json::from_str(line.split_once(MARK)?.1).unwrap_or_else(|_| unknown()))
}

fn unknown() -> Attempt {
    Attempt { host: "?".to_owned(), kind: Kind::Packet, origin: Origin::Unknown, program: None }
}
