//! A throwaway copy of this host, made of namespaces. It guards against accidents, and not against a hostile root.
//!
//! It has this host's files, but what is written to them stays in memory, and their sockets lead nowhere. Its network,
//! processes, `/tmp`, `/run` and container engine are its own.

mod cgroup;
mod engine;
mod first_process;
mod mounts;

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

pub use cgroup::is_available as has_cgroups;
pub use engine::EngineKind;
pub use first_process::run;

/// Where a sandbox sees its scratch folder.
pub const SCRATCH: &str = "/run/knarr-sandbox";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    /// An empty folder on the host, for all that is too large for memory.
    pub scratch: PathBuf,
    /// These folders are empty in the sandbox, and lie in the scratch folder's [`FOLDERS`].
    pub fresh: Vec<PathBuf>,
    /// The engine that is started in it.
    pub engine: Option<EngineKind>,
    /// Whether anything in it runs containers.
    pub has_containers: bool,
}

pub const FOLDERS: &str = "folders";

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

fn unshare(namespaces: UnshareFlags) -> Result<()> {
    // SAFETY: it is unsafe only with the flag for open files, which no caller gives.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }.context("this host does not allow new namespaces")
}

fn bring_up_loopback() -> Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeros are a valid `ifreq`, and the call reads only that.
    let done = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &request)
    };
    if done == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()).context("cannot bring up the loopback") }
}
