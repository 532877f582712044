//! `trust`: the keys that a site has pinned.

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::Result;
use knarr::internal::state::{self, Lock, audit};
use knarr::internal::trust::{Policy, PolicyError, TrustedKey};

use crate::args::{Key, TrustAction, TrustCommand};
use crate::command::Call;
use crate::program::Program;

impl TrustCommand {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        let each_key = |Key { key, shared }: Key,
                        verb: &str,
                        act: fn(&mut Policy, TrustedKey) -> Result<(), PolicyError>| {
            Call::run(program, None, &shared, true, |call| {
                let keys = TrustedKey::load(&key)?;
                let named = keys.iter().map(|key| key.fingerprint.as_str()).collect::<Vec<_>>().join(", ");
                change(call, &format!("{verb} {named}"), &|pins| keys.iter().try_for_each(|key| act(pins, key.clone())))
            })
        };
        let Self::Trust(action) = self;
        match action {
            TrustAction::List(shared) => Call::run(program, None, &shared, false, list),
            TrustAction::Add(key) => each_key(key, "added", Policy::add),
            TrustAction::Revoke(key) => each_key(key, "revoked", |pins, key| pins.revoke(&key.fingerprint)),
            TrustAction::Threshold { count, shared } => Call::run(program, None, &shared, true, |call| {
                change(call, &format!("set the threshold to {count}"), &|pins| pins.set_threshold(count))
            }),
        }
    }
}

fn list(call: &Call) -> Result<u8> {
    let pins = state::pins(&call.layout()?)?;
    let mut text = match pins.keys().len() {
        0 => "This site trusts no key yet.\n".to_owned(),
        count => format!("An installer needs the signatures of {} of these {count} keys:\n", pins.threshold()),
    };
    pins.keys().iter().try_for_each(|key| writeln!(text, "  {} {}", key.fingerprint, key.comment))?;
    pins.revoked().iter().try_for_each(|key| writeln!(text, "Revoked: {key}"))?;
    call.display.report("trust", &pins, text);
    Ok(0)
}

fn change(call: &Call, what: &str, act: &dyn Fn(&mut Policy) -> Result<(), PolicyError>) -> Result<u8> {
    let layout = call.layout()?;
    // Tried first, so that a refused change creates nothing.
    act(&mut state::pins(&layout)?)?;
    let _lock = Lock::take(&layout)?;
    let mut pins = state::pins(&layout)?;
    let before = pins.clone();
    act(&mut pins)?;
    if pins == before {
        return Ok(call.display.success(false, "The site's trust is so already; nothing is changed."));
    }
    state::save_pins(&layout, &pins)?;
    audit::Record { action: "trust".to_owned(), ..Default::default() }.append(&layout, "ok", what)?;
    Ok(call.display.success(true, &format!("The site has {what}.")))
}
