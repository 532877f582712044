//! dinit, as the machine's service manager.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::driver::{self, Driver, Service};
use super::link::Link;
use super::spec::path_text;
use super::{Backend, Rendered, ServiceRenderer, ServiceSpec, Status, launcher};
use crate::layout::Layout;
use crate::process;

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
            script = quote(path_text(&service.own(launcher::SCRIPT))?),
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

fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('$', "$$"))
}

fn definition(service: Service) -> Link {
    Link::in_etc(service, format!("dinit.d/{}", service.name()))
}

/// What `dinitctl enable` would make, without also starting the service.
fn wanted(service: Service) -> Link {
    Link { at: Path::new("/etc/dinit.d/boot.d").join(service.name()), to: Path::new("..").join(service.name()) }
}

fn dinitctl(args: &[&str]) -> Command {
    let mut command = process::command("dinitctl");
    command.arg("--system").args(args);
    command
}

fn is_up() -> bool {
    process::find("dinitctl").is_some() && driver::succeeds(&mut dinitctl(&["list"]))
}

/// The `State:` line of a service that dinit has loaded.
fn state(service: Service) -> Option<String> {
    let said = process::run(&mut dinitctl(&["status", service.name()])).ok()?;
    said.lines().find_map(|line| Some(line.trim().strip_prefix("State: ")?.to_owned()))
}

fn down(service: Service) -> Result<()> {
    let ours = definition(service).resolves() && state(service).is_some();
    if ours { driver::control(&mut dinitctl(&["stop", service.name()])) } else { Ok(()) }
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
        driver::succeeds(&mut dinitctl(&["reload", service.name()]));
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
        let up =
            || ["reload", "start"].iter().try_for_each(|verb| driver::control(&mut dinitctl(&[verb, service.name()])));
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
            driver::succeeds(&mut dinitctl(&["rm-dep", "waits-for", "boot", service.name()]));
            driver::succeeds(&mut dinitctl(&["unload", service.name()]));
        }
        definition(service).delete(service)
    }
}
