//! A step whose module came in the installer.

use anyhow::{Context, Result};

use crate::error::Refused;
use crate::install::Variables;
use crate::module::{self, Action, Reply, Request};
use crate::orchestration::context::{RunContext, StepOutcome};
use crate::orchestration::flow::Step;
use crate::orchestration::steering::SteeringModule;
use crate::product::{ModuleSpec, Placement, part, template};
use crate::runtime::Node;
use crate::sha256::Sha256;
use crate::site::{DeclaredModule, transaction};

/// The bundled module of this kind.
pub(crate) struct BundledModule(pub String);

impl BundledModule {
    fn prepare(&self, step: &Step, context: &RunContext, action: Action) -> Result<(ModuleSpec, Node, Request)> {
        let spec =
            context.session.desired.product.modules.get(&self.0).context("the manifest has no such module")?.clone();
        let node = if spec.on == Placement::Host { Node::Host } else { context.session.node.clone() };
        let mut names = Variables { lenient: !matches!(action, Action::Apply), ..context.names() };
        names.secret.retain(|name| !spec.secrets.contains(name));
        let step = template::map_strings(&step.fields(), &mut |text| names.expand_public(text))?;
        let visible = names.known.iter().filter(|(name, _)| !names.secret.contains(*name));
        let vars = visible.filter_map(|(name, value)| Some((name.clone(), value.text()?.to_owned()))).collect();
        Ok((spec, node, Request { kind: self.0.clone(), action, step, vars, data: serde_json::Value::Null }))
    }

    /// A module in a machine is asked for no plan: the machine may not exist yet.
    fn ask_plan(&self, step: &Step, context: &mut RunContext) -> Result<(Reply, DeclaredModule)> {
        let (spec, node, call) = self.prepare(step, context, Action::Plan)?;
        let code = context.session.desired.payload.read(&part::module(&self.0))?;
        let refused = |error| Refused::because(format!("{error:#}"));
        let reply = match node {
            Node::Host => module::run(&code, &spec, &context.layout()?, &call).map_err(refused)?,
            Node::Machine(_) => Reply::default(),
        };
        context.vars.extend(reply.vars.clone());
        let (kind, summary) = (self.0.clone(), reply.summary.clone());
        let (code, grants) = (hex::encode(Sha256::digest(&code)), module::grants(&spec));
        let earlier_apps = context.session.desired.declared.apps.len();
        Ok((reply, DeclaredModule { kind, node, summary, grants, code, request: call, earlier_apps }))
    }
}

impl SteeringModule for BundledModule {
    fn kind(&self) -> &str {
        &self.0
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        // With `boot` off, asking for the plan is all that `run` does.
        if context.boot {
            let (_, planned) = self.ask_plan(step, context)?;
            context.session.desired.declared.modules.push(planned);
        }
        Ok(())
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        if !context.boot {
            let (reply, planned) = self.ask_plan(step, context)?;
            return Ok(StepOutcome::lacking(planned.to_string(), context.lacks()).with_data(reply.data));
        }
        if let (_, Node::Machine(machine), _) = self.prepare(step, context, Action::Apply)? {
            if !context.session.lacks.is_empty() {
                return Ok(StepOutcome::lacking("not done", context.lacks()));
            }
            context.bring_up(&machine)?;
        }
        // With the vars that the machine has given.
        let (spec, node, call) = self.prepare(step, context, Action::Apply)?;
        let index = context.session.step;
        let (tx, desired) = context.transaction()?;
        let reply = transaction::apply_module(tx, desired, &node, index, &spec, call)?;
        context.vars.extend(reply.vars);
        Ok(StepOutcome::done(reply.summary.unwrap_or_else(|| "done".to_owned())).with_data(reply.data))
    }
}
