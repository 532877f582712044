//! Which of several releases are installed, and in what order.

use anyhow::{Result, bail};

use super::frontend::{Frontend, observe_site};
use crate::error::Refused;
use crate::product::Product;

/// Sorts them from the oldest to the newest, and refuses a gap that `upgrades_from` forbids.
pub fn in_order<T>(frontend: &dyn Frontend, mut releases: Vec<T>, product: impl Fn(&T) -> &Product) -> Result<Vec<T>> {
    releases.sort_by(|one, other| product(one).version.cmp_precedence(&product(other).version));
    let Some(name) = releases.first().map(|it| product(it).name.clone()) else { return Ok(releases) };
    if let Some(other) = releases.iter().map(&product).find(|it| it.name != name) {
        bail!("the installers are of {name} and of {}: install one product at a time", other.name);
    }
    let site = observe_site(frontend, &name)?;
    // So the same command goes on where it has stopped.
    while let [first, _, ..] = &releases[..]
        && let (first, Some(installed)) = (&product(first).version, site.state().latest().map(|it| &it.version))
        && first.cmp_precedence(installed).is_lt()
    {
        frontend.events().warn(format!("{first} is passed over, since the site has {installed}"));
        releases.remove(0);
    }
    for [old, new] in releases.array_windows().map(|pair: &[T; 2]| pair.each_ref().map(&product)) {
        if let Some(oldest) = new.required_before(&old.version) {
            let (old, new) = (&old.version, &new.version);
            bail!(Refused::because(format!(
                "{new} upgrades only from {oldest} or later, and not from {old}: add {oldest}"
            )));
        }
    }
    Ok(releases)
}
