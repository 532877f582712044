//! `trust.json`: the keys that a site trusts, for all its products.

use std::path::PathBuf;

use anyhow::Result;

use super::document;
use super::schema::Stored;
use crate::layout::Layout;
use crate::trust::Policy;

pub fn load(layout: &Layout) -> Result<Policy> {
    document::load(&path(layout)).map(Policy::from_stored)
}

pub fn save(layout: &Layout, policy: &Policy) -> Result<()> {
    document::save(&path(layout), 0o644, &policy.to_stored())
}

pub fn path(layout: &Layout) -> PathBuf {
    layout.state_dir().join("trust.json")
}
