//! What Ctrl-C and its kin do. A change to a site stops at a safe point; all else ends at once, and tidily.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use knarr::internal::event::STOP_ASKED;
use rustix::stdio::{stderr, stdin};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// Whether a change to a site has begun.
static CHANGING: AtomicBool = AtomicBool::new(false);
/// The hidden file that is to become the command's output.
static DRAFT: OnceLock<CString> = OnceLock::new();
/// The terminal's settings, from before its echo was turned off.
static TERMINAL: OnceLock<Termios> = OnceLock::new();

/// For a change to a site. A second signal ends the process at once, which the journal makes safe too.
pub(crate) fn stop_at_safe_point() -> Result<()> {
    if CHANGING.swap(true, SeqCst) {
        return Ok(());
    }
    let signalled = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, crate::exit::FAILED.into(), signalled.clone())?;
        flag::register(signal, signalled.clone())?;
        flag::register(signal, STOP_ASKED.clone())?;
    }
    // The safe point may be a long hook away.
    let notice =
        || tell("\nStopping at the next safe point. Ctrl-C again exits at once, and the next run clears up.\n");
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

/// For a command that writes one file, `output`: a signal leaves no draft of it behind.
pub fn discard_on_stop(output: &Path) -> Result<()> {
    let draft = CString::new(knarr::internal::fsx::draft_of(output).as_os_str().as_bytes())?;
    DRAFT.get_or_init(|| draft);
    end_tidily()
}

/// For a question whose answer is not shown: Ctrl-C leaves the terminal as it is now.
pub(crate) fn restore_terminal_on_stop() -> Result<()> {
    let settings = tcgetattr(stdin())?;
    TERMINAL.get_or_init(|| settings);
    end_tidily()
}

fn end_tidily() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        let end = move || {
            if CHANGING.load(SeqCst) {
                return;
            }
            if let Some(settings) = TERMINAL.get().filter(|_| signal == SIGINT) {
                let _ = tcsetattr(stdin(), OptionalActions::Now, settings);
            }
            if DRAFT.get().is_some_and(|draft| rustix::fs::unlink(draft.as_c_str()).is_ok()) {
                tell("\nStopped, with nothing written. Run the same command to start again.\n");
            }
            let _ = low_level::emulate_default_handler(signal);
        };
        // SAFETY: the action allocates nothing, takes no lock, and makes only async-signal-safe system calls.
        unsafe { low_level::register(signal, end) }?;
    }
    Ok(())
}

/// Writes to standard error without its lock, which the interrupted thread may hold.
fn tell(text: &str) {
    let _ = rustix::io::write(stderr(), text.as_bytes());
}
