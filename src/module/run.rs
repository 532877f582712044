//! Running a module under its runtime, and reporting what it said.

use std::time::Instant;

use anyhow::{Result, anyhow};

use super::buffer::OutputBuffer;
use super::job::Job;
use super::protocol::{Reply, Request};
use super::{native, wasm};
use crate::layout::Layout;
use crate::product::{ModuleSpec, Runtime};
use crate::{escape, text};

/// How much of a module's log an error carries.
const LOG_LINES: usize = 20;
const LOG_LINE_CHARS: usize = 500;

/// Runs a module once. An error names the module and carries the end of its log.
pub fn run(code: &[u8], spec: &ModuleSpec, layout: &Layout, request: &Request) -> Result<Reply> {
    let job = Job {
        spec: spec.clone(),
        layout: layout.clone(),
        kind: request.kind.clone(),
        action: request.action,
        started: Instant::now(),
        output: OutputBuffer::new("output", 1),
        log: OutputBuffer::new("log", 8),
    };
    let ran = match spec.runtime {
        Runtime::Wasm => wasm::run(code, &job, request.json_line()),
        Runtime::Native => native::run(code, &job, &request.json_line()),
    };
    let shown = |text: &str| redact(text, spec, request);
    let log = shown(&String::from_utf8_lossy(&job.log.take()));
    match ran.and_then(|()| Reply::parse(&job.output.take(), shown)) {
        Ok(reply) => Ok(Reply { log, ..reply }),
        Err(error) => {
            let mut message =
                format!("module {} failed in {}: {}", request.kind, request.action, shown(&format!("{error:#}")));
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
fn redact(text: &str, spec: &ModuleSpec, request: &Request) -> String {
    let secrets = spec.secrets.iter().filter_map(|name| request.vars.get(name)).map(|secret| secret.trim());
    // A module that logs its request shows each secret as JSON.
    let mut forms: Vec<String> =
        secrets.filter(|s| !s.is_empty()).flat_map(|s| [escape::json::string_content(s), s.to_owned()]).collect();
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    text::printable(&forms.iter().fold(text.to_owned(), |text, form| text.replace(form, "[secret]")))
}
