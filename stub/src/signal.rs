//! What Ctrl-C and its kin do.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use knarr::event::STOP_ASKED;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// For a change to a site. A second signal ends the process at once, which the journal makes safe too.
pub(crate) fn stop_at_safe_point() -> Result<()> {
    static CAUGHT: AtomicBool = AtomicBool::new(false);
    if CAUGHT.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    let signalled = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, 1, signalled.clone())?;
        flag::register(signal, signalled.clone())?;
        flag::register(signal, STOP_ASKED.clone())?;
    }
    // The safe point may be a long hook away.
    let notice = || tell("\nStopping at the next safe point. Ctrl-C again exits at once, and the next run clears up.\n");
    // SAFETY: the action makes one system call, which is async-signal-safe.
    unsafe { low_level::register(SIGINT, notice) }?;
    // A dropped connection is no reason to leave a change half made.
    flag::register(SIGHUP, Arc::default())?;
    Ok(())
}

/// For the main process of a machine, which shuts that down first.
pub(crate) fn stop_as_service() -> Result<()> {
    flag::register(SIGTERM, STOP_ASKED.clone())?;
    Ok(())
}

/// For a command whose last work is to write `output`. A signal ends it at once, and leaves no hidden draft behind.
pub fn discard_on_stop(output: &Path) -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        let draft = CString::new(knarr::fsx::draft_of(output).as_os_str().as_bytes())?;
        let discard = move || {
            if rustix::fs::unlink(draft.as_c_str()).is_ok() {
                tell("\nStopped, with nothing written. Run the same command to start again.\n");
            }
            let _ = low_level::emulate_default_handler(signal);
        };
        // SAFETY: the action allocates nothing, takes no lock, and makes only async-signal-safe system calls.
        unsafe { low_level::register(signal, discard) }?;
    }
    Ok(())
}

/// Writes to standard error without its lock, which the interrupted thread may hold.
fn tell(text: &str) {
    let _ = rustix::io::write(rustix::stdio::stderr(), text.as_bytes());
}
