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

mod error;
#[doc(hidden)]
mod key;
#[doc(hidden)]
mod policy;
mod private;
mod sign;
mod signature;

pub use error::Error;
#[doc(hidden)]
pub use key::TrustedKey;
#[doc(hidden)]
pub use policy::{Admission, Policy};
pub use sign::{Sign, SigningKey};
#[doc(hidden)]
pub use signature::{NAMESPACE, armor, check_algorithm, signed_data};
pub use signature::{Signer, signers};

/// The result of a decision about trust.
pub type Result<T, E = Error> = std::result::Result<T, E>;
