//! An installer's flow against a site: plan it, carry it out, or pick it up where a run was cut short.

use anyhow::{Context, Result, bail, ensure};

use super::modules::{Absent, BundledModule};
use super::session::Session;
use super::{Dispatch, Flow, Registry, RunContext, engine};
use crate::product::part;
use crate::site::{Intent, Order, Plan, Release, Site};
use crate::state::Refused;

/// A flow that is declared, and ready to be planned and run.
pub struct Run {
    flow: Flow,
    registry: Registry,
    context: RunContext,
}

/// The built-in modules, with an order's own in their place.
fn registry_for(order: &Order, flow: &Flow) -> Registry {
    let bundled = order.product.modules.keys().map(|kind| BundledModule(kind.clone()));
    let registry = bundled.fold(Registry::native_default(), Registry::register);
    // A flow that is tried with no manifest goes on, and names the modules that it lacks.
    let kinds = flow.steps.iter().map(|step| step.module_kind()).filter(|_| order.payload.archive().is_none());
    let absent: Vec<_> =
        kinds.filter(|kind| registry.get(kind).is_none()).map(|kind| Absent(kind.to_owned())).collect();
    absent.into_iter().fold(registry, Registry::register)
}

fn context_for(site: &Site, order: Order, boot: bool) -> RunContext {
    order.answers.hide_in(site.events());
    let (events, stub, layout) = (site.events().clone(), site.host.stub.clone(), Some(site.layout().clone()));
    RunContext { boot, session: Session { order, events, stub, layout, ..Session::default() }, ..RunContext::default() }
}

/// Runs a flow with `boot` off, so that nothing is changed.
pub fn trace_only(site: &Site, order: Order, flow: &Flow) -> Result<Vec<Dispatch>> {
    let (registry, mut context) = (registry_for(&order, flow), context_for(site, order, false));
    engine::run_flow(flow, &registry, &mut context).map(|()| context.trace)
}

/// The flow in an installer.
pub fn flow_of(order: &Order) -> Result<Flow> {
    let kinds: Vec<&str> = order.product.modules.keys().map(String::as_str).collect();
    Flow::from_ron_overriding(&String::from_utf8(order.payload.read(part::FLOW)?)?, &kinds)
}

impl Run {
    /// Asks the modules on the host for their plans, so the order must be trusted.
    pub fn new(site: &Site, order: Order, flow: Flow) -> Result<Self> {
        let (registry, mut context) = (registry_for(&order, &flow), context_for(site, order, true));
        engine::declare(&flow, &registry, &mut context)?;
        Ok(Self { flow, registry, context })
    }

    pub fn order(&self) -> &Order {
        &self.context.session.order
    }

    pub fn trace(&self) -> &[Dispatch] {
        &self.context.trace
    }

    pub fn plan(&self, site: &mut Site) -> Result<Plan> {
        engine::survey(site, &self.context)
    }

    pub fn carry_out(&mut self, site: Site, plan: &Plan) -> Result<Site> {
        let (site, result) = engine::carry_out(&self.flow, &self.registry, &mut self.context, site, Some(plan));
        result.map(|()| site)
    }
}

/// The order that installs a release again from the site's own copy of its installer.
pub fn reorder(site: &Site, release: &Release, intent: Intent) -> Result<Order> {
    let mut order = Order::of(site.installer(release)?)?;
    order.remember(release);
    (order.intent, order.signers) = (intent, release.signers.clone());
    Ok(order)
}

/// The order that returns to the previous release. `restore_data` is what the operator said, if anything.
pub fn rollback_order(site: &Site, restore_data: Option<bool>) -> Result<Order> {
    let refuse = |problem: String| Refused(vec![problem]);
    let current = site.current().with_context(|| refuse(format!("{} is not installed", site.product())))?;
    let Some(previous) = site.previous() else {
        bail!(refuse(format!(
            "there is no release before {} to return to; install an older file with --allow-downgrade",
            current.version
        )));
    };
    ensure!(
        restore_data.is_some() || !current.migrated,
        "{0} migrated the data. Give --restore-data to put it back as it was before {0}, losing what was written since, \
         or --keep-data to run {1} on it as it is",
        current.version,
        previous.version
    );
    // With no migration, the data suits both releases.
    let keeps_newer_data = restore_data == Some(false) && current.migrated;
    let mut order =
        reorder(site, previous, Intent::Rollback { restore_data: restore_data == Some(true), keeps_newer_data })?;
    // The data may depend on a secret that the newer release minted.
    for (name, value) in &current.answers.given {
        if current.answers.secret.contains(name) && !order.answers.given.contains_key(name) {
            order.answers.given.insert(name.clone(), value.clone());
            order.answers.secret.insert(name.clone());
        }
    }
    Ok(order)
}

/// Ends what an earlier run left unfinished, in the whole new version or else the whole old one.
pub fn settle(mut site: Site) -> Result<Site> {
    if let Some(pending) = site.resumable() {
        site.events().task(format!("Resuming the interrupted {} of {}", pending.intent.name(), pending.version));
        let run = reorder(&site, pending, pending.intent).and_then(|order| {
            let flow = flow_of(&order)?;
            Run::new(&site, order, flow)
        });
        let resumed;
        (site, resumed) = match run {
            Ok(mut run) => engine::carry_out(&run.flow, &run.registry, &mut run.context, site, None),
            Err(error) => (site, Err(error)),
        };
        if let Err(error) = resumed {
            site.events().warn(format!("it cannot be finished: {error:#}"));
        }
    }
    site.recover()?;
    Ok(site)
}
