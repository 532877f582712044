//! TLS certificates: reading a site's own, and issuing one where it has none. Nothing here refuses by the clock.

mod chain;
mod issue;
mod key;
mod name;
mod pool;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use chain::Chain;
pub(crate) use issue::{Authority, new_key, signing_request};
pub use name::Name;
pub(crate) use pool::Pool;
pub use summary::Summary;
