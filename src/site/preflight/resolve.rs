//! A desired state as it would be on this site.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::install::Variables;
use crate::machine::{Machine, MachineConfig};
use crate::product::part;
use crate::runtime::{App, AppId, Node};
use crate::site::declarations::DeclaredApp;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::packages;
use crate::site::plan::Resolved;
use crate::system;

/// `names` are lenient. No app is looked at.
pub(super) fn resolve<'a>(site: &Site, desired: &'a DesiredState, names: &Variables) -> Result<Resolved<'a>> {
    let (state, layout) = (site.state(), site.layout());
    let machine = |name: &String| {
        let config = desired.machine(name, names, layout)?;
        Ok((Machine::resolve(&site.host, &config, state.machines.get(name))?, config))
    };
    let machines: Vec<_> = desired.declared.machines.keys().map(machine).collect::<Result<_>>()?;
    let (release, lost) =
        (desired.release(state, layout)?, state.machines.iter().filter(|(_, it)| !it.exists(&site.host)));
    let is_restarted = |(machine, config): &&(Machine, MachineConfig)| {
        let is_outdated = || state.differs_from(&release) && !machine.provisioning().is_up_to_date(&site.host, config);
        state.machines.get(machine.name()).is_some_and(|old| old != machine || is_outdated())
    };
    // A machine's own manager is known from the app that it has already.
    let app = |app: &DeclaredApp| match app.node.machine().and_then(|_| state.app(&app.node, &app.spec.name)) {
        Some(old) => desired.resolve_app(app, names, &app.node.layout(layout), old.plan.manager),
        None => desired.preview_app(app, names, layout),
    };
    let apps: Vec<App> = desired.declared.apps.iter().map(app).collect::<Result<_>>()?;
    Ok(Resolved {
        desired,
        lost_machines: lost.map(|(name, _)| name.clone()).collect(),
        restarted_machines: machines.iter().filter(is_restarted).map(|(it, _)| it.name().to_owned()).collect(),
        packages_due: packages_due(site, desired, &apps)?,
        troubles: Default::default(),
        adopted: Default::default(),
        by_root: system::is_root(),
        release,
        machines,
        apps,
    })
}

fn packages_due(site: &Site, desired: &DesiredState, apps: &[App]) -> Result<BTreeSet<AppId>> {
    let mut due = BTreeSet::new();
    for node in apps.iter().map(|app| &app.node).collect::<BTreeSet<&Node>>() {
        let selection = packages::wanted(site.product(), desired, node, &packages::had(site))?;
        let is_due = |part: String| selection.sets.iter().any(|set| set.due && set.part == part);
        let all = desired.machine_packages(node).into_iter().any(is_due);
        let own = apps.iter().filter(|app| app.node == *node && (all || is_due(part::app_packages(app.name()))));
        due.extend(own.map(App::id));
    }
    Ok(due)
}
