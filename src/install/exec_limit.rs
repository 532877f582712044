//! What Linux can pass to a program.

use anyhow::{Result, ensure};

use crate::product::{Hooks, Probe};
use crate::service::ServiceSpec;

/// `MAX_ARG_STRLEN` with pages of 4 KiB, less the closing NUL.
const LONGEST_STRING: usize = (128 << 10) - 1;
const REMEDY: &str = "which is more than the 128 KiB that Linux passes to a program; give a shorter value, or have \
                      the manifest pass it in `files`";

/// Fails if a variable or an argument is so long that the app or its hooks could not start.
pub(super) fn check(service: &ServiceSpec, hooks: &Hooks) -> Result<()> {
    for (variable, value) in service.env.iter().chain(&service.secret_env) {
        let bytes = variable.len() + "=".len() + value.len();
        ensure!(bytes <= LONGEST_STRING, "the variable {variable} would take {bytes} bytes, {REMEDY}");
    }
    let probe: &[String] = match service.health.as_ref().map(|health| &health.probe) {
        Some(Probe::Exec { argv }) => argv,
        _ => &[],
    };
    for bytes in service.args.iter().chain(probe).chain(&hooks.init).chain(&hooks.migrate).map(String::len) {
        ensure!(bytes <= LONGEST_STRING, "an argument would take {bytes} bytes, {REMEDY}");
    }
    Ok(())
}
