//! What a site must know of a service before it can ask Compose.

use std::collections::BTreeMap;

use knarr::internal::docker::{entries, hosts_of, is_one_shot, is_plain_volume, items, text};
use knarr::internal::product::compose::{ComposeService, PROJECT_FOLDER, anonymous_volume, volume_folder};
use knarr::internal::product::external_link;
use serde_json::Value;

use super::mounts::binds;

/// What Docker 20.10 and podman 4 have.
const OLDEST_API: u32 = 41;

/// All but its image, its digest and what the manifest and the values have to do with it.
pub fn describe(model: &Value, name: &str) -> ComposeService {
    let (service, mut described) = (&model["services"][name], ComposeService::default());
    let add =
        |to: &mut BTreeMap<String, bool>, path: String, is_writable: bool| *to.entry(path).or_default() |= is_writable;
    for bind in binds(model, service) {
        match bind.is_of_host() {
            true => add(&mut described.host_paths, bind.source, bind.is_writable),
            false => {
                let path = format!("{PROJECT_FOLDER}/{}", bind.source);
                add(&mut described.mounts, path.trim_end_matches('/').to_owned(), bind.is_writable);
            }
        }
    }
    for mount in items(&service["volumes"]).iter().filter(|mount| mount["type"] == "volume") {
        let (key, is_writable) = (mount["source"].as_str(), mount["read_only"] != true);
        let volume = &model["volumes"][key.unwrap_or_default()];
        let device = volume["driver_opts"]["device"].as_str().filter(|device| device.starts_with('/'));
        match (key, device) {
            (None, _) => {
                add(&mut described.mounts, volume_folder(&anonymous_volume(name, text(&mount["target"]))), true)
            }
            (Some(key), _) if is_plain_volume(volume) => add(&mut described.mounts, volume_folder(key), is_writable),
            _ if volume["external"] == true => {
                add(&mut described.mounts, external_link(text(&volume["name"])), is_writable)
            }
            (_, Some(device)) => match device.strip_prefix(super::FOLDER) {
                Some(inside) => add(&mut described.mounts, format!("{PROJECT_FOLDER}{inside}"), is_writable),
                None => add(&mut described.host_paths, device.to_owned(), is_writable),
            },
            _ if volume["driver_opts"]["type"] == "tmpfs" => {}
            (Some(key), None) => {
                described.privileges.push(format!("the volume {key} of its own driver, which is in no snapshot"))
            }
        }
    }
    let restarts_with = entries(&service["depends_on"]).filter(|(_, how)| how["restart"] == true).map(|(name, _)| name);
    described.tied_to = hosts_of(service).into_iter().map(str::to_owned).chain(restarts_with.cloned()).collect();
    described.reference = service["image"].as_str().map(str::to_owned);
    described.is_one_shot = is_one_shot(model, name);
    described.privileges.extend(privileges(service));
    described
}

fn privileges(service: &Value) -> Vec<String> {
    let switches = ["privileged", "use_api_socket"].into_iter().filter(|key| service[key] == true).map(str::to_owned);
    let namespaces = ["network_mode", "pid", "ipc", "uts", "userns_mode", "cgroup"];
    let shared = namespaces.into_iter().filter(|key| service[key] == "host").map(|key| format!("{key} host"));
    let listed = ["cap_add", "devices", "security_opt", "device_cgroup_rules"].into_iter().flat_map(|key| {
        let words = items(&service[key]).iter().map(|item| text(item.get("source").unwrap_or(item)));
        words.filter(|word| !word.starts_with("no-new-privileges")).map(move |word| format!("{key} {word}"))
    });
    switches.chain(shared).chain(listed).collect()
}

/// The ports of its node that it asks for, such as `80` and `53/udp`. One that the engine chooses is none of them.
pub fn published_ports(service: &Value) -> Vec<Option<String>> {
    let port = |port: &Value| {
        let number: u16 = text(&port["published"]).parse().ok().filter(|number| *number > 0)?;
        Some(format!("{number}{}", if port["protocol"] == "udp" { "/udp" } else { "" }))
    };
    items(&service["ports"]).iter().map(port).collect()
}

/// The version 1.N of Docker's API that has all of its settings.
pub fn api_version(service: &Value) -> u32 {
    let mounts = || items(&service["volumes"]).iter();
    let needs = [
        (!service["healthcheck"]["start_interval"].is_null(), 44),
        (mounts().any(|mount| !mount["volume"]["subpath"].is_null()), 45),
        (mounts().any(|mount| mount["type"] == "image"), 48),
        (entries(&service["networks"]).any(|(_, network)| !network["gw_priority"].is_null()), 48),
    ];
    needs.iter().filter(|(is_used, _)| *is_used).map(|(_, version)| *version).max().unwrap_or(OLDEST_API)
}

/// How long its engine waits before it calls it unhealthy.
pub fn health_secs(service: &Value) -> u32 {
    let check = &service["healthcheck"];
    let seconds = |key: &str, default: u64| {
        humantime::parse_duration(text(&check[key])).map_or(default, |duration| duration.as_secs() + 1)
    };
    let tries = check["retries"].as_u64().unwrap_or(3).saturating_add(1);
    let all = seconds("start_period", 0).saturating_add(tries.saturating_mul(seconds("interval", 30)));
    if check.is_object() { all.min(3600) as u32 } else { 0 }
}
