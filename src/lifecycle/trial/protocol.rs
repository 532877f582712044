//! What passes between a trial and its sandbox. Both are the same program, and nothing of this is kept.

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::layout::Layout;
use crate::product::Version;
use crate::sandbox::Sandbox;
use crate::state::schema::v1;

/// The stub's command for the first process of the sandbox.
pub const RUN_TRIAL: &str = "run-trial";
/// These three are in the scratch folder.
pub(super) const REQUEST: &str = "request.json";
pub(super) const INSTALLER: &str = "installer";
pub(super) const BACKUP: &str = "backup";

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub sandbox: Sandbox,
    pub layout: Layout,
    pub answers: v1::Answers,
    pub accel: v1::Accel,
}

/// The migrations, the most room that the copy took, and why the release failed.
pub(super) type Outcome = (Vec<Migration>, u64, Option<String>);

/// A line of the sandbox's output.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Event(Event),
    Outcome(Outcome),
}

/// Serialised, it is the `trial` event of `docs/json.md`.
#[derive(Serialize)]
pub struct TrialReport {
    pub product: String,
    pub version: Version,
    pub installed: Version,
    pub ok: bool,
    pub failure: Option<String>,
    pub migrations: Vec<Migration>,
    /// The most room that the apps' software and data took.
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Migration {
    pub app: String,
    /// The one-shot services of a Compose project, or none for a `migrate` hook.
    pub services: Vec<String>,
    pub seconds: f64,
    /// The most room that was in use while it ran, beyond what was before.
    pub bytes: u64,
}
