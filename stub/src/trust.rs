//! `trust`: the keys that a site has pinned.

use std::fmt::Write;

use anyhow::Result;
use knarr::internal::lifecycle::{self, Frontend, KeyChange};
use knarr::internal::state::load_pins;

use crate::invocation::Invocation;

pub fn list(cli: &Invocation) -> Result<u8> {
    let pins = load_pins(&cli.layout()?)?;
    let mut text = match pins.keys().len() {
        0 => "This site trusts no key yet.\n".to_owned(),
        1 => "An installer needs the signature of this key:\n".to_owned(),
        count => format!("An installer needs the signatures of {} of these {count} keys:\n", pins.threshold()),
    };
    pins.keys().iter().try_for_each(|key| writeln!(text, "  {} {}", key.fingerprint, key.comment))?;
    pins.revoked().iter().try_for_each(|key| writeln!(text, "Revoked: {key}"))?;
    cli.display.report("trust", &pins, text);
    Ok(0)
}

pub fn change(cli: &Invocation, change: &KeyChange) -> Result<u8> {
    Ok(match lifecycle::change_keys(&cli.layout()?, change)? {
        true => cli.display.success(true, &format!("The site has {change}.")),
        false => cli.display.success(false, "The site's trust is so already; nothing is changed."),
    })
}
