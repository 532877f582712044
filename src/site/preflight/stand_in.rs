//! `--here`: whether this host can take a machine's place, and what of that machine is left out.

use anyhow::Result;

use super::host::memory_mib;
use crate::install::Op;
use crate::install::packages::listing;
use crate::product::cloud_config;
use crate::runtime::Node;
use crate::site::declarations::StandIn;
use crate::site::handle::Site;
use crate::site::plan::{Change, Plan, Resolved};

pub(super) fn check(site: &mut Site, wanted: &Resolved, plan: &mut Plan) -> Result<()> {
    let desired = wanted.desired;
    for app in &wanted.apps {
        let elsewhere = site.state().data.iter().find(|data| data.app == app.name() && data.node != app.node);
        let is_chosen = |node: &Node| node.machine().is_some_and(|name| desired.answers.has_chosen_place_of(name));
        if let Some(data) = elsewhere.filter(|data| is_chosen(&data.node) || is_chosen(&app.node)) {
            plan.problems.push(format!(
                "the data of {} is on {}, and would not follow it to {}: take a `backup`, `uninstall --purge`, and then `restore` with this choice",
                data.app, data.node, app.node
            ));
        }
    }
    for (name, StandIn { seed, settings }) in &desired.declared.stand_ins {
        let skipped =
            seed.iter().map(|_| "its Seed".to_owned()).chain(settings.keys().map(|key| format!("its setting {key}")));
        plan.changes.insert(0, Change::StandIn { machine: name.clone(), skipped: skipped.collect() });
        let memory = settings.get("memory_mib").and_then(|mib| mib.parse().ok());
        if let Some((needed, has)) =
            memory.zip(memory_mib("MemTotal:")).filter(|(needed, has): &(u64, u64)| *has < needed * 3 / 4)
        {
            plan.problems
                .push(format!("machine {name} has {needed} MiB of memory, and this host only {has} MiB: add memory"));
        }
        let carried = listing::read(&desired.payload)?;
        let mut packages = seed.as_deref().map(cloud_config::packages).transpose()?.unwrap_or_default();
        packages.retain(|name| !carried.values().flatten().any(|package| package.name == *name));
        let missing: Vec<String> = if packages.is_empty() {
            packages
        } else {
            site.executor(&Node::Host).call(Op::MissingPackages(packages))?
        };
        let lacks = || {
            format!("the Seed of machine {name} lists packages that this host lacks: install {}", missing.join(", "))
        };
        plan.problems.extend((!missing.is_empty()).then(lacks));
    }
    Ok(())
}
