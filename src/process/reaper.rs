//! A process between Knarr and a program, which kills all that the program started once Knarr is gone or asks for it.
//!
//! It is a child subreaper, so a descendant stays below it whatever it does to its session, environment or parent. It
//! is a fork that runs no program, so all code here makes system calls only, and allocates nothing.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

/// What becomes of the processes that a program leaves behind when it exits by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Orphans {
    /// They are killed.
    Kill,
    /// They stay, since they may be services.
    Keep,
}

/// Forks, and returns in the child alone, which leads a new session. The parent is the reaper. It passes signals on,
/// kills all below it when `lifeline` is closed at its other end, and ends as the child did.
///
/// # Safety
///
/// The caller must be a process between fork and exec.
pub(super) unsafe fn fork(lifeline: BorrowedFd, orphans: Orphans) -> io::Result<()> {
    // qemu-user refuses this. The program's process group is then all that can be found.
    let _ = process::set_child_subreaper(Some(process::getpid()));
    // SAFETY: the pointers are to live sets, of which zero is a valid value, and this process has one thread.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let signals = libc::signalfd(-1, &all, libc::SFD_CLOEXEC);
        let forked = if signals < 0 { -1 } else { libc::fork() };
        if forked < 0 {
            return Err(io::Error::last_os_error());
        }
        let Some(program) = Pid::from_raw(forked) else {
            libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            return Ok(process::setsid().map(drop)?);
        };
        libc::dup2(lifeline.as_raw_fd(), LIFELINE);
        libc::dup2(signals, SIGNALS);
        close_the_rest();
        supervise(program, orphans)
    }
}

/// The reaper's only two files.
const LIFELINE: i32 = 0;
const SIGNALS: i32 = 1;

/// # Safety
///
/// Nothing may use any other file afterwards.
unsafe fn close_the_rest() {
    // SAFETY: neither call takes a pointer.
    unsafe {
        // Linux has had the first since 5.9.
        if libc::syscall(libc::SYS_close_range, SIGNALS + 1, u32::MAX, 0) != 0 {
            for fd in SIGNALS + 1..1 << 16 {
                libc::close(fd);
            }
        }
    }
}

fn supervise(program: Pid, orphans: Orphans) -> ! {
    // Whoever kills the installer by its name must not hit this too.
    let _ = rustix::thread::set_name(c"reaper");
    let status = wait_for(program);
    if status.is_none() {
        let _ = process::kill_process_group(program, Signal::KILL);
    }
    if status.is_none() || orphans == Orphans::Kill {
        // The children of each one that dies become this process's own.
        while kill_children() {}
    }
    end_as(status.unwrap_or(libc::SIGKILL))
}

/// The program's wait status, or `None` once the lifeline is closed.
fn wait_for(program: Pid) -> Option<i32> {
    loop {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == program {
                return Some(status.as_raw());
            }
        }
        let mut files = [LIFELINE, SIGNALS].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        // SAFETY: each pointer and size are those of a live value, and zero is a valid `signalfd_siginfo`.
        unsafe {
            libc::poll(files.as_mut_ptr(), 2, -1);
            if files[0].revents != 0 {
                return None;
            }
            let mut info: libc::signalfd_siginfo = std::mem::zeroed();
            if files[1].revents != 0
                && libc::read(SIGNALS, (&raw mut info).cast(), size_of_val(&info)) > 0
                && info.ssi_signo as i32 != libc::SIGCHLD
            {
                libc::kill(program.as_raw_pid(), info.ssi_signo as i32);
            }
        }
    }
}

/// Kills and reaps this process's children, and says whether there were any that it may kill.
fn kill_children() -> bool {
    // Only a parent may wait for a process, and until it does, the number cannot come to mean another.
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if process::waitid(WaitId::All, peek).is_err() {
        return false;
    }
    let Ok(folder) = rustix::fs::open(c"/proc", OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty()) else {
        return false;
    };
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let (mut entries, mut any) = (RawDir::new(folder, &mut buffer), false);
    while let Some(Ok(entry)) = entries.next() {
        let pid = entry.file_name().to_str().ok().and_then(|name| Pid::from_raw(name.parse().ok()?));
        if let Some(pid) = pid
            && process::waitid(WaitId::Pid(pid), peek).is_ok()
            && process::kill_process(pid, Signal::KILL).is_ok()
        {
            let _ = process::waitpid(Some(pid), WaitOptions::empty());
            any = true;
        }
    }
    any
}

fn end_as(status: i32) -> ! {
    // SAFETY: the pointers are to a live set, of which zero is a valid value.
    unsafe {
        if libc::WIFSIGNALED(status) {
            // A core dump of this process would hold Knarr's secrets.
            let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
            let (signal, mut only) = (libc::WTERMSIG(status), std::mem::zeroed());
            libc::sigaddset(&mut only, signal);
            libc::signal(signal, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
            libc::kill(libc::getpid(), signal);
            libc::_exit(128 + signal);
        }
        libc::_exit(libc::WEXITSTATUS(status))
    }
}
