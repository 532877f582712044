//! The commands that change a site, with all their policy: what is trusted, what is asked, and what is done first.
//!
//! A [`Frontend`] gives them the operator's options and answers, and puts their [`Outcome`] into words.

mod admission;
mod apply;
mod backup;
mod export;
mod frontend;
mod install;
mod keys;
mod medium;
mod outcome;
mod patch;
mod recovery;
mod rehearsal;
mod repair;
mod restore;
mod rollback;
mod sequence;
mod trial;
mod uninstall;
mod unpacked;

pub use admission::{Installer, judge, judge_for_restore, require_trust, vouches_for};
pub use backup::backup;
pub use export::export;
pub use frontend::{Frontend, Options, Question, observe_site};
pub use install::{Consent, configure, install, plan};
pub use keys::{KeyChange, change_keys};
pub use medium::{Purpose, read_medium, scratch_file};
pub use outcome::{Installed, Outcome};
pub use patch::patch_base;
pub use recovery::switch;
pub use rehearsal::rehearser;
pub use repair::{plan_repair, repair};
pub use restore::{open_backup, restore};
pub use rollback::rollback;
pub use sequence::in_order;
pub use trial::{Migration, RUN_TRIAL, TrialReport, run_inside as run_trial, trial};
pub use uninstall::uninstall;
pub use unpacked::{run_unpacked, trace_unpacked};
