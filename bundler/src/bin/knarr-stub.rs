//! The front of every installer.

use std::process::ExitCode;

/// Tells `knarr build` the version of a stub that it cannot run, such as one for another architecture.
static MARKER: &str = concat!("\0knarr-stub-version=", env!("CARGO_PKG_VERSION"), "\0");
/// Tells it the crates in the stub, for the bill of materials.
static CRATES: &str = concat!("\0knarr-stub-crates=", include_str!(concat!(env!("OUT_DIR"), "/stub-crates")), "\0");

fn main() -> ExitCode {
    std::hint::black_box((MARKER, CRATES));
    knarr_stub::main()
}
