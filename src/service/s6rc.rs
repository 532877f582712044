//! s6 with s6-rc, in the places that s6-rc's own documentation uses.
//!
//! s6-rc runs from one database compiled from all the machine's services, so every change compiles a new one.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::{Service, own_folder};
use super::launcher::{self, HEADER};
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::{ServiceSpec, path_text};
use super::status::Status;
use super::symlink::Symlink;
use crate::fsx;
use crate::layout::Layout;
use crate::process::{self, Command};

pub struct S6Rc;

const SOURCE: &str = "/etc/s6-rc/source";
/// The link to the database that the machine boots from.
const COMPILED: &str = "/etc/s6-rc/compiled";
/// The bundle that the machine brings up at boot.
const BOOTED: &str = "/etc/s6-rc/source/default/contents.d";
const LIVE: &str = "/run/s6-rc";
/// Knarr compiles into whichever of these is not in use.
const DATABASES: [&str; 3] =
    ["/etc/s6-rc/compiled-knarr-a", "/etc/s6-rc/compiled-knarr-b", "/etc/s6-rc/compiled-knarr-c"];
/// Exists, in a service's own folder, while the database lags behind the source.
const PENDING: &str = "pending";

impl ServiceRenderer for S6Rc {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        let service = Service { backend: Backend::S6Rc, spec, layout };
        let source = source(service);
        let mut rendered = Rendered::default();
        rendered.file(source.to.join("run"), 0o755, format!("{HEADER}exec {}\n", launcher::command(service)?));
        rendered.file(source.to.join("type"), 0o644, "longrun\n");
        rendered.file(source.to.join("down-signal"), 0o644, format!("SIG{}\n", spec.stop.signal));
        let timeout = u64::from(spec.stop.timeout_secs.max(1)) * 1000;
        rendered.file(source.to.join("timeout-kill"), 0o644, format!("{timeout}\n"));
        for other in &spec.after {
            rendered.file(source.to.join("dependencies.d").join(other), 0o644, "");
        }
        launcher::add(service, &mut rendered)?;
        rendered.verb(["ln", "-s", path_text(&source.to)?, path_text(&source.at)?]);
        rendered.verb(["touch", path_text(&booted(service))?]);
        rendered.verb(["s6-rc-compile", DATABASES[0], SOURCE]);
        rendered.verb(["s6-rc-update", DATABASES[0]]);
        rendered.verb(["ln", "-sfn", DATABASES[0], COMPILED]);
        rendered.verb(["s6-rc", "-u", "change", &spec.name]);
        rendered.note(launcher::ORPHANS);
        Ok(rendered)
    }
}

/// A link, since a half-written folder in the source would keep every service from compiling.
fn source(service: Service) -> Symlink {
    Symlink { at: Path::new(SOURCE).join(service.name()), to: service.own("source") }
}

fn booted(service: Service) -> PathBuf {
    Path::new(BOOTED).join(service.name())
}

/// A program of s6's on the live service, if there is one.
fn on_live(program: &str, option: &str, service: Service) -> Option<Command> {
    let folder = Path::new(LIVE).join("servicedirs").join(service.name());
    let mut command = process::command(program);
    command.arg(option).arg(&folder);
    (source(service).is_made() && process::command("s6-svok").arg(folder).succeeds()).then_some(command)
}

fn is_wanted(service: Service) -> bool {
    let asked = || on_live("s6-svstat", "-owantedup", service)?.run().ok();
    asked().is_some_and(|answer| answer.trim() == "true")
}

/// Through s6-rc, though that also stops what comes after: its next update restarts whatever it believes to be up.
fn down(service: Service) -> Result<()> {
    let Some(mut directly) = on_live("s6-svc", "-D", service) else { return Ok(()) };
    process::command("s6-rc").args(["-b", "-d", "change", service.name()]).run_isolated()?;
    // For a service that was started behind s6-rc's back.
    if is_wanted(service) { directly.run_isolated() } else { Ok(()) }
}

