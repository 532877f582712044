//! The single dispatch point: step, kind, registry, module.

use anyhow::{Context, Result, ensure};

use super::{Dispatch, Flow, Registry, RunContext, SteeringModule, Step};
use crate::site::{Change, Plan, Site};
use crate::state::Refused;
use crate::{event, text};

/// Runs each step of `flow` through the module of its kind, and adds a row for it to `context.trace`.
///
/// With `context.boot` on, the flow is one change: preflight comes first, and a failure undoes what the built-in and
/// bundled modules did. All such runs under one root are releases of one product, `site`, so an app that an earlier run
/// installed is removed if this flow does not install it. Its data stays.
pub fn run_flow(flow: &Flow, registry: &Registry, context: &mut RunContext) -> Result<()> {
    declare(flow, registry, context)?;
    if !context.boot {
        return dispatch(flow, registry, context);
    }
    let layout = context.layout()?;
    let session = &context.session;
    let mut site = Site::open(&layout, &session.order.product.name, session.stub.clone(), session.events.clone())?;
    site.join(session.order.blueprint.apps_in(&None).find_map(|app| app.manager), &Default::default())?;
    site.recover()?;
    let plan = survey(&mut site, context)?;
    carry_out(flow, registry, context, site, Some(&plan)).1
}

/// Parses a flow and runs it.
pub fn run_ron(text: &str, registry: &Registry, context: &mut RunContext) -> Result<()> {
    run_flow(&Flow::from_ron(text)?, registry, context)
}

/// Shows every step to its module before any runs: a machine must know its apps' ports when it powers on.
pub(super) fn declare(flow: &Flow, registry: &Registry, context: &mut RunContext) -> Result<()> {
    context.session.order.blueprint = Default::default();
    let vars = context.vars.clone();
    context.session.planning = true;
    let declared = each_step(flow, context, |_, step, context| match module_for(step, registry) {
        // With nothing at stake, the steps before it run and leave their trace.
        Err(_) if !context.boot => Ok(()),
        module => module?.plan(step, context),
    });
    context.session.planning = false;
    context.session.planned_vars = std::mem::replace(&mut context.vars, vars);
    declared
}

pub(super) fn survey(site: &mut Site, context: &RunContext) -> Result<Plan> {
    let session = &context.session;
    let names = session.order.names(&session.planned_vars, &session.events);
    site.survey(&session.order, &crate::install::Names { lenient: true, ..names })
}

/// Runs a declared flow as one change, and gives the site back. With no plan, it resumes the interrupted change.
pub(super) fn carry_out(
    flow: &Flow,
    registry: &Registry,
    context: &mut RunContext,
    mut site: Site,
    plan: Option<&Plan>,
) -> (Site, Result<()>) {
    let problems = plan.map(|plan| plan.problems.clone()).unwrap_or_default();
    let release = (|| {
        ensure!(problems.is_empty(), Refused(problems));
        site.claim(&context.session.order)
    })();
    let mut change = match release {
        Ok(release) => Change::new(site, release, plan.map(|plan| plan.overrides.clone()).unwrap_or_default()),
        Err(error) => return (site, Err(error)),
    };
    let begun = change.begin(&context.session.order);
    context.session.change = Some(change);
    let result = begun.and_then(|()| dispatch(flow, registry, context)).and_then(|()| {
        let names = context.names();
        let (change, order) = context.change()?;
        change.commit(order, &names)
    });
    let mut change = context.session.change.take().expect("no module can take the change");
    let result = change.end(result);
    (change.site, result)
}

fn dispatch(flow: &Flow, registry: &Registry, context: &mut RunContext) -> Result<()> {
    each_step(flow, context, |index, step, context| {
        event::safe_point()?;
        if let Some(machine) = context.session.due.take_if(|_| !step.only_declares()) {
            context.bring_up(&machine)?;
        }
        let kind = step.module_kind();
        let outcome = module_for(step, registry)?.run(step, context)?;
        context.session.events.step(index, kind, &outcome.summary);
        context.trace.push(Dispatch { index, step: step.name().to_owned(), kind: kind.to_owned(), outcome });
        Ok(())
    })
}

fn each_step(
    flow: &Flow,
    context: &mut RunContext,
    act: impl Fn(usize, &Step, &mut RunContext) -> Result<()>,
) -> Result<()> {
    (context.session.place, context.session.lacks) = (None, Vec::new());
    for (index, step) in flow.steps.iter().enumerate() {
        context.session.step = index;
        // Whichever module boots the machine, later steps act on it.
        if let Step::BootOS { os, .. } = step {
            context.vars.insert("booted_os".to_owned(), os.clone());
            context.session.place = Some(os.clone());
            context.session.lacks = vec![format!("a way to reach machine {os}")];
        }
        act(index, step, context).with_context(|| format!("step {index} ({})", step.name()))?;
    }
    Ok(())
}

fn module_for<'a>(step: &Step, registry: &'a Registry) -> Result<&'a dyn SteeringModule> {
    let kind = step.module_kind();
    registry
        .get(kind)
        .with_context(|| format!("no module of kind {kind} is registered; {}", text::suggest(kind, registry.kinds())))
}
