//! OpenRC, with `supervise-daemon`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::Service;
use super::launcher;
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::ServiceSpec;
use super::status::Status;
use super::symlink::Symlink;
use crate::escape::shell::quote;
use crate::layout::Layout;
use crate::process::{self, Command};
use crate::{fsx, poll};

pub struct OpenRc;

impl ServiceRenderer for OpenRc {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        ensure!(!spec.name.ends_with(".sh"), "OpenRC ignores a service whose name ends in .sh: rename {}", spec.name);
        let service = Service { backend: Backend::OpenRc, spec, layout };
        // Not `need`, which would stop this service whenever the other is stopped.
        let order: String = spec.after.iter().map(|other| format!("    want {other}\n    after {other}\n")).collect();
        let script = format!(
            r#"#!/sbin/openrc-run
# Written by Knarr, which replaces it on every install.
description={description}
supervisor=supervise-daemon
command=/bin/sh
command_args={arguments}
respawn_delay=2
respawn_max=0
retry=SIG{signal}/{timeout}/SIGKILL/5

depend() {{
    use net localmount
{order}}}
"#,
            description = quote(&spec.title()),
            // OpenRC evaluates it a second time.
            arguments = quote(&launcher::quote_path(&service.own(launcher::SCRIPT))?),
            signal = spec.stop.signal,
            timeout = spec.stop.timeout_secs.max(1),
        );
        let mut rendered = Rendered::default();
        rendered.file(script_of(service).to, 0o755, script);
        launcher::add(service, &mut rendered)?;
        rendered.verb(["rc-update", "add", &spec.name, "default"]);
        rendered.verb(["rc-service", &spec.name, "start"]);
        rendered.note(launcher::ORPHANS);
        Ok(rendered)
    }
}

fn script_of(service: Service) -> Symlink {
    Symlink::in_etc(service, format!("init.d/{}", service.name()))
}

/// What `rc-update add` would make.
fn runlevel(service: Service) -> Symlink {
    Symlink { at: Path::new("/etc/runlevels/default").join(service.name()), to: script_of(service).at }
}

fn rc_service(service: Service, verb: &str) -> Command {
    let mut command = process::command("rc-service");
    command.args([service.name(), verb]);
    command
}

fn is_up() -> bool {
    Path::new("/run/openrc/softlevel").exists()
}

fn is_in(state: &str, service: Service) -> bool {
    fsx::exists(&Path::new("/run/openrc").join(state).join(service.name()))
}

fn down(service: Service) -> Result<()> {
    if !script_of(service).resolves() {
        return Ok(());
    }
    // The script of a killed run carries on by itself, and holds the service's lock until it is done.
    let patience = std::time::Duration::from_secs(u64::from(service.spec.stop.timeout_secs) + 10);
    poll::until(patience, || !is_in("starting", service) && !is_in("stopping", service));
    if is_in("started", service) { rc_service(service, "stop").run_isolated() } else { Ok(()) }
}

/// OpenRC compares its cache with the scripts by the second, which misses a quick change.
fn refresh() -> Result<()> {
    if is_up() { process::command("rc-update").arg("--update").run_isolated() } else { Ok(()) }
}

impl Driver for OpenRc {
    fn runs_here(&self, layout: &Layout) -> bool {
        layout.is_system() && is_up()
    }

    fn problems(&self, _: &Layout) -> Vec<String> {
        let programs = ["rc-service", "rc-update", "supervise-daemon"];
        launcher::problems(Backend::OpenRc, &programs, (!is_up()).then_some("OpenRC is not running"))
    }

    fn taken(&self, name: &str, layout: &Layout) -> Option<String> {
        driver::first_existing([layout.config_home(), "/etc".as_ref()].map(|etc| etc.join("init.d").join(name)))
    }

    fn install(&self, service: Service, rendered: &Rendered) -> Result<()> {
        driver::write(service, rendered)?;
        script_of(service).make()?;
        refresh()
    }

    fn is_enabled(&self, service: Service) -> bool {
        script_of(service).is_made() && runlevel(service).is_made()
    }

    fn enable(&self, service: Service) -> Result<()> {
        runlevel(service).make()
    }

    fn disable(&self, service: Service) -> Result<()> {
        if script_of(service).is_made() { runlevel(service).unmake() } else { Ok(()) }
    }

    fn start(&self, service: Service) -> Result<()> {
        launcher::start(service, || down(service), || rc_service(service, "start").run_isolated())
    }

    fn stop(&self, service: Service) -> Result<()> {
        launcher::stop(service, || down(service))
    }

    fn status(&self, service: Service) -> Result<Status> {
        Ok(launcher::status(service, || is_in("started", service)))
    }

    fn delete(&self, service: Service) -> Result<()> {
        script_of(service).delete(service)?;
        refresh()
    }
}
