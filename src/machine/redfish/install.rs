//! Installing a server: insert, boot once, wait, eject.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::definition::Redfish;
use super::installation::{Installation, Stage};
use super::iso9660;
use super::media::MediaServer;
use super::server::Server;
use crate::machine::config::MachineConfig;
use crate::machine::host::Host;
use crate::machine::seed;
use crate::machine::ssh::{Keys, Login, SshClient};
use crate::product::{RedfishSpec, part, redfish};
use crate::{event, fsx};

/// In the machine's folder: the ISO, for as long as it is served.
pub(super) const MEDIA: &str = "media";
const DEFAULT_TIMEOUT_SECS: u32 = 3600;
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// The images' places in the media server.
const OS: usize = 0;
const SEED: usize = 1;

/// Prints the instance, the kind of file system that data would go to, and cloud-init's result once there is one.
const LOOK: &str = "echo \"$(cat /var/lib/cloud/data/instance-id)\"; stat -f -c %T /var/lib; \
                    cat /run/cloud-init/result.json 2>/dev/null || true";

/// How far a first boot has come.
#[derive(Debug, PartialEq)]
pub(super) enum Boot {
    /// With what was seen last.
    Pending(String),
    Done,
    Failed(String),
}

pub(super) fn run(machine: &Redfish, host: &Host, config: &MachineConfig) -> Result<()> {
    let folder = host.machine_folder(&machine.name);
    let server = machine.server(host, config)?;
    if let Some(installation) = finished_unseen(machine, host)? {
        installation.save(&folder, Stage::Installed)?;
        release(&server, host);
        return Ok(());
    }
    machine.check_consent(host)?;

    let installation = Installation::new(&machine.system);
    let keys = Keys::mint(&folder)?;
    host.events.hide(keys.secret());
    config.unpack(host, &part::machine(&machine.name), &folder.join(MEDIA))?;
    let iso = fs_err::File::open(folder.join(MEDIA).join(RedfishSpec::ISO))?.into_file();
    let seed = seed_image(machine, config, &installation, &keys, server.seed.takes_stick())?;
    let media = MediaServer::start(machine.listen()?, vec![(iso, "iso"), seed])?;
    // The open file serves, and so no end of this process leaves it behind.
    fsx::remove(&folder.join(MEDIA))?;

    let installed = boot(&server, &media, host, &machine.name, &mut || installation.save(&folder, Stage::Begun))
        .and_then(|()| wait(machine, host, &installation, &server, &media))
        .and_then(|()| installation.save(&folder, Stage::Installed));
    release(&server, host);
    installed
}

/// The installation that an earlier run began, if it has ended well since.
pub(super) fn finished_unseen(machine: &Redfish, host: &Host) -> Result<Option<Installation>> {
    let Some(begun) = machine.installation(host)?.filter(|it| it.system == machine.system) else { return Ok(None) };
    Ok((look(&machine.ssh(host)?, &begun)? == Boot::Done).then_some(begun))
}

/// Boots the server from the media. All that can be refused comes before its power is touched.
pub(super) fn boot(
    server: &Server,
    media: &MediaServer,
    host: &Host,
    name: &str,
    no_way_back: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    host.events.task(format!("Inserting the ISO and the seed into machine {name}"));
    for image in [OS, SEED] {
        let url = media.url(image);
        if image == OS { server.insert_os(&url) } else { server.seed.insert(&server.client, &url) }.map_err(|error| match media.sent(image) {
            0 if !error.is::<event::Stopped>() => anyhow!(
                "{error:#}. The BMC has read nothing from this host: check {name}.serve, and that no firewall is in the way"
            ),
            _ => error,
        })?;
    }
    server.boot_cd_once()?;
    event::safe_point()?;
    host.events.task(format!("Rebooting {}", server.identity()));
    // Some BMCs forget the choice as the power goes.
    let ready = server.power_off().and_then(|()| server.boot_cd_once()).and_then(|()| no_way_back());
    if ready.is_err() && server.was_on() {
        release(server, host);
        if let Err(error) = server.os().eject(&server.client).and_then(|()| server.power_on()) {
            host.events.warn(format!("machine {name} may be left switched off: {error:#}"));
        }
    }
    ready.and_then(|()| server.power_on())
}

/// Leaves the BMC with empty drives and the usual boot order.
pub(super) fn release(server: &Server, host: &Host) {
    let results = [server.boot_as_usual(), server.os().eject(&server.client), server.seed.eject(&server.client)];
    for error in results.into_iter().filter_map(Result::err) {
        host.events.warn(format!("{error:#}. Check the BMC's virtual media and boot order"));
    }
}

