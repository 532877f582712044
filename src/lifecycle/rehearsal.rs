//! `verify --rehearsal`.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

use super::admission::Installer;
use crate::trust::rehearsal::{Rehearsed, Unproven};

const LARGEST_REPORT: u64 = 16 << 20;

/// The fingerprint of the trusted key by whose report this very installer has passed.
pub fn rehearser(installer: &Installer, report: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    fs_err::File::open(report)?.take(LARGEST_REPORT).read_to_end(&mut bytes)?;
    let (Rehearsed { digest, passed }, signer) = Rehearsed::of(&encoding_rs::UTF_8.decode(&bytes).0)?;
    let (key, own) = (signer.fingerprint, installer.archive.digest());
    let is_trusted = installer.admission.iter().flat_map(|it| it.policy.keys()).any(|it| it.fingerprint == key);
    ensure!(is_trusted, Unproven(format!("is signed by {key}, which is not among the trusted keys")));
    ensure!(digest == own, Unproven(format!("is of another installer: its body-sha256 is {digest}, and not {own}")));
    ensure!(passed, Unproven("says that this installer has failed: read it, and ask for a new release".to_owned()));
    Ok(key)
}
