//! The entries of `modules`.

use knarr::internal::flow::{Fields, Mistake, Node, Read, choose};
use knarr::internal::product::{ModuleSpec, Placement, Runtime};

use super::structs::one_of;

pub struct Module {
    pub spec: ModuleSpec,
    pub path: Option<String>,
}

impl Read for Module {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        let (wasm, native) = (|f: &mut Fields| module(Runtime::Wasm, f), |f: &mut Fields| module(Runtime::Native, f));
        one_of(&[("Wasm", wasm), ("Native", native)], "module", node, mistakes)
    }
}

/// A native module is not confined, so it takes no field that would suggest that it is.
fn module(runtime: Runtime, fields: &mut Fields) -> Module {
    let path = fields.required("path");
    let places = [("Machine", Placement::Machine), ("Host", Placement::Host)];
    let on = fields.with("on", |node, mistakes| choose(&places, "place for a module", node, mistakes));
    let secrets = fields.or_default("secrets");
    let mut spec = ModuleSpec { runtime, on: on.unwrap_or_default(), secrets, ..ModuleSpec::default() };
    if runtime == Runtime::Wasm {
        spec.read = fields.or_default("read");
        spec.write = fields.or_default("write");
        spec.run = fields.or_default("run");
    }
    fields.nested("limits", |fields| {
        fields.update("timeout_secs", &mut spec.limits.timeout_secs);
        if runtime == Runtime::Wasm {
            fields.update("fuel", &mut spec.limits.fuel);
            fields.update("memory_mib", &mut spec.limits.memory_mib);
        }
    });
    Module { spec, path }
}
