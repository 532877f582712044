//! Apps in a cluster: their preflight, their rollout, and the way back from one.

use anyhow::{Result, ensure};

use super::{Access, PREFIX};
use crate::install::{AppPlan, Condition, Op};
use crate::product::part;
use crate::service::Backend;
use crate::site::entry::Deed;
use crate::site::record::App;
use crate::site::survey::Draft;
use crate::site::{Action, Answers, Change, Intent, Order, Plan, Site};

/// Gives an app's pods the site's settings: those for all apps, then its own.
pub(in crate::site) fn configure(plan: &mut AppPlan, answers: &Answers) -> Result<()> {
    let own = format!("{PREFIX}.{}", plan.name());
    let general = answers.settings(PREFIX).filter(|(key, _)| !key.contains('.'));
    general.chain(answers.settings(&own)).try_for_each(|(key, value)| plan.service.pod.set(key, value))
}

impl Site {
    pub(in crate::site) fn check_cluster(&self, order: &Order, draft: &Draft, plan: &mut Plan) {
        let apps = || draft.apps.iter().filter(|(place, _)| place.is_none()).map(|(_, app)| app);
        for app in apps().filter(|app| (app.manager == Backend::Kubernetes) != self.joined.is_some()) {
            plan.problems.push(format!(
                "app {} would run under {}, but a product is in a cluster as a whole: give --service-manager kubernetes",
                app.name(),
                app.manager
            ));
        }
        let Some(joined) = &self.joined else {
            let unused = order.answers.settings(PREFIX).map(|(key, _)| key);
            let warn = |key| format!("{PREFIX}.{key} has no effect without --service-manager kubernetes");
            return plan.warnings.extend(unused.map(warn));
        };
        let Access { context, namespace, .. } = &joined.cluster.access;
        plan.changes.insert(0, format!("use namespace {namespace} of the Kubernetes context `{context}`"));
        plan.problems.extend(joined.elsewhere.clone());
        if matches!(order.intent, Intent::Rollback { restore_data: true, .. }) {
            plan.problems.push("Knarr has no snapshot of a volume claim: give --keep-data".to_owned());
        }
        let unusable = self.manager(Backend::Kubernetes).problems();
        if !unusable.is_empty() {
            return plan.problems.extend(unusable);
        }
        for app in apps() {
            if let Err(error) = self.check_cluster_app(order, app, plan) {
                plan.problems.push(format!("app {} cannot run in the cluster: {error:#}", app.name()));
            }
        }
    }

    fn check_cluster_app(&self, order: &Order, app: &AppPlan, plan: &mut Plan) -> Result<()> {
        let (name, Some(cluster)) = (app.name(), self.cluster()) else { return Ok(()) };
        let image = app.service.image.as_deref().unwrap_or_default();
        ensure!(!image.is_empty(), "it has no image: have it built with `image:` or `container:`");
        ensure!(!order.payload.has(&part::app_packages(name)), "it brings system packages: have them put in its image");
        plan.warnings.extend(self.manager(app.manager).render(&app.service)?.notes);
        if !image.contains('@') {
            plan.warnings
                .push(format!("no Federate step comes before {name}, so every node must have {image} already"));
        }
        let (installed, has_data) = (self.state.app(&None, name).is_some(), self.state.data(&None, name).is_some());
        if has_data && order.intent == Intent::Install && plan.action != Action::Repair && !app.hooks.migrate.is_empty()
        {
            plan.warnings
                .push(format!("a failure cannot undo what `migrate` does to {name}: back its volume up first"));
        }
        if self.is_settled() {
            let found = cluster.in_the_way(name, installed, has_data)?;
            ensure!(found.is_empty(), "Knarr does not own {}: remove that, or use another namespace", found.join(", "));
        }
        cluster.rehearse(&app.service)?;
        let mut hooks = [&app.hooks.init, &app.hooks.migrate].into_iter().filter(|argv| !argv.is_empty());
        hooks.try_for_each(|argv| cluster.rehearse_hook(&app.service, argv))
    }

    /// Undoes a rollout: the installed definition returns, or else the app goes.
    pub(in crate::site) fn roll_back(&mut self, failed: AppPlan) -> Result<()> {
        let name = failed.name().to_owned();
        let pending = self.state.pending.as_ref().filter(|pending| pending.intent == Intent::Install);
        let newer = pending.zip(self.state.data(&None, &name)).is_some_and(|(new, data)| new.payload != data.payload);
        if newer && !failed.hooks.migrate.is_empty() {
            self.shortfalls.push(format!("the data of {name} is as its `migrate` hook left it"));
        }
        let Some(App { plan, .. }) = self.state.app(&None, &name).cloned() else {
            return self.call(&None, Op::Remove(failed));
        };
        self.events().task(format!("Rolling {name} back"));
        self.call::<()>(&None, Op::Activate(plan.clone()))?;
        if let Err(error) = self.wait_healthy(&None, &plan) {
            self.shortfalls.push(error.to_string().lines().next().unwrap_or_default().to_owned());
        }
        Ok(())
    }
}

impl Change {
    /// Applies an app over the installed one, which keeps its address, and serves for as long as its data allows.
    pub(in crate::site) fn roll_out(&mut self, order: &Order, plan: &AppPlan) -> Result<()> {
        let name = plan.name();
        self.quiesce(order)?;
        let known = self.site.state.data(&None, name).cloned();
        if known.is_none() {
            self.record(&None, Deed::NewData(name.to_owned()))?;
        }
        self.record(&None, Deed::Activate(Box::new(plan.without_secrets())))?;
        // Applying the same again would leave a failed pod as it is.
        let same = self.installed(&None, name).filter(|app| app.plan == *plan);
        if same.is_some_and(|app| matches!(self.site.condition(&app), Condition::Failed(_))) {
            self.site.call::<()>(&None, Op::Stop(plan.clone()))?;
        }
        self.site.call::<()>(&None, Op::Prepare(plan.clone()))?;
        self.shape_data(&None, plan, known)?;
        self.site.events().task(format!("Rolling out {name}"));
        self.site.call::<()>(&None, Op::Activate(plan.clone()))?;
        self.site.wait_healthy(&None, plan)
    }
}
