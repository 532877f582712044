//! `verify`, `extract` and `inspect --sbom`.

use std::path::Path;

use anyhow::Result;
use knarr::internal::product::part;
use serde_json::{Value, json};

use crate::admit::Opened;
use crate::command::Call;
use crate::output;

/// What every report on a file starts with.
pub fn identity(opened: &Opened) -> Value {
    let statement = &opened.archive.seal().statement;
    let trusted = |signer| opened.admission.as_ref().is_some_and(|admission| admission.trusted.contains(signer));
    let signers = opened.signers.iter().map(|signer| {
        json!({"fingerprint": signer.fingerprint, "algorithm": signer.algorithm, "public_key": signer.public_key, "trusted": trusted(signer)})
    });
    json!({
        "product": statement.name(),
        "version": statement.version(),
        "target": statement.target(),
        "bytes": opened.archive.source().size(),
        "digest": opened.archive.digest(),
        "trusted": opened.admission.is_some(),
        "signers": signers.collect::<Vec<_>>(),
    })
}

pub fn verify(call: &Call) -> Result<u8> {
    let (opened, events) = (call.open_trusted(false)?, &call.display.events);
    events.transfer("Verifying", opened.archive.source().size());
    opened.archive.verify(&|bytes| events.progress(bytes))?;
    let text =
        format!("{} is intact, and {}.\nbody-sha256: {}", opened.title(), opened.signed_by(), opened.archive.digest());
    call.display.report("verify", identity(&opened), text);
    Ok(0)
}

pub fn extract(call: &Call, paths: &[String], to: &Path) -> Result<u8> {
    let (opened, events) = (call.open_checked()?, &call.display.events);
    opened.archive.verify_stub()?;
    let wanted = |part: &&knarr::archive::Part| {
        paths.is_empty() || paths.iter().any(|path| path.starts_with(&part.name) || part.name.starts_with(path))
    };
    events.transfer("Extracting", opened.archive.parts().iter().filter(wanted).map(|part| part.packed_bytes).sum());
    opened.archive.unfold(paths, to, &|bytes| events.progress(bytes))?;
    let mut fields = identity(&opened);
    fields["to"] = to.to_string_lossy().into();
    call.display.report(
        "extract",
        fields,
        format!("Extracted to {}. {} is {}.", to.display(), opened.title(), opened.signed_by()),
    );
    Ok(0)
}

pub fn sbom(call: &Call) -> Result<u8> {
    let opened = call.open_checked()?;
    let sbom = opened.archive.pluck(part::SBOM)?;
    if opened.admission.is_none() {
        // Standard output is the document alone, with --json too.
        output::warning(format!("{} is {}", opened.title(), opened.signed_by()));
    }
    output::print(sbom)?;
    Ok(0)
}
