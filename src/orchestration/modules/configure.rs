//! `Configure(target: ..., params: ...)`.

use anyhow::Result;
use serde_json::json;

use crate::machine::Machine;
use crate::orchestration::context::{RunContext, StepOutcome};
use crate::orchestration::flow::Step;
use crate::orchestration::steering::{SteeringModule, not_mine};

/// Sets an app's environment or, with the target `machine`, the current machine's settings.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ConfigureModule;

impl SteeringModule for ConfigureModule {
    fn kind(&self) -> &str {
        "Configure"
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        self.run(step, context).map(drop)
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        let Step::Configure { target, params } = step else { return Err(not_mine(self, step)) };
        let keys = params.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let data = json!({"target": target, "params": params});
        let desired = &mut context.session.desired;
        if target != "machine" || desired.product.apps.contains_key(target) {
            desired.declared.env.entry(target.clone()).or_default().extend(params.clone());
            let unused = desired.declared.apps.iter().all(|app| app.spec.name != *target);
            let needs = unused.then(|| format!("an InstallApp step for the app {target}"));
            return Ok(StepOutcome::lacking(format!("app {target} gets {keys}"), needs).with_data(data));
        }
        if let Some((name, noted)) = context.session.stand_in() {
            noted.settings.extend(params.clone());
            return Ok(StepOutcome::done(format!("skipped, since this host takes the place of machine {name}"))
                .with_data(data));
        }
        let Some(name) = context.session.node.machine().map(str::to_owned) else {
            return Ok(StepOutcome::lacking("there is no machine to configure", ["a BootOS step before it"]));
        };
        if let Some(machine) = context.session.desired.declared.machines.get_mut(&name) {
            machine.settings.extend(params.clone());
            publish_address(context, &name)?;
        }
        Ok(StepOutcome::lacking(format!("machine {name} gets {keys}"), context.lacks()).with_data(data))
    }
}

/// Sets the var `MACHINE.address`: where the machine's apps are reached.
pub(super) fn publish_address(context: &mut RunContext, machine: &str) -> Result<()> {
    let (settings, _) = context.session.desired.settings(machine, &context.names().lenient())?;
    let published = settings.forwards([]).first().map(|forward| crate::net::loopback_for(forward.host.ip()));
    let address = settings.lan_address().unwrap_or(published.unwrap_or(std::net::Ipv4Addr::LOCALHOST.into()));
    context.vars.insert(format!("{machine}.address"), address.to_string());
    let desired = &context.session.desired;
    if desired.declared.machines[machine].spec.is_there_already() {
        let host = context.host()?;
        let config = desired.machine(machine, &context.names().lenient(), &host.layout)?;
        context.vars.extend(Machine::resolve(&host, &config, None)?.vars(&host)?);
    } else if context.boot && context.session.planning {
        // The plan goes by the outputs that the machine gave last.
        let host = context.host()?;
        context.vars.extend(
            Machine::load_record(&host, machine)?.map(|last| last.vars(&host)).transpose()?.into_iter().flatten(),
        );
    }
    Ok(())
}
