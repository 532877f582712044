//! Compose apps. `scripts/suites/compose` gives each module the programs and the system that it needs.

#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/registry.rs"]
mod registry;
#[path = "../support/mod.rs"]
mod support;

mod adoption;
mod backup;
mod check;
mod engines;
mod example;
mod images;
mod init;
mod kill;
mod life;
mod pull;
mod rehearsal;
mod shop;
mod vm;
