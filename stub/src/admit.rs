//! Opening an installer, and deciding whether its signers are trusted here.

use std::sync::Arc;

use anyhow::Result;
use knarr::archive::Archive;
use knarr::internal::site::Order;
use knarr::internal::trust::{Admission, Policy, PolicyError, TrustedKey};
use knarr::trust::{self, Signer};

use crate::command::Call;
use crate::prompt;

/// An installer whose seal, index and signatures hold. Its frames are checked as they are read.
pub struct Opened {
    pub archive: Arc<Archive>,
    pub signers: Vec<Signer>,
    /// `None` where there is no key to judge the signers by.
    pub admission: Option<Admission>,
}

impl Opened {
    pub fn title(&self) -> String {
        format!(
            "{}{}",
            if self.is_probe() { "the probe for " } else { "" },
            knarr::internal::transit::title(&self.archive)
        )
    }

    pub fn is_probe(&self) -> bool {
        self.archive.part(knarr::internal::product::part::PROBE).is_some()
    }

    /// Who signed, and whether that was confirmed.
    pub fn signed_by(&self) -> String {
        let list = |signers: &[Signer]| {
            signers.iter().map(|signer| signer.fingerprint.as_str()).collect::<Vec<_>>().join(", ")
        };
        match &self.admission {
            Some(admission) => format!("signed by the trusted key {}", list(&admission.trusted)),
            None if self.signers.is_empty() => "not signed, so its maker is unconfirmed".to_owned(),
            None => format!("signed by {}, but the signer is unconfirmed: give --trust KEY.pub", list(&self.signers)),
        }
    }
}

impl Call<'_> {
    /// Opens the installer. Where a key is given or pinned, its signers must be trusted.
    pub fn open_checked(&self) -> Result<Opened> {
        self.judge(self.archive()?)
    }

    /// Whether a release's signers are trusted, for a command that needs no key. Only a key that was given can refuse.
    pub fn vouches_for(&self, release: &Arc<Archive>) -> Result<bool> {
        match self.judge(release.clone()) {
            Err(_) if self.shared.trust.is_empty() && self.shared.threshold.is_none() => Ok(false),
            judged => Ok(judged?.admission.is_some()),
        }
    }

    pub fn judge(&self, archive: Arc<Archive>) -> Result<Opened> {
        let signers = trust::signers(archive.seal().statement.text(), &archive.seal().signatures)?;
        let (pins, given) = (self.pins()?, self.given_keys()?);
        let judged = !pins.is_empty() || !given.is_empty() || self.shared.threshold.is_some();
        let admission = judged.then(|| self.admit(&archive, pins, &given, &signers)).transpose()?;
        Ok(Opened { archive, signers, admission })
    }

    /// The installed release stays acceptable after it has retired its own signer, so that it can repair and remove itself.
    fn admit(
        &self,
        archive: &Archive,
        mut pins: Policy,
        given: &[TrustedKey],
        signers: &[Signer],
    ) -> Result<Admission> {
        let retired = match pins.admit(given, self.shared.threshold, signers) {
            Err(PolicyError::Revoked { .. }) => self.retired_by_installed(archive).unwrap_or_default(),
            judged => return Ok(judged?),
        };
        retired.iter().try_for_each(|key| pins.add(TrustedKey::from_fingerprint(key)?))?;
        let mut admission = pins.admit(given, self.shared.threshold, signers)?;
        admission.policy.rotate(&[], &retired)?;
        Ok(admission)
    }

    /// The keys that `archive` retires, if it is the installed release. They are read from the site's own copy.
    fn retired_by_installed(&self, archive: &Archive) -> Option<Vec<String>> {
        let statement = &archive.seal().statement;
        let site = self.site_of(statement.name(), false).ok()?;
        let installed = site.installer(site.current()?).ok().filter(|copy| copy.seal().statement == *statement)?;
        Some(Order::of(installed).ok()?.product.keys.retire)
    }

    /// Opens the installer, whose signers must be trusted. With `ask`, an operator may accept them on a site with no pins.
    pub fn open_trusted(&self, ask: bool) -> Result<Opened> {
        let mut opened = self.open_checked()?;
        if opened.admission.is_none() {
            let accepted = ask
                && self.can_ask()
                && !opened.signers.is_empty()
                && {
                    let keys: String = opened
                        .signers
                        .iter()
                        .map(|signer| format!("\n  {} ({})", signer.fingerprint, signer.algorithm))
                        .collect();
                    let title = opened.title();
                    let until = if opened.is_probe() { "for this probe" } else { "from now on" };
                    prompt::confirm(&format!(
                        "This site trusts no key yet. {title} is signed by:{keys}\nCompare that with the fingerprint that the vendor gave you by another way.\nTrust it {until}?"
                    ))?
                };
            let keys: Vec<TrustedKey> = opened.signers.iter().filter(|_| accepted).map(TrustedKey::from).collect();
            opened.admission = Some(self.pins()?.admit(&keys, None, &opened.signers)?);
        }
        Ok(opened)
    }

    pub fn can_ask(&self) -> bool {
        !self.shared.yes && prompt::at_terminal()
    }

    fn pins(&self) -> Result<Policy> {
        // A user with no home has no site, and can still look at a file.
        self.layout().map_or(Ok(Policy::default()), |layout| knarr::internal::state::pins(&layout))
    }

    fn given_keys(&self) -> Result<Vec<TrustedKey>> {
        Ok(self.shared.trust.iter().map(|key| TrustedKey::load(key)).collect::<Result<Vec<_>, _>>()?.concat())
    }
}
