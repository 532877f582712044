//! `Seed(config: ...)`.

use anyhow::Result;
use serde_json::json;

use crate::orchestration::context::{RunContext, StepOutcome};
use crate::orchestration::flow::Step;
use crate::orchestration::steering::{SteeringModule, not_mine};
use crate::product::cloud_config;

/// Gives the current machine the cloud-config for its first boot.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SeedModule;

impl SteeringModule for SeedModule {
    fn kind(&self) -> &str {
        "Seed"
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        self.run(step, context).map(drop)
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        let Step::Seed { config } = step else { return Err(not_mine(self, step)) };
        cloud_config::check(config)?;
        let session = &mut context.session;
        if let Some((name, noted)) = session.stand_in() {
            noted.seed = Some(config.clone());
            return Ok(StepOutcome::done(format!("skipped, since this host takes the place of machine {name}")));
        }
        let Some(name) = session.node.machine().map(str::to_owned) else {
            return Ok(StepOutcome::lacking("there is no machine to seed", ["a BootOS step before it"]));
        };
        if let Some(machine) = session.desired.declared.machines.get_mut(&name) {
            machine.seed = Some(config.clone());
        }
        let outcome = StepOutcome::lacking(format!("machine {name} has its cloud-config"), context.lacks());
        Ok(outcome.with_data(json!({"machine": name, "config": config})))
    }
}
