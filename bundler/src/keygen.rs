//! `knarr keygen`: a new signing key.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use knarr::internal::fsx;
use knarr::trust::SigningKey;

/// Writes `path` and `path.pub`, unless either exists. `KNARR_PASSPHRASE`, if set, protects the private key.
pub fn run(path: &Path) -> Result<()> {
    let public = path.with_added_extension("pub");
    for taken in [path, &public] {
        ensure!(!fsx::exists(taken), "{} exists, and keygen overwrites nothing: choose another name", taken.display());
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, " ");
    let key = SigningKey::generate(&name)?;
    let passphrase = crate::signer::passphrase_from_environment()?.unwrap_or_default();
    create(path, 0o600, &key.to_openssh(&passphrase)?)?;
    if let Err(error) = create(&public, 0o644, &format!("{}\n", key.public_line())) {
        fsx::remove(path)?;
        return Err(error);
    }

    let protection =
        if passphrase.is_empty() { "no passphrase; `ssh-keygen -p` adds one" } else { "with a passphrase" };
    let (path, public, fingerprint) = (path.display(), public.display(), key.signer().fingerprint);
    knarr_stub::output::print(format!(
        "Private key: {path} ({protection})\nPublic key:  {public}\nFingerprint: {fingerprint}\n"
    ))
}

fn create(path: &Path, mode: u32, text: &str) -> Result<()> {
    let mut file = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    if written.is_err() {
        fsx::remove(path)?;
    }
    Ok(written?)
}
