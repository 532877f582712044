//! A product's flow with its modules, ready to be planned and applied.

use anyhow::Result;

use super::context::{Dispatch, RunContext};
use super::engine;
use super::flow::Flow;
use super::modules::{Absent, BundledModule};
use super::registry::Registry;
use super::session::Session;
use crate::product::part;
use crate::site::plan::Plan;
use crate::site::{DesiredState, Site};

/// The flow in an installer.
pub fn flow_of(desired: &DesiredState) -> Result<Flow> {
    let kinds: Vec<&str> = desired.product.modules.keys().map(String::as_str).collect();
    Flow::from_ron_overriding(&String::from_utf8(desired.payload.read(part::FLOW)?)?, &kinds)
}

/// A flow whose steps have declared what they will do.
pub(crate) struct PreparedFlow {
    flow: Flow,
    registry: Registry,
    context: RunContext,
}

impl PreparedFlow {
    /// Asks the modules on the host for their plans, so the product must be trusted.
    pub fn new(site: &Site, desired: DesiredState, flow: Flow) -> Result<Self> {
        let (registry, mut context) = (registry_for(&desired, &flow), context_for(site, desired, true));
        engine::declare(&flow, &registry, &mut context)?;
        Ok(Self { flow, registry, context })
    }

    /// The same for the flow in an installer.
    pub fn of_installer(site: &Site, desired: DesiredState) -> Result<Self> {
        let flow = flow_of(&desired)?;
        Self::new(site, desired, flow)
    }

    pub fn desired(&self) -> &DesiredState {
        &self.context.session.desired
    }

    pub fn plan(&self, site: &mut Site) -> Result<Plan> {
        engine::plan(site, &self.context)
    }

    /// Carries out a plan, or with none resumes the interrupted transaction. The site comes back whatever the result.
    pub fn apply(&mut self, site: Site, plan: Option<&Plan>) -> (Site, Result<()>) {
        engine::apply(&self.flow, &self.registry, &mut self.context, site, plan)
    }

    pub fn into_trace(self) -> Vec<Dispatch> {
        self.context.trace
    }
}

/// Gives `desired` with what the built-in steps of its flow declare. No bundled module runs.
pub(crate) fn declare_built_in(desired: DesiredState) -> Result<DesiredState> {
    let (flow, mut registry) = (flow_of(&desired)?, Registry::native_default());
    desired.product.modules.keys().for_each(|kind| registry.insert(Absent(kind.clone())));
    let mut context = RunContext { session: Session { desired, ..Session::default() }, ..Default::default() };
    engine::declare(&flow, &registry, &mut context).map(|()| context.session.desired)
}

/// Runs a flow with `boot` off, so that nothing is changed.
pub(crate) fn dry_run(site: &Site, desired: DesiredState, flow: &Flow) -> Result<Vec<Dispatch>> {
    let (registry, mut context) = (registry_for(&desired, flow), context_for(site, desired, false));
    engine::run_flow(flow, &registry, &mut context).map(|()| context.trace)
}

/// The built-in modules, with a product's own in their place.
fn registry_for(desired: &DesiredState, flow: &Flow) -> Registry {
    let mut registry = Registry::native_default();
    desired.product.modules.keys().for_each(|kind| registry.insert(BundledModule(kind.clone())));
    // A flow that is tried with no manifest goes on, and names the modules that it lacks.
    for kind in flow.steps.iter().map(|step| step.module_kind()) {
        if desired.payload.archive().is_none() && registry.get(kind).is_none() {
            registry.insert(Absent(kind.to_owned()));
        }
    }
    registry
}

fn context_for(site: &Site, desired: DesiredState, boot: bool) -> RunContext {
    desired.answers.hide_in(site.events());
    let (events, stub, layout) = (site.events().clone(), site.host.stub.clone(), Some(site.layout().clone()));
    RunContext { boot, session: Session { desired, events, stub, layout, ..Session::default() }, ..Default::default() }
}
