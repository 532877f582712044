//! `verify`, `extract` and `inspect --sbom`.

use std::path::Path;

use anyhow::Result;
use knarr::internal::lifecycle;
use knarr::internal::product::part;

use crate::invocation::Invocation;
use crate::output;
use crate::signers;

pub fn verify(cli: &Invocation, rehearsal: Option<&Path>) -> Result<u8> {
    let (installer, events) = (cli.open_trusted(false)?, &cli.display.events);
    let rehearser = rehearsal.map(|report| lifecycle::rehearser(&installer, report)).transpose()?;
    events.transfer("Verifying", installer.archive.source().size());
    installer.archive.verify(&|bytes| events.progress(bytes))?;
    let mut text = format!(
        "{} is intact, and {}.\nbody-sha256: {}",
        signers::title(&installer),
        signers::signed_by(&installer),
        installer.archive.digest()
    );
    let mut fields = signers::identity(&installer);
    if let Some(key) = rehearser {
        text +=
            &format!("\nThis very file has passed its rehearsal, says a report that the trusted key {key} has signed.");
        fields["rehearsed_by"] = key.into();
    }
    cli.display.report("verify", fields, text);
    Ok(0)
}

pub fn extract(cli: &Invocation, paths: &[String], to: &Path) -> Result<u8> {
    let (installer, events) = (cli.open_checked()?, &cli.display.events);
    installer.archive.verify_stub()?;
    let wanted = |part: &&knarr::archive::Part| {
        paths.is_empty() || paths.iter().any(|path| path.starts_with(&part.name) || part.name.starts_with(path))
    };
    events.transfer("Extracting", installer.archive.parts().iter().filter(wanted).map(|part| part.packed_bytes).sum());
    installer.archive.unfold(paths, to, &|bytes| events.progress(bytes))?;
    let mut fields = signers::identity(&installer);
    fields["to"] = to.to_string_lossy().into();
    cli.display.report(
        "extract",
        fields,
        format!("Extracted to {}. {} is {}.", to.display(), signers::title(&installer), signers::signed_by(&installer)),
    );
    Ok(0)
}

pub fn sbom(cli: &Invocation) -> Result<u8> {
    let installer = cli.open_checked()?;
    let sbom = installer.archive.pluck(part::SBOM)?;
    if installer.admission.is_none() {
        // Standard output is the document alone, with --json too.
        output::warning(format!("{} is {}", signers::title(&installer), signers::signed_by(&installer)));
    }
    output::print(sbom)?;
    Ok(0)
}
