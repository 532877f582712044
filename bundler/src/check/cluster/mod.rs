//! An app that is a Helm chart or a set of manifests: what is carried of it, and the images that it needs.

mod app;
mod chart;
mod checked;
mod exposure;
mod helm;
mod manifests;
mod streams;

pub use app::check;
pub use checked::Checked;
