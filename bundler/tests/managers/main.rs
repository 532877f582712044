//! Tests of real service managers. They change the machine that they run on, so `scripts/suites/managers` runs each on
//! one that it has booted for the purpose.

#[path = "../support/registry.rs"]
mod registry;
#[path = "../support/mod.rs"]
mod support;

mod conformance;
mod data_disk;
mod federated;
mod hardening;
mod machine;
mod scope;
mod verbs;
mod windows;
