//! A virtual machine: its disks, its service on the host, and the way to its agent.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::seed::Seed;
use super::{Accel, Host, KvmFails, Purpose, qemu, runner};
use crate::install::Payload;
use crate::link::{Link, LinkLost};
use crate::product::{Forward, KvmSpec, Settings, part};
use crate::service::{Backend, Manager, ServiceSpec, Status};
use crate::{event, fsx};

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

/// What a flow asks of a virtual machine.
pub(crate) struct KvmRequest {
    pub name: String,
    pub spec: KvmSpec,
    pub settings: Settings,
    /// The cloud-config, with its names resolved.
    pub config: Option<String>,
    pub ports: Vec<u16>,
    pub accel: Accel,
    pub kvm_failed: bool,
    pub manager: Backend,
}

impl KvmRequest {
    fn seed(&self, payload: &Payload) -> Seed<'_> {
        let packages_first = payload.has(&part::machine_packages(&self.name));
        Seed { hostname: &self.name, config: self.config.as_deref(), settings: &self.settings, packages_first }
    }

    pub fn resolve(&self, host: &Host, payload: &Payload) -> Result<Kvm> {
        let name = &self.name;
        let image = payload.measure(&part::machine(name))?.unwrap_or_default();
        let system = Sha256::digest(format!("{}{}", image.digest, self.seed(payload).identity()));
        let control = host.layout.control_program(&host.product);
        let mut kvm = Kvm {
            name: name.clone(),
            system: hex::encode(&system[..8]),
            spec: KvmSpec { settings: Default::default(), ..self.spec.clone() },
            settings: self.settings.clone(),
            forwards: self.settings.forwards(self.ports.iter().copied()),
            accel: self.accel,
            emulated: self.accel.emulates(self.kvm_failed),
            kvm_failed: self.kvm_failed,
            manager: self.manager,
            service: ServiceSpec::new(format!("{}-{name}", host.product), control.display().to_string()),
        };
        kvm.service.args = ["run-vm".to_owned(), "--".to_owned()].into_iter().chain(qemu::argv(&kvm)).collect();
        kvm.service.description = format!("Machine {name} of {}, installed by Knarr", host.product);
        kvm.service.working_dir = host.machine_folder(name);
        kvm.service.log_dir = host.machine_folder(name);
        kvm.service.stop.timeout_secs = runner::SHUTDOWN.as_secs() as u32 + 15;
        kvm.service.relax = vec!["all".to_owned()];
        Ok(kvm)
    }

    /// Unfolds the system disk and writes the seed volume.
    pub fn create_system(&self, kvm: &Kvm, host: &Host, payload: &Payload) -> Result<()> {
        let (part, folder) = (part::machine(&self.name), kvm.system_folder(host));
        let bytes = payload.measure(&part)?.unwrap_or_default().packed_bytes;
        fsx::make_dir(&host.machine_folder(&self.name), 0o700)?;
        fsx::remove(&folder)?;
        host.events.transfer(format!("Unpacking machine {}", self.name), bytes);
        payload.unfold(&part, &folder, &|bytes| host.events.progress(bytes))?;
        fs_err::set_permissions(folder.join("disk"), std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        if qemu::needs_uefi(&self.spec) {
            let (_, variables) = qemu::uefi().context("the host's UEFI firmware is gone")?;
            fsx::write(&folder.join(qemu::UEFI_VARIABLES), 0o600, fs_err::read(variables)?)?;
        }
        let instance = format!("knarr-{}", kvm.system);
        fsx::replace_with(&folder.join(qemu::SEED), 0o600, |file| {
            self.seed(payload).write(file, &instance, host.stub()?)
        })
    }
}

impl Kvm {
    pub fn argv(&self) -> &[String] {
        &self.service.args[2..]
    }

    /// Its size and its ways in, for people.
    pub fn summary(&self) -> String {
        let Settings { cpus, memory_mib, data_gib, bridge, address, .. } = &self.settings;
        let mut facts = vec![format!("{cpus} CPUs, {memory_mib} MiB, data disk of {data_gib} GiB")];
        facts.push(if self.emulated { "emulated" } else { "KVM" }.to_owned());
        facts.extend(bridge.iter().zip(address).map(|(bridge, address)| format!("{address} on {bridge}")));
        facts.extend(self.forwards.iter().map(|forward| format!("port {} at {}", forward.guest, forward.host)));
        facts.join(", ")
    }

