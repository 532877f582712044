//! What carries out a step.

use anyhow::Result;

use super::context::{RunContext, StepOutcome};
use super::flow::Step;

/// Carries out the steps of one kind.
pub trait SteeringModule: Send + Sync {
    /// The kind, as [`Step::module_kind`] gives it.
    fn kind(&self) -> &str;

    /// Looks at a step before any step of the flow runs. It must change nothing but `context`.
    fn plan(&self, _step: &Step, _context: &mut RunContext) -> Result<()> {
        Ok(())
    }

    /// Carries out a step. An error fails the flow.
    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome>;
}

impl<M: SteeringModule + ?Sized> SteeringModule for Box<M> {
    fn kind(&self) -> &str {
        (**self).kind()
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        (**self).plan(step, context)
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        (**self).run(step, context)
    }
}

/// The error for a step that was given to the module of another kind.
pub(super) fn not_mine(module: &dyn SteeringModule, step: &Step) -> anyhow::Error {
    anyhow::anyhow!("the module {} cannot run the step {step}", module.kind())
}
