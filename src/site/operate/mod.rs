//! The days after an install: status, logs, start and stop, a shell, and the report for the vendor.

mod certificate;
mod compose;
mod logs;
mod power;
mod public_status;
mod selection;
mod shell;
mod status;
mod support;
mod values;

pub use certificate::{certificate_authority, certificate_request};
pub use compose::compose;
pub use logs::{follow_logs, logs};
pub use power::Switch;
pub(crate) use power::switch;
pub use public_status::public_status;
pub use shell::shell;
pub use status::{Status, status};
pub(crate) use status::{addresses, condition, data_locations, edits};
pub use support::support_report;
pub use values::{installed_product, values};
