//! The documents in `tests/frozen/2/documents`, which every later release must read whole.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{v1, v2};

fn read_and_write<T: DeserializeOwned + Serialize>(line: &str) -> serde_json::Result<Value> {
    serde_json::to_value(serde_json::from_str::<T>(line)?)
}

/// Whether `new` has all that `old` has. It may have more keys.
fn covers(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| covers(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| covers(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn no_key_of_a_frozen_document_is_lost() {
    type Form = (&'static str, fn(&str) -> serde_json::Result<Value>);
    let forms: &[Form] = &[
        ("AdoptedContainers", read_and_write::<v2::AdoptedContainers>),
        ("ClusterLink", read_and_write::<v1::ClusterLink>),
        ("ClusterState", read_and_write::<v1::ClusterState>),
        ("ConfigureRun", read_and_write::<v2::ConfigureRun>),
        ("Entry", read_and_write::<v2::Entry>),
        ("InstallationRecord", read_and_write::<v1::InstallationRecord>),
        ("Ledger", read_and_write::<v1::Ledger>),
        ("MachineRecord", read_and_write::<v1::MachineRecord>),
        ("OpenedPorts", read_and_write::<v2::OpenedPorts>),
        ("ProductEnvelope", read_and_write::<v2::ProductEnvelope>),
        ("ProjectFiles", read_and_write::<v2::ProjectFiles>),
        ("SavedIdentity", read_and_write::<v2::SavedIdentity>),
        ("SnapshotIndex", read_and_write::<v2::SnapshotIndex>),
        ("State", read_and_write::<v1::State>),
        ("Summary", read_and_write::<v1::Summary>),
        ("Trust", read_and_write::<v1::Trust>),
    ];
    for (form, read_and_write) in forms {
        let path = format!("{}/tests/frozen/2/documents/{form}.jsonl", env!("CARGO_MANIFEST_DIR"));
        for (number, line) in (1..).zip(fs_err::read_to_string(&path).unwrap().lines()) {
            let new = read_and_write(line).unwrap_or_else(|error| panic!("{path}:{number}: {error}"));
            assert!(covers(&new, &serde_json::from_str(line).unwrap()), "{path}:{number} has become {new}");
        }
    }
}
