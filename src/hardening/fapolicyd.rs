//! fapolicyd: having programs trusted by their digests, for as long as they are installed.
//!
//! Each release and each of Knarr's own programs has a trust file, in which fapolicyd's own tool lists it. Knarr could
//! not do that itself, since it may not read a library that is not trusted yet.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::process::{self, command};
use crate::system;
use crate::{fsx, poll};

const TRUST_FILES: &str = "/etc/fapolicyd/trust.d";
const PREFIX: &str = "knarr-";
const TOOL: &str = "fapolicyd-cli";
/// The daemon reads every package's list of files again.
const UPDATE: Duration = Duration::from_secs(300);
/// The tool can loop for ever in a database that the daemon is rewriting. On a slow host, later tries get longer.
const FIRST_DUMP: Duration = Duration::from_secs(10);

/// It counts while it is stopped too, since it may be started at any time.
pub fn is_installed() -> bool {
    Path::new(TRUST_FILES).is_dir() && process::find(TOOL).is_some()
}

pub fn is_running() -> bool {
    let process = std::fs::read_to_string("/run/fapolicyd.pid").unwrap_or_default();
    std::fs::read_to_string(format!("/proc/{}/comm", process.trim())).is_ok_and(|name| name.trim() == "fapolicyd")
}

fn applies() -> bool {
    system::is_root() && is_installed()
}

fn trust_file(programs: &Path) -> PathBuf {
    Path::new(TRUST_FILES)
        .join(format!("{PREFIX}{:.16}", blake3::hash(programs.as_os_str().as_encoded_bytes()).to_hex()))
}

/// Whether fapolicyd has come since these programs did.
pub fn lacks(programs: &Path) -> bool {
    applies() && fs_err::canonicalize(programs).is_ok_and(|real| !trust_file(&real).exists() && has_files(&real))
}

fn has_files(programs: &Path) -> bool {
    walkdir::WalkDir::new(programs).into_iter().flatten().any(|entry| entry.file_type().is_file())
}

/// Trusts a file, or all in a folder, as it is now.
pub fn trust(programs: &Path) -> Result<()> {
    if !applies() || !has_files(programs) {
        return Ok(());
    }
    let (programs, list) = fs_err::canonicalize(programs).map(|real| (real.clone(), trust_file(&real)))?;
    let add = || {
        fsx::remove(&list)?;
        command(TOOL).args(["--file", "add"]).arg(&programs).arg("--trust-file").args(list.file_name()).run()?;
        fsx::sync_all_of(&list)?;
        entries(&list).last().map_or(Ok(()), |last| update(last, true))
    };
    add().with_context(|| format!("cannot have fapolicyd trust {}", programs.display()))
}

/// Ends the trust in all that is no longer installed.
pub fn forget_removed() -> Result<()> {
    if !applies() {
        return Ok(());
    }
    let mut forgotten = None;
    for list in fsx::entries(TRUST_FILES.as_ref())? {
        let is_ours = list.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        let Some(entry) = is_ours.then(|| entries(&list).pop()).flatten() else { continue };
        // Knarr has made the list only if its name follows from what is in it.
        let programs = Path::new(entry.rsplitn(3, ' ').last().unwrap_or_default());
        if programs.ancestors().find(|it| trust_file(it) == list).is_some_and(|it| !it.exists()) {
            fsx::remove(&list)?;
            forgotten = Some(entry);
        }
    }
    forgotten.map_or(Ok(()), |entry| update(&entry, false)).context("cannot end fapolicyd's trust in removed programs")
}

/// Each is a path, a size and a digest.
fn entries(list: &Path) -> Vec<String> {
    let text = String::from_utf8_lossy(&std::fs::read(list).unwrap_or_default()).into_owned();
    text.lines().filter(|line| line.starts_with('/')).map(str::to_owned).collect()
}

/// The tool does not wait for the daemon. So this waits until its database has an entry, or no longer has it.
fn update(entry: &str, is_trusted: bool) -> Result<()> {
    if !is_running() {
        return Ok(());
    }
    command(TOOL).arg("--update").run()?;
    let started = Instant::now();
    let is_done = || {
        ensure!(!process::is_abandoned(), "the run that asked for it is gone");
        let limit = started.elapsed().max(FIRST_DUMP);
        let database = command(TOOL).arg("--dump-db").timeout(limit).run().unwrap_or_default();
        Ok(!is_running() || (!database.is_empty() && database.contains(entry) == is_trusted))
    };
    let hint = "see that `trust` in /etc/fapolicyd/fapolicyd.conf has `file`, and that `db_max_size` is large enough";
    ensure!(poll::try_until(UPDATE, is_done)? && is_running(), "its daemon has not taken up the change: {hint}");
    Ok(())
}
