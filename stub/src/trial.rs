//! The report of `install --trial`.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use knarr::internal::lifecycle::{Failed, Migration, TrialReport};

use crate::invocation::Invocation;

pub fn report(cli: &Invocation, report: &TrialReport) -> Result<u8> {
    let TrialReport { product, version, installed, failure, migrations, bytes, .. } = report;
    let mut lines = Vec::from_iter(migrations.iter().map(describe));
    lines.extend(lines.is_empty().then(|| "No migration ran.".to_owned()));
    lines.push(format!("The copy took {} at most, with its software.", ByteSize(*bytes)));
    cli.display.report("trial", report, lines.join("\n"));
    let unchanged = format!("The copy is removed, and the site still has {installed}.");
    if let Some(failure) = failure {
        bail!(Failed(format!("the trial of {product} {version} failed: {failure}\n{unchanged}")));
    }
    Ok(cli.display.success(
        false,
        &format!("The trial passed: {product} {version} was healthy on a copy of the data. {unchanged}"),
    ))
}

fn describe(Migration { app, services, seconds, bytes }: &Migration) -> String {
    let what = match services.is_empty() {
        true => format!("The migrate hook of {app}"),
        false => format!("The start of {app}, with its one-shot services ({}),", services.join(", ")),
    };
    format!("{what} took {seconds:.1} s, and needed {} of room.", ByteSize(*bytes))
}
