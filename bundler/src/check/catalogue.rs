//! All that a flow can refer to.

use std::collections::BTreeMap;

use knarr::internal::packages::Package;

use super::checker::Checker;
use super::{app, machine, module, packages};
use crate::project::Source;
use crate::pull::Puller;

/// The entries of the manifest, with their files looked at.
pub(super) struct Catalogue<'a> {
    pub(super) machines: BTreeMap<&'a str, machine::Checked>,
    pub(super) apps: BTreeMap<&'a str, app::Checked>,
    pub(super) modules: BTreeMap<&'a str, Option<Source>>,
    /// The host's own packages, if the manifest lists them.
    pub(super) installed: Option<Vec<Package>>,
}

impl<'a> Catalogue<'a> {
    /// Checks each entry by itself.
    pub(super) fn check(checker: &Checker<'a>, puller: &mut Puller) -> Self {
        let (manifest, accounts) = (checker.manifest, &mut app::Accounts::new());
        Self {
            machines: manifest.machines.iter().map(|(name, it)| (&**name, machine::check(checker, name, it))).collect(),
            apps: manifest
                .apps
                .iter()
                .map(|(name, it)| (&**name, app::check(checker, name, it, accounts, puller)))
                .collect(),
            installed: manifest.installed.as_ref().and_then(|it| packages::load_installed(checker, &checker.root, it)),
            modules: manifest.modules.iter().map(|(kind, it)| (&**kind, module::check(checker, kind, it))).collect(),
        }
    }
}
