//! A vendor's Compose project, as `init` and `check` both read it.
//!
//! Compose itself gives the project's model. It reads a copy from which every secret of the vendor's is withheld, so
//! the model shows where a secret would go, and holds none.

mod documents;
mod env_file;
mod mounts;
mod project;
mod secrets;
mod service;

pub use documents::Variable;
pub use mounts::{Bind, binds};
pub use project::{Choices, FOLDER, Project, Withheld, default_files};
pub use secrets::{is_external, is_placeholder, is_secret, url_password};
pub use service::{api_version, describe, health_secs, published_ports};
