//! A step whose module is not there.

use anyhow::Result;

use crate::orchestration::context::{RunContext, StepOutcome};
use crate::orchestration::flow::Step;
use crate::orchestration::steering::SteeringModule;

/// Stands for a module that is not there, and says so.
pub(crate) struct Absent(pub String);

impl SteeringModule for Absent {
    fn kind(&self) -> &str {
        &self.0
    }

    fn run(&self, _: &Step, _: &mut RunContext) -> Result<StepOutcome> {
        Ok(StepOutcome::lacking("not done", [format!("a module of kind {}", self.0)]))
    }
}
