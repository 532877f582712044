//! What is said of an installer and of who signed it.

use knarr::internal::lifecycle::Installer;
use knarr::internal::transit;
use knarr::trust::Signer;
use serde_json::{Value, json};

pub fn title(installer: &Installer) -> String {
    format!("{}{}", if installer.is_probe() { "the probe for " } else { "" }, transit::title(&installer.archive))
}

/// Who signed, and whether that was confirmed.
pub fn signed_by(Installer { signers, admission, .. }: &Installer) -> String {
    let list =
        |signers: &[Signer]| signers.iter().map(|signer| signer.fingerprint.as_str()).collect::<Vec<_>>().join(", ");
    match admission {
        Some(admission) => format!("signed by the trusted key {}", list(&admission.trusted)),
        None if signers.is_empty() => "not signed, so its maker is unconfirmed".to_owned(),
        None => format!("signed by {}, but the signer is unconfirmed: give --trust KEY.pub", list(signers)),
    }
}

/// What an operator is asked about each signer, on a site that has no pins.
pub fn trust_question(installer: &Installer, signer: &Signer) -> String {
    let signed = match installer.signers.len() {
        1 => "is signed by".to_owned(),
        count => format!("has {count} signatures, and anyone can add one. One is by"),
    };
    format!(
        "This site trusts no key yet. {} {signed}:\n  {} ({})\nCompare that with the fingerprint that the vendor gave you \
         by another way.\nTrust it {}?",
        title(installer),
        signer.fingerprint,
        signer.algorithm,
        if installer.is_probe() { "for this probe" } else { "from now on" }
    )
}

/// What every report on a file starts with.
pub fn identity(installer: &Installer) -> Value {
    let statement = &installer.archive.seal().statement;
    let trusted = |signer| installer.admission.as_ref().is_some_and(|admission| admission.trusted.contains(signer));
    let signers = installer.signers.iter().map(|signer| {
        json!({"fingerprint": signer.fingerprint, "algorithm": signer.algorithm, "public_key": signer.public_key, "trusted": trusted(signer)})
    });
    json!({
        "product": statement.name(),
        "version": statement.version(),
        "target": statement.target(),
        "bytes": installer.archive.source().size(),
        "digest": installer.archive.digest(),
        "trusted": installer.admission.is_some(),
        "signers": signers.collect::<Vec<_>>(),
    })
}
