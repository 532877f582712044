//! A last message for when the medium that the stub runs from fails.
//!
//! The kernel reads a program's code as it is needed, and sends SIGBUS if it cannot. So the handler, and all that it
//! uses, must be in memory beforehand.

use std::ffi::c_void;

use crate::exit;

static MESSAGE: &str = "\nerror: bus error: most likely the medium that this program runs from has failed or was taken \
                       out. Check the medium, and run the same command from a sound copy. That also finishes or undoes \
                       a change that had begun.\n";
const START: *const u8 = MESSAGE.as_ptr();
const LENGTH: usize = MESSAGE.len();

/// From now on, SIGBUS ends the process with a message.
pub(crate) fn report_from_now_on() {
    let handler = report as *const c_void;
    // No function here is longer than this.
    let code = 512;
    for (start, length) in [(handler, code), (libc::syscall as *const c_void, code), (START.cast(), LENGTH)] {
        // SAFETY: locking memory changes none of it. If it is refused, only the message is at risk.
        unsafe { libc::mlock(start, length) };
    }
    // SAFETY: the handler has the signature of one, and makes only async-signal-safe system calls.
    unsafe { libc::signal(libc::SIGBUS, handler as libc::sighandler_t) };
}

/// It calls one function only, even in a build without optimisation.
extern "C" fn report(_signal: libc::c_int) {
    // SAFETY: the pointer and the length are those of a static string.
    unsafe {
        libc::syscall(libc::SYS_write, libc::STDERR_FILENO, START, LENGTH);
        libc::syscall(libc::SYS_exit_group, exit::FAILED as libc::c_int);
    }
}
