//! Carried `.deb` and `.rpm` files, installed with no network.
//!
//! All that a release carries for one node is examined together. `plan` decides which of it is installed, from the
//! node's package database and from the `ledger` of what Knarr put there. `manager` is the seam to `dpkg` and `rpm`.

pub(crate) mod control;
mod dpkg;
mod ledger;
pub(crate) mod listing;
mod lock;
mod manager;
mod missing;
pub(crate) mod package;
mod plan;
mod repack;
mod request;
mod rpm;
mod services;
pub(crate) mod solver;

pub(crate) use lock::wait_limit;
pub(crate) use missing::missing;
pub(crate) use plan::{PackageChange, PackagePlan, PackageSet, Selection, Transition};
pub(crate) use request::{Changed, Request, examine, holder};
