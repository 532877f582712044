//! The site's answers to a product's values, and its settings for the product's machines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rand::distributions::{Alphanumeric, DistString};

use super::cluster_settings;
use super::given::{Given, content, file_content};
use crate::firewall;
use crate::install::{ClusterPlan, Variables, compose};
use crate::product::{CertificateSpec, ComponentSpec, Product, Settings, ValueSpec};
use crate::state::schema::{stored_struct, v1};
use crate::text::{self, Bytes};
use crate::{data, registry};

/// The settings of the site's registry are `registry.KEY`.
pub(super) const REGISTRY: &str = "registry";
/// `APP.owns` adds to the manifest's `owns`.
const OWNS: &str = "owns";
/// With `MACHINE.here`, the host takes that machine's place.
const HERE: &str = "here";
const SECRET_LENGTH: u32 = 32;

/// What was given, asked or generated. A default is no answer, so a later release can change it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answers {
    /// By a value's name, by `CERTIFICATE.PART` or by `MACHINE.KEY`. Knarr's own records start with `/`.
    pub given: BTreeMap<String, Bytes>,
    pub secret: BTreeSet<String>,
}

stored_struct!(Answers => v1::Answers { given, secret });

/// What one command line has given.
#[derive(Default)]
pub struct Taken {
    pub names: BTreeSet<String>,
    /// The files and passwords of certificates, each with the name that it was given under. They are no answers yet.
    pub certificates: Vec<(String, Bytes)>,
}

impl Answers {
    /// Lays what is given over these answers.
    pub fn take(&mut self, product: &Product, given: &Given) -> Result<Taken> {
        let (mut taken, mut from_files) = (Taken::default(), BTreeSet::new());
        given.each(&|name| product.has_value(name), |name, text, is_path| {
            let certificate = product.certificate_of(name);
            taken.names.insert(certificate.unwrap_or(name).to_owned());
            match (certificate, is_path) {
                (Some(of), _) => {
                    let is_password = name.strip_prefix(of) == Some(".password");
                    // Only files add up: the last of anything else counts.
                    if is_password || !is_path || from_files.insert(name.to_owned()) {
                        taken.certificates.retain(|(earlier, _)| earlier != name);
                    }
                    taken.certificates.push((name.to_owned(), content(name, text, is_path, !is_password)?));
                    Ok(())
                }
                (None, true) => self.set_file(product, name, text.as_ref()),
                (None, false) => self.set_text(product, name, text),
            }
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
        Ok(taken)
    }

    /// Forgets a generated secret or a certificate, so that a new one is made.
    pub(crate) fn regenerate(&mut self, product: &Product, name: &str, taken: &Taken) -> Result<()> {
        let generated = product.values.iter().filter(|(_, spec)| spec.generate || spec.certificate.is_some());
        let generated = Vec::from_iter(generated.map(|(name, _)| name.as_str()));
        ensure!(
            generated.contains(&name),
            "`{name}` is not among the generated secrets and certificates of {}; {}",
            product.name,
            text::suggest(name, &generated)
        );
        ensure!(!taken.names.contains(name), "{name} is both given and to be regenerated; leave one of the two out");
        self.given.retain(|known, _| product.certificate_of(known).unwrap_or(known) != name);
        Ok(())
    }

    fn check(&self, name: &str, spec: &ValueSpec, answer: &Bytes) -> Result<()> {
        let secret = spec.secret || self.secret.contains(name);
        spec.constraint.as_ref().map_or(Ok(()), |constraint| constraint.check(name, answer.as_ref(), secret))
    }

    pub fn set_text(&mut self, product: &Product, name: &str, value: &str) -> Result<()> {
        let wants_file = product.values.get(name).is_some_and(|spec| spec.file);
        self.set(product, name, content(name, value, false, wants_file)?)
    }

    pub fn set_file(&mut self, product: &Product, name: &str, path: &Path) -> Result<()> {
        let wants_file = product.values.get(name).is_some_and(|spec| spec.file);
        self.set(product, name, file_content(path, wants_file)?)
    }

    fn set(&mut self, product: &Product, name: &str, value: Bytes) -> Result<()> {
        match (product.values.get(name), name.rsplit_once('.')) {
            (Some(spec), _) => {
                ensure!(spec.file || !value.as_ref().contains(&0), "{name} holds a NUL byte; save it as UTF-8");
                self.check(name, spec, &value)?;
            }
            (None, _) if name == firewall::CONSENT => drop(firewall::parse_consent(value.text().unwrap_or_default())?),
            (None, Some((app, OWNS))) if product.apps.contains_key(app) => {
                let list = value.text().with_context(|| format!("{name} is not UTF-8 text"))?;
                paths(list).try_for_each(data::check_data_path).context(name.to_owned())?;
            }
            (None, Some((app, key))) if is_app_setting(product, name) => {
                let text = value.text().with_context(|| format!("{name} is not UTF-8 text"))?;
                let is_project = product.apps[app].compose.is_some();
                let set = if is_project {
                    compose::Settings::default().set(key, text)
                } else {
                    ClusterPlan::default().set(key, text)
                };
                set.context(name.to_owned())?;
            }
            (None, Some((machine, HERE))) => {
                let known = text::suggest(machine, product.machines.keys());
                let spec = product
                    .machines
                    .get(machine)
                    .with_context(|| format!("{} has no machine `{machine}`; {known}", product.name))?;
                ensure!(
                    !spec.has_outputs(),
                    "this host cannot take the place of machine {machine}, whose module gives later steps their values"
                );
                value.text().unwrap_or_default().parse::<bool>().with_context(|| format!("{name} is true or false"))?;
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
                let of_apps =
                    product.apps.values().flat_map(|app| keys_of(app).iter().map(|key| format!("{}.{key}", app.name)));
                let settings = settings.chain(of_apps);
                let inputs = product
                    .certificates()
                    .flat_map(|(name, _)| CertificateSpec::INPUTS.map(|input| format!("{name}.{input}")));
                bail!(
                    "{} has no value `{name}`; {}",
                    product.name,
                    text::suggest(name, product.values.keys().cloned().chain(inputs).chain(settings))
                );
            }
        }
        self.given.insert(name.to_owned(), value);
        Ok(())
    }

    /// Mints the secrets that are to be generated, and gives the values that still have no answer.
    pub fn complete<'a>(&mut self, product: &'a Product) -> Vec<(&'a String, &'a ValueSpec)> {
        for (name, spec) in product.values.iter().filter(|(_, spec)| spec.generate) {
            let length = spec.length.unwrap_or(SECRET_LENGTH) as usize;
            self.given
                .entry(name.clone())
                .or_insert_with(|| Alphanumeric.sample_string(&mut rand::rngs::OsRng, length).as_str().into());
        }
        product
            .values
            .iter()
            .filter(|(name, spec)| {
                spec.fallback().is_none() && spec.certificate.is_none() && !self.given.contains_key(*name)
            })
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
        let absent = absent.map(|(name, _)| name.clone()).collect();
        let mut names = Variables { absent, known, secret: self.secret.clone(), lenient: false };
        let parts = self.given.iter().filter(|(name, _)| product.certificate_of(name).is_some());
        names.known.extend(parts.map(|(name, content)| (name.clone(), content.clone())));
        names.secret.extend(product.certificates().map(|(name, _)| format!("{name}.key")));
        names
    }

    pub(crate) fn settings<'a>(&'a self, machine: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.given
            .iter()
            .filter_map(move |(name, value)| Some((name.strip_prefix(machine)?.strip_prefix('.')?, value.text()?)))
    }

