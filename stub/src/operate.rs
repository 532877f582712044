//! The commands for the days after.

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use knarr::internal::site::{Order, Report};
use knarr::internal::state::audit;
use serde_json::json;

use crate::args::{OperateCommand, Part};
use crate::command::Call;
use crate::program::Program;
use crate::{change, exit};

impl OperateCommand {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        let on_part = |part: Part, stop, start| {
            Call::run(program, None, &part.shared, true, |call| switch(call, part.name.as_deref(), stop, start))
        };
        match self {
            Self::Logs { follow, lines, part } => {
                Call::run(program, None, &part.shared, false, |call| logs(call, part.name.as_deref(), lines, follow))
            }
            Self::Start(part) => on_part(part, false, true),
            Self::Stop(part) => on_part(part, true, false),
            Self::Restart(part) => on_part(part, true, true),
            Self::Configure(shared) => Call::run(program, None, &shared, true, change::configure),
            Self::Values { reveal, shared } => Call::run(program, None, &shared, false, |call| values(call, reveal)),
            Self::Shell { machine, command, shared } => {
                Call::run(program, None, &shared, false, |call| call.site(false)?.shell(machine.as_deref(), &command))
            }
            Self::History(shared) => Call::run(program, None, &shared, false, history),
            Self::Support(shared) => Call::run(program, None, &shared, false, support),
        }
    }
}

pub fn status(call: &Call) -> Result<u8> {
    let report = call.site(false)?.status()?;
    call.display.report("status", &report, describe(&report)?);
    Ok(if report.healthy { 0 } else { exit::FAILED })
}

fn describe(report: &Report) -> Result<String> {
    let mut text = match &report.version {
        Some(version) => {
            format!("{} {version} is {}\n", report.product, if report.healthy { "healthy" } else { "not healthy" })
        }
        None => format!("{} is not installed\n", report.product),
    };
    for machine in &report.machines {
        writeln!(
            text,
            "  machine {}: {} ({})",
            machine.name,
            if machine.running { "running" } else { "stopped" },
            machine.summary
        )?;
    }
    for app in &report.apps {
        let place = app.machine.as_ref().map_or("the host".to_owned(), |name| format!("machine {name}"));
        let at: String = app.addresses.iter().map(|address| format!(", at {address}")).collect();
        writeln!(text, "  app {}: {} (on {place}, {}{at})", app.name, app.condition, app.manager)?;
    }
    for folder in &report.kept_data {
        writeln!(text, "  data kept in {}", folder.display())?;
    }
    if let Some(previous) = &report.previous {
        writeln!(text, "`rollback` returns to {previous}.")?;
    }
    match (&report.unfinished, &report.locked_by) {
        (Some(what), Some(holder)) => writeln!(text, "The {what} is under way in {holder}.")?,
        (Some(what), None) => writeln!(
            text,
            "The {what} was interrupted. Run its command again, or `start --yes`, to finish or undo it."
        )?,
        (None, _) => {}
    }
    Ok(text)
}

fn switch(call: &Call, name: Option<&str>, stop: bool, start: bool) -> Result<u8> {
    let mut site = change::settle(call, call.site(true)?)?;
    site.switch(name, stop, start)?;
    let state = if start { "running and healthy" } else { "stopped" };
    Ok(call.display.success(true, &format!("{} is {state}.", name.unwrap_or(site.product()))))
}

fn logs(call: &Call, name: Option<&str>, lines: usize, follow: bool) -> Result<u8> {
    let mut site = call.site(false)?;
    if follow {
        call.display.end_with_reader();
    }
    for (source, log) in site.logs(name, lines)? {
        call.display.events.log(&source, &log);
    }
    if follow {
        site.follow(name)?;
    }
    Ok(0)
}

fn values(call: &Call, reveal: bool) -> Result<u8> {
    let site = call.site(false)?;
    let release = site.current().with_context(|| format!("{} is not installed", site.product()))?;
    let mut known = release.answers.given.clone();
    if release.installer.is_some() {
        known.extend(release.answers.names(&Order::of(site.installer(release)?)?.product).known);
    }
    let (mut fields, mut text) = (json!({}), String::new());
    for (name, value) in &known {
        let secret = release.answers.secret.contains(name);
        let shown = value.text().filter(|_| reveal || !secret);
        fields[name] = json!({"value": shown, "secret": secret, "default": !release.answers.given.contains_key(name)});
        match shown {
            None if secret && !reveal => writeln!(text, "{name}=[secret]")?,
            Some(value) if reveal || !value.contains('\n') => {
                writeln!(text, "{name}={}", value.trim_end_matches('\n'))?
            }
            _ => writeln!(text, "{name}=[{} bytes]", value.as_ref().len())?,
        }
    }
    if reveal {
        let record = audit::Record {
            action: "reveal".to_owned(),
            product: Some(site.product().to_owned()),
            ..Default::default()
        };
        record.append(site.layout(), "ok", "")?;
    }
    call.display.report("values", json!({"values": fields}), text);
    Ok(0)
}

fn history(call: &Call) -> Result<u8> {
    for record in audit::read(&call.layout()?)? {
        call.display.report("history", &record, record.to_string());
    }
    Ok(0)
}

fn support(call: &Call) -> Result<u8> {
    let report = call.site(false)?.support_report()?;
    call.display.report("support", json!({"report": report}), &report);
    Ok(0)
}
