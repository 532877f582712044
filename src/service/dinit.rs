//! dinit, as the machine's service manager.

use std::path::Path;

use anyhow::{Result, ensure};

use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::Service;
use super::launcher;
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::{ServiceSpec, path_text};
use super::status::Status;
use super::symlink::Symlink;
use crate::escape;
use crate::layout::Layout;
use crate::process::{self, Command};

pub struct Dinit;

impl ServiceRenderer for Dinit {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        ensure!(spec.stop.signal != "WINCH", "dinit cannot stop a service with WINCH: choose another stop signal");
        let service = Service { backend: Backend::Dinit, spec, layout };
        // Not `depends-on`, which would stop this service whenever the other is stopped.
        let order: String = spec.after.iter().map(|other| format!("waits-for = {other}\n")).collect();
        let description = format!(
            "# Written by Knarr, which replaces it on every install.
type = process
command = /bin/sh {script}
restart = true
restart-delay = 2
restart-limit-count = 0
term-signal = {signal}
stop-timeout = {timeout}
options = signal-process-only
{order}",
            script = escape::dinit::quote(path_text(&service.own(launcher::SCRIPT))?),
            signal = spec.stop.signal,
            // To dinit, 0 means for ever.
            timeout = spec.stop.timeout_secs.max(1),
        );
        let mut rendered = Rendered::default();
        rendered.file(definition(service).to, 0o644, description);
        launcher::add(service, &mut rendered)?;
        rendered.verb(["dinitctl", "enable", &spec.name]);
        rendered.verb(["dinitctl", "start", &spec.name]);
        rendered.note(launcher::ORPHANS);
        Ok(rendered)
    }
}

fn definition(service: Service) -> Symlink {
    Symlink::in_etc(service, format!("dinit.d/{}", service.name()))
}

/// What `dinitctl enable` would make, without also starting the service.
fn wanted(service: Service) -> Symlink {
    Symlink { at: Path::new("/etc/dinit.d/boot.d").join(service.name()), to: Path::new("..").join(service.name()) }
}

fn dinitctl(args: &[&str]) -> Command {
    let mut command = process::command("dinitctl");
    command.arg("--system").args(args);
    command
}

fn is_up() -> bool {
    process::find("dinitctl").is_some() && dinitctl(&["list"]).succeeds()
}

/// The `State:` line of a service that dinit has loaded.
fn state(service: Service) -> Option<String> {
    let said = dinitctl(&["status", service.name()]).run().ok()?;
    said.lines().find_map(|line| Some(line.trim().strip_prefix("State: ")?.to_owned()))
}

fn down(service: Service) -> Result<()> {
    let ours = definition(service).resolves() && state(service).is_some();
    if ours { dinitctl(&["stop", service.name()]).run_isolated() } else { Ok(()) }
}

impl Driver for Dinit {
    fn runs_here(&self, layout: &Layout) -> bool {
        layout.is_system() && is_up()
    }

    fn problems(&self, _: &Layout) -> Vec<String> {
        launcher::problems(Backend::Dinit, &["dinitctl"], (!is_up()).then_some("dinit is not running"))
    }

    fn taken(&self, name: &str, layout: &Layout) -> Option<String> {
        let shared = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"].map(Path::new);
        let homes = [layout.config_home()].into_iter().chain(shared);
        driver::first_existing(homes.map(|home| home.join("dinit.d").join(name)))
    }

    fn install(&self, service: Service, rendered: &Rendered) -> Result<()> {
        driver::write(service, rendered)?;
        definition(service).make()?;
        // dinit reloads a running service only if its dependencies are up, so `start` reloads as well.
        dinitctl(&["reload", service.name()]).succeeds();
        Ok(())
    }

    fn is_enabled(&self, service: Service) -> bool {
        definition(service).is_made() && wanted(service).is_made()
    }

    fn enable(&self, service: Service) -> Result<()> {
        wanted(service).make()
    }

    fn disable(&self, service: Service) -> Result<()> {
        if definition(service).is_made() { wanted(service).unmake() } else { Ok(()) }
    }

    fn start(&self, service: Service) -> Result<()> {
        let up = || ["reload", "start"].iter().try_for_each(|verb| dinitctl(&[verb, service.name()]).run_isolated());
        launcher::start(service, || down(service), up)
    }

    fn stop(&self, service: Service) -> Result<()> {
        launcher::stop(service, || down(service))
    }

    fn status(&self, service: Service) -> Result<Status> {
        Ok(launcher::status(service, || state(service).is_some_and(|state| !state.starts_with("STOPPED"))))
    }

    fn delete(&self, service: Service) -> Result<()> {
        if definition(service).resolves() {
            // Either fails if there is nothing to undo. A stopped service that stays loaded does no harm.
            dinitctl(&["rm-dep", "waits-for", "boot", service.name()]).succeeds();
            dinitctl(&["unload", service.name()]).succeeds();
        }
        definition(service).delete(service)
    }
}
