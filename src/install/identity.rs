//! An app's own key and certificate.

use std::path::Path;

use anyhow::Result;
use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ED25519};

use crate::fsx;

/// An Ed25519 key and a self-signed certificate, each with its file's name.
pub(crate) fn generate(app: &str) -> Result<[(&'static str, String); 2]> {
    let key = KeyPair::generate_for(&PKCS_ED25519)?;
    let mut certificate = CertificateParams::new([app.to_owned(), "localhost".to_owned()])?;
    certificate.distinguished_name.push(DnType::CommonName, app);
    // Whatever the site's clock says: RFC 5280 reserves the year 9999 for a certificate that does not expire.
    certificate.not_before = rcgen::date_time_ymd(1970, 1, 1);
    certificate.not_after = rcgen::date_time_ymd(9999, 12, 31) + std::time::Duration::from_secs(86_399);
    Ok([("key.pem", key.serialize_pem()), ("cert.pem", certificate.self_signed(&key)?.pem())])
}

/// Gives a folder an identity, unless it has one.
pub(super) fn mint(folder: &Path, app: &str) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let draft = fsx::draft_of(folder);
    fsx::remove(&draft)?;
    fsx::make_dir(&draft, 0o700)?;
    for ((name, text), mode) in generate(app)?.into_iter().zip([0o600, 0o644]) {
        fsx::write(&draft.join(name), mode, text)?;
    }
    fsx::rename(&draft, folder)
}
