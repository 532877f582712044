//! What preflight says, and when a server is reinstalled.

use std::net::TcpListener;

use super::mock::{Bmc, PASSWORD};
use super::support;
use crate::machine::config::MachineConfig;
use crate::machine::host::Host;
use crate::machine::provider::{Findings, History, Provider, Resolve};
use crate::machine::redfish::definition::Redfish;
use crate::machine::redfish::installation::{Installation, Stage};
use crate::product::settings::SettingTable;
use crate::product::{MachineSpec, RedfishSpec, Settings};
use crate::service::Backend;

/// A server behind `bmc`, with `changes` to settings that work. `iso` and `seed` stand for what they name.
fn machine(bmc: &Bmc, changes: &[(&str, &str)]) -> (Redfish, MachineConfig) {
    let fingerprint = hex::encode(bmc.fingerprint);
    let usual = [("url", &*bmc.url), ("fingerprint", &fingerprint), ("username", "admin"), ("password", PASSWORD)];
    let local = [("address", "127.0.0.1/8"), ("serve", "127.0.0.1")];
    let (mut spec, mut settings, mut cloud_config, mut password) =
        (RedfishSpec::default(), Settings::default(), None, "");
    for (key, value) in usual.iter().chain(&local).chain(changes) {
        match *key {
            "iso" => spec.iso_sha256 = value.to_string(),
            "seed" => cloud_config = Some(value.to_string()),
            "password" => password = value,
            _ => SettingTable::REDFISH.set(&mut settings, key, value).unwrap(),
        }
    }
    let config = MachineConfig {
        names: Default::default(),
        name: "rack".to_owned(),
        spec: MachineSpec::Redfish(spec.clone()),
        settings,
        secrets: [("password".to_owned(), password.to_owned())].into(),
        cloud_config,
        ports: Vec::new(),
        accel: Default::default(),
        manager: Backend::Detached,
        payload: Default::default(),
    };
    (Redfish::resolve(&spec, &support::host("unused".as_ref()), &config, None).unwrap(), config)
}

fn preflight(host: &Host, bmc: &Bmc, changes: &[(&str, &str)]) -> Findings {
    let (machine, config) = machine(bmc, changes);
    machine.preflight(host, &config, History::default()).unwrap()
}

#[test]
fn the_plan_names_the_server_and_changes_nothing() {
    let (bmc, root) = (Bmc::start(&[]), tempfile::tempdir().unwrap());
    for trust in [&[][..], &[("fingerprint", ""), ("ca", &*bmc.certificate), ("serial", "sn0042")]] {
        let found = preflight(&support::host(root.path()), &bmc, trust);
        assert_eq!(found.problems, [""; 0]);
        assert!(found.changes[0].contains("REBOOT the server Korp K-200, serial number SN0042 (now on)"));
    }
    let state = bmc.state();
    assert!(state.changes.is_empty() && state.sessions.is_empty());
    assert!(crate::fsx::entries(root.path()).unwrap().is_empty());
}

#[test]
fn preflight_finds_what_is_wrong_and_keeps_the_password_to_itself() {
    let (bmc, other, root) = (Bmc::start(&[]), Bmc::start(&[]), tempfile::tempdir().unwrap());
    let shown = bmc.fingerprint.map(|byte| format!("{byte:02X}")).join(":");
    let taken = bmc.url.trim_start_matches("https://");
    let dead = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead_url = format!("https://{}", dead.local_addr().unwrap());
    std::thread::spawn(move || drop(dead.accept()));
    for (changes, message, logins) in [
        (&[("url", &*dead_url)][..], "cannot reach the BMC", 0),
        (&[("fingerprint", "")], &*shown, 0),
        (&[("fingerprint", &*hex::encode(other.fingerprint))], "`fingerprint` names another", 0),
        (&[("fingerprint", ""), ("ca", &*other.certificate)], "`ca` does not vouch for it", 0),
        (&[("ca", &*other.certificate)], "`ca` does not vouch for it", 0),
        (&[("username", "")], "--set rack.username=", 0),
        (&[("password", "canary-wrong")], "check rack.username and rack.password", 1),
        (&[("serial", "SN0043")], "not the one that rack.serial names", 1),
        (&[("system", "other")], "has the systems [\"box\"]", 1),
        (&[("serve", taken)], "cannot serve the ISO", 1),
    ] {
        let problems = preflight(&support::host(root.path()), &bmc, changes).problems;
        assert!(matches!(&problems[..], [it] if it.contains(message) && !it.contains("canary")), "{problems:?}");
        assert_eq!(std::mem::take(&mut bmc.state().logins), logins, "{changes:?}");
    }
}

#[test]
fn only_another_iso_or_seed_reinstalls_and_only_with_the_operators_word() {
    let (bmc, root) = (Bmc::start(&[]), tempfile::tempdir().unwrap());
    let host = support::host(root.path());
    let installation = Installation::new(&machine(&bmc, &[]).0.system);
    installation.save(&host.machine_folder("rack"), Stage::InUse).unwrap();

    let (same, config) = machine(&bmc, &[("mac", "02:00:00:00:00:01"), ("reinstall", &installation.id)]);
    same.provision(&host, &config).unwrap();
    assert_eq!(bmc.state().logins, 0);

    for change in [("iso", "another"), ("seed", "#cloud-config\n")] {
        let remedy = format!("--set rack.reinstall={}", installation.id);
        assert!(preflight(&host, &bmc, &[change, ("reinstall", "yes")]).problems[0].ends_with(&remedy));
        let (changed, config) = machine(&bmc, &[change]);
        assert!(format!("{:#}", changed.provision(&host, &config).unwrap_err()).ends_with(&remedy));
        let found = preflight(&host, &bmc, &[change, ("reinstall", &installation.id)]);
        assert!(found.problems.is_empty() && found.changes[0].contains("REBOOT"));
    }
    assert!(bmc.state().changes.is_empty());
}
