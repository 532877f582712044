//! A throwaway copy of this host, made of namespaces. It guards against accidents, and not against a hostile root.
//!
//! It has this host's files, but what is written to them stays in memory, and their sockets lead nowhere. Its network,
//! processes, `/tmp`, `/run` and container engine are its own.

mod cgroup;
mod engine;
mod first_process;
mod mounts;
mod namespaces;
mod spec;

use std::path::Path;

use anyhow::Result;
use rustix::thread::UnshareFlags;

pub use cgroup::is_available as has_cgroups;
pub use engine::EngineKind;
pub use first_process::run;
use namespaces::{bring_up_loopback, unshare};
pub use spec::{FOLDERS, SCRATCH, Sandbox};

impl Sandbox {
    /// Puts this process into the sandbox. It must be the one that [`run`] has started, and have one thread.
    pub fn enter(&self) -> Result<()> {
        if self.has_containers {
            cgroup::enter(&self.scratch)?;
        }
        unshare(UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)?;
        mounts::replace_root(self)?;
        bring_up_loopback()?;
        if self.has_containers {
            cgroup::make_room()?;
            engine::configure()?;
        }
        self.engine.map_or(Ok(()), engine::start)
    }

    /// Removes all that a sandbox with this scratch folder has left. Its processes have ended.
    pub fn remove(scratch: &Path) -> Result<()> {
        cgroup::remove(scratch).and_then(|()| crate::fsx::remove(scratch))
    }
}
