//! A podman container as a machine. The container is its system, and a folder of the host is its data volume.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::session::Session;
use super::{CONSOLE, Findings, Host, Kind, Purpose, Request, Transition};
use crate::install::container::{CONSOLE_MOUNT, STUB_MOUNT};
use crate::layout::Layout;
use crate::link::{Link, LinkLost};
use crate::product::{Forward, OciSpec, Settings, part};
use crate::service::podman;
use crate::sha256::Sha256;
use crate::{event, fsx, process, text};

const DATA: &str = "data";
/// In a system's folder: the digest of the stub that its container has.
const STUB_DIGEST: &str = "stub.sha256";
/// In a system's folder: the name of the network that Knarr made for it.
const NETWORK: &str = "network";
const BOOT_LINK: &str = "/etc/systemd/system/default.target.wants/podman-restart.service";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Oci {
    name: String,
    /// Follows from the image and the network, since podman fixes both when it makes a container.
    system: String,
    image: String,
    settings: Settings,
    /// On the host's network, these are the apps' own ports.
    forwards: Vec<Forward>,
}

fn podman<const N: usize>(args: [&str; N]) -> Command {
    let mut command = process::command("podman");
    command.args(args);
    command
}

fn succeeds<const N: usize>(args: [&str; N]) -> bool {
    process::run(&mut podman(args)).is_ok()
}

fn short_hash(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}

impl Oci {
    pub(super) fn resolve(spec: &OciSpec, request: &Request) -> Result<Self> {
        let (name, settings) = (request.name.clone(), request.settings.clone());
        let image = request.payload.measure(&part::image(&spec.image))?.unwrap_or_default();
        let own_ports = request.ports.iter().copied().filter(|_| settings.address.is_none());
        let system = serde_json::json!([image.digest, settings.address, settings.own("network"), settings.publish]);
        let (system, forwards) = (short_hash(system.to_string()), settings.forwards(own_ports));
        Ok(Self { name, system, image: spec.image.clone(), settings, forwards })
    }

    fn folder(&self, host: &Host, system: &str) -> PathBuf {
        host.machine_folder(&self.name).join(format!("system-{system}"))
    }

    /// Two roots on one host share podman, so the name tells them apart.
    fn container_of(&self, host: &Host, system: &str) -> String {
        let site = short_hash(host.folder().as_os_str().as_encoded_bytes());
        format!("{}-{}-{site}-{system}", host.product, self.name)
    }

    fn container(&self, host: &Host) -> String {
        self.container_of(host, &self.system)
    }

    fn image_of(&self, host: &Host, system: &str) -> String {
        format!("localhost/knarr/machine:{}-{system}", short_hash(self.container_of(host, system)))
    }

    /// The subnet of its address and the host's address in it, where Knarr is to make a network for that.
    fn subnet(&self) -> Option<(String, Ipv4Addr)> {
        let address = self.settings.address.as_ref().filter(|_| self.settings.own("network").is_none())?;
        let (ip, length) = address.split_once('/')?;
        let mask = u32::MAX << (32 - length.parse::<u32>().ok()?.min(32));
        let first = ip.parse::<Ipv4Addr>().ok()?.to_bits() & mask;
        Some((format!("{}/{length}", Ipv4Addr::from(first)), Ipv4Addr::from(first | 1)))
    }

    /// All machines with an address in one subnet share its network.
    fn network(&self) -> String {
        let made = self.subnet().map(|(subnet, _)| format!("knarr-{}", subnet.replace('/', "-")));
        made.unwrap_or_else(|| self.settings.own("network").unwrap_or("host").to_owned())
    }

