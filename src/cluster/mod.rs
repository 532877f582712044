//! A vendor's own Kubernetes objects, from a Helm chart or from manifests.

mod app;
pub(crate) mod helm;
pub(crate) mod images;
mod kept;
mod ledger;
mod lifecycle;
mod manifests;
mod pause;
mod pods;
#[allow(missing_docs)]
mod preview;
mod readiness;
mod source;

pub use app::ClusterApp;
pub use ledger::Ledger;
pub use pods::follow as follow_logs;
pub use preview::Coming;
pub use source::Source;
