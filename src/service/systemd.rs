//! systemd, the machine's or a user's.
//!
//! Every call to systemd is slow in an emulated guest, so a first install makes one: `systemctl start`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::{SECRETS, Service};
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::{ServiceSpec, path_text};
use super::status::Status;
use super::symlink::Symlink;
use super::unit::{self, Unit};
use super::{journal, logs, tracked};
use crate::hardening::selinux;
use crate::layout::Layout;
use crate::log::Excerpt;
use crate::process::{self, Command};
use crate::{escape, fsx};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Systemd {
    System,
    User,
}

impl ServiceRenderer for Systemd {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        spec.check_native()?;
        let service = Service { backend: self.backend(), spec, layout };
        let system = *self == Self::System;
        let mut unit = Unit::new(spec)?;
        unit.section("Service");
        unit.set("Type", "exec");
        // systemd refuses some characters in a program's path, but none in an argument.
        let awkward = spec.exec.contains(|c: char| "\"'\\$*?[".contains(c) || c.is_control());
        let shell = ["/bin/sh", "-c", r#"exec "$0" "$@""#].into_iter().filter(|_| awkward);
        unit.set("ExecStart", escape::systemd::command(shell.chain(spec.argv())));
        unit.set("WorkingDirectory", escape::systemd::bare_path(path_text(spec.folder())?)?);
        if let Some(user) = spec.user.as_ref().filter(|_| system) {
            unit.set("User", user);
        }
        for (name, value) in &spec.env {
            unit.set("Environment", escape::systemd::quote(&format!("{name}={value}")));
        }
        if !spec.secret_env.is_empty() {
            unit.set("EnvironmentFile", escape::systemd::glob_path(path_text(&service.own(SECRETS))?)?);
        }
        unit.set("SyslogIdentifier", &spec.name);
        unit.set("UMask", "0022");
        if let Some(files) = spec.limits.open_files {
            unit.set("LimitNOFILE", files);
        }
        if let Some(mib) = spec.limits.memory_mib {
            unit.set("MemoryMax", format_args!("{mib}M"));
        }
        unit.supervise(spec)?;
        unit.set("KillMode", "mixed");
        unit.set("KillSignal", format_args!("SIG{}", spec.stop.signal));
        // To systemd, 0 means for ever.
        unit.set("TimeoutStopSec", spec.stop.timeout_secs.max(1));
        if system && spec.binds_low_port() {
            unit.set("AmbientCapabilities", "CAP_NET_BIND_SERVICE");
        }
        for (name, value) in unit::hardening(spec, system) {
            unit.set(name, value);
        }
        if system && (spec.is_hardened_by("ProtectSystem") || spec.is_hardened_by("ProtectHome")) {
            unit.set("ReadWritePaths", "-/tmp -/var/tmp");
            for folder in &spec.writable {
                unit.set("ReadWritePaths", escape::systemd::quote(path_text(folder)?));
            }
        }
        unit.section("Install");
        unit.set("WantedBy", self.target());

        let mut rendered = Rendered::default();
        let definition = self.definition(service).to;
        rendered.file(definition.clone(), 0o644, unit.0);
        if !spec.secret_env.is_empty() {
            rendered.secret_file(service.own(SECRETS), escape::systemd::environment_file(&spec.secret_env));
        }
        let name = unit_name(&spec.name);
        let in_place = if system { layout.is_system() } else { layout.root().is_none() };
        let enabled = if in_place { &name } else { path_text(&definition)? };
        for verb in [&["daemon-reload"][..], &["enable", enabled], &["start", &name]] {
            rendered.verb(["systemctl"].iter().chain(self.flag()).chain(verb).copied());
        }
        if !system {
            rendered.note("a user's service starts at boot and outlives a logout only after `loginctl enable-linger`");
            rendered.note("a user's service runs as that user, with system calls filtered but the file system open");
            if spec.binds_low_port() {
                rendered.note(
                    "a user's service binds a port below 1024 only if net.ipv4.ip_unprivileged_port_start allows",
                );
            }
        }
        Ok(rendered)
    }
}

