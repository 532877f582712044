//! Who signed a statement, and whether a site accepts them.
//!
//! [`signers`] proves the signatures, a [`Policy`] decides whether those signers are enough, and [`Sign`] makes new
//! signatures. All of it is OpenSSH's `SSHSIG` format, so `ssh-keygen -Y` can stand in on either side. Nothing here
//! starts a process, opens a socket or reads the clock.
//!
//! ```
//! use knarr::trust::{self, Policy, Sign, SigningKey, TrustedKey};
//!
//! let key = SigningKey::generate("release")?;
//! let signers = trust::signers("name: korp\n", &[key.sign("name: korp\n")?])?;
//! let admission = Policy::default().admit(&[TrustedKey::from(&key.signer())], None, &signers)?;
//! assert_eq!(admission.trusted, signers);
//! # Ok::<(), knarr::Error>(())
//! ```

mod error;
mod key;
mod policy;
mod private;
mod sign;
mod signature;

pub use error::Error;
pub use key::TrustedKey;
pub use policy::{Admission, Policy};
pub use sign::{Sign, SigningKey};
pub use signature::{NAMESPACE, Signer, signers};
#[doc(hidden)]
pub use signature::{armor, check_algorithm, signed_data};

/// The result of a decision about trust.
pub type Result<T, E = Error> = std::result::Result<T, E>;
