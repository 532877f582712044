//! Runs the modules that an installer carries: WASM in a sandbox, or native programs.

mod capture;
mod child;
mod folder;
mod host;
mod native;
mod protocol;
mod wasm;

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::layout::Layout;
use crate::product::{ModuleSpec, Runtime};
use crate::text;
use capture::Capture;
pub use protocol::{Action, Call, Reply};
pub use wasm::validate as validate_wasm;

/// How much of a module's log an error carries.
const LOG_LINES: usize = 20;
const LOG_LINE_CHARS: usize = 500;

/// What both runtimes need for one run.
#[derive(Clone)]
struct Job {
    spec: ModuleSpec,
    layout: Layout,
    kind: String,
    action: Action,
    started: Instant,
    output: Capture,
    log: Capture,
}

impl Job {
    /// The time that remains, or an error once there is none.
    fn time_left(&self) -> Result<Duration> {
        let limit = Duration::from_secs(self.spec.limits.timeout_secs.into());
        limit.checked_sub(self.started.elapsed()).ok_or_else(|| self.out_of_time())
    }

    fn out_of_time(&self) -> anyhow::Error {
        anyhow!("it did not finish within its time limit of {} s (limits.timeout_secs)", self.spec.limits.timeout_secs)
    }
}

/// Runs a module once. An error names the module and carries the end of its log.
pub fn run(code: &[u8], spec: &ModuleSpec, layout: &Layout, call: &Call) -> Result<Reply> {
    let job = Job {
        spec: spec.clone(),
        layout: layout.clone(),
        kind: call.kind.clone(),
        action: call.action,
        started: Instant::now(),
        output: Capture::new("output", 1),
        log: Capture::new("log", 8),
    };
    let ran = match spec.runtime {
        Runtime::Wasm => wasm::run(code, &job, call.request()),
        Runtime::Native => native::run(code, &job, &call.request()),
    };
    let shown = |text: &str| presentable(text, spec, call);
    let log = shown(&String::from_utf8_lossy(&job.log.take()));
    match ran.and_then(|()| Reply::parse(&job.output.take(), shown)) {
        Ok(reply) => Ok(Reply { log, ..reply }),
        Err(error) => {
            let mut message =
                format!("module {} failed in {}: {}", call.kind, call.action, shown(&format!("{error:#}")));
            if !log.trim().is_empty() {
                message += "\nThe end of its log:";
                for line in text::last_lines(log.as_bytes(), LOG_LINES).lines() {
                    message += &format!("\n  {line:.LOG_LINE_CHARS$}");
                }
            }
            Err(anyhow!(message))
        }
    }
}

/// A module's words without its secrets, and without characters that would steer a terminal.
fn presentable(text: &str, spec: &ModuleSpec, call: &Call) -> String {
    let secrets = spec.secrets.iter().filter_map(|name| call.vars.get(name)).map(|secret| secret.trim());
    // A module that logs its request shows each secret as JSON.
    let mut forms: Vec<String> =
        secrets.filter(|s| !s.is_empty()).flat_map(|s| [text::json_escaped(s), s.to_owned()]).collect();
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    text::printable(&forms.iter().fold(text.to_owned(), |text, form| text.replace(form, "[secret]")))
}

/// What a module may do, one phrase each, for `plan` and `inspect`.
pub fn grants(spec: &ModuleSpec) -> Vec<String> {
    let each = |names: &[String], phrase: &str| -> Vec<String> {
        names.iter().map(|name| phrase.replace("{}", name)).collect()
    };
    let mut grants = match spec.runtime {
        Runtime::Native => vec!["native, not confined: it can do whatever the installer can".to_owned()],
        Runtime::Wasm => [
            each(&spec.read, "reads {}"),
            each(&spec.write, "writes {}"),
            each(&spec.run, "runs {} (with any arguments, outside the sandbox)"),
        ]
        .concat(),
    };
    grants.extend(each(&spec.secrets, "sees the secret {}"));
    if grants.is_empty() {
        grants.push("no folders, secrets or programs".to_owned());
    }
    grants
}
