//! The commands that plan or change what is installed.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::lifecycle::{self, Run};
use knarr::internal::site::{Action, Failed, Intent, Order, Plan, Site};
use knarr::internal::state::Refused;
use knarr::orchestration::{Dispatch, Flow};

use crate::admit::Opened;
use crate::args::Shared;
use crate::command::Call;
use crate::program::Program;
use crate::{hand_over, probe, prompt, signal};

pub fn install(call: &Call, allow_downgrade: bool) -> Result<u8> {
    let opened = verified(call, true)?;
    if call.named_file.is_some() {
        hand_over::to_installer(call, &opened)?;
    }
    if opened.is_probe() {
        return preflight(call, &opened, allow_downgrade);
    }
    let site = call.site_of(opened.archive.seal().statement.name(), true)?;
    let resumed = site.interrupted().is_some();
    let site = settle(call, site)?;
    // Judged again under the lock, so that a key revoked meanwhile is not pinned anew.
    let admission = match call.open_checked()? {
        Opened { admission: Some(admission), signers, .. } if signers == opened.signers => Some(admission),
        _ => opened.admission.clone(),
    };
    let order = order_of(call, &site, &Opened { admission, ..opened }, allow_downgrade, true)?;
    carry_out(call, site, order, resumed)
}

pub fn plan(call: &Call, allow_downgrade: bool) -> Result<u8> {
    preflight(call, &verified(call, false)?, allow_downgrade)
}

fn preflight(call: &Call, opened: &Opened, allow_downgrade: bool) -> Result<u8> {
    let mut site = call.site_of(opened.archive.seal().statement.name(), false)?;
    let order = order_of(call, &site, opened, allow_downgrade, false)?;
    let unanswered = order
        .answers
        .clone()
        .complete(&order.product)
        .into_iter()
        .map(|(name, _)| name.as_str())
        .collect::<Vec<_>>()
        .join(", ");
    let flow = lifecycle::flow_of(&order)?;
    let mut plan = Run::new(&site, order, flow)?.plan(&mut site)?;
    plan.warnings.extend(
        (!unanswered.is_empty())
            .then(|| format!("`install` will ask for these values, unless --set gives them: {unanswered}")),
    );
    if opened.is_probe() {
        return Ok(probe::report(call, &site, &plan));
    }
    show(call, &plan);
    ensure!(plan.problems.is_empty(), Refused(plan.problems));
    Ok(0)
}

pub fn configure(call: &Call) -> Result<u8> {
    let site = settle(call, call.site(true)?)?;
    let current = site.current().with_context(|| Refused(vec![format!("{} is not installed", site.product())]))?;
    let mut order = lifecycle::reorder(&site, current, Intent::Configure)?;
    choose(call, &mut order, true)?;
    carry_out(call, site, order, false)
}

pub fn rollback(call: &Call, restore_data: Option<bool>) -> Result<u8> {
    let site = call.site(true)?;
    let (before, interrupted) = (site.current().cloned(), site.interrupted_change());
    let site = settle(call, site)?;
    // An interrupted rollback that is now finished is the answer, and so is an interrupted upgrade that is now undone.
    let answered = match interrupted {
        Some((Intent::Rollback { .. }, committed)) => committed || site.current() != before.as_ref(),
        Some((Intent::Install, false)) => site.current() == before.as_ref(),
        _ => false,
    };
    if let Some(current) = site.current().filter(|_| answered) {
        let back = format!("{} is back at {}", site.product(), current.version);
        ensure!(site.shortfalls().is_empty(), Failed(format!("{back}, except that: {}", site.shortfalls().join("; "))));
        return Ok(call.display.success(true, &format!("{back}.")));
    }
    let mut order = lifecycle::rollback_order(&site, restore_data)?;
    choose(call, &mut order, true)?;
    carry_out(call, site, order, false)
}