fn unit_name(name: &str) -> String {
    format!("{name}.service")
}

impl Systemd {
    fn backend(self) -> Backend {
        if self == Self::System { Backend::SystemdSystem } else { Backend::SystemdUser }
    }

    fn target(self) -> &'static str {
        if self == Self::System { "multi-user.target" } else { "default.target" }
    }

    pub fn flag(self) -> &'static [&'static str] {
        if self == Self::System { &[] } else { &["--user"] }
    }

    pub fn kind(self) -> &'static str {
        if self == Self::System { "systemd/system" } else { "systemd/user" }
    }

    /// The configuration folder that the running manager reads, whatever the site's root.
    pub fn config_home(self) -> PathBuf {
        match Layout::for_current_user() {
            _ if self == Self::System => "/etc".into(),
            Ok(own) if own.root().is_none() => own.config_home().to_owned(),
            _ => std::env::home_dir().unwrap_or_else(|| "/root".into()).join(".config"),
        }
    }

    fn definition(self, service: Service) -> Symlink {
        let file = Path::new(self.kind()).join(unit_name(service.name()));
        Symlink { at: self.config_home().join(&file), to: service.layout.config_home().join(file) }
    }

    /// What `systemctl enable` would make.
    fn wanted(self, service: Service) -> Symlink {
        let wants = self.config_home().join(self.kind()).join(format!("{}.wants", self.target()));
        Symlink { at: wants.join(unit_name(service.name())), to: self.definition(service).to }
    }

    /// `su` and `sudo` leave the variable unset, though the user's manager may well run.
    fn runtime_dir() -> PathBuf {
        let standard = || format!("/run/user/{}", rustix::process::geteuid().as_raw()).into();
        std::env::var_os("XDG_RUNTIME_DIR").map_or_else(standard, PathBuf::from)
    }

    fn is_up(self) -> bool {
        match self {
            Self::System => Path::new("/run/systemd/system").is_dir(),
            Self::User => Self::runtime_dir().join("systemd/private").exists(),
        }
    }

    fn command(self, program: &str) -> Command {
        let mut command = process::command(program);
        if self == Self::User {
            command.env("XDG_RUNTIME_DIR", Self::runtime_dir());
        }
        command
    }

    fn systemctl(self, args: &[&str]) -> Result<String> {
        self.command("systemctl").args(self.flag()).arg("--no-ask-password").args(args).run()
    }

    pub fn reload(self) -> Result<()> {
        if self.is_up() { self.systemctl(&["daemon-reload"]).map(drop) } else { Ok(()) }
    }

    fn show(self, service: Service) -> Result<BTreeMap<String, String>> {
        let wanted = "--property=ActiveState,SubState,MainPID,NRestarts,Result,ExecMainStatus,LoadState";
        let shown = self.systemctl(&["show", wanted, &unit_name(service.name())])?;
        Ok(shown
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
    }

    /// Stops the unit of this name. `defined` says whether Knarr's definition of it is in place.
    pub fn stop_unit(self, service: Service, defined: bool) -> Result<()> {
        if !self.is_up() {
            return Ok(());
        }
        // A unit that runs on after its file was deleted is still ours; one with a file elsewhere is not.
        let foreign = !defined && self.taken(service.name(), service.layout).is_some();
        if foreign || (!defined && self.status(service)? == Status::Stopped) {
            return Ok(());
        }
        let name = unit_name(service.name());
        // Otherwise the restart of a unit that wants this one would cancel the stop.
        if let Err(error) = self.systemctl(&["stop", "--job-mode=replace-irreversibly", &name]) {
            // systemd refuses to stop what it has not loaded.
            if self.status(service)? != Status::Stopped {
                return Err(error);
            }
        }
        // A unit that had to be killed would stay listed as failed. One that is not loaded makes this fail.
        let _ = self.systemctl(&["reset-failed", &name]);
        Ok(())
    }

    fn journal(self, service: Service, lines: usize) -> Command {
        let mut command = self.command("journalctl");
        let unit = if self == Self::System { "--unit" } else { "--user-unit" };
        command.args(["--quiet", "--no-pager", "--all", unit, &unit_name(service.name())]);
        command.arg(format!("--lines={lines}"));
        command
    }
}

