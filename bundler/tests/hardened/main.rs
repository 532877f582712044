//! Hardened hosts. `scripts/suites/hardened` runs these tests one at a time, as root, in a system of their own.

#[path = "../support/mod.rs"]
mod support;

mod fapolicyd;
mod firewall;
mod noexec;
mod product;
