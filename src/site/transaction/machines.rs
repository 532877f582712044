//! Machines within a transaction: a new system, new settings, or just power.

use anyhow::{Result, anyhow, bail, ensure};

use super::context::Transaction;
use super::{packages, preparation, quiesce, software, undo};
use crate::fsx;
use crate::install::{Op, Variables};
use crate::machine::{Machine, MachineConfig};
use crate::product::{cloud_config, part};
use crate::runtime::Node;
use crate::site::desired::DesiredState;
use crate::site::journal::{Entry, MachineChange, Task};

/// Makes a declared machine run as declared, with its first boot behind it.
pub(crate) fn bring_up(tx: &mut Transaction, desired: &DesiredState, name: &str, names: &Variables) -> Result<()> {
    if tx.up.contains(name) {
        return Ok(());
    }
    let (node, host) = (Node::Machine(name.to_owned()), tx.site.host.clone());
    let config = desired.machine(name, names, &host.layout)?;
    let wanted = Machine::resolve(&host, &config, tx.site.machine(name))?;
    let unchanged = tx.site.machine(name) == Some(&wanted);
    if !(unchanged && wanted.exists(&host) && wanted.provisioning().is_up_to_date(&host, &config)) {
        preparation::prepare_all(tx, desired, names)?;
        quiesce::quiesce(tx, desired)?;
        quiesce::add_machine(tx, desired, &node)?;
        let mark = tx.site.journal.entries().len();
        if let Err(error) = replace(tx, desired, &config, &wanted) {
            let instead = wanted.fallback(&host, &config, error)?;
            undo::undo_to(&mut tx.site, mark, false)?;
            replace(tx, desired, &config, &instead)?;
        }
    } else if tx.has_new_system(&node) {
        forget_system(tx, &node);
    }
    if let Some(machine) = tx.site.machine(name).cloned() {
        machine.power().start(&host)?;
        tx.next.machines.insert(name.to_owned(), machine);
    }
    packages::install(tx, desired, &node, part::machine_packages(name))?;
    tx.next.disks.insert(name.to_owned());
    tx.up.insert(name.to_owned());
    Ok(())
}

fn replace(tx: &mut Transaction, desired: &DesiredState, config: &MachineConfig, wanted: &Machine) -> Result<()> {
    let (name, host) = (&config.name, tx.site.host.clone());
    let (node, old) = (Node::Machine(name.clone()), tx.site.machine(name).cloned());
    let same_system = !wanted.is_owned() || old.as_ref().is_some_and(|old| old.system_id() == wanted.system_id());
    let new_system = !(same_system && wanted.exists(&host)) || wanted.provisioning().is_wiped(&host);
    let new_data = !wanted.has_data(&host);
    let is_recorded =
        tx.site.state().disks.contains(name) || tx.site.entries().iter().any(|it| it.machine(name).is_some());
    let unrecorded = wanted.used_data_path(&host).filter(|_| !is_recorded);
    if let Some(problem) = unrecorded.and_then(|path| desired.unrecorded_disk(name, &path)) {
        bail!(problem);
    }
    let recoverable = new_data || tx.has_ended(&Task::Snapshot { node: node.clone() });
    let disposable = wanted.is_owned() && new_system && recoverable;
    let change = MachineChange { name: name.clone(), machine: Some(wanted.clone()), new_system, new_data, disposable };

    // cloud-init never reruns what was cut short, so a first boot counts only as a whole.
    tx.once(Task::Boot { machine: name.clone(), entry: tx.site.journal.entries().len() }, |tx| {
        tx.site.journal.push(Entry::Machine(Box::new(change.clone())))?;
        wanted.save_record(&host)?;
        if new_system {
            wanted.create(&host, config)?;
            forget_system(tx, &node);
        }
        tx.site.links.close(name);
        old.iter().try_for_each(|old| quiesce::shut_down(&mut tx.site, old, false))?;
        wanted.provision(&host, config)?;
        // A kernel, or a disk that the machine has not written to, would else be in the page cache alone.
        fsx::sync_all_of(&host.machine_folder(name))?;
        if wanted.provisioning().is_wiped(&host) {
            forget_data(tx, &node)?;
        }
        if wanted.outputs().has_agent(&host) { boot(tx, desired, config, wanted, &change) } else { Ok(()) }
    })
}

/// Powers a provisioned machine on, and waits until it is ready for its apps.
fn boot(
    tx: &mut Transaction,
    desired: &DesiredState,
    config: &MachineConfig,
    machine: &Machine,
    change: &MachineChange,
) -> Result<()> {
    let node = Node::Machine(change.name.clone());
    tx.site.executor(&node).connect()?;
    tx.site.executor(&node).mount_data(change.new_data, !change.new_data)?;
    if change.new_system {
        packages::install(tx, desired, &node, part::machine_packages(&change.name))?;
        // While cloud-init works.
        software::stage_all(tx, desired, &node, &config.names)?;
        if machine.info().runs_cloud_init {
            tx.site.events().task(format!("Waiting for cloud-init on {node}"));
        }
    }
    let mut executor = tx.site.executor(&node);
    match executor.await_boot()? {
        Some(errors) if change.new_system => bail!(executor.with_console(anyhow!("cloud-init failed: {errors}"))),
        _ => Ok(()),
    }
}

/// What was installed on the machine's former system went with it.
fn forget_system(tx: &mut Transaction, node: &Node) {
    tx.prepared.nodes.remove(node);
    tx.prepared.apps.retain(|(at, _), _| at != node);
    tx.next.packages.retain(|packages| packages.node != *node);
    tx.next.modules.retain(|applied| applied.node != *node);
}

/// The data of a wiped machine is gone whatever becomes of this transaction, so that is committed at once.
fn forget_data(tx: &mut Transaction, node: &Node) -> Result<()> {
    tx.next.data.retain(|data| data.node != *node);
    tx.site.store.update(|state| state.data.retain(|data| data.node != *node))
}

/// A `Seed` gets its packages from the image or from the installer, never from a network.
pub(super) fn check_seed_packages(
    tx: &mut Transaction,
    desired: &DesiredState,
    name: &str,
    names: &Variables,
) -> Result<()> {
    let config = desired.machine(name, names, tx.site.layout())?.cloud_config;
    let wanted = config.as_deref().map(cloud_config::packages).transpose()?.unwrap_or_default();
    if !wanted.is_empty() && tx.site.machine(name).is_some_and(|machine| machine.outputs().has_agent(&tx.site.host)) {
        let missing: Vec<String> =
            tx.site.executor(&Node::Machine(name.to_owned())).call(Op::MissingPackages(wanted))?;
        ensure!(
            missing.is_empty(),
            "the Seed of machine {name} lists packages that neither its image nor the installer has: {}. Have them \
             added to the machine's `packages`",
            missing.join(", ")
        );
    }
    Ok(())
}
