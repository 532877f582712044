//! An app as a Compose project on its node's container engine. One service of the node's manager starts it at boot.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::interface::{LogFollower, Preflight, Runtime, RuntimeClass, Strategy};
use super::service_manager::Service;
use crate::install::compose::{self, ComposePlan, Home, Request, ServiceStatus, Verb};
use crate::install::{AppPlan, Condition, Edit, Op, Owned, Payload, ValueChange};
use crate::log::{Excerpt, Query};
use crate::machine::Findings;

pub const CLASS: RuntimeClass = RuntimeClass {
    strategy: Strategy::Recreate,
    uses_node: true,
    open: |plan, executor| Box::new(Project { service: Service { plan, executor } }),
};

struct Project<'a> {
    service: Service<'a>,
}

impl<'a> Project<'a> {
    fn compose(&self) -> &'a ComposePlan {
        self.service.plan.compose.as_deref().expect("only a Compose project has this runtime")
    }

    fn op(&self, verb: Verb) -> Op {
        Op::Compose(Box::new(Request { plan: self.service.plan.clone(), verb }))
    }

    fn call<T: DeserializeOwned>(&mut self, verb: Verb) -> Result<T> {
        self.service.executor.call(self.op(verb))
    }

    fn warn_of(&mut self, verb: Verb) -> Result<()> {
        let notes: Vec<String> = self.call(verb)?;
        let executor = &self.service.executor;
        notes.iter().for_each(|note| executor.host.events.warn(format!("on {}, {note}", executor.node)));
        Ok(())
    }

    /// Otherwise some services keep running, and so must the app's service, which stops them all as it ends.
    fn is_whole(&self) -> bool {
        self.compose().spared.is_empty()
    }
}

impl Runtime for Project<'_> {
    fn plan(&self) -> &AppPlan {
        self.service.plan
    }

    fn preflight(&mut self, app: &Preflight) -> Result<Findings> {
        let mut found = self.service.preflight(app)?;
        let own = compose::preflight(
            Home { layout: &self.service.executor.host.layout, app: self.plan().name() },
            self.compose(),
        )?;
        if let Some(owned) = app.owned.as_ref().filter(|_| own.problems.is_empty()) {
            found.problems.extend(self.call::<Vec<String>>(Verb::Conflicts(owned.clone()))?);
        }
        found.problems.extend(own.problems);
        found.warnings.extend(own.warnings);
        found.changes.extend(own.changes);
        Ok(found)
    }

    fn conflicts(&mut self, owned: &Owned) -> Result<Vec<String>> {
        Ok([self.service.conflicts(owned)?, self.call(Verb::Conflicts(owned.clone()))?].concat())
    }

    fn load_images(&mut self, payload: &Payload) -> Result<()> {
        let (name, node) = (self.service.plan.name(), self.service.executor.node);
        let missing: BTreeSet<String> =
            self.call(Verb::ClaimEngine).with_context(|| format!("app {name} cannot run on {node}"))?;
        if !missing.is_empty() {
            let events = &self.service.executor.host.events;
            events.transfer(format!("Loading the images of {name}"), compose::image_bytes(payload, &missing)?);
            self.service.executor.call_with::<()>(self.op(Verb::Load(missing)), &[], payload)?;
        }
        self.call(Verb::Validate)
    }

    fn is_run_by_hand(&mut self) -> Result<bool> {
        self.call(Verb::IsRunByHand)
    }

    fn take_over(&mut self) -> Result<()> {
        self.warn_of(Verb::TakeOver)
    }

    fn hand_back(&mut self) -> Result<Option<String>> {
        let project = self.compose().project();
        Ok(self.call::<bool>(Verb::HandBack)?.then(|| {
            format!("the containers of {project} are new ones with the same settings and volumes, but nothing else that they held")
        }))
    }

    fn prepare(&mut self) -> Result<()> {
        self.service.prepare()?;
        self.warn_of(Verb::Prepare)
    }

    fn run_hook(&mut self, argv: &[String], env: &[(String, String)]) -> Result<String> {
        self.service.run_hook(argv, env)
    }

    fn run_configure_hook(&mut self, change: &ValueChange) -> Result<String> {
        self.service.run_configure_hook(change)
    }

    fn activate(&mut self) -> Result<()> {
        self.warn_of(Verb::Up)?;
        self.service.activate()
    }

    fn deactivate(&mut self) -> Result<()> {
        if self.is_whole() {
            self.service.deactivate()
        } else {
            self.service.executor.call(Op::Disable(self.service.plan.clone()))
        }?;
        self.call(Verb::Stop)
    }

    /// The containers stay until the app is pruned, so that the next release keeps those that it does not change.
    fn remove(&mut self) -> Result<()> {
        if !self.is_whole() {
            return self.deactivate();
        }
        self.service.remove()?;
        self.call(Verb::Stop)
    }

    fn start(&mut self) -> Result<()> {
        self.warn_of(Verb::Up)?;
        self.service.start()
    }

    fn stop(&mut self) -> Result<()> {
        self.is_whole().then(|| self.service.stop()).transpose()?;
        self.call(Verb::Stop)
    }

    fn drift(&mut self) -> Result<Option<String>> {
        self.service.drift()?.map_or_else(|| self.call(Verb::Drift), |drift| Ok(Some(drift)))
    }

    fn edits(&mut self) -> Result<Vec<Edit>> {
        self.call(Verb::Edits)
    }

    fn data_elsewhere(&mut self) -> Result<Vec<String>> {
        self.call(Verb::DataElsewhere)
    }

    fn probe(&mut self, patient: bool) -> Result<Condition> {
        match self.call(Verb::Probe { patient })? {
            Condition::Healthy if self.is_whole() => self.service.probe(patient),
            Condition::Failed(_) if !patient && self.service.probe(false)? == Condition::Stopped => {
                Ok(Condition::Stopped)
            }
            condition => {
                if patient && matches!(condition, Condition::Unhealthy(_)) {
                    std::thread::sleep(Duration::from_millis(300));
                }
                Ok(condition)
            }
        }
    }

    fn services(&mut self) -> Result<Vec<ServiceStatus>> {
        self.call(Verb::Services)
    }

    fn start_timeout_secs(&self, _: u32) -> u32 {
        self.compose().spec.timeout_secs
    }

    fn addresses(&self) -> Vec<String> {
        self.service.addresses()
    }

    /// The app's own output is that of Compose, when the node has started or stopped the project.
    fn logs(&mut self, query: &Query) -> Result<Vec<Excerpt>> {
        let own = if self.is_whole() { self.service.logs(query)? } else { Vec::new() };
        Ok([own, self.call(Verb::Logs(*query))?].concat())
    }

    fn last_words(&mut self) -> Result<String> {
        self.call(Verb::LastWords)
    }

    fn follow_logs(&self) -> Result<Vec<LogFollower>> {
        let (layout, app) = (self.service.executor.host.layout.clone(), self.plan().name().to_owned());
        let plan = self.compose().clone();
        Ok(vec![Box::new(move |events| {
            compose::follow(Home { layout: &layout, app: &app }, &plan, &|source, line| {
                events.followed(source, line);
                true
            })
        })])
    }
}
