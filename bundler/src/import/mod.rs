//! App bundles: a folder, a tar that is plain or compressed, a zip, or a `.znippy` file.

mod bundle;
mod file;
mod folder;
mod format;
mod listing;
mod members;
mod program;
mod sensitive;
mod tar;
mod zip;
#[cfg(feature = "znippy")]
mod znippy;

pub(crate) use bundle::as_folder;
pub use bundle::{Bundle, add_bundle, feed, probe, unpack};
pub(crate) use file::head;
pub use file::{Contents, Destination, Probed};
pub(crate) use folder::programs_in;
pub use program::{Elf, Program, is_library, version_order};
pub use sensitive::Sensitive;
