//! Installs into a real API server. `scripts/suites/kubernetes` runs it.

#[path = "../support/registry.rs"]
mod registry;
#[path = "../support/mod.rs"]
mod support;

mod chart;
mod cluster;
mod deployment;
mod helm;
mod manifests;
mod node;
mod preflight;
mod real_charts;
