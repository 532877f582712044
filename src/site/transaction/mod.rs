//! Changing a site so that a failure, a kill or a power cut leaves either all of the change or none.
//!
//! Before each piece of work, the journal gets the entry that undoes it. One write of the state commits. Nothing here
//! knows a kind of app or machine.

mod apps;
mod begin;
mod bystanders;
mod claims;
mod cleanup;
mod commit;
mod configure;
mod context;
mod edits;
mod hooks;
mod machines;
mod modules;
mod packages;
mod preparation;
mod quiesce;
mod recovery;
mod reload;
mod restore;
mod software;
mod undo;
mod uninstall;

pub(crate) use apps::{install_app, start_title};
pub(crate) use begin::begin;
pub(crate) use commit::{commit, finish};
pub(crate) use context::Transaction;
pub(crate) use hooks::hook_title;
pub(crate) use machines::bring_up;
pub(crate) use modules::apply_module;
pub(crate) use recovery::{interrupted_transaction, resumable, undo_interrupted};
pub(crate) use uninstall::{has_record, uninstall};