    fn system_folder(&self, host: &Host) -> PathBuf {
        host.machine_folder(&self.name).join(qemu::system_folder(&self.system))
    }

    /// The size of the data disk, if there is one.
    pub fn data_bytes(&self, host: &Host) -> Option<u64> {
        Some(host.machine_folder(&self.name).join(qemu::DATA_DISK).metadata().ok()?.len())
    }

    /// Creates the data disk or makes it larger. It never shrinks.
    pub fn grow_data(&self, host: &Host) -> Result<()> {
        let path = host.machine_folder(&self.name).join(qemu::DATA_DISK);
        let disk = fs_err::OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
        Ok(disk.set_len(disk.metadata()?.len().max(u64::from(self.settings.data_gib) << 30))?)
    }

    fn manager(&self, host: &Host) -> Manager {
        Manager::new(self.manager, &host.layout)
    }

    pub(super) fn exists(&self, host: &Host) -> bool {
        self.system_folder(host).join("disk").exists() && self.data_bytes(host).is_some()
    }

    pub(super) fn is_running(&self, host: &Host) -> Result<bool> {
        Ok(matches!(self.manager(host).status(&self.service)?, Status::Running { .. }))
    }

    pub(super) fn is_defined(&self, host: &Host) -> bool {
        self.manager(host).installed_as(&self.service)
    }

    pub(super) fn start(&self, host: &Host) -> Result<()> {
        let manager = self.manager(host);
        if !self.is_defined(host) {
            manager.install(&self.service)?;
            manager.enable(&self.service)?;
        }
        if !self.is_running(host)? {
            for stale in [runner::UNPLUG, qemu::QEMU_LOG] {
                fsx::remove(&host.machine_folder(&self.name).join(stale))?;
            }
            manager.start(&self.service)?;
        }
        Ok(())
    }

    pub(super) fn stop(&self, host: &Host) -> Result<()> {
        self.manager(host).stop(&self.service)
    }

    pub(super) fn retire(&self, host: &Host, unplug: bool) -> Result<()> {
        let marker = host.machine_folder(&self.name).join(runner::UNPLUG);
        if unplug && host.machine_folder(&self.name).exists() {
            fs_err::write(&marker, "")?;
        }
        self.manager(host).remove(&self.service)?;
        fsx::remove(&marker)
    }

    pub(super) fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        let folder = host.machine_folder(&self.name);
        let (port, claim) = claim_port(&folder, purpose)?;
        let limit = match purpose {
            Purpose::Change => self.settings.boot_timeout_secs,
            Purpose::Observe => self.settings.boot_timeout_secs.min(15),
        };
        let started = Instant::now();
        let mut console = (0, started);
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
            ensure!(self.is_running(host)?, "QEMU has ended");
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

    pub(super) fn last_words(&self, host: &Host) -> String {
        let tail = |name, lines| fsx::tail(&host.machine_folder(&self.name).join(name), lines).unwrap_or_default();
        let console = crate::text::printable(&tail(qemu::CONSOLE, 25));
        let mut words = match console.trim() {
            "" => {
                "Its console is empty: the disk may not be bootable, or its kernel may lack console=ttyS0.".to_owned()
            }
            console => format!("The end of its console:\n{console}"),
        };
        if let complaints @ [_, ..] = tail(qemu::QEMU_LOG, 10).as_bytes() {
            words += &format!("\nQEMU says:\n{}", String::from_utf8_lossy(complaints));
        }
        words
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

pub(super) fn tidy(folder: &Path, system: Option<&str>, keep_data: bool) -> Result<()> {
    for entry in fsx::entries(folder)? {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let keep = match system {
            Some(system) => !name.contains("system-") || name == qemu::system_folder(system),
            None => keep_data && name == qemu::DATA_DISK,
        };
        if !keep {
            fsx::remove(&entry)?;
        }
    }
    folder.ancestors().take(2).for_each(fsx::remove_if_empty);
    Ok(())
}
