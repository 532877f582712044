//! Quadlet: a container file, from which podman generates a systemd service.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::Service;
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::{ServiceSpec, path_text};
use super::status::Status;
use super::symlink::Symlink;
use super::systemd::Systemd;
use super::unit::Unit;
use super::{logs, podman, podman_volumes};
use crate::escape;
use crate::layout::Layout;
use crate::log::Excerpt;
use crate::system;

pub struct Quadlet;

const FOLDER: &str = "containers/systemd";

impl ServiceRenderer for Quadlet {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        let service = Service { backend: Backend::Quadlet, spec, layout };
        let options = podman::options(service)?;
        let mut unit = Unit::new(spec)?;
        // By default it would wait for a network that an airgapped site may never have.
        unit.section("Quadlet");
        unit.set("DefaultDependencies", "false");

        unit.section("Container");
        unit.set("ContainerName", &spec.name);
        unit.set("Image", escape::systemd::command([spec.image_name().as_str()]));
        if !spec.args.is_empty() {
            let word = |word: &String| escape::systemd::quadlet_word(word, "KNARR_EMPTY");
            unit.set("Exec", spec.args.iter().map(word).collect::<Vec<_>>().join(" "));
        }
        let stop =
            [format!("--stop-signal=SIG{}", spec.stop.signal), format!("--stop-timeout={}", spec.stop.timeout_secs)];
        for option in options.into_iter().chain(podman::entrypoint(&spec.exec)).chain(stop) {
            unit.set("PodmanArgs", escape::systemd::command([option.as_str()]));
        }
        if spec.user.is_some() {
            unit.set("PodmanArgs", "--user=${KNARR_USER}");
        }

        unit.section("Service");
        unit.set("Environment", "KNARR_EMPTY=");
        if let Some(user) = &spec.user {
            // podman would look the name up in the image, and not on this machine.
            let file = format!("%t/knarr-{}.user", spec.name);
            unit.set(
                "ExecStartPre",
                format_args!("/bin/sh -c 'echo KNARR_USER=$$(id -u {user}):$$(id -g {user}) >{file}'"),
            );
            unit.set("EnvironmentFile", format_args!("-{file}"));
        }
        let mut rendered = Rendered::default();
        if let Some(script) = podman::add_secrets(service, &mut rendered) {
            unit.set("ExecStartPre", escape::systemd::command(["/bin/sh", path_text(&script)?]));
        }
        unit.supervise(spec)?;
        unit.set("TimeoutStopSec", u64::from(spec.stop.timeout_secs) + 30);
        unit.section("Install");
        unit.set("WantedBy", "default.target");

        rendered.file(definition(service).to, 0o644, unit.0);
        rendered.files.reverse();
        let flag = if layout.root().is_some() { Systemd::System } else { Systemd::User }.flag();
        for verb in [&["daemon-reload"][..], &["start", &format!("{}.service", spec.name)]] {
            rendered.verb(["systemctl"].iter().chain(flag).chain(verb).copied());
        }
        rendered.notes.extend(spec.lacks_image());
        Ok(rendered)
    }
}

pub fn is_installed() -> bool {
    let generator = |home: &&str| Path::new(home).join("systemd/system-generators/podman-system-generator").exists();
    ["/usr/lib", "/usr/local/lib", "/lib"].iter().any(generator)
}

fn systemd() -> Systemd {
    if system::is_root() { Systemd::System } else { Systemd::User }
}

fn file(home: &Path, name: &str) -> PathBuf {
    home.join(FOLDER).join(format!("{name}.container"))
}

fn definition(service: Service) -> Symlink {
    Symlink {
        at: file(&systemd().config_home(), service.name()),
        to: file(service.layout.config_home(), service.name()),
    }
}

/// The generator enables every service that it makes. This link hides the one that it makes for that.
fn held_back(service: Service) -> Symlink {
    let wants = systemd().config_home().join(systemd().kind()).join("default.target.wants");
    Symlink { at: wants.join(format!("{}.service", service.name())), to: "/dev/null".into() }
}

impl Driver for Quadlet {
    fn problems(&self, layout: &Layout) -> Vec<String> {
        let mut problems = systemd().problems(layout);
        if !is_installed() {
            problems.push("Quadlet comes with podman 4.4 or later: install that, or use --service-manager oci".into());
        }
        problems
    }

    fn taken(&self, name: &str, layout: &Layout) -> Option<String> {
        let homes =
            [layout.config_home(), &systemd().config_home(), "/usr/share".as_ref()].map(|home| file(home, name));
        let container = || podman::has_container(name).then(|| format!("podman's {name}"));
        driver::first_existing(homes).or_else(|| systemd().taken(name, layout)).or_else(container)
    }

    fn install(&self, service: Service, rendered: &Rendered) -> Result<()> {
        if !definition(service).resolves() {
            held_back(service).make()?;
        }
        driver::write(service, rendered)?;
        definition(service).make()?;
        systemd().reload()
    }

    fn is_enabled(&self, service: Service) -> bool {
        definition(service).is_made() && !held_back(service).is_made()
    }

    fn enable(&self, service: Service) -> Result<()> {
        held_back(service).unmake()
    }

    fn disable(&self, service: Service) -> Result<()> {
        if definition(service).resolves() { held_back(service).make() } else { Ok(()) }
    }

    fn start(&self, service: Service) -> Result<()> {
        systemd().start(service)
    }

    fn stop(&self, service: Service) -> Result<()> {
        podman_volumes::sparing_anonymous(service, || systemd().stop_unit(service, definition(service).resolves()))
    }

    fn status(&self, service: Service) -> Result<Status> {
        systemd().status(service)
    }

    fn logs(&self, service: Service, lines: usize) -> Result<Excerpt> {
        systemd().logs(service, lines)
    }

    fn follow(&self, service: Service, each: logs::Sink) -> Result<()> {
        systemd().follow(service, each)
    }

    fn delete(&self, service: Service) -> Result<()> {
        definition(service).delete(service)?;
        held_back(service).unmake()?;
        podman::forget_secrets(service)?;
        systemd().reload()
    }
}
