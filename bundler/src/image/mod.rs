//! Container images. Whatever form one comes in, an installer carries an OCI layout with exactly one manifest.

mod bundle;
mod layout;
mod read;

pub use bundle::build;
pub use layout::Image;
pub use read::load;
