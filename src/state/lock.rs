//! One lock a root keeps runs apart.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::{Flock, FlockType};

use crate::error::Refused;
use crate::layout::Layout;

/// A POSIX record lock: the kernel knows its holder, no child inherits it, and it ends with the process. The locks
/// of `std` are of another kind, which would not keep release 1's programs out.
pub struct Lock {
    _file: fs_err::File,
}

impl Lock {
    /// Takes the lock, creating the state folder if need be.
    pub fn take(layout: &Layout) -> Result<Self> {
        crate::fsx::make_dir(&layout.state_dir(), 0o755)?;
        let file = fs_err::OpenOptions::new().create(true).append(true).mode(0o600).open(path(layout))?;
        match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => {
                let holder = Self::holder(layout).unwrap_or_else(|| "another run".to_owned());
                let problem = format!("{holder} holds the lock {}; wait until it ends", path(layout).display());
                Err(Refused::because(problem).into())
            }
            locked => Ok(locked.map(|()| Self { _file: file })?),
        }
    }

    /// Takes the lock unless that would mean creating it.
    pub fn take_existing(layout: &Layout) -> Result<Option<Self>> {
        path(layout).exists().then(|| Self::take(layout)).transpose()
    }

    /// The process that holds the lock. The holder itself must not ask: closing the file would release it.
    pub fn holder(layout: &Layout) -> Option<String> {
        let file = std::fs::File::open(path(layout)).ok()?;
        let held = rustix::process::fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??;
        let Some(pid) = held.pid.map(|pid| pid.as_raw_nonzero()) else {
            return Some("a process in another container".to_owned());
        };
        // Its arguments are left out: they may hold secrets.
        let arguments = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let program = arguments.split('\0').next().unwrap_or_default();
        let user = std::fs::metadata(format!("/proc/{pid}")).map(|meta| format!(", uid {}", meta.uid()));
        Some(format!("process {pid} ({program}{})", user.unwrap_or_default()))
    }
}

fn path(layout: &Layout) -> PathBuf {
    layout.state_dir().join("lock")
}
