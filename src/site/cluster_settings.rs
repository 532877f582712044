//! The site's settings `kubernetes.KEY` and `kubernetes.APP.KEY`.

use anyhow::{Result, bail, ensure};

use crate::product::Product;
use crate::service::kubernetes::{Access, Pod};
use crate::text;

pub(super) const PREFIX: &str = "kubernetes";
pub(super) const TAKE_OVER: &str = "take_over";

/// Checks a setting. Says whether it holds for every workstation, and so is kept among the answers.
pub(super) fn check(product: &Product, name: &str, value: &str) -> Result<bool> {
    let key = name.split_once('.').unwrap_or_default().1;
    if Access::KEYS.contains(&key) || key == TAKE_OVER {
        return Ok(false);
    }
    let (app, key) = key.rsplit_once('.').map_or((None, key), |(app, key)| (Some(app), key));
    if let Some(app) = app.filter(|app| !product.apps.contains_key(*app)) {
        bail!("{} has no app `{app}`; {}", product.name, text::suggest(app, product.apps.keys()));
    }
    ensure!(!Access::KEYS.contains(&key), "all apps have the same {key}: give --set {PREFIX}.{key}=VALUE");
    Pod::default().set(key, value).map(|()| true)
}
