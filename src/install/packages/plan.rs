//! Which of a node's carried packages are installed, and which of its own are kept.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::manager::{Carried, Database, PackageManager, Step};
use super::package::{Format, HEADER_SUFFIX};
use crate::{fsx, process};

/// All the packages that a release of a product has for one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub product: String,
    pub sets: Vec<PackageSet>,
    /// If given, no other package is changed.
    pub only: Option<Vec<String>>,
}

/// The packages of one part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PackageSet {
    pub part: String,
    /// The part's, which also names the folder that it is unpacked in.
    pub digest: String,
    /// The node has not had just these yet.
    pub due: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PackagePlan {
    pub changes: Vec<PackageChange>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackageChange {
    pub name: String,
    pub transition: Transition,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transition {
    Install(String),
    /// In a machine, whose own packages are not known yet.
    Offer(String),
    Upgrade {
        from: String,
        to: String,
    },
    /// From a version that the same product installed.
    Downgrade {
        from: String,
        to: String,
    },
    Reinstall(String),
    Keep {
        installed: String,
        carried: String,
    },
    Remove {
        version: String,
        successor: String,
    },
}

impl Transition {
    pub fn runs_scripts(&self) -> bool {
        !matches!(self, Self::Keep { .. })
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Install(version) => write!(out, "install {version}"),
            Self::Offer(version) => write!(out, "install {version}, unless it has that or a newer one of its own"),
            Self::Upgrade { from, to } => write!(out, "upgrade from {from} to {to}"),
            Self::Downgrade { from, to } => write!(out, "downgrade from {from}, which this product installed, to {to}"),
            Self::Reinstall(version) => write!(out, "install {version} again, since it was left unfinished"),
            Self::Keep { installed, carried } if installed == carried => write!(out, "keep {installed}"),
            Self::Keep { installed, carried } => {
                write!(out, "keep {installed}; the carried {carried} is not installed")
            }
            Self::Remove { version, successor } => write!(out, "remove {version}, which {successor} replaces"),
        }
    }
}

/// The newest carried file of a package.
pub(super) struct Candidate {
    pub file: Carried,
    /// The parts that are due and have a file of this package.
    pub parts: Vec<String>,
}

/// Reads the files of one format in the sets that lie unpacked in `folder`.
pub(super) fn candidates(
    manager: &dyn PackageManager,
    format: Format,
    folder: &Path,
    selection: &Selection,
) -> Result<Vec<Candidate>> {
    let mut newest = BTreeMap::<String, Candidate>::new();
    for set in &selection.sets {
        for path in fsx::entries(&folder.join(&set.digest))? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let name = name.trim_end_matches(HEADER_SUFFIX);
            if Format::of(name.as_ref()) != Some(format) {
                continue;
            }
            let program = format.program();
            ensure!(
                process::find(program).is_some(),
                "{name} needs {program}, which this system lacks: have the installer built with packages for this system"
            );
            let package = manager.read(&path).with_context(|| format!("cannot read the carried {name}"))?;
            let (key, mut candidate) =
                (package.name.clone(), Candidate { file: Carried { path, package }, parts: Vec::new() });
            if let Some(other) = newest.remove(&key) {
                let newer =
                    manager.compare(&candidate.file.package.version, &other.file.package.version) == Some(Greater);
                candidate = if newer { Candidate { parts: other.parts, ..candidate } } else { other };
            }
            let wanted = set.due && selection.only.as_ref().is_none_or(|names| names.contains(&key));
            candidate.parts.extend(wanted.then(|| set.part.clone()));
            newest.insert(key, candidate);
        }
    }
    Ok(newest.into_values().collect())
}

/// A node's packages as they are, for one product.
pub(super) struct Planner<'a> {
    pub manager: &'a dyn PackageManager,
    pub database: Database,
    pub ledger: &'a Ledger,
    pub product: &'a str,
}

impl Planner<'_> {
    /// The plan and its steps. Where going back to older versions would break something, the newer ones stay.
    pub fn plan(&self, candidates: &[&Candidate]) -> Result<(PackagePlan, Vec<Step>)> {
        let first = self.plan_with(candidates, true)?;
        let goes_back = first.0.changes.iter().any(|change| matches!(change.transition, Transition::Downgrade { .. }));
        if first.0.problems.is_empty() || !goes_back {
            return Ok(first);
        }
        let second = self.plan_with(candidates, false)?;
        Ok(if second.0.problems.is_empty() { second } else { first })
    }

    /// The same for one part's packages. Where they can only change together with those of later parts, it is for `all`.
    pub fn plan_part(&self, own: &[&Candidate], all: &[&Candidate]) -> Result<(PackagePlan, Vec<Step>)> {
        let alone = self.plan_with(own, true)?;
        if alone.0.problems.is_empty() { Ok(alone) } else { self.plan(all) }
    }

    fn plan_with(&self, candidates: &[&Candidate], may_go_back: bool) -> Result<(PackagePlan, Vec<Step>)> {
        let (mut plan, mut steps, mut files) = (PackagePlan::default(), Vec::new(), Vec::new());
        let version_of = |name: &String| self.database.get(name).map(|present| present.version.clone());
        for candidate in candidates {
            let Some(transition) = self.transition(candidate, may_go_back) else { continue };
            let Carried { path, package } = &candidate.file;
            let name = package.name.clone();
            if transition.runs_scripts() {
                files.push(&candidate.file);
                let to = Some((package.version.clone(), path.clone()));
                steps.push(Step { from: version_of(&name), name: name.clone(), to });
            } else if !candidate.parts.is_empty() && !self.database[&name].configured {
                plan.problems.push(format!("package {name} is only half installed: run `dpkg --configure -a`"));
            }
            plan.changes.push(PackageChange { name, transition });
        }
        if !files.is_empty() {
            let dry_run = self.manager.dry_run(&files)?;
            plan.problems.extend(dry_run.problems);
            for (name, successor) in dry_run.removed {
                let version = version_of(&name).unwrap_or_default();
                steps.push(Step { from: version_of(&name), name: name.clone(), to: None });
                plan.changes.push(PackageChange { name, transition: Transition::Remove { version, successor } });
            }
        }
        for Step { name, .. } in steps.iter().filter(|step| self.database.get(&step.name).is_some_and(|it| it.held)) {
            plan.problems.push(format!("package {name} must change, but is on hold: run `apt-mark unhold {name}`"));
        }
        Ok((plan, steps))
    }

    fn transition(&self, Candidate { file, parts }: &Candidate, may_go_back: bool) -> Option<Transition> {
        let (name, to, due) = (&file.package.name, file.package.version.clone(), !parts.is_empty());
        let Some(present) = self.database.get(name) else { return due.then_some(Transition::Install(to)) };
        let (from, ours) = (present.version.clone(), self.ledger.record(self.product, name, &present.version));
        let reaches = |floor: &String| matches!(self.manager.compare(&to, floor), Some(Equal | Greater));
        Some(match self.manager.compare(&to, &from).filter(|_| due) {
            Some(Greater) => Transition::Upgrade { from, to },
            Some(Equal) if !present.configured || ours.is_some_and(|it| it.scripts_skipped) => {
                Transition::Reinstall(to)
            }
            Some(Less) if may_go_back && ours.is_some_and(|it| it.floor.iter().all(reaches)) => {
                Transition::Downgrade { from, to }
            }
            _ => Transition::Keep { installed: from, carried: to },
        })
    }
}
