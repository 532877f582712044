//! A step whose module came in the installer.

use anyhow::{Context, Result};

use crate::install::Names;
use crate::module::{self, Action, Reply, Request};
use crate::orchestration::{RunContext, SteeringModule, Step, StepOutcome};
use crate::product::{ModuleSpec, Placement, part, template};
use crate::site::{Place, describe};
use crate::state::Refused;

/// The bundled module of this kind.
pub(crate) struct BundledModule(pub String);

impl BundledModule {
    fn prepare(&self, step: &Step, context: &RunContext, action: Action) -> Result<(ModuleSpec, Place, Request)> {
        let spec =
            context.session.order.product.modules.get(&self.0).context("the manifest has no such module")?.clone();
        let place = context.session.place.clone().filter(|_| spec.on != Placement::Host);
        let mut names = Names { lenient: !matches!(action, Action::Apply), ..context.names() };
        names.secret.retain(|name| !spec.secrets.contains(name));
        let step = template::map_strings(&step.fields(), &mut |text| names.expand_public(text))?;
        let visible = names.known.iter().filter(|(name, _)| !names.secret.contains(*name));
        let vars = visible.filter_map(|(name, value)| Some((name.clone(), value.text()?.to_owned()))).collect();
        Ok((spec, place, Request { kind: self.0.clone(), action, step, vars, data: serde_json::Value::Null }))
    }

    /// A module in a machine is asked for no plan: the machine may not exist yet.
    fn ask_plan(&self, step: &Step, context: &mut RunContext) -> Result<(Reply, String)> {
        let (spec, place, call) = self.prepare(step, context, Action::Plan)?;
        let code = || context.session.order.payload.read(&part::module(&self.0));
        let refused = |error| Refused(vec![format!("{error:#}")]);
        let reply = match place {
            None => module::run(&code()?, &spec, &context.layout()?, &call).map_err(refused)?,
            Some(_) => Reply::default(),
        };
        context.vars.extend(reply.vars.clone());
        let summary = reply.summary.as_deref().unwrap_or("apply");
        let line =
            format!("module {} on {}: {summary} ({})", self.0, describe(&place), module::grants(&spec).join("; "));
        Ok((reply, line))
    }
}

impl SteeringModule for BundledModule {
    fn kind(&self) -> &str {
        &self.0
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        // With `boot` off, asking for the plan is all that `run` does.
        if context.boot {
            let (_, line) = self.ask_plan(step, context)?;
            context.session.order.blueprint.steps.push(line);
        }
        Ok(())
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        if !context.boot {
            let (reply, line) = self.ask_plan(step, context)?;
            return Ok(StepOutcome::lacking(line, context.lacks()).with_data(reply.data));
        }
        if let (_, Some(machine), _) = self.prepare(step, context, Action::Apply)? {
            if !context.session.lacks.is_empty() {
                return Ok(StepOutcome::lacking("not done", context.lacks()));
            }
            context.bring_up(&machine)?;
        }
        // With the vars that the machine has given.
        let (spec, place, call) = self.prepare(step, context, Action::Apply)?;
        let index = context.session.step;
        let (change, order) = context.change()?;
        let reply = change.apply_module(order, &place, index, &spec, call)?;
        context.vars.extend(reply.vars);
        Ok(StepOutcome::done(reply.summary.unwrap_or_else(|| "done".to_owned())).with_data(reply.data))
    }
}