    fn make_container(&self, host: &Host) -> Result<()> {
        let (home, folder) = (host.machine_folder(&self.name), self.folder(host, &self.system));
        let state = Layout::new("/").state_dir();
        let mut command = podman(["create", "--pull=never", "--http-proxy=false", "--restart=always", "--user=0:0"]);
        command.args(["--workdir=/", "--no-healthcheck", "--systemd=false", "--stop-signal=SIGTERM"]);
        command.args(["--stop-timeout=600", "--image-volume=ignore", "--name", &self.container(host)]);
        command.args(["--hostname", &self.name.replace(['.', '_'], "-"), "--network", &self.network()]);
        command.args(self.settings.lan_address().map(|ip| format!("--ip={ip}")));
        for Forward { host, guest } in self.settings.publish.iter().flatten() {
            command.arg(format!("--publish={host}:{guest}"));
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
        process::run(&mut command).map(drop)
    }

    fn discard(&self, host: &Host, system: &str) -> Result<()> {
        let (container, folder) = (self.container_of(host, system), self.folder(host, system));
        if podman::has_container(&container) {
            process::run(&mut podman(["rm", "--force", "--time=0", &container]))?;
        }
        podman::forget_image(&self.image_of(host, system));
        if let Ok(network) = std::fs::read_to_string(folder.join(NETWORK)) {
            // podman keeps a network that another container still has.
            succeeds(["network", "rm", &network]);
        }
        fsx::remove(&folder)
    }

    fn discard_data(&self, host: &Host) -> Result<()> {
        let data = host.machine_folder(&self.name).join(DATA);
        if !rustix::process::geteuid().is_root() && data.exists() {
            // The apps' files belong to this user's subordinate ids.
            process::run(podman(["unshare", "rm", "-rf", "--"]).arg(&data))?;
        }
        fsx::remove(&data)
    }
}

impl Kind for Oci {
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
        let network = match &self.settings.address {
            Some(address) => format!("{address} on the network {}", self.network()),
            None => "on the host's network".to_owned(),
        };
        let published = self.settings.publish.iter().flatten();
        let summary = format!("container of the image {}, {network}", self.image);
        published.fold(summary, |summary, forward| format!("{summary}, port {} at {}", forward.guest, forward.host))
    }

