//! The plan: what an order would change on this site, and all that stands in its way.

use std::cmp::Ordering;

use anyhow::Result;
use serde::Serialize;

use super::{Intent, Order, Place, Release, Site, describe};
use crate::install::{AppPlan, Condition, Names, Op};
use crate::machine::{Machine, MachineConfig, Purpose, Transition};
use crate::product::part;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Install,
    Upgrade,
    Downgrade,
    /// The same version with other content.
    Replace,
    Configure,
    Rollback,
    Repair,
    Nothing,
}

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub product: String,
    pub version: semver::Version,
    pub installed: Option<semver::Version>,
    pub action: Action,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// Each with its remedy. Any of them refuses the order.
    pub problems: Vec<String>,
    /// The safeguards that the operator has set aside.
    pub overrides: Vec<String>,
}

/// An order with its names resolved, as far as that can be done before any step has run.
pub(super) struct Draft {
    pub release: Release,
    pub machines: Vec<(Machine, MachineConfig)>,
    pub apps: Vec<(Place, AppPlan)>,
}

impl Draft {
    /// The apps whose processes run on the host itself.
    pub fn host_apps(&self) -> impl Iterator<Item = &AppPlan> {
        let apps = self.apps.iter().filter(|(place, _)| place.is_none()).map(|(_, app)| app);
        apps.filter(|app| app.manager != crate::service::Backend::Kubernetes)
    }
}

impl Site {
    /// Changes nothing.
    pub(crate) fn survey(&mut self, order: &Order, names: &Names) -> Result<Plan> {
        let mut draft = Draft { release: order.release(self)?, machines: Vec::new(), apps: Vec::new() };
        for name in order.blueprint.machines.keys() {
            let request = order.request(name, names, self.layout())?;
            draft.machines.push((Machine::resolve(&self.host, &request, self.state.machines.get(name))?, request));
        }
        for app in &order.blueprint.apps {
            // A machine's own manager shows only once it runs.
            let manager =
                if app.place.is_none() { draft.release.manager } else { crate::service::Backend::SystemdSystem };
            draft.apps.push((app.place.clone(), order.app_plan(app, names, &self.layout_of(&app.place), manager)?));
        }

        let mut plan = Plan {
            product: self.product().to_owned(),
            version: draft.release.version.clone(),
            installed: self.current().map(|current| current.version.clone()),
            action: self.action(&draft.release),
            changes: Vec::new(),
            warnings: Vec::new(),
            problems: Vec::new(),
            overrides: order.admission.iter().flat_map(|admission| admission.overrides.clone()).collect(),
        };
        if let Some(what) = self.interrupted() {
            plan.changes.push(format!("finish or undo the interrupted {what}"));
        }
        order.survey_registry(&mut plan);
        if plan.action == Action::Repair {
            plan.changes.extend(self.repairs());
            if plan.changes.is_empty() && plan.problems.is_empty() {
                plan.action = Action::Nothing;
                return Ok(plan);
            }
        } else {
            plan.changes.extend(self.differences(order, &draft)?);
        }
        self.preflight(order, &draft, &mut plan)?;
        for line in [&mut plan.changes, &mut plan.warnings, &mut plan.problems].into_iter().flatten() {
            *line = self.events().redact(line);
        }
        Ok(plan)
    }

    fn action(&self, release: &Release) -> Action {
        match self.current() {
            None => Action::Install,
            Some(_) if matches!(release.intent, Intent::Rollback { .. }) => Action::Rollback,
            Some(_) if !self.differs_from(release) => Action::Repair,
            Some(current) if current.payload == release.payload => Action::Configure,
            Some(current) => match release.version.cmp_precedence(&current.version) {
                Ordering::Greater => Action::Upgrade,
                Ordering::Less => Action::Downgrade,
                Ordering::Equal => Action::Replace,
            },
        }
    }

