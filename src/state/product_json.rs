//! `product.json`: the manifest as an installer carries it.
//!
//! An installed control program of release 1 reads this file itself, to plan. So a product that has only what release 1
//! knows keeps format 1, and any other goes into an envelope that release 1 refuses.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::schema::{Stored, v1, v2};
use crate::product::Product;

const ENVELOPE_FORMAT: u32 = 2;

pub fn parse(bytes: &[u8]) -> Result<Product> {
    let read = || {
        let document: Value = serde_json::from_slice(bytes)?;
        let Some(format) = document.get("format") else { return Ok(serde_json::from_value(document)?) };
        ensure!(*format == ENVELOPE_FORMAT, "it has format {format}");
        let envelope: v2::ProductEnvelope = serde_json::from_value(document.clone())?;
        ensure!(serde_json::to_value(&envelope)? == document, "it has fields that this one does not know");
        Ok(envelope.product)
    };
    read().map(Product::from_stored).context("the installer's product.json needs a later Knarr")
}

pub fn print(product: &Product) -> Result<String> {
    let mut document = serde_json::to_value(product.to_stored())?;
    if !v1::fits_release_1(&document) {
        let envelope = v2::ProductEnvelope { format: ENVELOPE_FORMAT, version: (), product: product.to_stored() };
        document = serde_json::to_value(envelope)?;
    }
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::product::{ComponentSpec, Probe};

    fn product() -> Product {
        let app =
            ComponentSpec::new("web", "serve", "www").with_env("format", "x").with_health(Probe::http(80, "/"), 9);
        Product { apps: [("web".to_owned(), app)].into(), ..Product::default() }
    }

    #[test]
    fn a_key_that_release_1_would_ignore_does_not_fit_it() {
        let plain: Value = serde_json::from_str(&print(&product()).unwrap()).unwrap();
        assert!(v1::fits_release_1(&plain) && plain["name"] == "site");
        for path in ["", "/apps/web", "/apps/web/health/probe/Http", "/requires"] {
            let mut later = plain.clone();
            later.pointer_mut(path).unwrap()["novelty"] = json!(1);
            assert!(!v1::fits_release_1(&later), "{path}");
        }
    }

    #[test]
    fn an_envelope_is_read_whole_or_not_at_all() {
        let mut envelope = json!({"format": 2, "version": null, "product": product().to_stored()});
        let parsed = |document: &Value| parse(document.to_string().as_bytes()).map_err(|error| format!("{error:#}"));
        assert_eq!(parsed(&envelope), Ok(product()));
        envelope["product"]["apps"]["web"]["novelty"] = json!(1);
        assert!(parsed(&envelope).unwrap_err().contains("needs a later Knarr: it has fields"));
        assert!(parsed(&json!({"format": 3})).unwrap_err().contains("needs a later Knarr: it has format 3"));
    }
}
