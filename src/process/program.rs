//! Where programs are: on the search path, or in memory.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Where programs are looked for after `PATH`, and the `PATH` that apps and hooks get.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Finds a program. An operator's `PATH` often lacks the `sbin` folders, so those are searched too.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain(std::env::split_paths(SYSTEM_PATH))
        .map(|folder| folder.join(program))
        .find(|candidate| is_executable(candidate))
}

/// Whether `path` is a file that someone may run.
pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

/// Puts an executable into sealed memory. The path runs it for as long as the file is open.
pub fn in_memory(name: &str, code: &[u8]) -> Result<(std::fs::File, PathBuf)> {
    use rustix::fs::{MemfdFlags, SealFlags};
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let create = |more| rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING | more);
    let created = match create(MemfdFlags::EXEC) {
        // Before Linux 6.3 there is no such flag, and no need for it.
        Err(rustix::io::Errno::INVAL) => create(MemfdFlags::empty()),
        created => created,
    };
    let mut file =
        std::fs::File::from(created.context("this machine lets no program run from memory (see vm.memfd_noexec)")?);
    file.write_all(code)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, path.into()))
}
