//! Keeping text text in other programs' languages: a file for each language, and no escaping anywhere else.
//!
//! What these functions write is compared with the service definitions on installed sites, and is hashed into the
//! system ids of machines. Another spelling of the same text would look like drift, or like a new system.
//!
//! QEMU's options and Terraform's language need no escaper. No free text goes into a list of QEMU's options, and
//! Terraform is given JSON.

pub(crate) mod dinit;
pub mod dotenv;
pub(crate) mod filter;
pub(crate) mod json;
pub(crate) mod kubernetes;
pub mod shell;
pub(crate) mod systemd;
pub(crate) mod url;
pub(crate) mod windows;
pub mod xml;
pub(crate) mod yaml;
