//! A site's certificates, which are kept among its answers and so go wherever those go.
//!
//! | Entry | Content |
//! |---|---|
//! | `NAME.cert`, `NAME.key`, `NAME.ca` | The parts that apps use. |
//! | `/certificate/NAME` | Nothing. It says that those three are one certificate of the release. |
//! | `/authority.cert`, `/authority.key` | Knarr's own authority, from when it is first needed. |

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::answers::Answers;
use crate::certificate::{self, Authority, Chain, Name, Pool, Summary};
use crate::product::{CertificateSpec, Product, template};
use crate::text::Bytes;

const MARK: &str = "/certificate/";
const AUTHORITY: &str = "/authority";

/// Serialised, it is one of the `certificates` of `status` in `docs/json.md`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Certificate {
    pub name: String,
    /// Whether it is the site's own, and not from Knarr's authority.
    pub own: bool,
    #[serde(flatten)]
    pub summary: Summary,
}

impl Certificate {
    /// What is wrong with its dates, or soon will be, with the remedy.
    pub(crate) fn warning(&self) -> Option<String> {
        let (name, concern) = (&self.name, self.summary.concern(SystemTime::now())?);
        let remedy = if self.own { format!("--set-file {name}=PATH") } else { format!("--regenerate {name}") };
        Some(format!("the certificate {name} {concern}; if the clock is right, replace it with `configure {remedy}`"))
    }
}

/// The names of the certificates among `answers`.
pub(crate) fn list(answers: &Answers) -> impl Iterator<Item = &str> {
    answers.given.keys().filter_map(|entry| entry.strip_prefix(MARK))
}

pub(crate) fn part<'a>(answers: &'a Answers, name: &str, part: &str) -> Option<&'a str> {
    answers.given.get(&format!("{name}.{part}"))?.text()
}

/// Which part of a certificate an entry is, if it is one.
pub(crate) fn part_of<'a>(answers: &Answers, entry: &'a str) -> Option<&'a str> {
    let (name, part) = entry.rsplit_once('.')?;
    (CertificateSpec::PARTS.contains(&part) && list(answers).any(|known| known == name)).then_some(part)
}

pub(crate) fn is_authority(entry: &str) -> bool {
    entry.starts_with(AUTHORITY)
}

pub(crate) fn describe(answers: &Answers, name: &str) -> Result<Option<Certificate>> {
    let Some((cert, ca)) = part(answers, name, "cert").zip(part(answers, name, "ca")) else { return Ok(None) };
    let summary = Summary::of(&format!("{cert}{ca}")).with_context(|| format!("certificate {name}"))?;
    Ok(Some(Certificate { name: name.to_owned(), own: Some(ca) != part(answers, AUTHORITY, "cert"), summary }))
}

pub(crate) fn describe_all(answers: &Answers) -> Result<Vec<Certificate>> {
    list(answers).filter_map(|name| describe(answers, name).transpose()).collect()
}

/// Makes answers of the site's own certificates, from the files and passwords in `given`.
pub(crate) fn import(answers: &mut Answers, product: &Product, given: &[(String, Bytes)]) -> Result<()> {
    for (name, _) in product.certificates() {
        let counts =
            |(entry, it): &(&String, &Bytes)| product.certificate_of(entry) == Some(name) && !it.as_ref().is_empty();
        let given = Vec::from_iter(given.iter().map(|(entry, it)| (entry, it)).filter(counts));
        let earlier = Vec::from_iter(answers.given.iter().filter(counts));
        let chain = match (given.is_empty(), list(answers).any(|known| known == name)) {
            (false, _) => Chain::assemble(name, &read(name, &given)?, &read(name, &earlier).unwrap_or_default()),
            // An earlier release may have taken the same files as values of another kind.
            (true, false) if !earlier.is_empty() => {
                let chain = read(name, &earlier).and_then(|pool| Chain::assemble(name, &pool, &Pool::default()));
                chain.context("from the earlier answers")
            }
            (true, _) => continue,
        };
        let chain = chain.with_context(|| format!("certificate {name}"))?;
        answers.given.retain(|entry, _| product.certificate_of(entry) != Some(name));
        store(answers, name, chain);
    }
    let dropped = |entry: &str| entry.strip_prefix(MARK).is_some_and(|name| product.certificate_of(name) != Some(name));
    answers.given.retain(|entry, _| !dropped(entry));
    Ok(())
}

