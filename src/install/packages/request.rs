//! What a node does about packages when it is asked.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::dpkg::Dpkg;
use super::ledger::Ledger;
use super::manager::PackageManager;
use super::package::Format;
use super::plan::{self, Candidate, PackagePlan, PackageSet, Planner, Selection};
use super::rpm::Rpm;
use super::{lock, services};
use crate::layout::Layout;
use crate::{fsx, process};

/// The folder beside the unpacked sets that holds the packages which are being replaced.
const BACKUPS: &str = "backups";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Starts a transaction's account of what it changes.
    Begin,
    Unpack(PackageSet),
    /// Gives what keeps the package manager busy, if anything does.
    Holder,
    /// Gives the `PackagePlan` of sets that are unpacked.
    Plan(Selection),
    /// Installs the packages of one part, or of all. A failure leaves the package database in order.
    Install {
        selection: Selection,
        part: Option<String>,
    },
    /// Recovers from an `Install` that was cut short, and removes the unpacked files.
    CleanUp,
    /// Gives a `Changed` for each package that is not as it was at `Begin`.
    Changed,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Changed {
    pub name: String,
    pub before: Option<String>,
    pub now: Option<String>,
    pub configured: bool,
}

impl Request {
    /// The part of the release that this request reads.
    pub fn part(&self) -> Option<String> {
        if let Self::Unpack(set) = self { Some(set.part.clone()) } else { None }
    }

    pub fn perform(&self, layout: &Layout, unfold: &dyn Fn(&str, &Path) -> Result<()>) -> Result<Value> {
        let folder = layout.state_dir().join("packages");
        Ok(match self {
            Self::Begin => to_value(begin(&folder)?),
            Self::Unpack(PackageSet { part, digest, .. }) => to_value(unpack(&folder, digest, |to| unfold(part, to))?),
            Self::Holder => to_value(holder()?),
            Self::Plan(selection) => to_value(examine(&folder, selection)?),
            Self::Install { selection, part } => {
                let installed = Format::ALL.iter().try_for_each(|it| install(*it, &folder, selection, part.as_ref()));
                to_value(installed.context("cannot install the carried packages")?)
            }
            Self::CleanUp => to_value(clean_up(&folder)?),
            Self::Changed => to_value(changed()?),
        }?)
    }
}

fn manager(format: Format) -> Box<dyn PackageManager> {
    match format {
        Format::Deb => Box::<Dpkg>::default(),
        Format::Rpm => Box::new(Rpm),
    }
}

fn begin(folder: &Path) -> Result<()> {
    clean_up(folder)?;
    for format in Format::ALL {
        let mut ledger = Ledger::load(format)?;
        if !std::mem::take(&mut ledger.before).is_empty() {
            ledger.save(format)?;
        }
    }
    Ok(())
}

fn unpack(folder: &Path, digest: &str, unfold: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let set = folder.join(digest);
    if set.exists() {
        return Ok(());
    }
    let draft = fsx::draft_of(&set);
    fsx::make_dir(folder, 0o755)?;
    fsx::remove(&draft)?;
    unfold(&draft)?;
    fsx::sync_all_of(&draft)?;
    fsx::rename(&draft, &set)
}

/// What keeps a package manager of this node busy, if anything does.
pub(crate) fn holder() -> Result<Option<String>> {
    let present = Format::ALL.into_iter().filter(|format| process::find(format.program()).is_some());
    present.filter_map(|format| lock::holder(&*manager(format)).transpose()).next().transpose()
}

/// The plan for sets that lie in `folder`, whole or as headers. The node is not changed.
pub(crate) fn examine(folder: &Path, selection: &Selection) -> Result<PackagePlan> {
    let mut whole = PackagePlan::default();
    for format in Format::ALL {
        let manager = &*manager(format);
        let candidates = plan::candidates(manager, format, folder, selection)?;
        if !candidates.is_empty() {
            let (database, ledger) = (manager.database()?, &Ledger::load(format)?);
            let planner = Planner { manager, database, ledger, product: &selection.product };
            let (plan, _) = planner.plan(&Vec::from_iter(&candidates))?;
            whole.changes.extend(plan.changes);
            whole.problems.extend(plan.problems);
        }
    }
    Ok(whole)
}

