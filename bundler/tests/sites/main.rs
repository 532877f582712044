//! Sites that are not pristine. `scripts/suites/sites` runs this as root, with mounts and processes of its own.

#[path = "../support/mod.rs"]
mod support;

mod disks;
mod guides;
mod hazards;
mod kills;
mod lives;
mod rig;
mod rows;
mod servers;
mod trial;
