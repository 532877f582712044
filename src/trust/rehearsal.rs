//! The seal of a rehearsal's report. It is one word of the report, so a site checks any form of report in the same way.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::signature::{Signer, signers};
use crate::sha256::Sha256;
use crate::text;

/// Every report has this, after all else that varies. The seal follows it, if the report is signed.
pub const SEAL_MARK: &str = "knarr-rehearsal-seal:";
/// No installer's statement starts like this, so neither signature can pass for the other.
const HEADER: &str = "knarr-rehearsal 1";

/// What a seal vouches for.
pub struct Rehearsed {
    /// The `body-sha256` of the installer.
    pub digest: String,
    /// Whether every stage went well.
    pub passed: bool,
}

/// Why a report does not vouch for an installer.
#[derive(Debug, thiserror::Error)]
#[error("the rehearsal's report {0}")]
pub struct Unproven(pub String);

impl Rehearsed {
    /// Gives `report` with its seal.
    pub fn seal(&self, report: &str, sign: impl FnOnce(&str) -> Result<String>) -> Result<String> {
        let (before, _, after) = split(report)?;
        let statement = self.statement(before, after);
        Ok([before, &BASE64_STANDARD.encode([statement.clone(), sign(&statement)?].concat()), after].concat())
    }

    /// What a sealed report says, and who has signed it.
    pub fn of(report: &str) -> Result<(Self, Signer), Unproven> {
        let (before, seal, after) = split(report)?;
        if seal.is_empty() {
            return Err(Unproven("is not signed: ask for one that was made with `knarr rehearse --key`".to_owned()));
        }
        let check = || {
            let seal = String::from_utf8(BASE64_STANDARD.decode(seal).ok()?).ok()?;
            let (statement, signature) = seal.split_at(seal.find("-----BEGIN")?);
            let field = |name| statement.lines().find_map(|line| line.strip_prefix(name));
            let this = Self { digest: field("body-sha256: ")?.to_owned(), passed: field("outcome: ")? == "passed" };
            let signer = signers(&this.statement(before, after), &[signature.to_owned()]).ok()?.pop()?;
            Some((this, signer))
        };
        check().ok_or_else(|| Unproven("was changed after it was signed, or needs a later Knarr".to_owned()))
    }

    /// What an editor or a mail program adds to a text is no change.
    fn statement(&self, before: &str, after: &str) -> String {
        let report = hex::encode(Sha256::digest(text::clean(&[before, after].concat()).trim()));
        let outcome = if self.passed { "passed" } else { "failed" };
        format!("{HEADER}\nbody-sha256: {}\noutcome: {outcome}\nreport-sha256: {report}\n", self.digest)
    }
}

/// What comes before the seal, the seal, and what comes after it.
fn split(report: &str) -> Result<(&str, &str, &str), Unproven> {
    let no_report = || Unproven("is cut short, or the file is not one that `knarr rehearse -o` wrote".to_owned());
    let (before, rest) = report.split_at(report.rfind(SEAL_MARK).ok_or_else(no_report)? + SEAL_MARK.len());
    let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "+/=".contains(c));
    Ok((before, &rest[..rest.len() - after.len()], after))
}
