//! What a site keeps on disk: the stored forms, and the files that all its products share.

pub mod audit;
pub mod document;
mod journal;
mod lock;
pub mod pins;
pub mod product_json;
pub mod schema;

pub use journal::{Journal, JournalEntry};
pub use lock::Lock;