    fn words(&self, transition: Transition) -> &'static str {
        match transition {
            Transition::Create => "create",
            Transition::CreateOnKeptData => "create, with the volume that was kept",
            Transition::NewSystem => "a new container; its volume stays",
            Transition::NewSettings => "restart with new settings",
            Transition::Recreate => "make a new container, and install its apps again",
            Transition::Start | Transition::Redefine => "start it",
            Transition::Remove => "remove; its volume stays",
        }
    }

    fn runs_cloud_init(&self) -> bool {
        false
    }

    fn shares_host_network(&self) -> bool {
        self.settings.address.is_none()
    }

    fn forwards(&self) -> &[Forward] {
        &self.forwards
    }

    fn system_bytes(&self, host: &Host, request: &Request) -> Result<u64> {
        let image = request.payload.measure(&part::image(&self.image))?.unwrap_or_default();
        Ok(image.disk_bytes + host.stub()?.bytes().len() as u64)
    }

    fn preflight(&self, host: &Host, request: &Request, had_data: bool) -> Result<Findings> {
        let (name, folder, mut found) = (&self.name, host.machine_folder(&self.name), Findings::default());
        let mut problem = |problem| found.problems.push(problem);
        if process::find("podman").is_none() {
            problem(format!("machine {name} needs podman, which is not on PATH: install the package podman"));
        } else if let Err(error) = process::run(&mut podman(["ps", "--quiet"])) {
            problem(format!("machine {name} needs podman, but {error:#}: mend that"));
        } else if let Some(network) = self.settings.own("network").filter(|it| !succeeds(["network", "exists", it])) {
            problem(format!(
                "machine {name} joins the network {network}, which podman lacks: make it with `podman network create`"
            ));
        }
        if folder.to_str().is_none_or(|path| path.contains(':')) {
            problem(format!("podman cannot mount {}: choose a --root in UTF-8, without `:`", folder.display()));
        }
        if request.config.is_some() {
            problem(format!("machine {name} is a container, which runs no cloud-init: have its Seed removed"));
        }
        if had_data && !self.has_data(host) {
            problem(format!(
                "the volume of machine {name} is missing from {}: put it back, or start afresh with `uninstall --purge`",
                folder.display()
            ));
        }
        if !fsx::exists(BOOT_LINK.as_ref()) || !rustix::process::geteuid().is_root() {
            found.warnings.push(format!(
                "machine {name} returns after a reboot only if this user's podman-restart.service is enabled"
            ));
        }
        Ok(found)
    }

    fn exists(&self, host: &Host) -> bool {
        self.has_data(host) && self.folder(host, &self.system).exists() && podman::has_container(&self.container(host))
    }

    fn has_data(&self, host: &Host) -> bool {
        host.machine_folder(&self.name).join(DATA).is_dir()
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        let container = self.container(host);
        match process::run(&mut podman(["container", "inspect", "--format={{.State.Running}}", &container])) {
            Err(_) if !podman::has_container(&container) => Ok(false),
            running => Ok(running?.trim() == "true"),
        }
    }

    fn create(&self, host: &Host, request: &Request) -> Result<()> {
        let (home, folder, stub) = (host.machine_folder(&self.name), self.folder(host, &self.system), host.stub()?);
        self.discard(host, &self.system)?;
        fsx::make_dir(&folder.join("services"), 0o755)?;
        request.unfold(host, &part::image(&self.image), &folder.join("image"))?;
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
                process::run(podman(create).arg(format!("--gateway={gateway}")))
                    .with_context(|| format!("choose another subnet with --set {}.address=ADDRESS", self.name))?;
            }
        }
        self.make_container(host)
    }

    fn provision(&self, _: &Host, _: &Request) -> Result<()> {
        Ok(())
    }

    fn start(&self, host: &Host) -> Result<()> {
        process::run(&mut podman(["start", &self.container(host)])).map(drop)
    }

    fn stop(&self, host: &Host) -> Result<()> {
        self.retire(host, false)
    }

    fn retire(&self, host: &Host, unplug: bool) -> Result<()> {
        if self.is_running(host)? {
            process::run(podman(["stop"]).args(unplug.then_some("--time=0")).arg(self.container(host)))?;
        }
        Ok(())
    }

    fn connect(&self, host: &Host, _: Purpose) -> Result<Link> {
        let digest = fs_err::read_to_string(self.folder(host, &self.system).join(STUB_DIGEST))?;
        let mut command = podman(["exec", "--interactive", "--detach-keys=", &self.container(host)]);
        command.args([STUB_MOUNT, "agent", "--separate-data", "--digest", &digest]);
        let (session, stream) = Session::start(command)?;
        let (session, started) = (Arc::new(session), Instant::now());
        let mut go_on = || {
            ensure!(started.elapsed() < self.boot_timeout(), "podman exec gives no answer");
            event::safe_point()
        };
        let ends = (stream.try_clone()?.into(), stream.into());
        match Link::open(ends, Box::new(session.clone()), host.stub()?, &mut go_on) {
            Err(error) if error.is::<LinkLost>() => {
                session.wait(&mut go_on)?;
                bail!("podman cannot start Knarr in it: {}", session.complaints())
            }
            link => link,
        }
    }

    fn tidy(&self, host: &Host, in_use: Option<&str>, keep_data: bool) -> Result<()> {
        for entry in fsx::entries(&host.machine_folder(&self.name))? {
            let system = entry.file_name().and_then(|name| name.to_str()?.strip_prefix("system-"));
            system.filter(|system| Some(*system) != in_use).map_or(Ok(()), |system| self.discard(host, system))?;
        }
        if in_use.is_none() && !keep_data {
            self.discard_data(host)?;
        }
        super::keep_only(host, &self.name, |name| in_use.is_some() || name == DATA)
    }

    fn purge(&self, host: &Host) -> Result<()> {
        self.tidy(host, None, false)
    }

    fn last_words(&self, host: &Host, _: &anyhow::Error) -> Option<String> {
        let console = text::printable(&fsx::tail(&self.console(host), 25).unwrap_or_default());
        Some(format!("Its container is {}. The end of its console:\n{}", self.container(host), console.trim()))
    }
}
