//! `knarr rehearse`. `scripts/suites/rehearse` runs these tests as root.

#[path = "../support/mod.rs"]
mod support;

mod examples;
mod faults;
mod life;
mod product;
mod report;
mod vm;
