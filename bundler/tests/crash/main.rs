//! Kills the installer, fills its disk and cuts its power. Each time the next run must end in the whole old or the
//! whole new version, with no data lost and nothing left over.

#[path = "../support/mod.rs"]
mod support;

mod full_disk;
mod kill;
mod loop_disk;
mod partial_kill;
mod partial_power;
mod power;
mod restore_kill;
mod rig;
mod trace;
