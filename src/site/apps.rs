//! Apps within a change: stage, stop, snapshot, migrate, switch, check.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::entry::Deed;
use super::record::{App, Data};
use super::{Change, Intent, Order, Place, Site, describe};
use crate::event;
use crate::install::{AppPlan, Condition, Names, Op, Owned, Staged, image};
use crate::product::part;
use crate::service::Backend;

const LOG_LINES: usize = 25;
/// How long an app with no health check may take to be up.
const START_SECS: u32 = 30;

impl Change {
    /// Installs, starts and checks an app in a place that is up. In a repair, one that is whole and healthy is left alone.
    pub fn install_app(&mut self, order: &Order, place: &Place, name: &str, names: &Names) -> Result<AppPlan> {
        let draft = order.blueprint.app(place, name).context("the app is not declared")?;
        let manager = match place {
            None => self.release.manager,
            Some(_) => {
                let only_image = image::is_all_of(&draft.spec, &order.payload);
                self.site.call(place, if only_image { Op::ImageManager } else { Op::Manager })?
            }
        };
        let plan = order.app_plan(draft, names, &self.site.layout_of(place), manager)?;
        let installed = self.installed(place, name);
        let intact = !self.differs
            && installed.as_ref().is_some_and(|app| app.plan == plan)
            && self.site.call::<Option<String>>(place, Op::Damage(plan.clone()))?.is_none()
            && self.site.wait_healthy(place, &plan).is_ok();
        if !intact && self.site.in_cluster(place) {
            self.roll_out(order, &plan)?;
        } else if !intact {
            self.stage_all(order, place)?;
            self.quiesce(order)?;
            self.protect(order, place)?;
            if let Some(old) = &installed {
                self.stop(old)?;
                self.site.call::<()>(place, Op::Remove(old.plan.clone()))?;
            }
            self.stage(order, place, name, true)?;
            self.put_in_place(order, place, &plan, draft.spec.user.is_some())?;
        }
        self.next.apps.retain(|app| (&app.place, app.plan.name()) != (place, name));
        self.next.apps.push(App { place: place.clone(), plan: plan.clone() });
        Ok(plan)
    }

    fn put_in_place(&mut self, order: &Order, place: &Place, plan: &AppPlan, names_user: bool) -> Result<()> {
        let (name, events) = (plan.name(), self.site.events().clone());
        self.install_packages(order, place, part::app_packages(name))?;
        events.task(format!("Installing {name} on {}", describe(place)));
        let known = self.site.state.data(place, name).cloned();
        let resumed = self.deeds(place).any(|deed| matches!(deed, Deed::Activate(begun) if begun.name() == name));
        // The host was examined in preflight; a machine can be only now.
        if place.is_some() && !resumed {
            let ours = known.is_some() && !self.is_new_system(place);
            let files = self.site.state.config_files(place, name);
            let owned = Owned { software: true, service: false, folders: ours, files, account: ours || names_user };
            let problems: Vec<String> = self.site.call(place, Op::Conflicts { plan: plan.clone(), owned })?;
            ensure!(problems.is_empty(), "on {}, {}", describe(place), problems.join("; "));
            if known.is_none() && self.site.is_lasting(place) {
                self.record(place, Deed::NewData(name.to_owned()))?;
            }
        }
        if let Some(account) = &plan.service.user
            && !self.site.call::<bool>(place, Op::HasAccount(account.clone()))?
        {
            self.record(place, Deed::Account { name: account.clone(), app: name.to_owned() })?;
            self.site.call::<()>(place, Op::AddAccount { name: account.clone(), app: name.to_owned() })?;
        }
        self.record(place, Deed::Activate(Box::new(plan.without_secrets())))?;
        self.site.call::<()>(place, Op::Prepare(plan.clone()))?;
        self.shape_data(place, plan, known)?;

        crate::event::safe_point()?;
        events.task(format!("Starting {name}"));
        self.site.call::<()>(place, Op::Activate(plan.clone()))?;
        self.site.wait_healthy(place, plan)?;
        if let Some(machine) = place.as_ref().and_then(|name| self.site.machine(name))
            && !machine.info().shares_host_network
        {
            let published = machine
                .info()
                .forwards
                .iter()
                .map(|forward| forward.guest)
                .filter(|port| plan.service.ports.contains(port));
            for port in self.site.call::<Vec<u16>>(place, Op::LoopbackOnly(published.collect()))? {
                events.warn(format!("{name} listens on port {port} at its machine's loopback address only, so the published port cannot reach it; have it listen on 0.0.0.0"));
            }
        }
        Ok(())
    }

