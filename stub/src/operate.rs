//! The commands for the days after.

use std::fmt::Write;

use anyhow::Result;
use knarr::internal::lifecycle::{self, Frontend};
use knarr::internal::site::{self, Status, Switch};
use knarr::internal::state::read_audit_log;
use serde_json::json;

use crate::args::LogOptions;
use crate::exit;
use crate::invocation::Invocation;

pub fn status(cli: &Invocation) -> Result<u8> {
    let report = match site::public_status(&cli.layout()?, &cli.product()?, cli.events())? {
        Some(report) => report,
        None => site::status(&mut cli.site()?)?,
    };
    cli.display.report("status", &report, describe(&report)?);
    Ok(if report.healthy { 0 } else { exit::FAILED })
}

fn describe(report: &Status) -> Result<String> {
    let mut text = match &report.version {
        Some(version) if report.is_undecided() => {
            format!("{} {version} shows no fault, but this account cannot tell that it is healthy\n", report.product)
        }
        Some(version) => {
            format!("{} {version} is {}\n", report.product, if report.healthy { "healthy" } else { "not healthy" })
        }
        None => format!("{} is not installed\n", report.product),
    };
    for machine in &report.machines {
        let state = match (&machine.paused, machine.running) {
            (Some(cause), _) => &format!("paused, because {cause}"),
            (None, Some(true)) => "running",
            (None, Some(false)) => "stopped",
            (None, None) => "not checked",
        };
        writeln!(text, "  machine {}: {state} ({})", machine.name, machine.summary)?;
    }
    for app in &report.apps {
        let place = app.machine.as_ref().map_or("the host".to_owned(), |name| format!("machine {name}"));
        let at: String = app.addresses.iter().map(|address| format!(", at {address}")).collect();
        writeln!(text, "  app {}: {} (on {place}, {}{at})", app.name, app.condition, app.manager)?;
        for service in &app.services {
            let ports: String = service.ports.iter().map(|port| format!(", port {port}")).collect();
            writeln!(text, "    service {}: {}{ports}", service.name, service.state)?;
        }
        for (state, files) in [("edited", &app.edited), ("deleted", &app.deleted)] {
            files.iter().try_for_each(|file| writeln!(text, "    {} is {state}", file.display()))?;
        }
    }
    for certificate in &report.certificates {
        writeln!(text, "  certificate {}: {}", certificate.name, certificate.summary)?;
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
    if !report.unchecked.is_empty() {
        writeln!(text, "Not checked, since only the account that installed {} can:", report.product)?;
        report.unchecked.iter().try_for_each(|what| writeln!(text, "  {what}"))?;
    }
    Ok(text)
}

pub fn switch(cli: &Invocation, name: Option<&str>, switch: Switch) -> Result<u8> {
    let product = cli.product()?;
    lifecycle::switch(cli, &product, name, switch)?;
    let state = if switch == Switch::Stop { "stopped" } else { "running and healthy" };
    Ok(cli.display.success(true, &format!("{} is {state}.", name.unwrap_or(&product))))
}

pub fn logs(cli: &Invocation, options: &LogOptions) -> Result<u8> {
    let (mut site, name) = (cli.site()?, options.selected.name.as_deref());
    if options.follow {
        cli.display.end_with_reader();
    }
    if options.timestamps {
        cli.display.show_times();
    }
    site::logs(&mut site, name, &options.query())?;
    if options.follow {
        site::follow_logs(site, name)?;
    }
    Ok(0)
}

pub fn values(cli: &Invocation, reveal: bool) -> Result<u8> {
    let (values, mut text) = (site::values(&cli.site()?, reveal)?, String::new());
    for (name, known) in &values {
        match &known.value {
            None if known.secret && (!reveal || known.is_key) => writeln!(text, "{name}=[secret]")?,
            Some(value) if reveal || !value.contains('\n') => {
                writeln!(text, "{name}={}", value.trim_end_matches('\n'))?
            }
            _ => writeln!(text, "{name}=[{} bytes]", known.bytes)?,
        }
    }
    cli.display.report("values", json!({"values": values}), text);
    Ok(0)
}

pub fn certificate_authority(cli: &Invocation, name: Option<&str>) -> Result<u8> {
    let pem = site::certificate_authority(&cli.site()?, name)?;
    cli.display.report("certificate", json!({"pem": pem}), &pem);
    Ok(0)
}

pub fn certificate_request(cli: &Invocation, name: Option<&str>) -> Result<u8> {
    let pem = site::certificate_request(&cli.site()?, name, &cli.options().given)?;
    cli.display.report("certificate", json!({"pem": pem}), &pem);
    Ok(0)
}

pub fn shell(cli: &Invocation, machine: Option<&str>, command: &[String]) -> Result<u8> {
    site::shell(&mut cli.site()?, machine, command)
}

pub fn compose(cli: &Invocation, app: &str, args: &[String]) -> Result<u8> {
    site::compose(&mut cli.site()?, app, args)
}

pub fn history(cli: &Invocation) -> Result<u8> {
    for record in read_audit_log(&cli.layout()?)? {
        cli.display.report("history", &record, record.to_string());
    }
    Ok(0)
}

pub fn support(cli: &Invocation) -> Result<u8> {
    let report = site::support_report(&mut cli.site()?)?;
    cli.display.report("support", json!({"report": report}), &report);
    Ok(0)
}
