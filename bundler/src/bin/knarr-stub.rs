//! The front of every installer.

use std::process::ExitCode;

/// Tells `knarr build` the version of a stub that it cannot run, such as one for another architecture.
static MARKER: &str = concat!("\0knarr-stub-version=", env!("CARGO_PKG_VERSION"), "\0");
/// Tells it the crates in the stub, for the bill of materials.
static CRATES: &str = concat!("\0knarr-stub-crates=", include_str!(concat!(env!("OUT_DIR"), "/stub-crates")), "\0");

/// Gives an empty backtrace in a release build, from which `build/main.rs` drops the unwind tables.
// SAFETY: only the linker's `--wrap` uses this name, and a C function may ignore its arguments.
#[unsafe(export_name = "__wrap__Unwind_Backtrace")]
extern "C" fn no_backtrace() -> std::ffi::c_int {
    const END_OF_STACK: std::ffi::c_int = 5;
    END_OF_STACK
}

fn main() -> ExitCode {
    std::hint::black_box((MARKER, CRATES));
    knarr_stub::main()
}
