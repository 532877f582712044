//! The days after: status, logs, start, stop and a shell.

use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::record::App;
use super::{Failed, Site};
use crate::install::{Condition, Op};
use crate::state::{Lock, audit};
use crate::{fsx, text};

#[derive(Debug, Serialize)]
pub struct Report {
    pub product: String,
    pub version: Option<semver::Version>,
    /// What `rollback` returns to.
    pub previous: Option<semver::Version>,
    pub digest: Option<String>,
    /// Installed, with every machine running, every app healthy, and no change unfinished.
    pub healthy: bool,
    pub unfinished: Option<String>,
    /// The process that is changing the site now.
    pub locked_by: Option<String>,
    pub machines: Vec<MachineReport>,
    pub apps: Vec<AppReport>,
    /// Where an uninstalled product's data still lies.
    pub kept_data: Vec<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct MachineReport {
    pub name: String,
    pub running: bool,
    pub summary: String,
    pub console: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct AppReport {
    pub name: String,
    pub machine: Option<String>,
    pub manager: String,
    #[serde(flatten)]
    pub condition: Condition,
    /// Where its ports are reached from the host.
    pub addresses: Vec<String>,
}

impl Site {
    pub(super) fn condition(&mut self, app: &App) -> Condition {
        if app
            .place
            .as_ref()
            .and_then(|name| self.machine(name))
            .is_some_and(|machine| matches!(machine.is_running(&self.host), Ok(false)))
        {
            return Condition::Stopped;
        }
        let events = self.events().clone();
        match self.call(&app.place, Op::Probe { plan: app.plan.clone(), patient: false }) {
            Ok(Condition::Unhealthy(why)) => Condition::Unhealthy(events.redact(&why)),
            Ok(condition) => condition,
            Err(error) => Condition::Unknown(events.redact(&format!("{error:#}"))),
        }
    }

    /// Each app's name, and where its ports are reached from the host.
    pub fn addresses(&self) -> Vec<(String, Vec<String>)> {
        let of = |App { place, plan }: &App| match place.as_ref().and_then(|name| self.machine(name)) {
            Some(machine) => machine.addresses(&self.host, &plan.service.ports),
            None => plan.service.ports.iter().map(|port| format!("{}:{port}", self.host_of(plan.name()))).collect(),
        };
        self.state.apps.iter().map(|app| (app.plan.name().to_owned(), of(app))).collect()
    }

    pub fn status(&mut self) -> Result<Report> {
        self.joined.iter().flat_map(|joined| &joined.elsewhere).for_each(|why| self.events().warn(why));
        let mut machines = Vec::new();
        for (name, machine) in &self.state.machines {
            let running = machine.is_running(&self.host)?;
            machines.push(MachineReport {
                name: name.clone(),
                running,
                summary: machine.info().summary(),
                console: machine.console_log(&self.host),
            });
        }
        let mut apps = Vec::new();
        for (app, (name, addresses)) in self.state.apps.clone().into_iter().zip(self.addresses()) {
            let condition = self.condition(&app);
            apps.push(AppReport {
                name,
                machine: app.place,
                manager: app.plan.manager.to_string(),
                condition,
                addresses,
            });
        }
        let well = machines.iter().all(|machine| machine.running)
            && apps.iter().all(|app| app.condition == Condition::Healthy);
        Ok(Report {
            product: self.product().to_owned(),
            version: self.current().map(|current| current.version.clone()),
            previous: self.previous().map(|previous| previous.version.clone()),
            digest: self.current().and_then(|current| current.installer.clone()),
            healthy: well && self.current().is_some() && self.interrupted().is_none(),
            unfinished: self.interrupted(),
            locked_by: self.lock.is_none().then(|| Lock::holder(self.layout())).flatten(),
            kept_data: if self.current().is_none() { self.data_places() } else { Vec::new() },
            machines,
            apps,
        })
    }

    /// The machines and the apps that a name stands for; all of them for none.
    fn select(&self, name: Option<&str>) -> Result<(Vec<String>, Vec<App>)> {
        ensure!(self.current().is_some(), "{} is not installed", self.product());
        let apps =
            |keep: &dyn Fn(&App) -> bool| self.state.apps.iter().filter(|app| keep(app)).cloned().collect::<Vec<_>>();
        let Some(name) = name else { return Ok((self.state.machines.keys().cloned().collect(), apps(&|_| true))) };
        match apps(&|app| app.plan.name() == name) {
            named if !named.is_empty() => Ok((Vec::new(), named)),
            _ if self.state.machines.contains_key(name) => {
                Ok((vec![name.to_owned()], apps(&|app| app.place.as_deref() == Some(name))))
            }
            _ => {
                let known = self
                    .state
                    .apps
                    .iter()
                    .map(|app| app.plan.name())
                    .chain(self.state.machines.keys().map(String::as_str));
                bail!("{} has no app or machine `{name}`; {}", self.product(), text::suggest(name, known))
            }
        }
    }

    /// Stops, starts, or does both to an app, a machine or everything.
    pub fn switch(&mut self, name: Option<&str>, stop: bool, start: bool) -> Result<()> {
        let (machines, apps) = self.select(name)?;
        self.lock()?;
        let mut switched = if stop { self.stop(&machines, &apps) } else { Ok(()) };
        if start {
            switched = switched.and_then(|()| self.start(&machines, &apps));
        }
        let record = self.audit_of(match (stop, start) {
            (true, true) => "restart",
            (true, false) => "stop",
            (false, _) => "start",
        })?;
        let recorded =
            record.append(self.layout(), if switched.is_ok() { "ok" } else { "failed" }, name.unwrap_or_default());
        switched.and(recorded).map_err(|error| Failed(format!("{error:#}")).into())
    }

    fn stop(&mut self, machines: &[String], apps: &[App]) -> Result<()> {
        for app in apps.iter().rev() {
            // A machine stops its own apps as it shuts down.
            let by_machine = |name: &String| {
                (machines.contains(name) && !self.is_lasting(&app.place))
                    || matches!(self.state.machines[name].is_running(&self.host), Ok(false))
            };
            if !app.place.as_ref().is_some_and(by_machine) {
                self.events().task(format!("Stopping {}", app.plan.name()));
                self.call::<()>(&app.place, Op::Stop(app.plan.clone()))?;
            }
        }
        for name in machines.iter().filter(|name| self.state.machines[*name].is_owned()) {
            self.events().task(format!("Shutting down machine {name}"));
            self.links.remove(name);
            self.state.machines[name].power().stop(&self.host)?;
        }
        Ok(())
    }

    fn start(&mut self, machines: &[String], apps: &[App]) -> Result<()> {
        for name in machines {
            self.call::<crate::service::Backend>(&Some(name.clone()), Op::Manager)?;
        }
        for App { place, plan } in apps {
            self.events().task(format!("Starting {}", plan.name()));
            self.call::<()>(place, Op::Start(plan.clone()))?;
            self.wait_healthy(place, plan)?;
        }
        Ok(())
    }

    /// The last lines of an app's log or a machine's console, or of all of them, each under its name.
    pub fn logs(&mut self, name: Option<&str>, lines: usize) -> Result<Vec<(String, String)>> {
        let (machines, apps) = self.select(name)?;
        let mut logs = Vec::new();
        for machine in &machines {
            logs.push((
                machine.clone(),
                text::printable(&fsx::tail(&self.state.machines[machine].console_log(&self.host), lines)?),
            ));
        }
        for App { place, plan } in apps.into_iter().filter(|_| name.is_none() || machines.is_empty()) {
            let source = plan.name().to_owned();
            match self.call::<String>(&place, Op::Logs { plan, lines }) {
                Ok(log) => logs.push((source, log)),
                Err(error) if name.is_none() => self.events().warn(format!("no log of {source}: {error:#}")),
                Err(error) => return Err(error),
            }
        }
        Ok(logs)
    }

    /// Sends each new line of the same logs to the events, until the process is ended.
    pub fn follow(mut self, name: Option<&str>) -> Result<()> {
        let (machines, apps) = self.select(name)?;
        self.links.clear();
        let (sender, ended) = std::sync::mpsc::channel();
        let spawn = |work: Box<dyn FnOnce() -> Result<()> + Send>| {
            let sender = sender.clone();
            std::thread::spawn(move || sender.send(work()));
        };
        for machine in &machines {
            let (source, events, console) =
                (machine.clone(), self.events().clone(), self.state.machines[machine].console_log(&self.host));
            spawn(Box::new(move || follow_file(&console, &|line| events.log(&source, &text::printable(line)))));
        }
        let apps: Vec<App> = apps.into_iter().filter(|_| name.is_none() || machines.is_empty()).collect();
        for App { plan, .. } in apps.iter().filter(|app| app.place.is_none()).cloned() {
            let (manager, events) = (self.manager(plan.manager), self.events().clone());
            spawn(Box::new(move || {
                manager.follow(&plan.service, &mut |line| {
                    events.log(plan.name(), line);
                    true
                })
            }));
        }
        for machine in self.state.machines.keys().cloned().collect::<Vec<_>>() {
            let plans: Vec<_> =
                apps.iter().filter(|app| app.place.as_ref() == Some(&machine)).map(|app| app.plan.clone()).collect();
            if !plans.is_empty() {
                let (link, events) = (self.take_link(&machine)?, self.events().clone());
                spawn(Box::new(move || link.follow(plans, &|app, line| events.log(app, line))));
            }
        }
        drop(sender);
        ended.into_iter().collect()
    }

    /// Runs a command, or a login shell, as root in a machine. Gives its exit code.
    pub fn shell(&mut self, machine: Option<&str>, argv: &[String]) -> Result<u8> {
        let names: Vec<&String> = self.state.machines.keys().collect();
        let name = match (machine, &names[..]) {
            (_, []) => bail!("{} has no machine; its apps run on this host", self.product()),
            (None, [only]) => (*only).clone(),
            (Some(name), _) if self.state.machines.contains_key(name) => name.to_owned(),
            _ => bail!("name the machine with --machine; {}", text::suggest(machine.unwrap_or_default(), names)),
        };
        let link = self.take_link(&name)?;
        // The command is left out: it may hold secrets.
        self.audit_of("shell")?.append(self.layout(), "started", &name)?;
        link.shell(argv)
    }

    /// The audit log's record of something done to the installed release.
    fn audit_of(&self, action: &str) -> Result<audit::Record> {
        let current = self.current().context("nothing is installed")?;
        Ok(audit::Record { action: action.to_owned(), ..self.audit(current, &[]) })
    }

    fn take_link(&mut self, machine: &str) -> Result<crate::link::Link> {
        self.connect(machine)?;
        self.links.remove(machine).context("the link is gone")
    }
}

fn follow_file(path: &Path, each: &dyn Fn(&str)) -> Result<()> {
    let mut file = BufReader::new(fs_err::File::open(path)?);
    file.seek(SeekFrom::End(0))?;
    let mut line = Vec::new();
    loop {
        file.read_until(b'\n', &mut line)?;
        if line.ends_with(b"\n") {
            each(&String::from_utf8_lossy(&std::mem::take(&mut line)));
        } else {
            std::thread::sleep(Duration::from_millis(250));
        }
    }
}
