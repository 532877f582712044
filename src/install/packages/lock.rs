//! Taking turns with other users of the package manager.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::manager::PackageManager;
use crate::poll;

const WAIT_VARIABLE: &str = "KNARR_PACKAGE_WAIT_SECS";
const WAIT_SECS: u64 = 300;

/// How long a busy package manager is waited for.
pub(crate) fn wait_limit() -> Result<Duration> {
    let Ok(text) = std::env::var(WAIT_VARIABLE) else { return Ok(Duration::from_secs(WAIT_SECS)) };
    text.parse()
        .map(Duration::from_secs)
        .with_context(|| format!("{WAIT_VARIABLE} is {text:?}; give a number of seconds"))
}

/// Who holds one of the manager's locks, and which. A user who may not open them sees nobody.
pub(super) fn holder(manager: &dyn PackageManager) -> Result<Option<String>> {
    Ok(manager.lock_files()?.iter().find_map(|path| holder_of(path)))
}

fn holder_of(path: &Path) -> Option<String> {
    let lock = fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::WriteLock)).ok()??;
    let named = lock.pid.map(|pid| pid.as_raw_nonzero()).and_then(|pid| {
        Some(format!("{} (process {pid})", std::fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim_end()))
    });
    Some(format!("{} holds {}", named.as_deref().unwrap_or("another process"), path.display()))
}

/// Waits for the manager to be free. Other front ends stay out for as long as the result is kept.
pub(super) fn acquire(manager: &dyn PackageManager) -> Result<Option<File>> {
    let (limit, mut held, mut busy) = (wait_limit()?, None, None);
    let free = poll::try_until(limit, || {
        busy = holder(manager)?;
        let (None, Some(path)) = (&busy, manager.frontend_lock()) else { return Ok(busy.is_none()) };
        let file: File = fs_err::OpenOptions::new().write(true).create(true).truncate(false).open(path)?.into();
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => return Ok(false),
            locked => locked.with_context(|| format!("cannot lock {}", path.display()))?,
        }
        held = Some(file);
        Ok(true)
    })?;
    let busy = busy.as_deref().unwrap_or("another process holds its lock");
    ensure!(free, "the package manager is still busy after {} s: {busy}; let that end", limit.as_secs());
    Ok(held)
}
