//! A throwaway system, made of namespaces. It guards against accidents, and not against a hostile root.
//!
//! Its network, processes, `/tmp`, `/run` and container engine are its own, and no file of the host can be written.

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
pub use namespaces::{drop_privileges, gain_privileges};
pub use spec::{FOLDERS, ROOT, Root, SCRATCH, Sandbox};

impl Sandbox {
    /// Gives this process the sandbox's network, and leaves it the host's files. It must be the one that [`run`] has
    /// started, and have one thread.
    pub fn isolate(&self) -> Result<()> {
        if self.has_containers {
            cgroup::enter(&self.scratch)?;
        }
        unshare(UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)?;
        mounts::make_private().and_then(|()| bring_up_loopback())
    }

    /// After that, gives this thread the sandbox's files. The threads that run already keep the host's.
    pub fn enter(&self) -> Result<()> {
        unshare(UnshareFlags::NEWNS)?;
        mounts::replace_root(self)?;
        if self.has_containers {
            cgroup::make_room()?;
            engine::configure()?;
        }
        Ok(())
    }

    pub fn start_engine(&self) -> Result<()> {
        self.engine.map_or(Ok(()), engine::start)
    }

    /// Removes all that a sandbox with this scratch folder has left. Its processes have ended.
    pub fn remove(scratch: &Path) -> Result<()> {
        cgroup::remove(scratch).and_then(|()| crate::fsx::remove(scratch))
    }
}
