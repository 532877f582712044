//! The site's answers to a product's values, and its settings for the product's machines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rand::distributions::{Alphanumeric, DistString};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cluster_settings;
use super::given::{Given, read, read_text};
use crate::escape::filter::Filter;
use crate::event::Events;
use crate::install::Variables;
use crate::product::{Product, Settings, ValueSpec, template};
use crate::state::schema::{stored_struct, v1};
use crate::text::{self, Bytes};
use crate::{data, registry};

/// The settings of the site's registry are `registry.KEY`.
pub(super) const REGISTRY: &str = "registry";
/// `APP.owns` adds to the manifest's `owns`.
const OWNS: &str = "owns";

/// What was given, asked or generated. A default is no answer, so a later release can change it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answers {
    /// By a value's name, or by `MACHINE.KEY`.
    pub given: BTreeMap<String, Bytes>,
    pub secret: BTreeSet<String>,
}

stored_struct!(Answers => v1::Answers { given, secret });

impl Answers {
    /// Lays what is given over these answers.
    pub fn take(&mut self, product: &Product, given: &Given) -> Result<()> {
        given.each(&|name| product.values.contains_key(name), |name, text, is_path| match is_path {
            true => self.set_file(product, name, text.as_ref()),
            false => self.set_text(product, name, text),
        })?;
        self.secret.extend(product.values.iter().filter(|(_, spec)| spec.secret).map(|(name, _)| name.clone()));
        // What was given just now has passed, so what fails is remembered from another release.
        let check = |(name, spec): (&String, &ValueSpec)| self.check(name, spec, self.given.get(name)?).err();
        let unfit: String = product.values.iter().filter_map(check).map(|error| format!("\n  {error:#}")).collect();
        ensure!(
            unfit.is_empty(),
            "{} {} does not take these earlier answers; give new ones with --set, --set-file or --values:{unfit}",
            product.name,
            product.version
        );
        Ok(())
    }

    fn check(&self, name: &str, spec: &ValueSpec, answer: &Bytes) -> Result<()> {
        let secret = spec.secret || self.secret.contains(name);
        spec.constraint.as_ref().map_or(Ok(()), |constraint| constraint.check(name, answer.as_ref(), secret))
    }

    pub fn set_text(&mut self, product: &Product, name: &str, value: &str) -> Result<()> {
        let wants_file = product.values.get(name).is_some_and(|spec| spec.file);
        ensure!(
            !(wants_file && Path::new(value).is_file()),
            "{name} takes a file's content, not its path; use --set-file {name}={value}"
        );
        self.set(product, name, value.into())
    }

    /// A `File` value gets the bytes as they are. Any other gets the text, less the newline that editors add.
    pub fn set_file(&mut self, product: &Product, name: &str, path: &Path) -> Result<()> {
        if product.values.get(name).is_some_and(|spec| spec.file) {
            return self.set(product, name, read(path)?);
        }
        self.set(product, name, read_text(path)?.as_str().into())
    }

    fn set(&mut self, product: &Product, name: &str, value: Bytes) -> Result<()> {
        match (product.values.get(name), name.rsplit_once('.')) {
            (Some(spec), _) => {
                ensure!(spec.file || !value.as_ref().contains(&0), "{name} holds a NUL byte; save it as UTF-8");
                self.check(name, spec, &value)?;
            }
            (None, Some((app, OWNS))) if product.apps.contains_key(app) => {
                let list = value.text().with_context(|| format!("{name} is not UTF-8 text"))?;
                paths(list).try_for_each(data::check_owned_path).context(name.to_owned())?;
            }
            (None, Some((machine, key))) if product.machines.contains_key(machine) => {
                let keys = product.machines[machine].keys();
                keys.set(&mut Settings::default(), key, value.text().unwrap_or_default())
                    .with_context(|| format!("machine {machine}"))?;
                self.secret.extend(keys.is_secret(key).then(|| name.to_owned()));
            }
            (None, Some((REGISTRY, key))) => {
                registry::Settings::default().set(key, value.text().unwrap_or_default()).context(name.to_owned())?;
                self.secret.extend(registry::Settings::SECRET.contains(&key).then(|| name.to_owned()));
            }
            (None, Some(_)) if name.split('.').next() == Some(cluster_settings::PREFIX) => {
                if !cluster_settings::check(product, name, value.text().unwrap_or_default()).context(name.to_owned())? {
                    return Ok(());
                }
            }
            _ => {
                let settings = product
                    .machines
                    .iter()
                    .flat_map(|(machine, spec)| spec.keys().names().map(move |key| format!("{machine}.{key}")));
                bail!(
                    "{} has no value `{name}`; {}",
                    product.name,
                    text::suggest(name, product.values.keys().cloned().chain(settings))
                );
            }
        }
        self.given.insert(name.to_owned(), value);
        Ok(())
    }

