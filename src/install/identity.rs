//! An app's own key and certificate.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ECDSA_P256_SHA256};

use crate::fsx;
use crate::nofollow::{self, Found};
use crate::text::Bytes;

/// The files of an identity, each with its mode.
const FILES: [(&str, u32); 2] = [("key.pem", 0o600), ("cert.pem", 0o644)];

/// Their content, by name.
pub(crate) type Files = BTreeMap<String, Bytes>;

/// A P-256 key, which browsers and FIPS mode accept, and a self-signed certificate, each with its file's name.
pub(crate) fn generate(app: &str) -> Result<[(&'static str, String); 2]> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut certificate = CertificateParams::new([app.to_owned(), "localhost".to_owned()])?;
    certificate.distinguished_name.push(DnType::CommonName, app);
    // Whatever the site's clock says: RFC 5280 reserves the year 9999 for a certificate that does not expire.
    certificate.not_before = rcgen::date_time_ymd(1970, 1, 1);
    certificate.not_after = rcgen::date_time_ymd(9999, 12, 31) + std::time::Duration::from_secs(86_399);
    Ok([(FILES[0].0, key.serialize_pem()), (FILES[1].0, certificate.self_signed(&key)?.pem())])
}

/// Gives a folder an identity, unless it has one.
pub(super) fn mint(folder: &Path, app: &str) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let draft = fsx::draft_of(folder);
    fsx::remove(&draft)?;
    fsx::make_dir(&draft, 0o700)?;
    for ((name, text), (_, mode)) in generate(app)?.into_iter().zip(FILES) {
        fsx::write(&draft.join(name), mode, text)?;
    }
    fsx::rename(&draft, folder)
}

/// The folder is the app's, which may have put anything there.
pub(crate) fn read(folder: &Path) -> Result<Files> {
    let mut files = Files::new();
    for (name, _) in FILES {
        if let Found::File(file) = nofollow::open(&folder.join(name))? {
            let mut content = Vec::new();
            file.take(1 << 20).read_to_end(&mut content)?;
            files.insert(name.to_owned(), content.into());
        }
    }
    Ok(files)
}

/// Gives a folder another identity, which belongs to the folder's owner. The app is stopped.
pub(super) fn write(folder: &Path, files: &Files) -> Result<()> {
    for (name, mode, content) in FILES.iter().filter_map(|(name, mode)| Some((name, mode, files.get(*name)?))) {
        fsx::make_dir(folder, 0o700)?;
        let owner = fs_err::metadata(folder)?;
        fsx::write(&folder.join(name), *mode, content)?;
        std::os::unix::fs::lchown(folder.join(name), Some(owner.uid()), Some(owner.gid()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_new_identity_is_p256_and_stays() {
        let folder = tempfile::tempdir().unwrap();
        let identity = folder.path().join("web");
        let mint = || super::mint(&identity, "web").and_then(|()| super::read(&identity)).unwrap();
        assert_eq!(mint(), mint());
        let mut openssl = crate::process::command("openssl");
        let details = openssl.args(["x509", "-noout", "-text", "-in"]).arg(identity.join("cert.pem")).run().unwrap();
        assert!(details.contains("NIST CURVE: P-256"), "{details}");
    }
}
