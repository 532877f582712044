//! What Ctrl-C and its kin do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use knarr::event::STOP_ASKED;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

/// For a change to a site. A second signal ends the process at once, which the journal makes safe too.
pub fn stop_at_safe_point() -> Result<()> {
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
    // A dropped connection is no reason to leave a change half made.
    flag::register(SIGHUP, Arc::default())?;
    Ok(())
}

/// For the main process of a machine, which shuts that down first.
pub fn stop_as_service() -> Result<()> {
    flag::register(SIGTERM, STOP_ASKED.clone())?;
    Ok(())
}
