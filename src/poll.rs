//! Waiting for something that can only be looked at.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Asks until `done`, ever less often, for at most `limit`. Says whether it came to that.
pub fn until(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    matches!(try_until(limit, || Ok(done())), Ok(true))
}

/// [`until`], where the first error ends the wait.
pub fn try_until(limit: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while !done()? {
        if started.elapsed() > limit {
            return Ok(false);
        }
        std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(200)));
    }
    Ok(true)
}
