//! What a module may do, in words.

use crate::product::{ModuleSpec, Runtime};

/// What a module may do, one phrase each, for `plan` and `inspect`.
pub fn grants(spec: &ModuleSpec) -> Vec<String> {
    let each = |names: &[String], phrase: &str| -> Vec<String> {
        names.iter().map(|name| phrase.replace("{}", name)).collect()
    };
    let mut grants = match spec.runtime {
        Runtime::Native => vec!["native, not confined: it can do whatever the installer can".to_owned()],
        Runtime::Wasm => [
            each(&spec.read, "reads {}"),
            each(&spec.write, "writes {}"),
            each(&spec.run, "runs {} (with any arguments, outside the sandbox)"),
        ]
        .concat(),
    };
    grants.extend(each(&spec.secrets, "sees the secret {}"));
    if grants.is_empty() {
        grants.push("no folders, secrets or programs".to_owned());
    }
    grants
}
