//! `BootOS(backend: Kvm, ...)`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::boot;
use crate::install::Loose;
use crate::orchestration::context::{RunContext, StepOutcome};
use crate::orchestration::flow::Step;
use crate::orchestration::steering::{SteeringModule, not_mine};
use crate::product::{DiskFormat, Firmware, KvmSpec, MachineSpec, part};

/// A virtual machine's image and settings.
#[derive(Clone, Debug)]
pub struct KvmMachine {
    spec: KvmSpec,
    files: Vec<(String, PathBuf)>,
}

impl KvmMachine {
    /// A machine that boots from a raw or qcow2 disk.
    pub fn new(disk: impl AsRef<Path>) -> Self {
        let mut magic = [0; 4];
        // A disk that cannot be read is reported when it is needed.
        let qcow2 = std::fs::File::open(&disk).and_then(|mut disk| disk.read_exact(&mut magic)).is_ok()
            && magic == crate::disk::qcow2::MAGIC;
        let spec = KvmSpec { format: if qcow2 { DiskFormat::Qcow2 } else { DiskFormat::Raw }, ..KvmSpec::default() };
        Self { spec, files: vec![("disk".to_owned(), disk.as_ref().to_owned())] }
    }

    /// Boots this kernel directly.
    #[must_use]
    pub fn with_kernel(mut self, kernel: impl AsRef<Path>, initrd: Option<&Path>, cmdline: impl Into<String>) -> Self {
        (self.spec.kernel, self.spec.initrd, self.spec.cmdline) = (true, initrd.is_some(), Some(cmdline.into()));
        self.files.truncate(1);
        self.files.extend(initrd.map(|initrd| ("initrd".to_owned(), initrd.to_owned())));
        self.files.push(("kernel".to_owned(), kernel.as_ref().to_owned()));
        self
    }

    /// Chooses what starts the disk; BIOS unless told.
    #[must_use]
    pub fn with_firmware(mut self, firmware: Firmware) -> Self {
        self.spec.firmware = firmware;
        self
    }

    /// Sets a setting such as `memory_mib`.
    #[must_use]
    pub fn with_setting(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.spec.settings.insert(key.into(), value.into());
        self
    }
}

/// Declares a virtual machine. It powers on at the first step that needs it, or at the end of the flow.
///
/// Its outcome's `data` has `argv`: QEMU's command line, to be run in `folder`.
#[derive(Clone, Debug, Default)]
pub struct KvmBootModule {
    machines: BTreeMap<String, KvmMachine>,
    stub: Option<PathBuf>,
}

impl KvmBootModule {
    /// Gives it the machine that `BootOS(os: name)` means.
    #[must_use]
    pub fn with_machine(mut self, name: impl Into<String>, machine: KvmMachine) -> Self {
        self.machines.insert(name.into(), machine);
        self
    }

    /// Names the `knarr-stub` of this release of Knarr, which becomes the machines' agent. Unless told, it is on `PATH`.
    #[must_use]
    pub fn with_stub(mut self, path: impl AsRef<Path>) -> Self {
        self.stub = Some(path.as_ref().to_owned());
        self
    }

    fn declare<'a>(&self, step: &'a Step, context: &mut RunContext) -> Result<(&'a str, StepOutcome)> {
        let Step::BootOS { os, .. } = step else { return Err(not_mine(self, step)) };
        let spec = match self.machines.get(os) {
            Some(machine) => {
                context.session.desired.payload.add(part::machine(os), Loose::Files(machine.files.clone()));
                Some(MachineSpec::Kvm(machine.spec.clone()))
            }
            None => boot::from_manifest(context, os, self.kind()),
        };
        let lack = spec.is_none().then(|| format!("a disk image for machine {os}"));
        let spec = spec.unwrap_or(MachineSpec::Kvm(KvmSpec::default()));
        Ok((os, boot::declare(context, os, Some(spec), lack, self.stub.as_deref())?))
    }
}

impl SteeringModule for KvmBootModule {
    fn kind(&self) -> &str {
        "KvmBoot"
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        self.declare(step, context).map(drop)
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        let (name, outcome) = self.declare(step, context)?;
        let session = &context.session;
        if !session.desired.declared.machines.contains_key(name) {
            return Ok(outcome);
        }
        let host = context.host()?;
        let names = context.names().lenient();
        let mut config = session.desired.machine(name, &names, &host.layout)?;
        // Where nothing starts, the image need not exist.
        if !context.boot {
            config.payload = Default::default();
        }
        let machine = crate::machine::Machine::resolve(&host, &config, None)?;
        // The service is `run-vm -- ARGV`.
        let argv = machine.info().service.map(|(_, service)| &service.args[2..]);
        Ok(outcome.with_data(json!({"os": name, "argv": argv, "folder": host.machine_folder(name)})))
    }
}
