//! A site that is a virtual machine of the customer's own disk image.
//!
//! That machine is itself a product of Knarr's, which has no app. So it boots, and is reached, as any other is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use knarr::internal::net::Port;
use knarr::internal::product::{MachineSpec, written_ports};
use knarr::internal::sandbox::{self, Root, Sandbox};
use knarr::layout::Layout;

use super::handle::{self, Site, file_name, plain};
use super::maker::{Blueprint, Maker, value_file};
use crate::rehearse::monitor::Monitor;
use crate::rehearse::release::Release;
use crate::rehearse::report::SiteReport;
use crate::rehearse::request;

const PRODUCT: &str = "rehearsal";
/// On the machine's data disk, since an image seldom has room to spare.
const MEDIUM: &str = "/var/lib/knarr/rehearsal";

pub struct Vm<'a> {
    pub blueprint: &'a Blueprint<'a>,
    pub disk: &'a Path,
}

pub fn obstacles(release: &Release) -> Vec<String> {
    let guests = release.machines().filter(|(_, machine)| matches!(machine, MachineSpec::Kvm(_)));
    guests.map(|(name, _)| format!("machine {name} has a disk image of its own: rehearse without --on")).collect()
}

impl Vm<'_> {
    fn layout(&self) -> Layout {
        Layout::new(self.blueprint.scratch.join("host"))
    }

    fn control(&self) -> String {
        self.layout().control_program(PRODUCT).display().to_string()
    }

    /// Gives the flow's path.
    fn write_project(&self) -> Result<PathBuf> {
        let Blueprint { scratch, releases, values } = *self.blueprint;
        let mut published = BTreeSet::new();
        for release in releases {
            for written in release.host_apps().flat_map(written_ports) {
                let port: Port = request::expand(values, release, &written)?;
                published.insert(format!("127.0.0.1:{}:{port}", port.number));
            }
        }
        let published = Vec::from_iter(published);
        let memory = 2048.max(1024 + releases.iter().map(|it| it.product.requires.memory_mib).max().unwrap_or(0));
        let machine =
            format!("Kvm(disk: \"disk\", cpus: 2, memory_mib: {memory}, data_gib: 64, publish: {published:?})");
        let manifest = format!(
            "Installer(name: {PRODUCT:?}, version: \"1\", flow: \"flow.ron\", machines: {{\"site\": {machine}}})"
        );
        fs_err::os::unix::fs::symlink(self.disk, scratch.join("disk"))?;
        fs_err::write(scratch.join("knarr.ron"), manifest)?;
        fs_err::write(scratch.join("flow.ron"), "[BootOS(backend: Kvm, os: \"site\")]")?;
        Ok(scratch.join("flow.ron"))
    }
}

impl Maker for Vm<'_> {
    fn describe(&self) -> SiteReport {
        SiteReport { disk: self.disk.file_name().map(|name| name.display().to_string()), ..SiteReport::default() }
    }

    fn isolate(&self) -> Result<()> {
        let (scratch, root) = (self.blueprint.scratch.to_owned(), Root::Own { shown: Vec::new() });
        Sandbox { scratch, root, engine: None, has_containers: false }.isolate()?;
        Ok(fs_err::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?)
    }

    fn entrance(&self) -> Vec<String> {
        handle::entrance(&self.control())
    }

    fn product_root(&self) -> &'static str {
        "/"
    }

    fn state_dir(&self) -> PathBuf {
        self.layout().state_dir()
    }

    fn make(&self, _: &Monitor) -> Result<Site> {
        sandbox::drop_privileges()?;
        let (mut boot, layout) = (plain(std::env::current_exe()?), self.layout());
        boot.arg("run").arg(self.write_project()?).args(["--yes", "--root"]).args(layout.root());
        boot.name("its boot").run_isolated().with_context(|| format!("{} gives no site", self.disk.display()))?;
        let mut site = Site {
            machine: Some(self.control()),
            root: self.product_root(),
            medium: MEDIUM,
            own_services: BTreeSet::new(),
        };
        let receive = |name: &str| {
            let mut command = site.command("/bin/sh");
            command.args(["-c", &format!("mkdir -p {MEDIUM} && cd {MEDIUM} && cat >{name} && chmod 700 {name}")]);
            command
        };
        for release in self.blueprint.releases {
            receive(&file_name(release)).stdin(fs_err::File::open(&release.file)?.into_file()).run()?;
        }
        for (number, value) in self.blueprint.values.iter().enumerate() {
            receive(&value_file(number)).input(&value.content)?.run()?;
        }
        let units =
            site.shell("ls /etc/systemd/system /usr/lib/systemd/system /lib/systemd/system 2>/dev/null; echo")?;
        site.own_services = units.lines().filter_map(|unit| unit.strip_suffix(".service")).map(String::from).collect();
        Ok(site)
    }
}
