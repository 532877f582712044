//! Deciding whether an installer's signers are trusted here.

use std::sync::Arc;

use anyhow::Result;

use super::frontend::{Frontend, observe_site};
use crate::archive::Archive;
use crate::backup::Contents;
use crate::product::part;
use crate::site::DesiredState;
use crate::state::pins;
use crate::trust::policy_error::PolicyError;
use crate::trust::source::KeySource;
use crate::trust::{self, Admission, Policy, Signer, TrustedKey};

/// An installer whose seal, index and signatures hold. Its frames are checked as they are read.
pub struct Installer {
    pub archive: Arc<Archive>,
    pub signers: Vec<Signer>,
    /// `None` where there is no key to judge the signers by.
    pub admission: Option<Admission>,
}

impl Installer {
    pub fn product(&self) -> &str {
        self.archive.seal().statement.name()
    }

    pub fn is_probe(&self) -> bool {
        self.archive.part(part::PROBE).is_some()
    }
}

/// Checks an archive's signatures. Where a key is given or pinned, its signers must be trusted.
pub fn judge(frontend: &dyn Frontend, archive: Arc<Archive>) -> Result<Installer> {
    judge_by(frontend, archive, site_pins(frontend)?, None)
}

/// The same, but a site with no keys of its own has those of the backup.
pub fn judge_for_restore(frontend: &dyn Frontend, archive: Arc<Archive>, backup: &Contents) -> Result<Installer> {
    let pins = Some(site_pins(frontend)?).filter(|pins| !pins.is_empty()).unwrap_or_else(|| backup.trust.clone());
    judge_by(frontend, archive, pins, backup.installer.as_deref())
}

/// `backed_up` is the digest of the installer that a backup was taken with.
fn judge_by(
    frontend: &dyn Frontend,
    archive: Arc<Archive>,
    pins: Policy,
    backed_up: Option<&str>,
) -> Result<Installer> {
    let (signers, options) =
        (trust::signers(archive.seal().statement.text(), &archive.seal().signatures)?, frontend.options());
    let given = options.trust.iter().map(KeySource::keys).collect::<Result<Vec<_>, _>>()?.concat();
    let judged = !pins.is_empty() || !given.is_empty() || options.threshold.is_some();
    let admission = judged.then(|| admit(frontend, &archive, pins, &given, &signers, backed_up)).transpose()?;
    Ok(Installer { archive, signers, admission })
}

/// The same, but the signers must be trusted. On a site with no pins, `accept` is asked about each of them:
/// anyone can add a signature to a file.
pub fn require_trust(
    frontend: &dyn Frontend,
    archive: Arc<Archive>,
    accept: &dyn Fn(&Installer, &Signer) -> Result<bool>,
) -> Result<Installer> {
    let mut installer = judge(frontend, archive)?;
    if installer.admission.is_none() {
        let mut keys = Vec::new();
        for signer in &installer.signers {
            keys.extend(accept(&installer, signer)?.then(|| TrustedKey::from(signer)));
        }
        installer.admission = Some(site_pins(frontend)?.admit(&keys, None, &installer.signers)?);
    }
    Ok(installer)
}

/// Whether a release's signers are trusted, for a command that needs no key. Only a key that was given can refuse.
pub fn vouches_for(frontend: &dyn Frontend, release: &Arc<Archive>) -> Result<bool> {
    match judge(frontend, release.clone()) {
        Err(_) if frontend.options().trust.is_empty() && frontend.options().threshold.is_none() => Ok(false),
        judged => Ok(judged?.admission.is_some()),
    }
}

/// The installed release stays acceptable after it has retired its own signer, so that it can repair and remove itself.
fn admit(
    frontend: &dyn Frontend,
    archive: &Arc<Archive>,
    mut pins: Policy,
    given: &[TrustedKey],
    signers: &[Signer],
    backed_up: Option<&str>,
) -> Result<Admission> {
    let threshold = frontend.options().threshold;
    let retired = match pins.admit(given, threshold, signers) {
        Err(PolicyError::Revoked { .. }) if backed_up == Some(archive.digest()) => {
            DesiredState::of(archive.clone())?.product.keys.retire
        }
        Err(PolicyError::Revoked { .. }) => retired_by_installed(frontend, archive).unwrap_or_default(),
        judged => return Ok(judged?),
    };
    retired.iter().try_for_each(|key| pins.add(TrustedKey::from_fingerprint(key)?))?;
    let mut admission = pins.admit(given, threshold, signers)?;
    admission.policy.rotate(&[], &retired)?;
    Ok(admission)
}

/// The keys that `archive` retires, if it is the installed release. They are read from the site's own copy.
fn retired_by_installed(frontend: &dyn Frontend, archive: &Archive) -> Option<Vec<String>> {
    let statement = &archive.seal().statement;
    let site = observe_site(frontend, statement.name()).ok()?;
    let copy =
        site.installer(site.state().current.as_ref()?).ok().filter(|copy| copy.seal().statement == *statement)?;
    Some(DesiredState::of(copy).ok()?.product.keys.retire)
}

fn site_pins(frontend: &dyn Frontend) -> Result<Policy> {
    // A user with no home has no site, and can still look at a file.
    frontend.layout().map_or(Ok(Policy::default()), |layout| pins::load(&layout))
}
