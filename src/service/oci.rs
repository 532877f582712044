//! A container that podman itself keeps running.

use anyhow::{Result, ensure};

use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::{Service, own_folder};
use super::launcher::{self, HEADER};
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::{ServiceSpec, path_text};
use super::status::Status;
use super::{logs, podman, tracked};
use crate::escape::shell::quote;
use crate::fsx;
use crate::layout::Layout;
use crate::log::{Excerpt, Line};
use crate::process::{self, Capture, Command};

pub struct Oci;

const SCRIPT: &str = "create";
/// Exists, in the service's own folder, from `start` to `stop`.
const WANTED: &str = "wanted";
/// Exists from `enable` to `disable`. At boot podman starts every container like these, so a disabled one has none.
const ENABLED: &str = "enabled";
/// The label that says which site a container belongs to.
const LABEL: &str = "knarr.service";

impl ServiceRenderer for Oci {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        let service = Service { backend: Backend::Oci, spec, layout };
        let path = service.own(SCRIPT);
        let mut words = vec![
            format!("--name={}", spec.name),
            format!("--label={LABEL}={}", podman::owner(service)),
            "--restart=always".to_owned(),
            format!("--stop-signal=SIG{}", spec.stop.signal),
            format!("--stop-timeout={}", spec.stop.timeout_secs),
            "--log-driver=k8s-file".to_owned(),
            "--log-opt=max-size=16m".to_owned(),
        ];
        words.extend(podman::options(service)?.into_iter().chain(podman::entrypoint(&spec.exec)));
        let mut words: Vec<String> = words.iter().map(|word| quote(word)).collect();
        words.extend(spec.user.iter().map(|user| format!("\"--user=$(id -u {user}):$(id -g {user})\"")));
        words.extend([&spec.image_name()].into_iter().chain(&spec.args).map(|word| quote(word)));
        let mut rendered = Rendered::default();
        let secrets = podman::add_secrets(service, &mut rendered).as_deref().map(launcher::quote_path).transpose()?;
        let secrets = secrets.map(|script| format!("/bin/sh {script} || exit\n")).unwrap_or_default();
        let words = words.join(" \\\n    ");
        rendered.file(path.clone(), 0o644, format!("{HEADER}{secrets}exec podman create --replace \\\n    {words}\n"));
        rendered.files.reverse();
        rendered.verb(["/bin/sh", path_text(&path)?]);
        rendered.verb(["podman", "start", &spec.name]);
        rendered.notes.extend(spec.lacks_image());
        rendered.note("podman starts its containers at boot only through podman-restart.service, and in no order");
        Ok(rendered)
    }
}

fn podman(args: &[&str], service: Service) -> Command {
    let mut command = process::command("podman");
    command.args(args).arg(service.name());
    command
}

/// What podman knows of the service's own container, if there is one.
fn inspect(service: Service) -> Result<Option<serde_json::Value>> {
    let said = match podman(&["container", "inspect"], service).run() {
        Err(_) if !podman::has_container(service.name()) => return Ok(None),
        said => said?,
    };
    let container = serde_json::from_str::<serde_json::Value>(&said)?[0].take();
    Ok((container["Config"]["Labels"][LABEL] == podman::owner(service)).then_some(container))
}

impl Driver for Oci {
    fn problems(&self, _: &Layout) -> Vec<String> {
        driver::lacks(Backend::Oci, false, &["podman"])
    }

    fn taken(&self, name: &str, layout: &Layout) -> Option<String> {
        let script = own_folder(Backend::Oci, name, layout).join(SCRIPT);
        driver::first_existing([script]).or_else(|| podman::has_container(name).then(|| format!("podman's {name}")))
    }

    fn is_enabled(&self, service: Service) -> bool {
        service.own(ENABLED).exists()
    }

    fn enable(&self, service: Service) -> Result<()> {
        fsx::write(&service.own(ENABLED), 0o644, "")
    }

    fn disable(&self, service: Service) -> Result<()> {
        fsx::remove(&service.own(ENABLED))?;
        if service.own(WANTED).exists() { Ok(()) } else { self.stop(service) }
    }

    fn start(&self, service: Service) -> Result<()> {
        let known = inspect(service)?;
        ensure!(
            known.is_some() || !podman::has_container(service.name()),
            "podman has another container of that name: rename or remove it"
        );
        fsx::write(&service.own(WANTED), 0o644, "")?;
        if known.is_some_and(|container| container["State"]["Status"] == "running") {
            return Ok(());
        }
        podman::shell().arg(service.own(SCRIPT)).run_isolated()?;
        podman(&["start"], service).run_isolated()
    }

    fn stop(&self, service: Service) -> Result<()> {
        fsx::remove(&service.own(WANTED))?;
        if inspect(service)?.is_none() {
            return Ok(());
        }
        podman(&["stop"], service).run_isolated()?;
        if self.is_enabled(service) { Ok(()) } else { podman(&["rm", "--force"], service).run_isolated() }
    }

    fn status(&self, service: Service) -> Result<Status> {
        let Some(container) = inspect(service)? else { return Ok(Status::Stopped) };
        let state = &container["State"];
        Ok(if state["Status"] == "running" {
            tracked::running(state["Pid"].as_u64().unwrap_or(0).try_into()?, container["RestartCount"] != 0)
        } else if service.own(WANTED).exists() && state["StoppedByUser"] != true {
            Status::Failed(format!("it has exited (status {})", state["ExitCode"]))
        } else {
            Status::Stopped
        })
    }

    fn logs(&self, service: Service, lines: usize) -> Result<Excerpt> {
        if inspect(service)?.is_none() {
            return Ok(Excerpt::default());
        }
        let mut command = podman(&["logs", "--timestamps", &format!("--tail={lines}")], service);
        let mut child = command.isolate()?.capture(Capture::Log).spawn()?;
        child.finish()?;
        Ok(Excerpt::of(child.tail(lines, usize::MAX)?.lines().map(Line::after_time).collect()))
    }

    fn follow(&self, service: Service, each: logs::Sink) -> Result<()> {
        logs::follow_command(podman(&["logs", "--follow", "--tail=0"], service), each)
    }

    fn delete(&self, service: Service) -> Result<()> {
        podman::forget_secrets(service)
    }
}