pub fn uninstall(call: &Call, purge: bool) -> Result<u8> {
    let mut site = call.site(true)?;
    let product = site.product().to_owned();
    if !site.has_traces() || (!purge && site.current().is_none() && site.interrupted().is_none()) {
        return Ok(call.display.success(false, &format!("{product} is not installed; nothing is changed.")));
    }
    approve(
        call,
        &format!("Remove {product}{}?", if purge { " and delete all its data" } else { ", and keep its data" }),
    )?;
    if !purge && site.resumable().is_some() {
        site = lifecycle::settle(site)?;
    }
    site.uninstall(purge)?;
    let kept: String = site.data_places().iter().map(|folder| format!("\n  {}", folder.display())).collect();
    let message = match purge {
        true => format!("{product} is removed, with its data. The site's trusted keys and audit log stay."),
        false if kept.is_empty() => format!("{product} is removed."),
        false => format!(
            "{product} is removed. Its data stays for the next install; `uninstall --purge` from an installer deletes it:{kept}"
        ),
    };
    Ok(call.display.success(true, &message))
}

/// `knarr run`: carries out a flow whose parts were never packed, or with `dry_run` only traces it.
pub fn run_unpacked(mut order: Order, flow: Flow, shared: &Shared, stub: PathBuf, dry_run: bool) -> ExitCode {
    Call::run(&Program::Bundler { stub }, None, shared, true, |call| {
        let mut site = call.site_of(&order.product.name, !dry_run)?;
        site.latest().into_iter().for_each(|release| order.remember(release));
        choose(call, &mut order, !dry_run)?;
        if dry_run {
            let trace = lifecycle::trace_only(&site, order, &flow)?;
            return Ok(report_trace(call, &trace, "Nothing was changed."));
        }
        signal::stop_at_safe_point()?;
        site.recover()?;
        let mut run = Run::new(&site, order, flow)?;
        let plan = run.plan(&mut site)?;
        plan.warnings.iter().for_each(|warning| call.display.events.warn(warning));
        let site = run.carry_out(site, &plan)?;
        let lacking = run.trace().iter().filter(|row| !row.outcome.real).count();
        let closing = if lacking == 0 {
            installed(&site)
        } else {
            format!("{lacking} of {} steps were not done.", run.trace().len())
        };
        Ok(report_trace(call, run.trace(), &closing))
    })
}

fn report_trace(call: &Call, trace: &[Dispatch], closing: &str) -> u8 {
    let lacking = trace.iter().filter(|row| !row.outcome.real);
    let needs: String = lacking
        .map(|row| format!("step {} ({}) needs {}\n", row.index, row.step, row.outcome.needs.join(", and ")))
        .collect();
    let redacted = knarr::internal::product::template::map_strings(&serde_json::json!({"trace": trace}), &mut |text| {
        Ok(call.display.events.redact(text))
    });
    call.display.report("trace", redacted.unwrap_or_default(), needs);
    call.display.success(trace.iter().any(|row| row.outcome.real), closing)
}

/// Opens a trusted installer and checks all its bytes. Only then may anything in it run.
fn verified(call: &Call, ask: bool) -> Result<Opened> {
    call.through_damage(|| {
        let (opened, events) = (call.open_trusted(ask)?, &call.display.events);
        events.transfer(format!("Verifying {}", opened.title()), opened.archive.source().size());
        opened.archive.verify_digests(&|bytes| events.progress(bytes))?;
        Ok(opened)
    })
}

fn order_of(call: &Call, site: &Site, opened: &Opened, allow_downgrade: bool, complete: bool) -> Result<Order> {
    let mut order = Order::of(Arc::clone(&opened.archive))?;
    site.latest().into_iter().for_each(|release| order.remember(release));
    (order.admission, order.allow_downgrade) = (opened.admission.clone(), allow_downgrade);
    choose(call, &mut order, complete)?;
    Ok(order)
}