    /// Whether a value is a secret or a file, such as a password or a certificate. A plan shows neither.
    pub(crate) fn is_private(&self, product: &Product, name: &str) -> bool {
        Self::is_override(product, name)
            || self.secret.contains(name)
            || product.values.get(name).is_some_and(|spec| spec.file)
    }

    /// Whether an answer is the site's own Compose file or values file for an app.
    pub(super) fn is_override(product: &Product, name: &str) -> bool {
        is_app_setting(product, name) && name.ends_with(compose::Settings::OVERRIDE)
    }

    /// The names of the answers that are not the same in both.
    pub(super) fn differing_from(&self, other: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.given.keys().chain(other.given.keys()).collect();
        let differs = |name: &&String| !Self::is_record(name) && self.given.get(*name) != other.given.get(*name);
        names.into_iter().filter(differs).cloned().collect()
    }

    /// Whether an entry is one of Knarr's own records, which nobody gives or is shown.
    pub(crate) fn is_record(name: &str) -> bool {
        name.starts_with('/')
    }

    /// Whether the host takes a machine's place.
    pub(crate) fn is_here(&self, machine: &str) -> bool {
        self.settings(machine).any(|setting| setting == (HERE, "true"))
    }

    /// Whether the operator has said where a machine's apps are to be, in either way.
    pub(super) fn has_chosen_place_of(&self, machine: &str) -> bool {
        self.settings(machine).any(|(key, _)| key == HERE)
    }

    /// Those of a machine itself.
    pub(super) fn machine_settings<'a>(&'a self, machine: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.settings(machine).filter(|(key, _)| *key != HERE)
    }

    /// The paths that the operator has added to an app's `owns`.
    pub(super) fn owns<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a str> {
        self.settings(app).filter(|(key, _)| *key == OWNS).flat_map(|(_, list)| paths(list))
    }

    /// Whether an answer is about the site's disks, its engine or its firewall, whichever release is installed.
    pub(crate) fn describes_site(product: &Product, name: &str) -> bool {
        is_app_setting(product, name)
            || name == firewall::CONSENT
            || name.rsplit_once('.').is_some_and(|(machine, key)| key == HERE && product.machines.contains_key(machine))
            || name.rsplit_once('.').is_some_and(|(app, key)| key == OWNS && product.apps.contains_key(app))
    }

    /// What the site has said about an app that is a Compose project.
    pub(super) fn compose_settings(&self, app: &str) -> Result<compose::Settings> {
        let mut settings = compose::Settings::default();
        self.settings(app).try_for_each(|(key, value)| settings.set(key, value)).map(|()| settings)
    }
}

/// The site's `APP.KEY` settings for a Compose project or a chart.
fn keys_of(app: &ComponentSpec) -> &'static [&'static str] {
    match app.cluster.as_ref().and_then(|objects| objects.chart.as_ref()) {
        Some(_) => &ClusterPlan::KEYS,
        None if app.compose.is_some() => &compose::Settings::KEYS,
        None => &[],
    }
}

fn is_app_setting(product: &Product, name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(app, key)| product.apps.get(app).is_some_and(|app| keys_of(app).contains(&key)))
}

fn paths(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|path| !path.is_empty())
}
