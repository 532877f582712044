//! A virtual machine: its disks, its service on the host, and the way to its agent.

mod accel;
mod board;
mod first_boot;
mod qemu;
mod runner;

use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use serde::{Deserialize, Serialize};

use super::{Findings, Host, Kind, Machine, Purpose, Request, Transition};
use crate::link::{Link, LinkLost};
use crate::product::{Forward, KvmSpec, Settings, part};
use crate::service::{Backend, Manager, ServiceSpec, Status};
use crate::sha256::Sha256;
use crate::{event, fsx};

pub use accel::Accel;
use accel::KvmFails;
use board::NATIVE;
pub use runner::run_vm;

/// Under KVM a guest reports in within seconds. One that has shown no sign of life for this long hangs.
const KVM_SILENCE: Duration = Duration::from_secs(60);
const KVM_ERRORS: [&str; 4] = ["KVM internal error", "KVM: entry failed", "failed to initialize kvm", "kvm run failed"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kvm {
    pub name: String,
    /// Follows from the image and the seed.
    pub system: String,
    pub spec: KvmSpec,
    pub settings: Settings,
    pub forwards: Vec<Forward>,
    pub accel: Accel,
    pub emulated: bool,
    /// KVM looked usable but did not run this guest, so `auto` does not try it again.
    pub kvm_failed: bool,
    pub manager: Backend,
    pub service: ServiceSpec,
}

impl Kvm {
    pub(super) fn resolve(spec: &KvmSpec, request: &Request, host: &Host) -> Result<Self> {
        let kvm_failed = matches!(&request.installed, Some(Machine::Kvm(kvm)) if kvm.kvm_failed);
        Self::resolve_knowing(kvm_failed, spec, request, host)
    }

    fn resolve_knowing(kvm_failed: bool, spec: &KvmSpec, request: &Request, host: &Host) -> Result<Self> {
        let name = &request.name;
        let image = request.payload.measure(&part::machine(name))?.unwrap_or_default();
        let system = Sha256::digest(format!("{}{}", image.digest, first_boot::identity(request)));
        let control = host.layout.control_program(&host.product);
        let mut kvm = Kvm {
            name: name.clone(),
            system: hex::encode(&system[..8]),
            spec: KvmSpec { settings: Default::default(), ..spec.clone() },
            settings: request.settings.clone(),
            forwards: request.settings.forwards(request.ports.iter().copied()),
            accel: request.accel,
            emulated: request.accel.emulates(kvm_failed),
            kvm_failed,
            manager: request.manager,
            service: ServiceSpec::new(format!("{}-{name}", host.product), control.display().to_string()),
        };
        kvm.service.args = ["run-vm".to_owned(), "--".to_owned()].into_iter().chain(qemu::argv(NATIVE, &kvm)).collect();
        kvm.service.description = format!("Machine {name} of {}, installed by Knarr", host.product);
        kvm.service.working_dir = host.machine_folder(name);
        kvm.service.log_dir = host.machine_folder(name);
        kvm.service.stop.timeout_secs = runner::SHUTDOWN.as_secs() as u32 + 15;
        kvm.service.relax = vec!["all".to_owned()];
        Ok(kvm)
    }

    fn system_folder(&self, host: &Host) -> PathBuf {
        host.machine_folder(&self.name).join(qemu::system_folder(&self.system))
    }

    fn data_disk(&self, host: &Host) -> PathBuf {
        host.machine_folder(&self.name).join(qemu::DATA_DISK)
    }

    /// The size of the data disk, if there is one.
    fn data_bytes(&self, host: &Host) -> Option<u64> {
        Some(self.data_disk(host).metadata().ok()?.len())
    }

    fn wanted_data_bytes(&self) -> u64 {
        u64::from(self.settings.data_gib) << 30
    }

    fn manager(&self, host: &Host) -> Manager {
        Manager::new(self.manager, &host.layout)
    }
}

impl Kind for Kvm {
    fn name(&self) -> &str {
        &self.name
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn system(&self) -> &str {
        &self.system
    }

    fn summary(&self) -> String {
        let Settings { cpus, memory_mib, data_gib, bridge, address, .. } = &self.settings;
        let mut facts = vec![format!("{cpus} CPUs, {memory_mib} MiB, data disk of {data_gib} GiB")];
        facts.push(if self.emulated { "emulated" } else { "KVM" }.to_owned());
        facts.extend(bridge.iter().zip(address).map(|(bridge, address)| format!("{address} on {bridge}")));
        facts.extend(self.forwards.iter().map(|forward| format!("port {} at {}", forward.guest, forward.host)));
        facts.join(", ")
    }

    fn words(&self, transition: Transition) -> &'static str {
        match transition {
            Transition::Create => "create",
            Transition::CreateOnKeptData => "create, with the data disk that was kept",
            Transition::NewSystem => "a new system disk; its data disk stays",
            Transition::NewSettings => "restart with new settings",
            Transition::Recreate => "make a new system disk, and install its apps again",
            Transition::Redefine => "define its service again",
            Transition::Start => "start it",
            Transition::Remove => "remove; its data disk stays",
        }
    }

    fn has_data_disk(&self) -> bool {
        true
    }

    fn service(&self) -> Option<(Backend, &ServiceSpec)> {
        Some((self.manager, &self.service))
    }

    fn forwards(&self) -> &[Forward] {
        &self.forwards
    }

    fn changes_with(&self, accel: Accel) -> bool {
        accel.emulates(self.kvm_failed) != self.emulated
    }

    fn memory_mib(&self) -> u32 {
        self.settings.memory_mib
    }

    fn system_bytes(&self, host: &Host, request: &Request) -> Result<u64> {
        let image = request.payload.measure(&part::machine(&self.name))?.unwrap_or_default();
        let seed = host.stub()?.bytes().len() as u64 + (4 << 20);
        // The least that mkfs.ext4 writes.
        let formatting = if self.has_data(host) { 0 } else { (self.wanted_data_bytes() >> 12).min(4 << 20) };
        Ok(image.disk_bytes + seed + formatting)
    }

    fn sparse_bytes(&self, host: &Host) -> u64 {
        let taken = self.data_disk(host).metadata().map_or(0, |disk| disk.blocks() * 512);
        self.wanted_data_bytes().saturating_sub(taken)
    }

    fn preflight(&self, host: &Host, _: &Request, had_data: bool) -> Result<Findings> {
        let (name, mut found) =
            (&self.name, Findings { problems: qemu::problems(NATIVE, self), ..Findings::default() });
        match (self.accel, Accel::obstacle()) {
            (Accel::Kvm, Some(why)) => {
                found.problems.push(format!("--accel kvm cannot work: {why}. Mend that, or give --accel tcg"))
            }
            (Accel::Auto, why) if self.emulated => found.warnings.push(format!(
                "KVM is not usable ({}), so machine {name} falls back to emulation (TCG), which is many times slower",
                why.unwrap_or_else(|| "it did not run the guest before".to_owned())
            )),
            _ => {}
        }
        let folder = host.machine_folder(name);
        match self.data_bytes(host) {
            None if had_data => found.problems.push(format!(
                "the data disk of machine {name} is missing from {}: put it back, or start afresh with `uninstall --purge`",
                folder.display()
            )),
            Some(bytes) if bytes >> 30 > self.settings.data_gib.into() => found.problems.push(format!(
                "the data disk of machine {name} cannot shrink: give --set {name}.data_gib={}",
                bytes >> 30
            )),
            _ => {}
        }
        Ok(found)
    }

    /// Unfolds the system disk and writes the seed volume.
    fn create(&self, host: &Host, request: &Request) -> Result<()> {
        let folder = self.system_folder(host);
        request.unfold(host, &part::machine(&self.name), &folder)?;
        fs_err::set_permissions(folder.join("disk"), std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        if NATIVE.needs_uefi(&self.spec) {
            let (_, variables) = NATIVE.uefi().context("the host's UEFI firmware is gone")?;
            fsx::write(&folder.join(qemu::UEFI_VARIABLES), 0o600, fs_err::read(variables)?)?;
        }
        fsx::write(&folder.join(qemu::SEED), 0o600, first_boot::volume(request, &self.system, host.stub()?)?)
    }

    /// Creates the data disk or makes it larger. It never shrinks.
    fn provision(&self, host: &Host, _: &Request) -> Result<()> {
        let disk = fs_err::OpenOptions::new().create(true).append(true).mode(0o600).open(self.data_disk(host))?;
        Ok(disk.set_len(disk.metadata()?.len().max(self.wanted_data_bytes()))?)
    }

    fn fallback(&self, host: &Host, request: &Request, error: anyhow::Error) -> Result<Machine> {
        let name = &self.name;
        if !error.is::<KvmFails>() {
            return Err(error);
        }
        ensure!(self.accel == Accel::Auto, "{error}; give --accel tcg to emulate machine {name}");
        host.events.warn(format!("{error}; machine {name} falls back to emulation, which is many times slower"));
        Self::resolve_knowing(true, &self.spec, request, host).map(|kvm| Machine::Kvm(kvm.into()))
    }

    fn tidy(&self, host: &Host, in_use: Option<&str>, keep_data: bool) -> Result<()> {
        super::keep_only(host, &self.name, |name| match in_use {
            Some(system) => !name.contains("system-") || name == qemu::system_folder(system),
            None => keep_data && name == qemu::DATA_DISK,
        })
    }

    fn has_data(&self, host: &Host) -> bool {
        self.data_bytes(host).is_some()
    }

    fn exists(&self, host: &Host) -> bool {
        self.system_folder(host).join("disk").exists() && self.data_bytes(host).is_some()
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        Ok(matches!(self.manager(host).status(&self.service)?, Status::Running { .. }))
    }

    fn is_defined(&self, host: &Host) -> bool {
        self.manager(host).installed_as(&self.service)
    }

    fn start(&self, host: &Host) -> Result<()> {
        let manager = self.manager(host);
        if !self.is_defined(host) {
            manager.install(&self.service)?;
            manager.enable(&self.service)?;
        }
        if !self.is_running(host)? {
            // Its manager may be restarting it, and would go on calling it failed.
            manager.stop(&self.service)?;
            for stale in [runner::UNPLUG, qemu::QEMU_LOG] {
                fsx::remove(&host.machine_folder(&self.name).join(stale))?;
            }
            manager.start(&self.service)?;
        }
        Ok(())
    }

    fn stop(&self, host: &Host) -> Result<()> {
        self.manager(host).stop(&self.service)
    }

    fn retire(&self, host: &Host, unplug: bool) -> Result<()> {
        let marker = host.machine_folder(&self.name).join(runner::UNPLUG);
        if unplug && host.machine_folder(&self.name).exists() {
            fs_err::write(&marker, "")?;
        }
        self.manager(host).remove(&self.service)?;
        fsx::remove(&marker)
    }

    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        let folder = host.machine_folder(&self.name);
        let (port, claim) = claim_port(&folder, purpose)?;
        let limit = match purpose {
            Purpose::Change => self.settings.boot_timeout_secs,
            Purpose::Observe => self.settings.boot_timeout_secs.min(15),
        };
        let started = Instant::now();
        let mut console = (0, started);
        // Emulating several processors, QEMU now and then aborts while the kernel probes PCI, before any user's work.
        let mut restarts = 0..if self.emulated && purpose == Purpose::Change { 2 } else { 0 };
        let mut go_on = || {
            event::safe_point()?;
            let complaints = fsx::tail(&folder.join(qemu::QEMU_LOG), 100)?;
            if let Some(error) = KVM_ERRORS.into_iter().find(|error| complaints.contains(error)) {
                bail!(KvmFails(error.to_owned()));
            }
            let length = folder.join(qemu::CONSOLE).metadata().map_or(0, |console| console.len());
            if length != console.0 {
                console = (length, Instant::now());
            }
            let hangs = self.accel == Accel::Auto && !self.emulated && console.1.elapsed() > KVM_SILENCE;
            ensure!(!hangs, KvmFails(format!("no sign of life for {} s", KVM_SILENCE.as_secs())));
            if !self.is_running(host)? {
                ensure!(restarts.next().is_some(), "QEMU has ended");
                let said = complaints.lines().last().unwrap_or_default();
                host.events
                    .warn(format!("QEMU ended while machine {} booted, and is started again. {said}", self.name));
                self.start(host)?;
            }
            ensure!(
                started.elapsed().as_secs() < limit.into(),
                "it did not report in within {limit} s. Its image needs cloud-init with the NoCloud source, and virtio \
                 drivers. If it is only slow, give --set {}.boot_timeout_secs=SECONDS",
                self.name
            );
            Ok(())
        };

        // The way through /proc keeps the socket's path short.
        let handle = fs_err::File::open(&folder)?;
        let socket = format!("/proc/self/fd/{}/{}", handle.as_raw_fd(), qemu::link_socket(port));
        loop {
            if let Ok(stream) = UnixStream::connect(&socket) {
                let ends = (stream.try_clone()?.into(), stream.into());
                match Link::open(ends, Box::new(claim.try_clone()?), host.stub()?, &mut go_on) {
                    Err(error) if error.is::<LinkLost>() => {}
                    link => return link,
                }
            }
            std::thread::sleep(Duration::from_millis(250));
            go_on()?;
        }
    }

    fn last_words(&self, host: &Host, error: &anyhow::Error) -> Option<String> {
        if error.is::<KvmFails>() {
            return None;
        }
        let tail = |name, lines| fsx::tail(&host.machine_folder(&self.name).join(name), lines).unwrap_or_default();
        let console = crate::text::printable(&tail(qemu::CONSOLE, 25));
        let mut words = match console.trim() {
            "" => {
                format!(
                    "Its console is empty: the disk may not be bootable, or its kernel may lack console={}.",
                    NATIVE.console
                )
            }
            console => format!("The end of its console:\n{console}"),
        };
        if let complaints @ [_, ..] = tail(qemu::QEMU_LOG, 10).as_bytes() {
            words += &format!("\nQEMU says:\n{}", String::from_utf8_lossy(complaints));
        }
        Some(words)
    }
}

/// A port takes one host at a time, so each has a lock.
fn claim_port(folder: &Path, purpose: Purpose) -> Result<(usize, std::fs::File)> {
    for port in if purpose == Purpose::Change { 0..1 } else { 1..qemu::PORTS } {
        let file = fs_err::File::open(folder.join(format!("link{port}.lock")))
            .or_else(|_| fs_err::File::create(folder.join(format!("link{port}.lock"))))?
            .into_file();
        if file.try_lock().is_ok() {
            return Ok((port, file));
        }
    }
    bail!("all its links are in use; end a `shell` or `logs -f` and try again")
}
