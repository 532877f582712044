//! The machines of a state, under two keys. Release 1 reads other products' states, and fails on a kind of machine that it
//! does not know under `machines`. It ignores `servers`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::machine::Machine;

#[derive(Serialize, Deserialize)]
struct Keys<M> {
    #[serde(default = "BTreeMap::new")]
    machines: BTreeMap<String, M>,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    servers: BTreeMap<String, M>,
}

pub fn serialize<S: Serializer>(all: &BTreeMap<String, Machine>, serializer: S) -> Result<S::Ok, S::Error> {
    let named = all.iter().map(|(name, machine)| (name.clone(), machine));
    let (servers, machines) = named.partition(|(_, machine)| matches!(machine, Machine::Ssh(_)));
    Keys { machines, servers }.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Machine>, D::Error> {
    Keys::deserialize(deserializer).map(|Keys { machines, servers }| machines.into_iter().chain(servers).collect())
}
