//! Running other programs.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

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

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

/// A command for `program` as [`find`] locates it, with no standard input.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(find(program).unwrap_or_else(|| program.into()));
    // In a group of its own, so that Ctrl-C reaches Knarr alone and Knarr picks the moment to stop.
    command.stdin(Stdio::null()).process_group(0);
    command
}

/// Runs a command to its end and returns its standard output. A failure carries the end of its standard error.
pub fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    ensure!(
        output.status.success(),
        "{name} failed ({}): {}",
        output.status,
        crate::text::last_lines(&output.stderr, 20)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Keeps this process's terminal, open files and ignored signals from whatever `command` leaves running.
pub(crate) fn isolate(command: &mut Command) -> Result<&mut Command> {
    let open = crate::fsx::entries("/proc/self/fd".as_ref())?;
    let open: Vec<i32> = open.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
    let cut = move || {
        // This fails only for a control program, which leads a group of its own and gives its daemons their session.
        let _ = rustix::process::setsid();
        // SAFETY: neither call takes a pointer. A number that is no open file or no catchable signal is refused.
        unsafe {
            for &fd in open.iter().filter(|&&fd| fd > 2) {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            for signal in 1..32 {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        Ok(())
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    Ok(unsafe { command.pre_exec(cut) })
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
