//! What a virtual machine's seed volume holds beside the user's cloud-config: a boothook, the agent and the network.

use anyhow::Result;
use serde_json::{Value, json};

use super::qemu;
use crate::link::Stub;
use crate::machine::config::MachineConfig;
use crate::machine::seed::{self, Seed};
use crate::product::{Settings, part};

const BOOTHOOK: &str = include_str!("boothook.sh");

/// Covers what the release and the site chose. Another stub or boothook is no reason for a new system.
pub(super) fn identity(config: &MachineConfig) -> Value {
    let Settings { bridge, address, gateway, dns, .. } = &config.settings;
    json!([config.cloud_config, bridge.is_some(), address, gateway, dns])
}

pub(super) fn volume(config: &MachineConfig, system: &str, stub: &Stub) -> Result<Vec<u8>> {
    let seed = Seed::new(config, system, vec![("cloud-boothook", BOOTHOOK)]);
    let (meta, user, network) = (seed.meta_data(), seed.user_data(), network(&config.settings).to_string());
    let mut files = vec![
        ("meta-data", meta.as_bytes()),
        ("user-data", user.as_bytes()),
        ("network-config", network.as_bytes()),
        ("agent", stub.bytes()),
        ("agent.sha256", stub.digest().as_bytes()),
    ];
    // Holds cloud-init back until the machine's packages are installed.
    let packages_first = config.payload.has(&part::machine_packages(&config.name));
    files.extend(packages_first.then_some(("packages-first", &b""[..])));
    // A cloud-config that speaks of growing the root decides that itself.
    let decides = |text: &String| ["growpart", "resize_rootfs"].iter().any(|key| text.contains(key));
    files.extend((!config.cloud_config.as_ref().is_some_and(decides)).then_some(("grow-root", &b""[..])));
    seed::fat_volume(&files)
}

/// Static addresses throughout, so that nothing waits for a DHCP server.
fn network(settings: &Settings) -> Value {
    let card = |name: &str, mac: &str, subnet: Value| json!({"type": "physical", "name": name, "mac_address": mac, "subnets": [subnet]});
    let mut user = json!({"type": "static", "address": format!("{}/24", qemu::USER_ADDRESS)});
    // Ubuntu's boot waits for a card that has a name server. At the guest's own address, a lookup fails at once.
    if settings.dns.is_empty() {
        user["dns_nameservers"] = json!([qemu::USER_ADDRESS]);
    }
    let mut cards = Vec::new();
    match &settings.address {
        Some(_) => cards.push(card("eth1", &qemu::bridge_mac(settings), seed::subnet(settings))),
        // Answers to the LAN's clients of a published port go this way. Nothing else gets out.
        None => user["gateway"] = json!(qemu::USER_GATEWAY),
    }
    cards.insert(0, card("eth0", qemu::USER_MAC, user));
    json!({"version": 1, "config": cards})
}