fn wait(
    machine: &Redfish,
    host: &Host,
    installation: &Installation,
    server: &Server,
    media: &MediaServer,
) -> Result<()> {
    let (name, ssh, started) = (&machine.name, machine.ssh(host)?, Instant::now());
    let limit = machine.settings.own("install_timeout_secs").map_or(Ok(DEFAULT_TIMEOUT_SECS), redfish::timeout)?;
    host.events.task(format!("Waiting for machine {name} to install itself and answer at {ssh}"));
    loop {
        match look(&ssh, installation)? {
            Boot::Done => {
                ensure!(media.sent(OS) > 0, "the server has booted the system that it had, and never read the ISO");
                return Ok(());
            }
            Boot::Failed(errors) => {
                let output = ssh.run("tail -n 15 /var/log/cloud-init-output.log", &[]).unwrap_or_default();
                bail!("cloud-init failed: {errors}\nThe end of its output:\n{}", output.trim_end());
            }
            Boot::Pending(seen) if started.elapsed().as_secs() >= limit.into() => bail!(
                "the server is not ready after {limit} s: {seen}\nIt is {}, and its BMC has read {} of the ISO and {} of \
                 the seed. Look at its console in the BMC. If it is only slow, give --set \
                 {name}.install_timeout_secs=SECONDS",
                server.is_powered("On").map_or("out of the BMC's sight", |on| if on { "on" } else { "off" }),
                bytesize::ByteSize(media.sent(OS)),
                bytesize::ByteSize(media.sent(SEED)),
            ),
            Boot::Pending(_) => std::thread::sleep(BETWEEN_LOOKS),
        }
        event::safe_point()?;
    }
}

fn look(ssh: &SshClient, installation: &Installation) -> Result<Boot> {
    match ssh.run(LOOK, &[]) {
        Ok(printed) => Ok(judge(&printed, &installation.instance())),
        Err(error) if error.is::<event::Stopped>() => Err(error),
        Err(error) => Ok(Boot::Pending(format!("{error:#}"))),
    }
}

/// Reads what [`LOOK`] printed.
pub(super) fn judge(printed: &str, instance: &str) -> Boot {
    // What root's shell prints as it starts comes first.
    let Some((_, rest)) = printed.split_once(&format!("{instance}\n")) else {
        return Boot::Pending("the system that answers is an earlier one, so the ISO has not replaced it".to_owned());
    };
    let (file_system, result) = rest.split_once('\n').unwrap_or_default();
    // An installer may run cloud-init too, and takes the same keys.
    if ["overlayfs", "tmpfs", "ramfs", "squashfs", "isofs"].contains(&file_system) {
        return Boot::Pending("the system that answers runs from the ISO, not from a disk".to_owned());
    }
    match serde_json::from_str::<Value>(result).unwrap_or_default()["v1"]["errors"].as_array() {
        None => Boot::Pending("cloud-init has not finished".to_owned()),
        Some(errors) if errors.is_empty() => Boot::Done,
        Some(errors) => Boot::Failed(errors.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")),
    }
}

/// The seed's image in memory, with its extension.
fn seed_image(
    machine: &Redfish,
    config: &MachineConfig,
    installation: &Installation,
    keys: &Keys,
    as_stick: bool,
) -> Result<(File, &'static str)> {
    let packages_done =
        format!("/var/lib/cloud/instances/{}/sem/config_package_update_upgrade_install", installation.instance());
    let own_files = [
        // With the seed gone, cloud-init would take the next boot for a new machine's, and replace the host key.
        ("/etc/cloud/cloud.cfg.d/99-knarr.cfg", "manual_cache_clean: true\n"),
        // Packages come over the link, so cloud-init must not wait for a mirror.
        (&*packages_done, ""),
    ];
    let meta = seed::Seed::new(config, &installation.id, Vec::new()).meta_data();
    let user = keys.user_data(config.cloud_config.as_deref(), &own_files);
    let network = machine.settings.own("mac").map(redfish::mac).transpose()?.map(|mac| {
        let card = json!({"type": "physical", "name": "lan0", "mac_address": mac, "subnets": [seed::subnet(&machine.settings)]});
        json!({"version": 1, "config": [card]}).to_string()
    });
    let mut files = vec![("meta-data", meta.as_bytes()), ("user-data", user.as_bytes())];
    files.extend(network.as_ref().map(|network| ("network-config", network.as_bytes())));

    let (image, extension) =
        if as_stick { (seed::fat_volume(&files)?, "img") } else { (iso9660::volume(&files), "iso") };
    Ok((crate::process::memory_file_with(&image).context("cannot keep the seed in memory")?, extension))
}
