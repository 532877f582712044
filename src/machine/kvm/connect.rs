//! Waiting for a virtual machine's agent, and telling why it does not come.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};

use super::board::NATIVE;
use super::definition::Kvm;
use super::{qemu, qmp};
use crate::link::Link;
use crate::machine::accel::Accel;
use crate::machine::capabilities::Power;
use crate::machine::folder::{self, CONSOLE};
use crate::machine::host::Host;
use crate::machine::provider::Purpose;
use crate::machine::transport;
use crate::{event, log_tail};

/// Under KVM a guest reports in within seconds. One that has shown no sign of life for this long hangs.
const KVM_SILENCE: Duration = Duration::from_secs(60);
/// After this long without a sign of life, QEMU is asked whether it has paused the guest.
const QUIET: Duration = Duration::from_secs(5);
const KVM_ERRORS: [&str; 5] =
    ["failed to set MSR", "KVM internal error", "KVM: entry failed", "failed to initialize kvm", "kvm run failed"];

/// KVM looked usable, but the guest does not run under it.
#[derive(Debug, thiserror::Error)]
#[error("KVM does not run the guest here ({0})")]
pub(super) struct KvmFails(String);

impl Kvm {
    pub(super) fn wait_for_agent(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        let folder = host.machine_folder(&self.name);
        let (port, claim) = claim_port(&folder, purpose)?;
        let limit = match purpose {
            Purpose::Change => self.settings.boot_timeout_secs,
            Purpose::Observe => self.settings.boot_timeout_secs.min(15),
        };
        let started = Instant::now();
        let (mut console, mut asked, mut has_run) = ((0, started), started, false);
        // Emulating several processors, QEMU now and then aborts while the kernel probes PCI, before any user's work.
        let mut restarts = 0..if self.emulated && purpose == Purpose::Change { 2 } else { 0 };
        let mut go_on = || {
            event::safe_point()?;
            let log = log_tail::read(&folder.join(qemu::QEMU_LOG), 100)?;
            if let Some(error) = KVM_ERRORS.into_iter().find(|error| log.contains(error)) {
                bail!(KvmFails(error.to_owned()));
            }
            let length = folder.join(CONSOLE).metadata().map_or(0, |console| console.len());
            if length != console.0 {
                console = (length, Instant::now());
            }
            if console.1.elapsed() > QUIET && asked.elapsed() > QUIET {
                asked = Instant::now();
                self.pause_cause(host).map_or(Ok(()), |cause| Err(anyhow!("it is paused, because {cause}")))?;
            }
            let is_silent =
                !has_run && self.accel == Accel::Auto && !self.emulated && console.1.elapsed() > KVM_SILENCE;
            has_run |= is_silent && qmp::has_written(&folder);
            ensure!(!is_silent || has_run, KvmFails(format!("no sign of life for {} s", KVM_SILENCE.as_secs())));
            if !self.service_is_running(host)? {
                ensure!(restarts.next().is_some(), "QEMU has ended");
                let said = log.lines().last().unwrap_or_default();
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

        let socket = qemu::link_socket(port);
        transport::poll(Duration::from_millis(250), &mut go_on, |go_on| match qmp::connect(&folder, &socket) {
            Ok(stream) => transport::link_over_stream(stream, claim.try_clone()?, host.stub()?, go_on),
            Err(_) => Ok(None),
        })
    }

    /// The ends of its console and of QEMU's log.
    pub(super) fn log_tails(&self, host: &Host) -> String {
        let mut text = match &*folder::console_tail(host, &self.name) {
            "" => format!(
                "Its console is empty: the disk may not be bootable, or its kernel may lack console={}.",
                NATIVE.console
            ),
            console => format!("The end of its console:\n{console}"),
        };
        let log = log_tail::read(&host.machine_folder(&self.name).join(qemu::QEMU_LOG), 10).unwrap_or_default();
        if !log.is_empty() {
            text += &format!("\nQEMU says:\n{log}");
        }
        text
    }
}

/// A port takes one host at a time, so each has a lock.
fn claim_port(folder: &Path, purpose: Purpose) -> Result<(usize, std::fs::File)> {
    for port in if purpose == Purpose::Change { 0..1 } else { 1..qemu::PORTS } {
        let lock = folder.join(qemu::link_lock(port));
        let file = fs_err::File::open(&lock).or_else(|_| fs_err::File::create(&lock))?.into_file();
        if file.try_lock().is_ok() {
            return Ok((port, file));
        }
    }
    bail!("all its links are in use; end a `shell` or `logs -f` and try again")
}
