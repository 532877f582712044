//! All that would make a change fail on this host, found before anything is changed.

use std::cmp::Ordering;
use std::io::ErrorKind;
use std::mem::discriminant;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::path::Path;

use anyhow::Result;

use super::survey::Draft;
use super::{Intent, Order, Plan, Site, State, record};
use crate::install::{AppPlan, Op, Owned};
use crate::machine::{Findings, History, Machine, MachineConfig};
use crate::product::{Requirements, part};
use crate::service::{Manager, ServiceSpec};
use crate::{fsx, process, state};

impl Site {
    pub(super) fn preflight(&mut self, order: &Order, draft: &Draft, plan: &mut Plan) -> Result<()> {
        self.check_version(order, &draft.release, plan)?;
        plan.problems.extend(requirements(&order.product.requires));
        self.check_resources(order, draft, plan)?;
        let settled = self.is_settled();
        for (machine, request) in &draft.machines {
            self.check_machine(machine, request, settled, plan)?;
        }
        self.check_snapshots(order, plan);
        self.check_cluster(order, draft, plan);
        for app in draft.host_apps() {
            self.check_host_app(order, app, settled, plan)?;
        }
        if settled {
            self.check_ports(draft, plan)?;
            let control = self.layout().control_program(self.product());
            if self.host.stub.is_some() && self.current().is_none() && !self.was_in_cluster() && fsx::exists(&control) {
                plan.problems
                    .push(format!("{} exists, and Knarr did not put it there: move it away", control.display()));
            }
        }
        for list in [&mut plan.problems, &mut plan.warnings] {
            let mut seen = std::collections::BTreeSet::new();
            list.retain(|line| seen.insert(line.clone()));
        }
        Ok(())
    }

    fn check_version(&self, order: &Order, release: &super::Release, plan: &mut Plan) -> Result<()> {
        let Some(archive) = order.payload.archive().filter(|_| order.intent == Intent::Install) else { return Ok(()) };
        let (target, host) = (archive.seal().statement.target(), format!("{}-linux", std::env::consts::ARCH));
        if target != host {
            plan.problems
                .push(format!("this installer is for {target}, but the host is {host}: ask for one built for {host}"));
        }
        let mut pins = order
            .admission
            .as_ref()
            .map_or_else(|| state::pins(self.layout()), |admission| Ok(admission.policy.clone()))?;
        if let Err(error) = pins.rotate(&order.product.keys.introduce, &order.product.keys.retire) {
            plan.problems.push(format!("the release's key changes cannot be made: {error}"));
        }
        let Some(latest) = self.latest() else { return Ok(()) };
        let (new, old) = (&release.version, &latest.version);
        let objection = match new.cmp_precedence(old) {
            Ordering::Less => format!("{new} is older than {old}, which this site has"),
            Ordering::Equal if release.payload != latest.payload => {
                format!("this site has {old} too, but with other content")
            }
            _ => return Ok(()),
        };
        if order.allow_downgrade {
            plan.overrides.push(format!("--allow-downgrade: {objection}"));
        } else {
            plan.problems.push(format!("{objection}: if you mean to install this file, add --allow-downgrade"));
        }
        Ok(())
    }

    /// Snapshots are restored by their machine, before it gets a new system.
    fn check_snapshots(&self, order: &Order, plan: &mut Plan) {
        if !matches!(order.intent, Intent::Rollback { restore_data: true, .. }) {
            return;
        }
        for name in self.state.data.iter().filter(|data| data.snapshot.is_some()).flat_map(|data| &data.place) {
            if self.state.machines.get(name).is_some_and(|machine| !machine.exists(&self.host)) {
                plan.problems.push(format!(
                    "machine {name} has lost its system, so its data cannot be put back: run `install` to repair it first"
                ));
            }
        }
    }

    fn check_machine(&self, machine: &Machine, request: &MachineConfig, settled: bool, plan: &mut Plan) -> Result<()> {
        let name = machine.name();
        self.host.stub()?;
        if Machine::load_record(&self.host, name)?.is_some_and(|last| discriminant(&last) != discriminant(machine)) {
            plan.problems.push(format!(
                "this site has another kind of machine named {name}: have the new one renamed, or start afresh with `uninstall --purge`"
            ));
            return Ok(());
        }
        let installed = self.state.machines.get(name);
        let history = History { is_installed: installed.is_some(), had_data: self.state.disks.contains(name) };
        let Findings { problems, warnings, changes } = machine.preflight(&self.host, request, history)?;
        plan.problems.extend(problems);
        plan.warnings.extend(warnings);
        plan.changes.extend(changes);
        if let Some((backend, service)) = machine.info().service {
            let manager = Manager::new(backend, self.layout());
            let ours = installed.and_then(|old| old.info().service).is_some_and(|(old, _)| old == backend);
            if let Some(place) = manager.taken(&service.name).filter(|_| settled && !ours) {
                plan.problems.push(format!("a service named {} exists already ({place}): remove it", service.name));
            }
            check_service(&manager, service, plan);
        }
        Ok(())
    }

