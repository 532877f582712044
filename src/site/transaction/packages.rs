//! A node's system packages within a transaction, and what undoing can do about them.

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;

use super::context::Transaction;
use crate::install::packages::{self, Changed, PackageChange, PackagePlan, Request, Selection};
use crate::install::{Op, Payload};
use crate::runtime::Node;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::{Entry, Operation};
use crate::site::release::Interrupted;
use crate::site::state::Packages;
use crate::{event, poll};

fn call<T: DeserializeOwned>(site: &mut Site, node: &Node, request: Request) -> Result<T> {
    site.executor(node).call(Op::Packages(request))
}

fn wanted(tx: &Transaction, desired: &DesiredState, node: &Node) -> Result<Selection> {
    crate::site::packages::wanted(tx.site.product(), desired, node, &tx.next.packages)
}

/// How many of the journal's entries are about this node's packages.
fn journalled(site: &Site, node: &Node) -> usize {
    site.entries().iter().filter(|entry| matches!(entry, Entry::On(at, Operation::Packages(_)) if at == node)).count()
}

/// Unpacks and examines all of a node's packages, before any is installed and before any app stops.
pub(super) fn prepare(tx: &mut Transaction, desired: &DesiredState, node: &Node) -> Result<()> {
    let selection = wanted(tx, desired, node)?;
    let Some(first) = selection.sets.iter().find(|set| set.due).filter(|_| journalled(&tx.site, node) == 0) else {
        return Ok(());
    };
    wait_for_manager(&mut tx.site, node)?;
    call::<()>(&mut tx.site, node, Request::Begin)?;
    tx.record(node, Operation::Packages(first.part.clone()))?;
    let measures = selection.sets.iter().filter_map(|set| desired.payload.measure(&set.part).transpose());
    let bytes = measures.map(|measure| Ok(measure?.packed_bytes)).sum::<Result<u64>>()?;
    tx.site.events().transfer(format!("Unpacking the packages for {node}"), bytes);
    unpack(&mut tx.site, node, &selection, &desired.payload)?;
    let plan: PackagePlan = call(&mut tx.site, node, Request::Plan(selection))?;
    ensure!(plan.problems.is_empty(), "on {node}, {}", plan.problems.join("; "));
    // The host's were in the plan.
    for PackageChange { name, transition } in plan.changes.iter().filter(|_| !node.is_host()) {
        tx.site.events().log("packages", &format!("{name}: {transition}"));
    }
    Ok(())
}

/// Installs a part's packages, unless the node has had just these.
pub(super) fn install(tx: &mut Transaction, desired: &DesiredState, node: &Node, part: String) -> Result<()> {
    if !desired.payload.has(&part) {
        return Ok(());
    }
    let selection = wanted(tx, desired, node)?;
    let Some(set) = selection.sets.iter().find(|set| set.part == part && set.due).cloned() else { return Ok(()) };
    let is_last = selection.sets.iter().all(|other| other.part == part || !other.due);
    prepare(tx, desired, node)?;
    wait_for_manager(&mut tx.site, node)?;
    tx.record(node, Operation::Packages(part.clone()))?;
    tx.site.events().task(format!("Installing packages on {node}"));
    // A resumed transaction may have removed them already.
    unpack(&mut tx.site, node, &selection, &desired.payload)?;
    call::<()>(&mut tx.site, node, Request::Install { selection, part: Some(part.clone()) })?;
    tx.next.packages.retain(|packages| (&packages.node, &packages.part) != (node, &part));
    tx.next.packages.push(Packages { node: node.clone(), part, digest: set.digest });
    if is_last { call(&mut tx.site, node, Request::CleanUp) } else { Ok(()) }
}

fn unpack(site: &mut Site, node: &Node, selection: &Selection, payload: &Payload) -> Result<()> {
    let mut requests = selection.sets.iter().cloned().map(Request::Unpack);
    requests.try_for_each(|request| site.executor(node).call_with(Op::Packages(request), &[], payload))
}

fn wait_for_manager(site: &mut Site, node: &Node) -> Result<()> {
    let (limit, mut named) = (packages::wait_limit()?, String::new());
    let seconds = limit.as_secs();
    let free = poll::try_until(limit, || {
        let Some(holder) = call::<Option<String>>(site, node, Request::Holder)? else { return Ok(true) };
        if holder != named {
            site.events().task(format!("Waiting up to {seconds} s for the package manager on {node}: {holder}"));
            named = holder;
        }
        event::safe_point().map(|()| false)
    })?;
    ensure!(
        free,
        "the package manager on {node} is still busy after {seconds} s: {named}; let that end, and try again"
    );
    Ok(())
}

/// Puts the installed release's packages back. With the node's last entry, all that stays changed becomes a leftover.
pub(super) fn undo(site: &mut Site, node: &Node) -> Result<()> {
    let restored = call(site, node, Request::CleanUp).and_then(|()| restore(site, node));
    // An uninstall leaves packages in any case.
    if journalled(site, node) == 1 && !matches!(site.interrupted(), Some(Interrupted::Uninstall { .. })) {
        let changed: Vec<Changed> = call(site, node, Request::Changed)?;
        if !changed.is_empty() {
            let list = Vec::from_iter(changed.iter().map(describe)).join(", ");
            site.leftovers.push(format!("on {node}, {list}"));
        }
    }
    restored
}

fn restore(site: &mut Site, node: &Node) -> Result<()> {
    let changed: Vec<Changed> = call(site, node, Request::Changed)?;
    let replaced: Vec<_> = changed.into_iter().filter(|it| it.before.is_some()).map(|it| it.name).collect();
    let had = site.state().packages.iter().filter(|packages| packages.node == *node).map(|it| it.part.clone());
    let current = site.state().current.as_ref().filter(|current| current.installer.is_some());
    let Some(current) = current.filter(|_| !replaced.is_empty()) else { return Ok(()) };
    let payload = Payload::of(site.installer(current)?)?;
    let selection = Selection { only: Some(replaced), ..crate::site::packages::select(site.product(), &payload, had)? };
    unpack(site, node, &selection, &payload)?;
    let installed = call::<()>(site, node, Request::Install { selection, part: None });
    installed.and(call(site, node, Request::CleanUp))
}

fn describe(Changed { name, before, now, configured }: &Changed) -> String {
    match (before, now) {
        (_, Some(now)) if !configured => format!("package {name} {now} is half installed (see `dpkg --audit`)"),
        (None, Some(now)) => format!("package {name} {now} stays installed"),
        (Some(before), Some(now)) => format!("package {name} stays at {now} (it was {before})"),
        (_, None) => format!("package {name} stays removed"),
    }
}
