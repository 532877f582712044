//! Carried packages under the real dpkg and rpm, each test in a throwaway root. `scripts/suites/packages` runs this.

mod dpkg;
mod host;
mod life;
mod new_host;
mod release_1;
#[path = "../support/mod.rs"]
mod support;
