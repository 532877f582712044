//! firewalld and ufw: which of a product's ports they keep closed, and opening those for as long as it needs them.

mod firewalld;
mod opening;
mod rule;
mod ufw;

pub use opening::{CONSENT, Request, parse_consent, running};
pub use rule::Passage;
