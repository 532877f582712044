//! What a probe says of a site: little enough to read over the phone.

use knarr::internal::site::{PlanReport, Site, host_summary};
use serde_json::json;

use crate::exit;
use crate::invocation::Invocation;

pub fn report(cli: &Invocation, site: &Site, plan: &PlanReport) -> u8 {
    let (host, ready) = (host_summary(site), plan.problems.is_empty());
    let verdict = match plan.problems.len() {
        0 => "READY".to_owned(),
        1 => "NOT READY, 1 problem".to_owned(),
        count => format!("NOT READY, {count} problems"),
    };
    let installed = plan.installed.as_ref().map_or("nothing".to_owned(), ToString::to_string);
    let mut lines = vec![
        format!("Probe for {} {}: {verdict}", plan.product, plan.version),
        format!("Host: {host}"),
        format!("Installed: {installed}"),
    ];
    lines.extend(plan.hardening.iter().map(|fact| format!("Hardening: {fact}")));
    lines.extend(plan.problems.iter().zip(1..).map(|(problem, number)| format!("Problem {number}: {problem}")));
    lines.extend(plan.warnings.iter().map(|warning| format!("Note: {warning}")));
    lines.push("A probe installs nothing; nothing is changed.".to_owned());
    let mut fields = json!(plan);
    (fields["ready"], fields["host"]) = (ready.into(), host.into());
    cli.display.report("probe", fields, lines.join("\n"));
    if ready { 0 } else { exit::REFUSED }
}