fn read(name: &str, inputs: &[(&String, &Bytes)]) -> Result<Pool> {
    let (mut pool, password_name) = (Pool::default(), format!("{name}.password"));
    let password =
        inputs.iter().find(|(input, _)| **input == password_name).and_then(|(_, it)| it.text()).unwrap_or_default();
    for (input, file) in inputs.iter().filter(|(input, _)| **input != password_name) {
        pool.add(file.as_ref(), password, &password_name).with_context(|| format!("the file for {input}"))?;
    }
    Ok(pool)
}

fn store(answers: &mut Answers, name: &str, Chain { cert, key, ca }: Chain) {
    put(answers, name, &cert, &key);
    answers.given.extend([(format!("{name}.ca"), ca.as_str().into()), (format!("{MARK}{name}"), Bytes::default())]);
}

fn put(answers: &mut Answers, name: &str, cert: &str, key: &str) {
    answers.given.extend([(format!("{name}.cert"), cert.into()), (format!("{name}.key"), key.into())]);
    answers.secret.insert(format!("{name}.key"));
}

/// The names that a certificate must cover, or `None` while a value that they use has no answer.
pub(crate) fn wanted_names(answers: &Answers, product: &Product, spec: &CertificateSpec) -> Result<Option<Vec<Name>>> {
    let (values, text) = (answers.names(product), spec.names.join(" "));
    if !template::names(&text)?.iter().all(|used| values.known.contains_key(used)) {
        return Ok(None);
    }
    let (mut names, mut seen) = (Name::list(&values.expand_public(&text)?)?, BTreeSet::new());
    names.retain(|name| seen.insert(name.clone()));
    ensure!(!names.is_empty(), "it has no name to be for, since {text:?} is empty; give one");
    Ok(Some(names))
}

/// Checks that the site's own certificates cover their names, and issues the others where they are missing or the
/// names have changed. Dates change nothing: a wrong clock would have a good certificate replaced.
pub(crate) fn complete(answers: &mut Answers, product: &Product) -> Result<()> {
    product.certificates().try_for_each(|(name, spec)| {
        complete_one(answers, product, name, spec).with_context(|| format!("certificate {name}"))
    })
}

fn complete_one(answers: &mut Answers, product: &Product, name: &str, spec: &CertificateSpec) -> Result<()> {
    let Some(wanted) = wanted_names(answers, product, spec)? else { return Ok(()) };
    let key = match describe(answers, name)? {
        Some(Certificate { own: true, summary, .. }) => return check_names(name, &summary.names, &wanted),
        Some(issued) if issued.summary.names == wanted => return Ok(()),
        // The key stays, since a request for it may be with the site's authority.
        Some(_) => part(answers, name, "key").context("its key is missing")?.to_owned(),
        None => certificate::new_key()?,
    };
    let authority = match part(answers, AUTHORITY, "cert").zip(part(answers, AUTHORITY, "key")) {
        Some((cert, key)) => Authority { cert: cert.to_owned(), key: key.to_owned() },
        None => Authority::new(&product.name)?,
    };
    put(answers, AUTHORITY, &authority.cert, &authority.key);
    let cert = authority.issue(&wanted, &key, SystemTime::now())?;
    store(answers, name, Chain { cert, key, ca: authority.cert });
    Ok(())
}

fn check_names(name: &str, has: &[Name], wanted: &[Name]) -> Result<()> {
    let lacking = Name::join(wanted.iter().filter(|wanted| !has.iter().any(|name| name.covers(wanted))));
    let fact = match has {
        _ if lacking.is_empty() => return Ok(()),
        [] => "it has no subject alternative name, and browsers ignore the common name".to_owned(),
        _ => format!("it is for {}", Name::join(has)),
    };
    bail!(
        "it does not cover {lacking}: {fact}. Correct the name, give another certificate with --set-file {name}=PATH, \
         or, once it is installed, have Knarr issue one with `configure --regenerate {name}`"
    )
}