    /// Mints the secrets that are to be generated, and gives the values that still have no answer.
    pub fn complete<'a>(&mut self, product: &'a Product) -> Vec<(&'a String, &'a ValueSpec)> {
        for (name, _) in product.values.iter().filter(|(_, spec)| spec.generate) {
            self.given
                .entry(name.clone())
                .or_insert_with(|| Alphanumeric.sample_string(&mut rand::rngs::OsRng, 32).as_str().into());
        }
        product
            .values
            .iter()
            .filter(|(name, spec)| spec.fallback().is_none() && !self.given.contains_key(*name))
            .collect()
    }

    /// The product's values: each answer, or else its default.
    pub fn names(&self, product: &Product) -> Variables {
        let value = |(name, spec): (&String, &ValueSpec)| {
            Some((name.clone(), self.given.get(name).cloned().or_else(|| spec.fallback().map(Bytes::from))?))
        };
        let known: BTreeMap<_, _> = product.values.iter().filter_map(value).collect();
        let absent =
            known.iter().filter(|(name, content)| product.values[*name].optional && content.as_ref().is_empty());
        Variables {
            absent: absent.map(|(name, _)| name.clone()).collect(),
            known,
            secret: self.secret.clone(),
            lenient: false,
        }
    }

    pub(crate) fn settings<'a>(&'a self, machine: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.given
            .iter()
            .filter_map(move |(name, value)| Some((name.strip_prefix(machine)?.strip_prefix('.')?, value.text()?)))
    }

    /// Whether a value is a secret or a file, such as a password or a certificate. A plan shows neither.
    pub(crate) fn is_private(&self, product: &Product, name: &str) -> bool {
        self.secret.contains(name) || product.values.get(name).is_some_and(|spec| spec.file)
    }

    /// The names of the answers that are not the same in both.
    pub(super) fn differing_from(&self, other: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.given.keys().chain(other.given.keys()).collect();
        names.into_iter().filter(|name| self.given.get(*name) != other.given.get(*name)).cloned().collect()
    }

    /// The paths that the operator has added to an app's `owns`.
    pub(super) fn owns<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a str> {
        self.settings(app).filter(|(key, _)| *key == OWNS).flat_map(|(_, list)| paths(list))
    }

    /// Whether an answer is about the site's disks, whichever release is installed.
    pub(crate) fn describes_disks(product: &Product, name: &str) -> bool {
        name.rsplit_once('.').is_some_and(|(app, key)| key == OWNS && product.apps.contains_key(app))
    }

    fn secrets(&self) -> impl Iterator<Item = (&String, &str)> {
        self.secret
            .iter()
            .filter_map(|name| Some((name, self.given.get(name)?.text().filter(|text| !text.is_empty())?)))
    }

    pub fn hide_in(&self, events: &Events) {
        self.secrets().for_each(|(_, secret)| events.hide(secret));
    }

    /// Each secret under its name, and before that, what a filter changes it to, under `NAME|FILTER`.
    fn spellings(&self) -> Vec<(String, String)> {
        let mut spellings = Vec::new();
        for (name, secret) in self.secrets() {
            for filter in Filter::ALL {
                let changed = filter.content(secret).ok().filter(|filtered| filtered != secret);
                spellings.extend(changed.map(|filtered| (format!("{name}|{}", filter.name()), filtered)));
            }
            spellings.push((name.clone(), secret.to_owned()));
        }
        spellings
    }

    /// Puts each secret's name, between NULs, in the place of the secret.
    pub(super) fn conceal<T: Serialize + DeserializeOwned>(&self, item: &T) -> Result<T> {
        let spellings = self.spellings();
        rewrite(item, |text| {
            let mut pieces = vec![text.to_owned()];
            for (name, secret) in &spellings {
                // The odd pieces are names already.
                let cut = |(at, piece): (usize, &String)| {
                    if at % 2 == 0 { piece.replace(secret, &format!("\0{name}\0")) } else { piece.clone() }
                };
                pieces = pieces
                    .iter()
                    .enumerate()
                    .map(cut)
                    .collect::<Vec<_>>()
                    .join("\0")
                    .split('\0')
                    .map(String::from)
                    .collect();
            }
            pieces.join("\0")
        })
    }

    pub(super) fn reveal<T: Serialize + DeserializeOwned>(&self, item: &T) -> Result<T> {
        let spellings = self.spellings();
        rewrite(item, |text| {
            spellings.iter().fold(text.to_owned(), |text, (name, secret)| text.replace(&format!("\0{name}\0"), secret))
        })
    }
}

fn paths(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|path| !path.is_empty())
}

fn rewrite<T: Serialize + DeserializeOwned>(item: &T, change: impl Fn(&str) -> String) -> Result<T> {
    Ok(serde_json::from_value(template::map_strings(&serde_json::to_value(item)?, &mut |text| Ok(change(text)))?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_concealed_secret_comes_back_exactly() {
        let given = [("a", "word"), ("password", "s3\"cret")].map(|(name, value)| (name.to_owned(), value.into()));
        let answers = Answers { secret: given.iter().map(|(name, _)| name.clone()).collect(), given: given.into() };
        let item = serde_json::json!({"url": "db://u:s3\"cret@host/word", "n": 1});
        let concealed = answers.conceal(&item).unwrap();
        assert!(!concealed.to_string().contains("cret"));
        assert_eq!(answers.reveal(&concealed).unwrap(), item);
    }

    #[test]
    fn a_filtered_secret_is_concealed_and_redacted() {
        for secret in ["hush'\"<& \u{7f}å", "hush'1\nhush\"2\n", "hu\nsh"] {
            let answers = Answers { given: [("pin".into(), secret.into())].into(), secret: ["pin".into()].into() };
            let events = Events::default();
            answers.hide_in(&events);
            for filter in Filter::ALL {
                let text = filter.apply(secret).unwrap();
                let concealed = answers.conceal(&text).unwrap();
                assert!(!concealed.contains("hu") && !events.redact(&text).contains("hu"), "{text}");
                assert_eq!(answers.reveal(&concealed).unwrap(), text);
            }
        }
    }
}
