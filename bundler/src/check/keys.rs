//! `keys: (introduce: [...], retire: [...])`.

use knarr::internal::product::KeyChanges;
use knarr::internal::trust::{TrustedKey, openssh_lines};

use super::checker::Checker;
use super::document::Location;

pub fn check(checker: &Checker) -> KeyChanges {
    let (keys, location) = (&checker.manifest.keys, checker.root.get("keys"));
    let mut changes = KeyChanges::default();
    for written in &keys.retire {
        let location = location.get("retire").item(written);
        let key = if written.starts_with("SHA256:") {
            location.ok(TrustedKey::from_fingerprint(written).map_err(Into::into))
        } else {
            public_key(checker, &location, written).map(|(key, _)| key)
        };
        changes.retire.extend(key.map(|key| key.fingerprint));
    }
    for written in &keys.introduce {
        let location = location.get("introduce").item(written);
        let Some((key, line)) = public_key(checker, &location, written) else { continue };
        let retired = changes.retire.contains(&key.fingerprint);
        location.require(!retired, "this key is both introduced and retired; keep it in one list");
        changes.introduce.push(line);
    }
    changes
}

/// The key in a `.pub` file, and its line.
fn public_key(checker: &Checker, location: &Location, written: &str) -> Option<(TrustedKey, String)> {
    let text = location.ok(knarr::internal::text::read(&checker.file(location, written)?))?;
    let line = location.ok(openssh_lines(&text))?.trim().to_owned();
    Some((location.ok(TrustedKey::from_public_key(&line).map_err(Into::into))?, line))
}
