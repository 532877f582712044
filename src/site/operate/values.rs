//! The installed release's values and machine settings.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::selection::installed;
use crate::product::Product;
use crate::site::answers::Answers;
use crate::site::certificates;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::state::audit;

/// Serialised, it is one of the `values` in `docs/json.md`.
#[derive(Serialize)]
pub struct Value {
    /// `None` if it is hidden, or is not text.
    pub value: Option<String>,
    pub secret: bool,
    pub default: bool,
    #[serde(skip)]
    pub bytes: usize,
    /// Whether it is a certificate's key.
    #[serde(skip)]
    pub is_key: bool,
}

/// With `reveal`, secrets are shown too, and the audit log says so. A certificate's key is never shown.
pub fn values(site: &Site, reveal: bool) -> Result<BTreeMap<String, Value>> {
    let release = installed(site)?;
    let mut known = release.answers.given.clone();
    known.retain(|name, _| !Answers::is_record(name));
    if release.installer.is_some() {
        known.extend(release.answers.names(&installed_product(site)?).known);
    }
    if reveal {
        let record = audit::Record { product: Some(site.product().to_owned()), ..audit::Record::of("reveal") };
        record.append(site.layout(), "ok", "")?;
    }
    let values = known.into_iter().map(|(name, content)| {
        let (secret, default) = (release.answers.secret.contains(&name), !release.answers.given.contains_key(&name));
        let is_key = certificates::part_of(&release.answers, &name) == Some("key");
        let value = content.text().filter(|_| (reveal && !is_key) || !secret).map(str::to_owned);
        (name, Value { value, secret, default, bytes: content.as_ref().len(), is_key })
    });
    Ok(values.collect())
}

/// The manifest of the installed release.
pub fn installed_product(site: &Site) -> Result<Product> {
    Ok(DesiredState::of(site.installer(installed(site)?)?)?.product)
}