fn install(format: Format, folder: &Path, selection: &Selection, part: Option<&String>) -> Result<()> {
    let (manager, product) = (&*manager(format), selection.product.as_str());
    let candidates = plan::candidates(manager, format, folder, selection)?;
    let in_turn = |candidate: &&Candidate| part.is_none_or(|part| candidate.parts.contains(part));
    let own: Vec<_> = candidates.iter().filter(in_turn).collect();
    if own.is_empty() {
        return Ok(());
    }
    // The plan is made again under the lock, since the site may have patched a package meanwhile.
    let _lock = lock::acquire(manager)?;
    let mut ledger = Ledger::load(format)?;
    recover(format, &mut ledger, folder)?;
    let planner = Planner { manager, database: manager.database()?, ledger: &ledger, product };
    let (plan, steps) = planner.plan_part(&own, &Vec::from_iter(&candidates))?;
    ensure!(plan.problems.is_empty(), "{}", plan.problems.join("; "));

    // What this product relies on, another one must not take back.
    let is_kept = |name: &String| {
        own.iter().any(|it| it.file.package.name == *name) && steps.iter().all(|step| step.name != *name)
    };
    ledger.packages.retain(|name, record| record.product == product || !is_kept(name));
    if steps.is_empty() {
        return ledger.save(format);
    }
    fsx::remove(&folder.join(BACKUPS))?;
    manager.back_up(&steps, &folder.join(BACKUPS))?;
    ledger.begin(product, &steps);
    ledger.save(format)?;
    if let Err(error) = manager.install(&steps) {
        return Err(match recover(format, &mut ledger, folder) {
            Ok(()) => error,
            Err(second) => anyhow!("{error:#}\n{second:#}"),
        });
    }
    rustix::fs::sync();
    ledger.end(&manager.database()?, |_| false);
    ledger.save(format)
}

/// Deals with a run that has not ended well, if there is one. The caller holds the lock.
fn recover(format: Format, ledger: &mut Ledger, folder: &Path) -> Result<()> {
    if ledger.running.is_empty() {
        return Ok(());
    }
    let manager = manager(format);
    // A package that someone else has changed since is theirs.
    let database = manager.database()?;
    let mut steps = ledger.running.clone();
    steps.retain(|step| {
        database.get(&step.name).is_none_or(|it| [step.from.as_ref(), step.version()].contains(&Some(&it.version)))
    });
    let recovered = manager.recover(&steps, &folder.join(BACKUPS));
    rustix::fs::sync();
    ledger.end(&manager.database()?, |name| recovered.as_ref().map_or(true, |skipped| skipped.contains(name)));
    ledger.save(format)?;
    recovered.map(drop).with_context(|| format!("cannot put the database of {} in order", format.program()))
}

fn clean_up(folder: &Path) -> Result<()> {
    for format in Format::ALL {
        let mut ledger = Ledger::load(format)?;
        if !ledger.running.is_empty() {
            let _lock = lock::acquire(&*manager(format))?;
            recover(format, &mut ledger, folder)?;
        }
    }
    services::allow_services()?;
    fsx::remove(folder)
}

fn changed() -> Result<Vec<Changed>> {
    let mut changed = Vec::new();
    for format in Format::ALL {
        let before = Ledger::load(format)?.before;
        let database = if before.is_empty() { Default::default() } else { manager(format).database()? };
        for (name, before) in before {
            let present = database.get(&name);
            let (now, configured) = (present.map(|it| it.version.clone()), present.is_none_or(|it| it.configured));
            if now != before || !configured {
                changed.push(Changed { name, before, now, configured });
            }
        }
    }
    Ok(changed)
}