    /// Runs `init` on new data, or `migrate` on data that another release left, and records whose data it is now.
    pub(super) fn shape_data(&mut self, place: &Place, plan: &AppPlan, known: Option<Data>) -> Result<()> {
        let (name, release) = (plan.name(), self.release.clone());
        let hook = match &known {
            None => Some(("init", &plan.hooks.init, String::new())),
            Some(data) if self.site.arrives(&release) && data.payload != release.payload => {
                Some(("migrate", &plan.hooks.migrate, data.version.to_string()))
            }
            Some(_) => None,
        };
        let mut data = known.unwrap_or_else(|| Data {
            place: place.clone(),
            app: name.to_owned(),
            version: release.version.clone(),
            payload: String::new(),
            snapshot: None,
            accounts: Default::default(),
        });
        // After `rollback --keep-data` the data is still the newer release's.
        if hook.is_some() || matches!(release.intent, Intent::Rollback { keeps_newer_data: false, .. }) {
            (data.version, data.payload) = (release.version.clone(), release.payload.clone());
        }
        data.accounts.extend(self.deeds(place).filter_map(|deed| match deed {
            Deed::Account { name: account, app } if app == name => Some(account.clone()),
            _ => None,
        }));
        self.next.data.retain(|other| (&other.place, other.app.as_str()) != (place, name));
        self.next.data.push(data);

        let Some((kind, argv, from)) = hook.filter(|(_, argv, _)| !argv.is_empty()) else { return Ok(()) };
        self.release.migrated |= kind == "migrate";
        self.once(&format!("{kind} {name} on {}", describe(place)), |change| {
            change.site.events().task(format!("Running the {kind} hook of {name}"));
            let env = vec![
                ("KNARR_FROM_VERSION".to_owned(), from),
                ("KNARR_VERSION".to_owned(), release.version.to_string()),
            ];
            let printed = change.site.call::<String>(place, Op::Hook { plan: plan.clone(), argv: argv.clone(), env });
            change.site.events().log(name, &printed.with_context(|| format!("the {kind} hook of {name}"))?);
            Ok(())
        })
    }

    /// Unfolds the release of every app of a place, while the old ones still run.
    pub(super) fn stage_all(&mut self, order: &Order, place: &Place) -> Result<()> {
        order.blueprint.apps_in(place).try_for_each(|app| self.stage(order, place, &app.spec.name, false))
    }

    fn stage(&mut self, order: &Order, place: &Place, app: &str, stopped: bool) -> Result<()> {
        let draft = order.blueprint.app(place, app).context("the app is not declared")?;
        // Whichever manager a machine has, it is none that runs images.
        let manager = draft.manager.or(place.is_none().then_some(self.release.manager)).unwrap_or(Backend::Detached);
        let part = AppPlan::part_of(&draft.spec, manager, &order.payload);
        let release = AppPlan::release_of(&part, &order.payload)?;
        let installed = self.installed(place, app);
        let in_use = !stopped && installed.as_ref().is_some_and(|old| old.plan.release == release);
        let begun = self.deeds(place).any(|deed| matches!(deed, Deed::Stage(staged) if staged == app));
        match self.site.call(place, Op::Staged { app: app.to_owned(), release: release.clone() })? {
            Staged::Nothing => {}
            _ if installed.is_none() && !begun => {
                bail!("on {}, the software folder of {app} holds something else; have the app renamed", describe(place))
            }
            Staged::Whole => return Ok(()),
            _ if in_use => return Ok(()),
            Staged::Other | Staged::Damaged(_) => {}
        }
        self.record(place, Deed::Stage(app.to_owned()))?;
        let bytes = order.payload.measure(&part)?.unwrap_or_default().packed_bytes;
        self.site.events().transfer(format!("Unpacking {app}"), bytes);
        self.site.call_with(place, Op::Stage { app: app.to_owned(), release, part }, &[], &order.payload)
    }

    /// Stops all the installed apps and snapshots their data. One app's migration may change another's data.
    pub(super) fn quiesce(&mut self, order: &Order) -> Result<()> {
        if !self.differs || self.site.current().is_none() {
            return Ok(());
        }
        self.once("quiesce", |change| {
            let host = &change.site.host;
            let machines = change.site.state.machines.iter().filter(|(_, machine)| machine.exists(host));
            let mut places: Vec<Place> = machines.map(|(name, _)| Some(name.clone())).chain([None]).collect();
            places.retain(|place| !change.site.in_cluster(place));
            for app in change.site.state.apps.clone().iter().rev().filter(|app| places.contains(&app.place)) {
                change.stop(app)?;
            }
            places.iter().try_for_each(|place| change.protect(order, place))?;
            change.drop_machines(order)
        })
    }

