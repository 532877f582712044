//! `BootOS`, whatever the kind of machine.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::link::Stub;
use crate::orchestration::context::{RunContext, StepOutcome};
use crate::orchestration::flow::Step;
use crate::orchestration::steering::{SteeringModule, not_mine};
use crate::product::MachineSpec;
use crate::runtime::Node;
use crate::site::DeclaredMachine;

/// Declares one of the manifest's machines. It is the module of the kind that it holds, such as `OciDeploy`.
pub(crate) struct BootModule(pub &'static str);

impl SteeringModule for BootModule {
    fn kind(&self) -> &str {
        self.0
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        self.run(step, context).map(drop)
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        let Step::BootOS { os, .. } = step else { return Err(not_mine(self, step)) };
        let spec = from_manifest(context, os, self.0);
        let lack = spec.is_none().then(|| format!("the machine {os}, from a manifest"));
        Ok(declare(context, os, spec, lack, None)?.with_data(json!({"os": os})))
    }
}

/// The manifest's machine of this name, if it is one for the module of this kind.
pub(super) fn from_manifest(context: &RunContext, name: &str, kind: &str) -> Option<MachineSpec> {
    context.session.desired.product.machines.get(name).filter(|spec| spec.module_kind() == kind).cloned()
}

/// Makes a machine the one that later steps act on. `lack` is what keeps it from starting.
pub(super) fn declare(
    context: &mut RunContext,
    name: &str,
    spec: Option<MachineSpec>,
    lack: Option<String>,
    stub: Option<&Path>,
) -> Result<StepOutcome> {
    crate::product::check_name(name)?;
    let session = &mut context.session;
    if session.desired.answers.is_here(name) {
        (session.node, session.stand_in, session.lacks) = (Node::Host, Some(name.to_owned()), Vec::new());
        session
            .stand_in()
            .into_iter()
            .zip(spec)
            .for_each(|((_, noted), spec)| noted.settings.extend(spec.settings().clone()));
        context.vars.insert(format!("{name}.address"), std::net::Ipv4Addr::LOCALHOST.to_string());
        return Ok(StepOutcome::lacking(format!("this host takes the place of machine {name}"), context.lacks()));
    }
    session.node = Node::Machine(name.to_owned());
    session.lacks = lack.into_iter().collect();
    if context.boot && session.lacks.is_empty() && session.stub.is_none() {
        let path = stub.map(Path::to_owned).or_else(|| crate::process::find("knarr-stub"));
        session.stub = path.map(fs_err::read).transpose()?.map(Stub::new);
    }
    context.vars.insert("booted_os".to_owned(), name.to_owned());
    // A machine that cannot start is still declared where nothing starts, so that it can be shown.
    if let Some(spec) = spec.filter(|_| session.lacks.is_empty() || !context.boot) {
        session.due = (context.boot && !session.planning && spec.has_outputs()).then(|| name.to_owned());
        let machine = DeclaredMachine { settings: spec.settings().clone(), spec, seed: None };
        session.desired.declared.machines.entry(name.to_owned()).or_insert(machine);
        super::configure::publish_address(context, name)?;
    }
    Ok(StepOutcome::lacking(format!("machine {name} is declared"), context.lacks()))
}
