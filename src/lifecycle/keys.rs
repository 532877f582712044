//! `trust add`, `trust revoke` and `trust threshold`.

use std::fmt;

use anyhow::Result;

use crate::layout::Layout;
use crate::state::{Lock, audit, pins};
use crate::trust::{Policy, TrustedKey};

/// A change to the keys that a site trusts. Its text says what has been done.
pub enum KeyChange {
    Add(Vec<TrustedKey>),
    Revoke(Vec<TrustedKey>),
    Threshold(usize),
}

impl KeyChange {
    fn applied_to(&self, mut policy: Policy) -> Result<Policy> {
        match self {
            Self::Add(keys) => keys.iter().try_for_each(|key| policy.add(key.clone())),
            Self::Revoke(keys) => keys.iter().try_for_each(|key| policy.revoke(&key.fingerprint)),
            Self::Threshold(count) => policy.set_threshold(*count),
        }?;
        Ok(policy)
    }
}

impl fmt::Display for KeyChange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let list = |keys: &[TrustedKey]| keys.iter().map(|key| key.fingerprint.as_str()).collect::<Vec<_>>().join(", ");
        match self {
            Self::Add(keys) => write!(out, "added {}", list(keys)),
            Self::Revoke(keys) => write!(out, "revoked {}", list(keys)),
            Self::Threshold(count) => write!(out, "set the threshold to {count}"),
        }
    }
}

/// Says whether the site's trust was any different before.
pub fn change_keys(layout: &Layout, change: &KeyChange) -> Result<bool> {
    // Tried first, so that a refused change creates nothing.
    change.applied_to(pins::load(layout)?)?;
    let _lock = Lock::take(layout)?;
    let before = pins::load(layout)?;
    let after = change.applied_to(before.clone())?;
    if after != before {
        pins::save(layout, &after)?;
        audit::Record::of("trust").append(layout, "ok", &change.to_string())?;
    }
    Ok(after != before)
}
