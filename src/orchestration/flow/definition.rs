//! A whole flow.

use super::step::Step;

/// The steps of an install, in order. In JSON it is `{"steps": [...]}`.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Flow {
    /// The steps. Messages and the trace count them from 0.
    pub steps: Vec<Step>,
}

impl Flow {
    /// A flow of these steps.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect() }
    }
}