impl Driver for Systemd {
    fn runs_here(&self, layout: &Layout) -> bool {
        layout.is_system() == (*self == Self::System) && self.is_up()
    }

    fn problems(&self, _: &Layout) -> Vec<String> {
        let mut problems = driver::lacks(self.backend(), *self == Self::System, &["systemctl"]);
        problems.extend((!self.is_up()).then(|| match self {
            Self::System => "systemd is not running on this machine: choose another --service-manager".to_owned(),
            Self::User => "no systemd runs for this user: have root run `loginctl enable-linger USER`".to_owned(),
        }));
        problems
    }

    fn taken(&self, name: &str, layout: &Layout) -> Option<String> {
        let shared = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"].map(PathBuf::from);
        let homes = [layout.config_home().to_owned(), self.config_home()].into_iter().chain(shared);
        let runtime = if *self == Self::System { "/run".into() } else { Self::runtime_dir() };
        let made = ["transient", "generator", "generator.late"].map(|folder| runtime.join("systemd").join(folder));
        let units = homes.map(|home| home.join(self.kind())).chain(made).map(|folder| folder.join(unit_name(name)));
        driver::first_existing(units)
    }

    fn install(&self, service: Service, rendered: &Rendered) -> Result<()> {
        let definition = self.definition(service);
        // systemd reads a unit that it has never seen by itself.
        let known = fsx::exists(&definition.at);
        driver::write(service, rendered)?;
        if !service.layout.is_system() {
            [definition.to.clone(), service.own("")]
                .iter()
                .filter(|it| it.exists())
                .try_for_each(|it| selinux::label(service.layout, it))?;
        }
        definition.make()?;
        if known { self.reload() } else { Ok(()) }
    }

    fn is_enabled(&self, service: Service) -> bool {
        self.definition(service).is_made() && self.wanted(service).at.exists()
    }

    fn enable(&self, service: Service) -> Result<()> {
        self.wanted(service).make()
    }

    fn disable(&self, service: Service) -> Result<()> {
        self.wanted(service).unmake()
    }

    fn start(&self, service: Service) -> Result<()> {
        let start = || self.systemctl(&["start", &unit_name(service.name())]).map(drop);
        start().or_else(|error| {
            let shown = self.show(service)?;
            // The stop of a run that was killed cannot be cancelled.
            if shown.get("ActiveState").is_some_and(|state| state == "deactivating") {
                return self.stop_unit(service, true).and_then(|()| start());
            }
            // Before version 246, systemd remembers that it once looked for a unit in vain.
            if shown.get("LoadState").is_none_or(|state| state != "not-found") {
                return Err(error.context(self.logs(service, 5).unwrap_or_default().text()));
            }
            self.reload().and_then(|()| start())
        })
    }

    fn stop(&self, service: Service) -> Result<()> {
        self.stop_unit(service, self.definition(service).resolves())
    }

    fn status(&self, service: Service) -> Result<Status> {
        let shown = self.show(service)?;
        let field = |name| shown.get(name).map_or("", String::as_str);
        Ok(match field("ActiveState") {
            state if state == "failed" || field("SubState").starts_with("auto-restart") => {
                Status::Failed(format!("it has exited ({}, status {})", field("Result"), field("ExecMainStatus")))
            }
            "inactive" => Status::Stopped,
            _ => tracked::running(field("MainPID").parse().unwrap_or(0), !matches!(field("NRestarts"), "" | "0")),
        })
    }

    fn logs(&self, service: Service, lines: usize) -> Result<Excerpt> {
        // It takes no larger number.
        journal::parse(&self.journal(service, lines.min(i32::MAX as usize)).arg("--output=json").run()?)
    }

    fn follow(&self, service: Service, each: logs::Sink) -> Result<()> {
        let mut command = self.journal(service, 0);
        command.args(["--output=cat", "--follow"]);
        logs::follow_command(command, each)
    }

    fn delete(&self, service: Service) -> Result<()> {
        self.definition(service).delete(service)?;
        self.reload()
    }
}
