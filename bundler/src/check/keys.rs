//! `keys: (introduce: [...], retire: [...])`.

use knarr::internal::product::KeyChanges;
use knarr::internal::trust::TrustedKey;

use super::{Checker, Place};

pub fn check(checker: &Checker) -> KeyChanges {
    let (keys, place) = (&checker.manifest.keys, checker.root.get("keys"));
    let mut changes = KeyChanges::default();
    for written in &keys.retire {
        let place = place.get("retire").item(written);
        let key = if written.starts_with("SHA256:") {
            place.ok(TrustedKey::from_fingerprint(written).map_err(Into::into))
        } else {
            public_key(checker, &place, written).map(|(key, _)| key)
        };
        changes.retire.extend(key.map(|key| key.fingerprint));
    }
    for written in &keys.introduce {
        let place = place.get("introduce").item(written);
        let Some((key, line)) = public_key(checker, &place, written) else { continue };
        let retired = changes.retire.contains(&key.fingerprint);
        place.require(!retired, "this key is both introduced and retired; keep it in one list");
        changes.introduce.push(line);
    }
    changes
}

/// The key in a `.pub` file, and its line.
fn public_key(checker: &Checker, place: &Place, written: &str) -> Option<(TrustedKey, String)> {
    let line = place.ok(knarr::internal::text::read(&checker.file(place, written)?))?.trim().to_owned();
    Some((place.ok(TrustedKey::from_public_key(&line).map_err(Into::into))?, line))
}
