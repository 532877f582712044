//! Which keys a site trusts, and how many of them must sign.

use serde::{Deserialize, Serialize};

use super::key::TrustedKey;
use super::policy_error::PolicyError;
use super::signature::Signer;

/// A site's pinned keys, threshold and revoked keys. A change that fails leaves it as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub(crate) keys: Vec<TrustedKey>,
    pub(crate) threshold: usize,
    pub(crate) revoked: Vec<String>,
}

/// The decision to accept a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Admission {
    /// The site's pins once the file is installed.
    pub policy: Policy,
    /// The signers that counted.
    pub trusted: Vec<Signer>,
    /// How the operator widened a pinned site's trust, for the audit log.
    pub overrides: Vec<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { keys: Vec::new(), threshold: 1, revoked: Vec::new() }
    }
}

impl Policy {
    /// Whether no key is pinned.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The pinned keys.
    pub fn keys(&self) -> &[TrustedKey] {
        &self.keys
    }

    /// The fingerprints of the keys that never count.
    pub fn revoked(&self) -> &[String] {
        &self.revoked
    }

    /// How many distinct pinned keys must sign.
    pub fn threshold(&self) -> usize {
        self.threshold.max(1)
    }

    /// Sets the threshold, from 1 to the number of keys.
    pub fn set_threshold(&mut self, threshold: usize) -> Result<(), PolicyError> {
        self.replace_if_valid(Self { threshold, ..self.clone() })
    }

    /// Pins a key. This is the only way to reinstate one that was revoked.
    pub fn add(&mut self, key: TrustedKey) -> Result<(), PolicyError> {
        let fingerprint = TrustedKey::from_fingerprint(&key.fingerprint)?.fingerprint;
        self.revoked.retain(|revoked| *revoked != fingerprint);
        self.pin(TrustedKey { fingerprint, ..key });
        Ok(())
    }

    /// Revokes a key, pinned or not, unless too few keys would be left for the threshold.
    pub fn revoke(&mut self, fingerprint: &str) -> Result<(), PolicyError> {
        self.rotate(&[], &[fingerprint.to_owned()])
    }

    /// Applies a release's key changes: pins the public keys in `introduce`, and revokes the fingerprints in `retire`.
    /// A release cannot bring back a revoked key. Applying the same changes again does nothing.
    pub fn rotate(&mut self, introduce: &[String], retire: &[String]) -> Result<(), PolicyError> {
        let mut next = self.clone();
        for line in introduce {
            next.pin(TrustedKey::from_public_key(line)?);
        }
        for fingerprint in retire {
            let fingerprint = TrustedKey::from_fingerprint(fingerprint)?.fingerprint;
            next.keys.retain(|key| key.fingerprint != fingerprint);
            next.revoked.push(fingerprint);
        }
        next.revoked.sort();
        next.revoked.dedup();
        if self.is_empty() && next.is_empty() {
            *self = next;
            return Ok(());
        }
        self.replace_if_valid(next)
    }

    /// Decides whether `signers` are enough, under these pins and the keys and threshold that the operator gave.
    ///
    /// If keys are given, one of them must have signed, whatever is pinned. The threshold counts distinct keys among
    /// the pinned and the given. A revoked key never counts. With no key at all the error is [`PolicyError::NoKeys`], and the
    /// caller may ask the operator.
    pub fn admit(
        &self,
        given: &[TrustedKey],
        threshold: Option<usize>,
        signers: &[Signer],
    ) -> Result<Admission, PolicyError> {
        let mut policy = Self { threshold: threshold.unwrap_or(self.threshold()), ..self.clone() };
        given.iter().for_each(|key| policy.pin(key.clone()));
        if policy.threshold == 0 {
            return Err(PolicyError::Threshold { threshold: 0, keys: policy.keys.len() });
        }
        if signers.is_empty() {
            return Err(PolicyError::Unsigned);
        }
        let signer_of = |key: &TrustedKey| signers.iter().find(|signer| signer.fingerprint == key.fingerprint);
        let trusted: Vec<Signer> = policy.keys.iter().filter_map(signer_of).cloned().collect();
        let expected = if given.is_empty() { &self.keys } else { given };
        let vouched = trusted.iter().any(|signer| holds(expected, &signer.fingerprint));
        if vouched && trusted.len() >= policy.threshold {
            return Ok(Admission { overrides: self.widened_by(&policy), policy, trusted });
        }

        let signers: Vec<String> = signers.iter().map(|signer| signer.fingerprint.clone()).collect();
        Err(if let Some(fingerprint) = signers.iter().find(|signer| self.revoked.contains(signer)) {
            PolicyError::Revoked { fingerprint: fingerprint.clone() }
        } else if expected.is_empty() {
            PolicyError::NoKeys { signers }
        } else if vouched {
            PolicyError::BelowThreshold { found: trusted.len(), needed: policy.threshold }
        } else {
            PolicyError::Untrusted { signers, expected: expected.iter().map(|key| key.fingerprint.clone()).collect() }
        })
    }

    fn widened_by(&self, next: &Self) -> Vec<String> {
        let added = next.keys.iter().filter(|key| !self.is_empty() && !holds(&self.keys, &key.fingerprint));
        let lowered = (next.threshold < self.threshold)
            .then(|| format!("--threshold lowered from {} to {}", self.threshold, next.threshold));
        added.map(|key| format!("--trust added the key {}", key.fingerprint)).chain(lowered).collect()
    }

    fn pin(&mut self, key: TrustedKey) {
        match self.keys.iter_mut().find(|pinned| pinned.fingerprint == key.fingerprint) {
            Some(pinned) if pinned.comment.is_empty() => pinned.comment = key.comment,
            None if !self.revoked.contains(&key.fingerprint) => self.keys.push(key),
            _ => {}
        }
    }

    fn replace_if_valid(&mut self, next: Self) -> Result<(), PolicyError> {
        if !(1..=next.keys.len()).contains(&next.threshold) {
            return Err(PolicyError::Threshold { threshold: next.threshold, keys: next.keys.len() });
        }
        *self = next;
        Ok(())
    }
}

fn holds(keys: &[TrustedKey], fingerprint: &str) -> bool {
    keys.iter().any(|key| key.fingerprint == fingerprint)
}
