//! Making and removing a machine's container, with its image and its network.

use anyhow::{Context, Result};

use super::definition::{DATA, Oci};
use crate::fsx;
use crate::install::container::{CONSOLE_MOUNT, STUB_MOUNT};
use crate::layout::Layout;
use crate::machine::config::MachineConfig;
use crate::machine::folder::{self, CONSOLE};
use crate::machine::host::Host;
use crate::process::{self, Command};
use crate::product::part;
use crate::service::podman;

/// In a system's folder: the digest of the stub that its container has.
pub(super) const STUB_DIGEST: &str = "stub.sha256";
/// In a system's folder: the name of the network that Knarr made for it.
const NETWORK: &str = "network";

pub(super) fn podman<const N: usize>(args: [&str; N]) -> Command {
    let mut command = process::command("podman");
    command.args(args);
    command
}

pub(super) fn succeeds<const N: usize>(args: [&str; N]) -> bool {
    podman(args).succeeds()
}

impl Oci {
    pub(super) fn create_system(&self, host: &Host, config: &MachineConfig) -> Result<()> {
        let (home, folder, stub) =
            (host.machine_folder(&self.name), folder::system(host, &self.name, &self.system), host.stub()?);
        self.remove_system(host, &self.system)?;
        fsx::make_dir(&folder.join("services"), 0o755)?;
        config.unpack(host, &part::image(&self.image), &folder.join("image"))?;
        host.events.task(format!("Loading the image {} into podman", self.image));
        podman::load_image(&folder.join("image"), &self.image_of(host, &self.system))?;
        fsx::remove(&folder.join("image"))?;
        fsx::write(&folder.join("stub"), 0o755, stub.bytes())?;
        fsx::write(&folder.join(STUB_DIGEST), 0o644, stub.digest())?;
        fsx::make_dir(&home.join(DATA), 0o755)?;
        fs_err::OpenOptions::new().create(true).append(true).open(home.join(CONSOLE))?;
        if let Some((subnet, gateway)) = self.subnet() {
            let network = self.network();
            fsx::write(&folder.join(NETWORK), 0o644, &network)?;
            if !succeeds(["network", "exists", &network]) {
                let create = ["network", "create", "--internal", "--disable-dns", "--subnet", &subnet, &network];
                // Unless told, podman gives the host no address on such a network.
                podman(create)
                    .arg(format!("--gateway={gateway}"))
                    .run()
                    .with_context(|| format!("choose another subnet with --set {}.address=ADDRESS", self.name))?;
            }
        }
        self.make_container(host)?;
        // podman's storage may be on any file system.
        rustix::fs::sync();
        Ok(())
    }

    fn make_container(&self, host: &Host) -> Result<()> {
        let (home, folder) = (host.machine_folder(&self.name), folder::system(host, &self.name, &self.system));
        let state = Layout::new("/").state_dir();
        let mut command = podman(["create", "--pull=never", "--http-proxy=false", "--restart=always", "--user=0:0"]);
        command.args(["--workdir=/", "--no-healthcheck", "--systemd=false", "--stop-signal=SIGTERM"]);
        command.args(["--stop-timeout=600", "--image-volume=ignore", "--name", &self.container(host)]);
        command.args(["--hostname", &self.name.replace(['.', '_'], "-"), "--network", &self.network()]);
        command.args(self.settings.lan_address().map(|ip| format!("--ip{}={ip}", if ip.is_ipv6() { "6" } else { "" })));
        for forward in self.settings.publish.iter().flatten() {
            command.arg(format!("--publish={}:{}", forward.host, forward.guest_port()));
        }
        for (from, to, options) in [
            (folder.join("stub"), STUB_MOUNT.into(), "ro,exec"),
            (home.join(CONSOLE), CONSOLE_MOUNT.into(), "rw"),
            (home.join(DATA), state.clone(), "rw"),
            // The services' definitions belong to the system, not to the data.
            (folder.join("services"), state.join("services"), "rw"),
        ] {
            command.arg(format!("--volume={}:{}:{options},z", from.display(), to.display()));
        }
        command.arg(format!("--entrypoint={STUB_MOUNT}")).arg(self.image_of(host, &self.system)).arg("run-container");
        command.run().map(drop)
    }

    pub(super) fn remove_system(&self, host: &Host, system: &str) -> Result<()> {
        let (container, folder) = (self.container_of(host, system), folder::system(host, &self.name, system));
        if podman::has_container(&container) {
            podman(["rm", "--force", "--time=0", &container]).run()?;
        }
        podman::forget_image(&self.image_of(host, system));
        if let Ok(network) = std::fs::read_to_string(folder.join(NETWORK)) {
            // podman keeps a network that another container still has.
            succeeds(["network", "rm", &network]);
        }
        fsx::remove(&folder)
    }
}