/// Adds the operator's choices. With `complete`, every value must end up with an answer.
fn choose(call: &Call, order: &mut Order, complete: bool) -> Result<()> {
    order.accel = call.shared.accel.unwrap_or(order.accel);
    order.manager = call.shared.service_manager.or(order.manager);
    order.answers.take(&order.product, &call.shared.set.given())?;
    let missing = order.answers.complete(&order.product);
    if complete && !missing.is_empty() {
        let flag = |(name, spec): &(&String, &knarr::internal::product::ValueSpec)| {
            format!(
                "\n  {}  {}",
                if spec.file { format!("--set-file {name}=PATH") } else { format!("--set {name}=VALUE") },
                spec.help
            )
            .trim_end()
            .to_owned()
        };
        ensure!(call.can_ask(), "these values have no answer:{}", missing.iter().map(flag).collect::<String>());
        call.display.pause();
        missing
            .into_iter()
            .try_for_each(|(name, spec)| prompt::value(&mut order.answers, &order.product, name, spec))?;
    }
    Ok(())
}

fn carry_out(call: &Call, mut site: Site, order: Order, resumed: bool) -> Result<u8> {
    let flow = lifecycle::flow_of(&order)?;
    let mut run = Run::new(&site, order, flow)?;
    let plan = run.plan(&mut site)?;
    if plan.action == Action::Nothing {
        let pinned = site.pin(run.order())?;
        let message = match (resumed, pinned) {
            (true, _) => installed(&site),
            (false, true) => format!(
                "{} {} is already installed and healthy. The given keys are now pinned.",
                plan.product, plan.version
            ),
            (false, false) => format!(
                "{} {} is already installed and healthy: nothing to do, nothing changed.",
                plan.product, plan.version
            ),
        };
        return Ok(call.display.success(resumed || pinned, &message));
    }
    show(call, &plan);
    ensure!(plan.problems.is_empty(), Refused(plan.problems));
    approve(call, "Go ahead?")?;
    let site = run.carry_out(site, &plan)?;
    Ok(call.display.success(true, &installed(&site)))
}

fn installed(site: &Site) -> String {
    let version = site.current().map(|current| current.version.to_string()).unwrap_or_default();
    let apps = site.addresses().into_iter().filter(|(_, addresses)| !addresses.is_empty());
    let apps: String = apps.map(|(app, addresses)| format!("\n  {app}: {}", addresses.join(", "))).collect();
    format!(
        "{} {version} is installed and healthy.{apps}\nFrom here on, use: {} status",
        site.product(),
        Call::control_program(site)
    )
}

fn show(call: &Call, plan: &Plan) {
    let Plan { product, version, .. } = plan;
    let from = plan.installed.as_ref().map(ToString::to_string).unwrap_or_default();
    let headline = match plan.action {
        Action::Install => format!("install {product} {version}"),
        Action::Upgrade => format!("upgrade {product} from {from} to {version}"),
        Action::Downgrade => format!("downgrade {product} from {from} to {version}"),
        Action::Replace => format!("replace {product} {from} by other content of the same version"),
        Action::Configure => format!("configure {product} {version}"),
        Action::Rollback => format!("roll {product} back from {from} to {version}"),
        Action::Repair => format!("repair {product} {version}"),
        Action::Nothing => format!("nothing to do; {product} {version} is already installed and healthy"),
    };
    let overrides = plan.overrides.iter().map(|flag| format!("override {flag}"));
    let lines: String = plan.changes.iter().cloned().chain(overrides).map(|line| format!("\n  - {line}")).collect();
    call.display.report("plan", plan, format!("{} {headline}{lines}", console::style("Plan:").bold()));
    if !call.shared.json {
        plan.warnings.iter().for_each(|warning| call.display.events.warn(warning));
    }
}

/// Deals with what an earlier run left unfinished, before anything else is planned.
pub fn settle(call: &Call, site: Site) -> Result<Site> {
    let Some(what) = site.interrupted() else { return Ok(site) };
    approve(call, &format!("An earlier {what} was interrupted. Finish or undo it now?"))?;
    lifecycle::settle(site)
}

/// Gets the operator's word. From then on a signal stops the work at a safe point.
fn approve(call: &Call, question: &str) -> Result<()> {
    call.display.pause();
    match (call.shared.yes, prompt::at_terminal()) {
        (true, _) => {}
        (false, true) => ensure!(prompt::confirm(question)?, "not confirmed; nothing is changed"),
        (false, false) => bail!("there is no terminal to ask \"{question}\" on, so nothing is changed; add --yes"),
    }
    signal::stop_at_safe_point()
}
