//! A site of namespaces, whose root has only the base set and what the product asks of a site.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use knarr::internal::fsx;
use knarr::internal::needs::Kind;
use knarr::internal::process::{self, SYSTEM_PATH};
use knarr::internal::product::{MachineSpec, compose};
use knarr::internal::sandbox::{self, EngineKind, Root, Sandbox};
use knarr::internal::system::is_root;
use knarr::internal::watch::{self, Watcher};
use knarr::layout::Layout;

use super::base;
use super::handle::{Site, file_name};
use super::maker::{Blueprint, Maker, value_file};
use super::supply::Supply;
use crate::rehearse::monitor::Monitor;
use crate::rehearse::release::Release;
use crate::rehearse::report::SiteReport;
use crate::rehearse::request::Value;

const MEDIUM: &str = "/media/knarr";
const HOST_NAME: &str = "site";

pub struct Namespaces {
    sandbox: Sandbox,
    /// What the product has asked for, by name.
    supplied: BTreeSet<String>,
}

fn has_compose(release: &Release) -> bool {
    release.host_apps().any(|app| compose::of(app).is_some())
}

fn uses_podman(release: &Release) -> bool {
    release.host_apps().any(|app| release.is_image_only(app))
        || release.machines().any(|(_, machine)| matches!(machine, MachineSpec::Oci(_)))
}

fn engine() -> Option<EngineKind> {
    [("dockerd", EngineKind::Docker), ("podman", EngineKind::Podman)]
        .into_iter()
        .find_map(|(program, kind)| process::find(program).map(|_| kind))
}

pub fn obstacles(release: &Release) -> Vec<String> {
    let with_packages = release.host_apps().filter(|app| release.carries_packages(app));
    let mut problems = Vec::from_iter(
        with_packages
            .map(|app| format!("app {} carries system packages, which need a whole system: give --on", app.name)),
    );
    let lack = match (has_compose(release), uses_podman(release)) {
        (false, false) => None,
        _ if !is_root() => Some("root (use sudo)"),
        _ if !sandbox::has_cgroups() => Some("version 2 of cgroups"),
        (_, true) if process::find("podman").is_none() => Some("podman"),
        _ => engine().is_none().then_some("Docker or podman"),
    };
    problems.extend(
        lack.map(|lack| format!("its containers need {lack} on this machine, or else a virtual machine with --on")),
    );
    problems
}