    /// What is wrong with the installed release.
    fn repairs(&mut self) -> Vec<String> {
        // Looking must not power a machine on.
        let purpose = std::mem::replace(&mut self.purpose, Purpose::Observe);
        let mut repairs = Vec::new();
        let mut down = Vec::new();
        for (name, machine) in &self.state.machines {
            let repair = if !machine.exists(&self.host) {
                machine.describe(Transition::Recreate)
            } else if !machine.is_running(&self.host).unwrap_or(false) {
                machine.describe(Transition::Start)
            } else if !machine.provisioning().is_applied(&self.host) {
                machine.describe(Transition::Redefine)
            } else {
                continue;
            };
            repairs.push(format!("machine {name}: {repair}"));
            down.push(Some(name.clone()));
        }
        for app in self.state.apps.clone().into_iter().filter(|app| !down.contains(&app.place)) {
            let trouble = match self.call::<Option<String>>(&app.place, Op::Damage(app.plan.clone())) {
                Ok(None) => {
                    Some(self.condition(&app)).filter(|is| *is != Condition::Healthy).map(|is| format!("it is {is}"))
                }
                Ok(damage) => damage,
                Err(error) => Some(format!("{error:#}")),
            };
            repairs
                .extend(trouble.map(|trouble| format!("app {}: repair and start, since {trouble}", app.plan.name())));
        }
        if self.lacks_control_program() {
            repairs.push(format!("restore {}", self.layout().control_program(self.product()).display()));
        }
        if self.current().is_some_and(|current| current.installer.is_some() && self.installer(current).is_err()) {
            repairs.push("restore the site's copy of the installer".to_owned());
        }
        self.links.clear();
        self.purpose = purpose;
        repairs
    }

    fn differences(&self, order: &Order, draft: &Draft) -> Result<Vec<String>> {
        let mut changes = Vec::new();
        if let Some(current) = self.current() {
            let (was, is) = (&current.answers.given, &draft.release.answers.given);
            for (name, value) in is.iter().filter(|(name, value)| was.get(*name) != Some(value)) {
                let hidden = draft.release.answers.secret.contains(name)
                    || order.product.values.get(name).is_some_and(|spec| spec.file);
                changes.push(match value.text().filter(|_| !hidden) {
                    Some(text) => format!("value {name}: set to {text:?}"),
                    None => format!("value {name}: set anew"),
                });
            }
            if self.state.apps.iter().any(|app| !self.in_cluster(&app.place)) {
                changes.push("stop all apps and snapshot their data; a failure restores both".to_owned());
            }
            if matches!(order.intent, Intent::Rollback { restore_data: true, .. }) {
                changes.push(format!(
                    "put the data back as it was before {}: all that was written since is lost",
                    current.version
                ));
            }
        }
        for (machine, MachineConfig { name, .. }) in &draft.machines {
            let transition = match self.state.machines.get(name) {
                Some(old) if old.system_id() != machine.system_id() || !old.exists(&self.host) => Transition::NewSystem,
                Some(old) if old != machine => Transition::NewSettings,
                Some(_) => continue,
                None if self.state.disks.contains(name) => Transition::CreateOnKeptData,
                None => Transition::Create,
            };
            changes.push(format!("machine {name}: {} ({})", machine.describe(transition), machine.info().summary()));
        }
        changes.extend(order.blueprint.steps.iter().cloned());
        for (place, plan) in &draft.apps {
            let (name, data) = (plan.name(), self.state.data(place, plan.name()));
            let mut work = vec![match self.state.app(place, name) {
                None if data.is_some() => "install on the data that was kept",
                None => "install",
                Some(old) if old.plan.release != plan.release => "new software",
                Some(old) if (&old.plan.service, &old.plan.files) != (&plan.service, &plan.files) => {
                    "new configuration"
                }
                Some(_) if self.in_cluster(place) => "keep as it is",
                Some(_) => "restart",
            }];
            work.extend(order.payload.has(&part::app_packages(name)).then_some("with its packages"));
            work.extend((data.is_none() && !plan.hooks.init.is_empty()).then_some("run init"));
            let migrates =
                self.arrives(&draft.release) && data.is_some_and(|data| data.payload != draft.release.payload);
            work.extend((migrates && !plan.hooks.migrate.is_empty()).then_some("run migrate"));
            let under = if place.is_none() { format!(" ({})", plan.manager) } else { String::new() };
            changes.push(format!("app {name} on {}{under}: {}", describe(place), work.join(", ")));
        }
        let dropped = self.state.apps.iter().filter(|app| order.blueprint.app(&app.place, app.plan.name()).is_none());
        changes.extend(
            dropped.map(|app| format!("app {} on {}: remove; its data stays", app.plan.name(), describe(&app.place))),
        );
        let dropped = self.state.machines.iter().filter(|(name, _)| !order.blueprint.machines.contains_key(*name));
        changes
            .extend(dropped.map(|(name, machine)| format!("machine {name}: {}", machine.describe(Transition::Remove))));
        if order.intent == Intent::Install {
            for key in &order.product.keys.introduce {
                changes.push(format!(
                    "trust: add the key {}",
                    crate::trust::TrustedKey::from_public_key(key)?.fingerprint
                ));
            }
            changes.extend(order.product.keys.retire.iter().map(|key| format!("trust: revoke the key {key}")));
        }
        Ok(changes)
    }
}