/// Makes `change` to the source, then brings the live and the boot database up to it.
fn recompile(service: Service, change: impl FnOnce() -> Result<()>) -> Result<()> {
    fsx::write(&service.own(PENDING), 0o644, "")?;
    change()?;
    let next = clear_spares()?[0];
    process::command("s6-rc-compile").arg(next).arg(SOURCE).run_isolated()?;
    fsx::sync_all_of(next)?;
    process::command("s6-rc-update").arg(next).run_isolated()?;
    fsx::link(COMPILED.as_ref(), next)?;
    clear_spares()?;
    fsx::remove(&service.own(PENDING))
}

/// Removes those of Knarr's databases that are neither live nor booted from, and returns their places.
fn clear_spares() -> Result<Vec<&'static Path>> {
    let in_use = [&Path::new(LIVE).join("compiled"), Path::new(COMPILED)].map(|link| link.canonicalize().ok());
    let spares = DATABASES.iter().map(Path::new).filter(|path| !in_use.contains(&Some(path.into())));
    spares.map(|path| fsx::remove(path).map(|()| path)).collect()
}

fn is_up() -> bool {
    Path::new(LIVE).join("state").exists()
}

/// Refuses a machine whose database comes from elsewhere: compiling this source would take its services away.
fn check_source() -> Result<()> {
    ensure!(
        Path::new(BOOTED).is_dir() && Path::new(COMPILED).is_symlink(),
        "s6-rc services need the folder {BOOTED}, and {COMPILED} to be a link: link this machine's own there"
    );
    let running = process::command("s6-rc").args(["-a", "list"]).run()?;
    let sourced = |name: &&str| name.starts_with("s6rc-") || Path::new(SOURCE).join(name).exists();
    let others: Vec<&str> = running.lines().filter(|name| !sourced(name)).collect();
    ensure!(others.is_empty(), "s6-rc runs {}, which {SOURCE} does not define: link them there", others.join(", "));
    Ok(())
}

impl Driver for S6Rc {
    fn runs_here(&self, layout: &Layout) -> bool {
        layout.is_system() && is_up()
    }

    fn problems(&self, _: &Layout) -> Vec<String> {
        let programs = ["s6-rc", "s6-rc-compile", "s6-rc-update", "s6-svc", "s6-svok", "s6-svstat"];
        let mut problems = launcher::problems(Backend::S6Rc, &programs, (!is_up()).then_some("s6-rc is not running"));
        if problems.is_empty() {
            problems.extend(check_source().err().map(|error| format!("{error:#}")));
        }
        problems
    }

    fn taken(&self, name: &str, _: &Layout) -> Option<String> {
        driver::first_existing([Path::new(SOURCE).join(name)])
    }

    fn install(&self, service: Service, rendered: &Rendered) -> Result<()> {
        let source = source(service);
        recompile(service, || {
            fsx::remove(&source.to.join("dependencies.d"))?;
            driver::write(service, rendered)?;
            source.make()
        })
    }

    fn is_enabled(&self, service: Service) -> bool {
        source(service).is_made() && booted(service).exists() && !service.own(PENDING).exists()
    }

    fn enable(&self, service: Service) -> Result<()> {
        if self.is_enabled(service) { Ok(()) } else { recompile(service, || fsx::write(&booted(service), 0o644, "")) }
    }

    fn disable(&self, service: Service) -> Result<()> {
        if source(service).resolves() { recompile(service, || fsx::remove(&booted(service))) } else { Ok(()) }
    }

    fn start(&self, service: Service) -> Result<()> {
        let up = || {
            process::command("s6-rc").args(["-b", "-u", "change", service.name()]).run_isolated()?;
            on_live("s6-svc", "-U", service).map_or(Ok(()), |mut command| command.run_isolated())
        };
        launcher::start(service, || down(service), up)
    }

    fn stop(&self, service: Service) -> Result<()> {
        launcher::stop(service, || down(service))
    }

    fn status(&self, service: Service) -> Result<Status> {
        Ok(launcher::status(service, || is_wanted(service)))
    }

    fn delete(&self, service: Service) -> Result<()> {
        let source = source(service);
        if !fsx::exists(&source.to) {
            return Ok(());
        }
        recompile(service, || {
            // A dependency on a missing service does not compile.
            for sibling in fsx::entries(&own_folder(Backend::S6Rc, "", service.layout))? {
                fsx::remove(&sibling.join("source/dependencies.d").join(service.name()))?;
            }
            source.unmake()
        })
    }
}
