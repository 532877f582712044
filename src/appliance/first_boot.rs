//! The answers for an appliance's first boot: those of its export, of its hypervisor, and of its console.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::hypervisor;
use super::system::{self, SETTINGS};
use crate::escape::{dotenv, shell};
use crate::fsx;
use crate::install::Variables;
use crate::product::{Product, ValueSpec};
use crate::site::Answers;
use crate::site::given::content;

/// On the setup disk: what was answered at export, as a JSON object.
pub(super) const PRESETS: &str = "presets.json";

pub struct FirstBoot {
    pub product: Product,
    pub machine: String,
    answers: Answers,
    given: BTreeMap<String, String>,
}

impl FirstBoot {
    pub(super) fn new(product: Product, machine: &str) -> Self {
        Self { product, machine: machine.to_owned(), answers: Answers::default(), given: BTreeMap::new() }
    }

    /// Takes what `start.sh` has gathered in `folder`. Also gives what was wrong with that, and whether the hypervisor has
    /// said anything.
    pub fn gather(product: Product, machine: &str, folder: &Path) -> Result<(Self, Vec<String>, bool)> {
        let (mut this, mut mistakes) = (Self::new(product, machine), Vec::new());
        let presets: BTreeMap<String, String> = serde_json::from_slice(&fs_err::read(folder.join(PRESETS))?)?;
        let told = hypervisor::answers(folder, machine).unwrap_or_else(|error| {
            mistakes.push(format!("{error:#}"));
            BTreeMap::new()
        });
        mistakes.extend(
            presets
                .iter()
                .chain(&told)
                .filter_map(|(name, value)| this.set(name, value).err())
                .map(|error| format!("{error:#}")),
        );
        Ok((this, mistakes, !told.is_empty()))
    }

    fn system_key<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.machine)?.strip_prefix('.').filter(|key| SETTINGS.iter().any(|it| it.key == *key))
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match self.system_key(name) {
            Some(key) => system::check(key, value).context(name.to_owned())?,
            None if self.product.certificate_of(name).is_some() => {}
            None => self.answers.set_text(&self.product, name, value)?,
        }
        self.given.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    /// The same at export, where the answer is written into every copy.
    pub(super) fn preset(&mut self, name: &str, text: &str, is_path: bool) -> Result<()> {
        let spec = self.product.values.get(name).cloned().unwrap_or_default();
        let value = content(name, text, is_path, spec.file)?;
        let set = value.text().with_context(|| format!("{name} is not text, so an appliance cannot hold it"));
        let set = set.and_then(|value| self.set(name, value));
        let is_secret = spec.secret
            || self.answers.secret.contains(name)
            || self.product.certificate_of(name).is_some()
            || self.system_key(name) == Some("root_password");
        ensure!(
            !is_secret,
            "{name} is secret, and anyone who has the appliance could read it: give it at the first boot"
        );
        set
    }

    pub fn given(&self) -> &BTreeMap<String, String> {
        &self.given
    }

    pub(super) fn names(&self) -> Variables {
        let mut names = self.answers.names(&self.product);
        names.secret.extend(self.product.values.iter().filter(|(_, spec)| spec.secret).map(|(name, _)| name.clone()));
        names
    }

    /// The values without which the install cannot begin.
    pub fn missing(&self) -> Vec<(String, ValueSpec)> {
        self.answers
            .clone()
            .complete(&self.product)
            .into_iter()
            .map(|(name, spec)| (name.clone(), spec.clone()))
            .collect()
    }

    /// Writes the file `values` for the installer, and then `system` for the shell. The first console to do so wins.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let turn = std::fs::File::open(folder)?;
        turn.lock()?;
        if folder.join("system").exists() {
            return Ok(());
        }
        let values = self.given.iter().filter(|(name, _)| self.system_key(name).is_none());
        fsx::write(
            &folder.join("values"),
            0o600,
            String::from_iter(values.map(|(name, value)| format!("{name}={}\n", dotenv::quote(value)))),
        )?;
        let line = |key: &str| {
            format!(
                "{key}={}\n",
                shell::quote(self.given.get(&format!("{}.{key}", self.machine)).map_or("", String::as_str))
            )
        };
        fsx::write(&folder.join("system"), 0o600, String::from_iter(SETTINGS.iter().map(|setting| line(setting.key))))
    }
}