    /// Makes sure that the data of a place can be put back as it is now.
    fn protect(&mut self, order: &Order, place: &Place) -> Result<()> {
        if !self.differs {
            return Ok(());
        }
        self.once(&protection(place), |change| {
            let (state, tag) = (change.site.state.clone(), change.next.generation);
            let in_use = |app: &str| state.app(place, app).is_some() || order.blueprint.app(place, app).is_some();
            for Data { app, .. } in state.data.iter().filter(|data| data.place == *place && in_use(&data.app)) {
                change.site.events().task(format!("Taking a snapshot of the data of {app}"));
                change.record(place, Deed::Snapshot { app: app.clone(), tag })?;
                change.site.call::<()>(place, Op::Snapshot { app: app.clone(), tag })?;
            }
            // There the folders may be someone else's, so they are claimed only once they have been examined.
            if change.site.is_lasting(place) {
                return Ok(());
            }
            let mut new =
                order.blueprint.apps_in(place).map(|app| &app.spec.name).filter(|app| state.data(place, app).is_none());
            new.try_for_each(|app| change.record(place, Deed::NewData(app.clone())))
        })
    }

    fn stop(&mut self, app: &App) -> Result<()> {
        let name = app.plan.name();
        if !self.deeds(&app.place).any(|deed| matches!(deed, Deed::Stop(stopped) if stopped == name)) {
            self.record(&app.place, Deed::Stop(name.to_owned()))?;
            self.site.events().task(format!("Stopping {name}"));
            // Disabled too, so that after a power cut it does not start on data that is half migrated.
            self.site.call::<()>(&app.place, Op::Deactivate(app.plan.clone()))?;
        }
        Ok(())
    }

    pub(super) fn restore_old_data(&mut self) -> Result<()> {
        self.once("restore", |change| {
            for Data { place, app, snapshot, .. } in change.site.state.data.clone() {
                let Some(tag) = snapshot.filter(|_| change.has_ended(&protection(&place))) else { continue };
                change.site.events().task(format!("Restoring the data of {app}"));
                change.site.call::<()>(&place, Op::Restore { app, tag, keep: true })?;
            }
            Ok(())
        })
    }

    /// Removes the apps that the release no longer has. Their data stays.
    pub(super) fn drop_apps(&mut self, order: &Order) -> Result<()> {
        self.quiesce(order)?;
        for app in self.site.state.apps.clone() {
            let reachable =
                app.place.as_ref().is_none_or(|name| self.up.contains(name)) && !self.is_new_system(&app.place);
            if reachable && self.next.app(&app.place, app.plan.name()).is_none() {
                self.stop(&app)?;
                self.site.call::<()>(&app.place, Op::Remove(app.plan))?;
            }
        }
        Ok(())
    }
}

/// The journal's name for the snapshots of a place.
pub(super) fn protection(place: &Place) -> String {
    format!("protect {}", describe(place))
}

impl Site {
    /// Waits until an app is healthy. A failure comes with the app's last log lines.
    pub(super) fn wait_healthy(&mut self, place: &Place, plan: &AppPlan) -> Result<()> {
        let limit = plan.service.health.as_ref().map_or(START_SECS, |health| health.timeout_secs);
        let limit = if self.in_cluster(place) { plan.service.pod.patience(limit) } else { limit };
        let deadline = Instant::now() + Duration::from_secs(limit.into());
        let trouble = loop {
            match self.call(place, Op::Probe { plan: plan.clone(), patient: true })? {
                Condition::Healthy => return Ok(()),
                Condition::Unhealthy(_) if Instant::now() < deadline => event::safe_point()?,
                Condition::Unhealthy(why) => break format!("is not healthy after {limit} s: {why}"),
                Condition::Failed(why) => break format!("does not stay up: {why}"),
                other => break format!("is {other}"),
            }
        };
        let log = self.call::<String>(place, Op::Logs { plan: plan.clone(), lines: LOG_LINES });
        match log.unwrap_or_else(|error| format!("(unreadable: {error:#})")).trim_end() {
            "" => bail!("{} {trouble}. It logged nothing.", plan.name()),
            log => bail!("{} {trouble}\nIts last log lines:\n{log}", plan.name()),
        }
    }
}
