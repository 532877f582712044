//! What `export` must know of a machine's disk, and cannot read on site.

use ext4_view::Ext4;
use knarr::internal::appliance::{DRIVERS, Format, HOST_KEYS};
use serde_json::{Value, json};

fn names_in(system: &Ext4, folder: &str) -> Vec<String> {
    let entries = system.read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some(entry.file_name().as_str().ok()?.to_owned()))
        .filter(|name| !name.starts_with('.'))
        .collect()
}

pub fn properties(system: &Ext4) -> Vec<Value> {
    let files = |kernel: String| ["dep", "builtin"].map(|list| format!("/lib/modules/{kernel}/modules.{list}"));
    let lists = names_in(system, "/lib/modules").into_iter().flat_map(files);
    let modules = String::from_iter(lists.filter_map(|list| system.read_to_string(&*list).ok())).replace('-', "_");
    let wanted = Format::ALL.iter().flat_map(|format| format.drivers()).map(|(driver, _)| *driver);
    let found = Vec::from_iter(wanted.filter(|driver| modules.contains(&format!("/{driver}.ko")))).join(" ");
    let has_keys = names_in(system, "/etc/ssh").iter().any(|name| name.starts_with("ssh_host_"));
    let facts = [(!modules.is_empty()).then_some((DRIVERS, &*found)), has_keys.then_some((HOST_KEYS, "true"))];
    facts.into_iter().flatten().map(|(name, value)| json!({"name": name, "value": value})).collect()
}
