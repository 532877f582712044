//! Signing a statement, and proving who signed it.
//!
//! [`Sign`] makes signatures and [`signers`] proves them. Both use OpenSSH's `SSHSIG` format in the namespace `knarr`,
//! so `ssh-keygen -Y` can stand in on either side. Nothing here starts a process, opens a socket or reads the clock.
//!
//! Anyone can sign, and an unsigned file has no signers: look for a key that you trust among them.
//!
//! ```
//! use knarr::trust::{self, Sign, SigningKey};
//!
//! let key = SigningKey::generate("release")?;
//! let trusted = key.signer().fingerprint;
//! let signers = trust::signers("name: korp\n", &[key.sign("name: korp\n")?])?;
//! assert!(signers.iter().any(|signer| signer.fingerprint == trusted));
//! # Ok::<(), knarr::Error>(())
//! ```

pub(crate) mod convert;
mod error;
pub(crate) mod key;
pub(crate) mod policy;
pub(crate) mod policy_error;
pub(crate) mod private;
pub(crate) mod rehearsal;
mod sign;
pub(crate) mod signature;
pub(crate) mod source;

pub use error::{Error, Result};
pub(crate) use key::TrustedKey;
pub(crate) use policy::{Admission, Policy};
pub use sign::{Sign, SigningKey};
pub use signature::{Signer, signers};