impl Namespaces {
    /// Writes the root, but for what is mounted in it.
    pub fn prepare(blueprint: &Blueprint) -> Result<Self> {
        let Blueprint { scratch, releases, values } = *blueprint;
        let folders = releases.iter().filter_map(|it| it.file.parent().map(Path::to_owned));
        let private = folders.chain(std::env::current_dir()).chain(std::env::home_dir()).chain([scratch.to_owned()]);
        // A folder of the system is nobody's build folder.
        let mut supply = Supply::new(private.filter(|it| it.parent().is_some() && !it.starts_with("/usr")).collect());
        base::PROGRAMS.split(' ').for_each(|name| drop(supply.add_program(name)));
        base::LIBRARIES.split(' ').for_each(|name| supply.add_library(name, &[]));
        base::FILES.split(' ').for_each(|path| drop(supply.add(path.as_ref())));
        let names_podman = |it: &&Value| it.name.ends_with(".engine") && it.content.ends_with(b"podman.sock");
        let engine = values.iter().find(names_podman).map(|_| EngineKind::Podman).or_else(engine);
        let engine = engine.filter(|_| releases.iter().any(has_compose));
        let supplied = releases.iter().flat_map(|release| add_needs(&mut supply, release, engine)).collect();

        let root = scratch.join(sandbox::ROOT);
        let write = |path: &str, content: &[u8]| {
            let path = root.join(path.trim_start_matches('/'));
            path.parent().map(fs_err::create_dir_all).transpose().and_then(|_| fs_err::write(path, content))
        };
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
        configuration(&releases[0]).iter().try_for_each(|(path, text)| write(path, text.as_bytes()))?;
        ["root", "opt", "var/lib", "var/log", "usr/local/bin", "usr/local/sbin", &MEDIUM[1..]]
            .iter()
            .try_for_each(|folder| fs_err::create_dir_all(root.join(folder)))?;
        supply.links.extend([("/var/run".into(), "/run".into()), ("/var/lock".into(), "/run/lock".into())]);
        for (link, target) in supply.links.iter().filter(|(link, _)| !supply.is_within_a_folder(link)) {
            let link = root.join(link.strip_prefix("/")?);
            link.parent().map(fs_err::create_dir_all).transpose()?;
            (!fsx::exists(&link)).then(|| fs_err::os::unix::fs::symlink(target, &link)).transpose()?;
        }
        let mut shown = Vec::from_iter(supply.places().map(|path| (path.clone(), path.clone())));
        for release in releases {
            let place = Path::new(MEDIUM).join(file_name(release));
            if rustix::fs::access(&release.file, rustix::fs::Access::EXEC_OK).is_ok() {
                shown.push((release.file.clone(), place));
            } else {
                let copy = root.join(place.strip_prefix("/")?);
                fs_err::copy(&release.file, &copy)?;
                fs_err::set_permissions(copy, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
            }
        }
        for (number, value) in values.iter().enumerate() {
            write(&format!("{MEDIUM}/{}", value_file(number)), &value.content)?;
        }
        let has_containers = engine.is_some() || releases.iter().any(uses_podman);
        let sandbox = Sandbox { scratch: scratch.to_owned(), root: Root::Own { shown }, engine, has_containers };
        Ok(Self { sandbox, supplied })
    }
}

/// Gives the names of what it has added.
fn add_needs(supply: &mut Supply, release: &Release, engine: Option<EngineKind>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for need in release.host_apps().filter_map(|app| release.needs.get(&app.name)).flatten() {
        match need.kind {
            Kind::Program | Kind::Interpreter
                if base::PROGRAMS.split(' ').any(|it| Path::new(&need.name).ends_with(it)) =>
            {
                supply.add_program(&need.name);
            }
            Kind::Program | Kind::Interpreter => supply.add_software(&need.name),
            Kind::Loader | Kind::LinkTarget => drop(supply.add(need.name.as_ref())),
            Kind::Library => supply.add_library(&need.name, &need.folders),
        }
        names.insert(need.name.clone());
    }
    let mut programs = release.product.requires.commands.clone();
    programs.extend(release.product.modules.values().flat_map(|module| module.run.clone()));
    let needs_compose = release.host_apps().filter_map(compose::of).any(|project| !project.carries_program);
    programs.extend(needs_compose.then(|| "docker-compose".to_owned()));
    programs.iter().for_each(|name| supply.add_software(name));
    names.extend(programs);
    let has_guests = release.machines().any(|(_, machine)| matches!(machine, MachineSpec::Kvm(_)));
    for (name, is_needed, lists) in [
        ("QEMU", has_guests, [base::QEMU, ""]),
        ("Docker", engine == Some(EngineKind::Docker), [base::DOCKER, base::ENGINE_TOOLS]),
        ("podman", engine == Some(EngineKind::Podman) || uses_podman(release), [base::PODMAN, base::ENGINE_TOOLS]),
    ] {
        if is_needed {
            lists.iter().flat_map(|list| list.split_whitespace()).for_each(|name| supply.add_software(name));
            names.insert(name.to_owned());
        }
    }
    names
}

/// The site's own files in `/etc`. It passes for the first system that the product requires.
fn configuration(release: &Release) -> Vec<(&'static str, String)> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let own = |line: String| if is_root() { String::new() } else { line };
    let system = release.product.requires.os.first().map_or("linux", String::as_str);
    let (id, version) = system.rsplit_once('-').unwrap_or((system, "1"));
    let accounts = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/usr/sbin/nologin\n";
    vec![
        ("/etc/passwd", accounts.to_owned() + &own(format!("operator:x:{user}:{group}::/root:/bin/sh\n"))),
        ("/etc/group", "root:x:0:\nnogroup:x:65534:\n".to_owned() + &own(format!("operator:x:{group}:\n"))),
        ("/etc/hosts", format!("127.0.0.1 localhost\n::1 localhost\n198.18.0.2 {HOST_NAME}\n")),
        ("/etc/hostname", format!("{HOST_NAME}\n")),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
        ("/etc/os-release", format!("ID={id}\nVERSION_ID={version}\n")),
    ]
}

impl Maker for Namespaces {
    fn describe(&self) -> SiteReport {
        let untested = if is_root() { "systemd or a reboot" } else { "accounts, systemd or a reboot" };
        SiteReport {
            disk: None,
            base: [base::PROGRAMS, base::LIBRARIES, base::FILES].join(" ").split(' ').map(String::from).collect(),
            supplied: self.supplied.clone(),
            untested: Some(untested.to_owned()),
        }
    }

    fn isolate(&self) -> Result<()> {
        self.sandbox.isolate()?;
        rustix::system::sethostname(HOST_NAME.as_bytes())?;
        // On a real site the app's service gets the right to such a port.
        Ok(fs_err::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?)
    }

    fn entrance(&self) -> Vec<String> {
        let commands = Layout::new(self.product_root()).control_program("");
        let path = format!("PATH={}:{SYSTEM_PATH}", commands.with_file_name("").display());
        let mark = format!("{}=", watch::VENDOR_MARK);
        ["nsenter", "--target=1", "--mount", "--root", "--wd", "/usr/bin/env", "-i", &path, &mark]
            .map(String::from)
            .into()
    }

    /// Only root has accounts to give, and `/` is no place for a product without them.
    fn product_root(&self) -> &'static str {
        if is_root() { "/" } else { "/site" }
    }

    fn state_dir(&self) -> PathBuf {
        Layout::new(self.sandbox.scratch.join(sandbox::ROOT).join(&self.product_root()[1..])).state_dir()
    }

    fn make(&self, monitor: &Monitor) -> Result<Site> {
        let (watcher, monitor) = (Watcher::new()?, monitor.clone());
        self.sandbox.enter()?;
        watch::use_as_name_server()?;
        std::thread::spawn(move || {
            // With nobody watching, the rehearsal would pass whatever the product tried.
            let Err(error) = watcher.run(|attempt| monitor.record(None, attempt));
            knarr_stub::output::error(error.context("cannot watch the site's network"));
            std::process::exit(1)
        });
        self.sandbox.start_engine()?;
        sandbox::drop_privileges()?;
        Ok(Site { machine: None, root: self.product_root(), medium: MEDIUM, own_services: BTreeSet::new() })
    }
}
