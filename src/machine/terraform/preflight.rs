//! Terraform's own plan for a machine, and what stands in the way of applying it.

use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::StatVfsMountFlags;

use super::definition::Terraform;
use super::workspace::{self, MODULE, STATE, Workspace};
use crate::fsx;
use crate::machine::capabilities::Provisioning;
use crate::machine::config::MachineConfig;
use crate::machine::host::Host;
use crate::machine::provider::{Findings, History};
use crate::machine::ssh::{self, Keys};
use crate::process;
use crate::product::{part, template};

pub(super) fn check(machine: &Terraform, host: &Host, config: &MachineConfig, history: History) -> Findings {
    let (name, mut found) = (&machine.name, Findings::default());
    found.problems.extend(ssh::missing_program(name).filter(|_| machine.spec.ssh));
    let state = host.machine_folder(name).join(STATE);
    if history.had_data && !state.metadata().is_ok_and(|state| state.len() > 0) {
        let state = state.display();
        found.problems.push(format!("the state of machine {name} is missing: restore {state}, or its .backup"));
    } else if !config.payload.has(&part::terraform(name)) && workspace::site_program().is_none() {
        found.problems.push(format!("machine {name} needs tofu or terraform, and neither is on PATH: install one"));
    } else if !history.is_installed || !machine.is_up_to_date(host, config) {
        let names = machine.spec.variables.values().flat_map(|text| template::names(text).unwrap_or_default());
        let complete = { names }.all(|name| config.names.known.contains_key(&name));
        match plan(machine, host, config) {
            Ok(plan) => {
                if plan.lines().any(|line| line.starts_with("Plan: ") && !line.contains(" 0 to destroy")) {
                    found.warnings.push(format!("Terraform will destroy or replace resources of machine {name}"));
                }
                let plan: String =
                    plan.lines().filter(|line| !line.is_empty()).map(|line| format!("\n    {line}")).collect();
                found.changes.push(format!("Terraform's plan for machine {name}:{plan}"));
            }
            Err(error) if complete => found.problems.push(format!("machine {name}: {error:#}")),
            Err(error) => found
                .warnings
                .push(format!("machine {name} has no plan yet, as some of its variables are not known: {error:#}")),
        }
    }
    found
}

/// Terraform's plan, made in a copy so that the site stays as it is.
fn plan(machine: &Terraform, host: &Host, config: &MachineConfig) -> Result<String> {
    let own = host.machine_folder(&machine.name);
    let needed = machine.workspace_bytes(config)?;
    let suits = |folder: &&Path| {
        rustix::fs::statvfs(*folder)
            .is_ok_and(|disk| !disk.f_flag.contains(StatVfsMountFlags::NOEXEC) && fsx::free_bytes(&disk) > needed)
    };
    let temporary = std::env::temp_dir();
    let folders = [temporary.as_path()].into_iter().chain(own.ancestors()).filter(suits);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".knarr-plan").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let scratch = { folders }.find_map(|folder| builder.tempdir_in(folder).ok()).with_context(|| {
        format!("planning needs {} in a folder that allows programs: name one in TMPDIR", bytesize::ByteSize(needed))
    })?;
    for entry in [MODULE, STATE, workspace::CARRIED, workspace::PROVIDERS]
        .map(|name| own.join(name))
        .iter()
        .filter(|it| it.exists())
    {
        process::command("cp").arg("-a").arg(entry).arg(scratch.path()).run()?;
    }
    let workspace = Workspace(scratch.path().to_owned());
    machine.prepare(host, config, &Keys::load(&own)?.map_or_else(Keys::generate, Ok)?, &workspace)?;
    host.events.task(format!("Asking Terraform for the plan of machine {}", machine.name));
    workspace.plan()
}
