//! Helm: the program, the records that it keeps of a release, and Knarr as its post-renderer.

mod history;
pub(crate) mod post_renderer;
pub(crate) mod program;

pub use history::{Revision, history, settled_history};
pub use post_renderer::{hooks_of, is_test};
pub use program::{Chart, Helm};
