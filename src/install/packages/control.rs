//! Debian's control files, of which dpkg's status file is a list.

use std::cmp::Ordering::{Equal, Greater, Less};

use anyhow::{Context, Result, ensure};
use deb822_fast::{Deb822, Paragraph};

use super::package::{Alternative, Dependency, Format, Package, Relations};
use crate::text;

/// The package that a control file describes.
pub fn parse(control: &[u8]) -> Result<Package> {
    package(paragraphs(control)?.first().context("its control file is empty")?)
}

/// The packages that a status file lists as installed.
pub fn installed(status: &[u8]) -> Result<Vec<Package>> {
    let all = paragraphs(status)?;
    let present = |paragraph: &&Paragraph| paragraph.get("Status").is_some_and(is_configured);
    ensure!(all.iter().any(|paragraph| present(&paragraph)), "it lists no installed package");
    all.iter().filter(present).map(package).collect()
}

/// Whether a package with this `Status` meets dependencies.
pub(super) fn is_configured(status: &str) -> bool {
    [" installed", " triggers-pending", " triggers-awaited"].iter().any(|state| status.ends_with(state))
}

pub(super) fn paragraphs(bytes: &[u8]) -> Result<Vec<Paragraph>> {
    Ok(text::clean(&String::from_utf8_lossy(bytes)).parse::<Deb822>()?.into())
}

pub(super) fn package(control: &Paragraph) -> Result<Package> {
    let field = |name| control.get(name).map(str::to_owned).with_context(|| format!("a package has no {name} field"));
    let list =
        |name| control.get(name).unwrap_or_default().split(',').filter(|item| !item.trim().is_empty()).map(dependency);
    let (name, version) = (field("Package")?, field("Version")?);
    let mut provides = vec![(name.clone(), Some(version.clone()))];
    let provided = list("Provides").flat_map(|it| it.alternatives);
    provides.extend(provided.map(|it| (it.name, it.bound.map(|(version, _)| version))));
    // dpkg removes a package that another both conflicts with and replaces.
    let replaced: Vec<_> = list("Replaces").flat_map(|it| it.alternatives).map(|it| it.name).collect();
    let is_replaced = |conflict: &Dependency| conflict.alternatives.iter().all(|it| replaced.contains(&it.name));
    let relations = Relations {
        provides,
        depends: list("Pre-Depends").chain(list("Depends")).collect(),
        conflicts: list("Conflicts").chain(list("Breaks")).collect(),
        supersedes: list("Conflicts").filter(is_replaced).collect(),
    };
    Ok(Package { format: Format::Deb, name, version, arch: field("Architecture")?, relations })
}

fn dependency(written: &str) -> Dependency {
    Dependency {
        written: written.split_whitespace().collect::<Vec<_>>().join(" "),
        alternatives: written.split('|').map(alternative).collect(),
    }
}

/// Reads `name[:arch] [(relation version)]`.
fn alternative(written: &str) -> Alternative {
    let written: String = written.split_whitespace().collect();
    let (name, bound) = written.split_once('(').unzip();
    let bound = bound.map(|bound| {
        let version = bound.trim_start_matches(['<', '=', '>']);
        let allowed = match &bound[..bound.len() - version.len()] {
            "<<" => vec![Less],
            "<=" | "<" => vec![Less, Equal],
            ">=" | ">" => vec![Equal, Greater],
            ">>" => vec![Greater],
            _ => vec![Equal],
        };
        (version.trim_end_matches(')').to_owned(), allowed)
    });
    Alternative { name: name.unwrap_or(&written).split(':').take(1).collect(), bound }
}