    fn check_host_app(&mut self, order: &Order, app: &AppPlan, settled: bool, plan: &mut Plan) -> Result<()> {
        let name = app.name();
        check_service(&Manager::new(app.manager, self.layout()), &app.service, plan);
        let exec = Path::new(&app.service.exec);
        if app.manager.runs_images() && app.service.image.is_none() {
            plan.problems.push(format!(
                "app {name} has no image for {}: choose another --service-manager, or have it built with `container:`",
                app.manager
            ));
        }
        if order.payload.has(&part::app_packages(name)) {
            if !self.layout().is_system() {
                plan.problems.push(format!(
                    "app {name} brings system packages, which go into / alone: run as root, without --root"
                ));
            }
        } else if !app.manager.runs_images()
            && !exec.starts_with(self.layout().app_dir(name))
            && !process::is_executable(exec)
        {
            plan.problems.push(format!("app {name} runs {}, which this host lacks: install it", exec.display()));
        }
        if settled {
            let (installed, data) = (self.state.app(&None, name), self.state.data(&None, name));
            let named = order.blueprint.app(&None, name).is_some_and(|draft| draft.spec.user.is_some());
            let owned = Owned {
                software: installed.is_some(),
                service: installed.is_some_and(|old| old.plan.manager == app.manager),
                folders: data.is_some(),
                files: self.state.config_files(&None, name),
                account: named
                    || data.is_some_and(|data| app.service.user.iter().all(|user| data.accounts.contains(user))),
            };
            plan.problems.extend(self.call::<Vec<String>>(&None, Op::Conflicts { plan: app.clone(), owned })?);
        }
        Ok(())
    }

    fn check_ports(&self, draft: &Draft, plan: &mut Plan) -> Result<()> {
        let mut wanted: Vec<(SocketAddrV4, String, String)> = Vec::new();
        for app in draft.host_apps() {
            let at = |port: &u16| SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, *port);
            wanted
                .extend(app.service.ports.iter().map(|port| (at(port), format!("app {}", app.name()), String::new())));
        }
        for (machine, MachineConfig { name, .. }) in &draft.machines {
            let remedy = |guest| format!(", or choose another with --set {name}.publish=ADDRESS:PORT:{guest}");
            wanted.extend(
                machine
                    .info()
                    .forwards
                    .iter()
                    .map(|forward| (forward.host, format!("machine {name}"), remedy(forward.guest))),
            );
        }
        let mut others = Vec::new();
        for folder in fsx::entries(&state::products_dir(self.layout()))?
            .into_iter()
            .filter(|folder| *folder != self.host.folder())
        {
            let product = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            others.extend(
                state::load::<State>(&folder.join(record::FILE))?
                    .host_ports()
                    .into_iter()
                    .map(|port| (port, product.clone())),
            );
        }
        let ours = self.state.host_ports();
        for (address, user, remedy) in wanted.into_iter().filter(|(address, ..)| !ours.contains(&address.port())) {
            let port = address.port();
            let trouble = match (others.iter().find(|(other, _)| *other == port), TcpListener::bind(address)) {
                (Some((_, product)), _) => format!("it belongs to {product}: uninstall that"),
                (None, Ok(_)) => continue,
                (None, Err(error)) => match error.kind() {
                    ErrorKind::AddrInUse => format!("it is in use: stop what `ss -ltnp 'sport = :{port}'` shows"),
                    ErrorKind::AddrNotAvailable => format!("this host has no address {}: add it", address.ip()),
                    ErrorKind::PermissionDenied => "only root may bind it: run as root".to_owned(),
                    _ => format!("{error}: mend that"),
                },
            };
            plan.problems.push(format!("{user} needs port {port}, but {trouble}{remedy}"));
        }
        Ok(())
    }
}

fn check_service(manager: &Manager, service: &ServiceSpec, plan: &mut Plan) {
    plan.problems.extend(manager.problems());
    match manager.render(service) {
        Ok(rendered) => plan.warnings.extend(rendered.notes),
        Err(error) => plan.problems.push(format!("{} cannot run under {}: {error:#}", service.name, manager.backend())),
    }
}

fn requirements(requires: &Requirements) -> Vec<String> {
    let lacking = requires.commands.iter().filter(|command| process::find(command).is_none());
    let mut problems: Vec<String> =
        lacking.map(|command| format!("the command {command} is required, but is not on PATH: install it")).collect();
    let system = operating_system();
    // `rhel-9` accepts 9.4.
    let accepts =
        |os: &String| system.strip_prefix(os).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']));
    if !requires.os.is_empty() && !requires.os.iter().any(accepts) {
        problems.push(format!("this host runs {system}: use one that runs {}", requires.os.join(" or ")));
    }
    problems
}

/// Such as `debian-12`.
pub(super) fn operating_system() -> String {
    let release = ["/etc/os-release", "/usr/lib/os-release"]
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok())
        .unwrap_or_default();
    let field =
        |key| release.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("unknown").trim_matches(['"', '\'']);
    format!("{}-{}", field("ID="), field("VERSION_ID="))
}
