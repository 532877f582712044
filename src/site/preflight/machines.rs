//! Whether the host can have the product's machines.

use std::mem::discriminant;

use anyhow::Result;

use crate::machine::{Findings, History, Machine, MachineConfig};
use crate::service::Manager;
use crate::site::handle::Site;
use crate::site::plan::{Plan, Resolved};

pub(super) fn check(site: &Site, wanted: &Resolved, clean: bool, plan: &mut Plan) -> Result<()> {
    for (machine, config) in &wanted.machines {
        check_one(site, machine, config, clean, plan)?;
    }
    // Snapshots are restored by their machine, before it gets a new system.
    let restored =
        site.state().data.iter().filter(|data| wanted.desired.intent.restores_data() && data.snapshot.is_some());
    for name in restored.filter_map(|data| data.node.machine()).filter(|name| wanted.lost_machines.contains(*name)) {
        plan.problems.push(format!(
            "machine {name} has lost its system, so its data cannot be put back: run `install` to repair it first"
        ));
    }
    Ok(())
}

fn check_one(site: &Site, machine: &Machine, config: &MachineConfig, clean: bool, plan: &mut Plan) -> Result<()> {
    let (host, name) = (&site.host, machine.name());
    host.stub()?;
    if Machine::load_record(host, name)?.is_some_and(|last| discriminant(&last) != discriminant(machine)) {
        plan.problems.push(format!(
            "this site has another kind of machine named {name}: have the new one renamed, or start afresh with `uninstall --purge`"
        ));
        return Ok(());
    }
    let installed = site.state().machines.get(name);
    let history = History { is_installed: installed.is_some(), had_data: site.state().disks.contains(name) };
    plan.add(machine.preflight(host, config, history)?);
    if let Some((backend, service)) = machine.info().service {
        let manager = Manager::new(backend, site.layout());
        let ours = installed.and_then(|old| old.info().service).is_some_and(|(old, _)| old == backend);
        if let Some(place) = manager.taken(&service.name).filter(|_| clean && !ours) {
            plan.problems.push(format!("a service named {} exists already ({place}): remove it", service.name));
        }
        plan.add(Findings::of_service(&manager, service));
    }
    Ok(())
}
