//! A bundled module and its grants.

use std::path::{Component, Path};

use anyhow::Result;
use knarr::internal::product::{Runtime, check_variable};

use super::checker::Checker;
use super::program;
use crate::manifest::Module;
use crate::project::Source;

pub fn check(checker: &Checker, kind: &str, Module { spec, path }: &Module) -> Option<Source> {
    let location = checker.entry("modules", kind);
    let rule = format!("{kind:?} cannot be a step's name: use letters, digits and `_`, as in `MyStep`");
    checker.root.get("modules").key(kind).require(check_variable(kind).is_ok() && kind.len() <= 64, rule);
    for (field, folders) in [("read", &spec.read), ("write", &spec.write)] {
        for folder in folders {
            let plain = folder.starts_with('/') && Path::new(folder).components().all(|c| c != Component::ParentDir);
            let rule = "a grant is an absolute path, without `..` or `${{ }}`, such as \"/etc/motd.d\"";
            location.get(field).item(folder).require(plain && !folder.contains("${{"), rule);
        }
    }
    for program in &spec.run {
        let plain = program.starts_with('/') || !(program.is_empty() || program.contains(['/', ' ']));
        location.get("run").item(program).require(plain, "give a program's name or absolute path, without arguments");
    }
    for name in &spec.secrets {
        let location = location.get("secrets").item(name);
        if checker.find_value(name, &location) && !checker.is_secret(name) {
            location.warn(format!("`{name}` is not a secret, so it need not be listed"));
        }
    }
    let limits = &spec.limits;
    for (field, limit) in
        [("fuel", limits.fuel), ("memory_mib", limits.memory_mib.into()), ("timeout_secs", limits.timeout_secs.into())]
    {
        location.get("limits").get(field).require(limit > 0, "no module can run within a limit of 0; raise it");
    }

    let location = location.get("path");
    let path = checker.file(&location, path.as_ref()?)?;
    let mode = location.ok(payload(checker, spec.runtime, &path))?;
    Some(Source::File(path, mode))
}

/// Checks the module's file, and gives the mode that it is packed with.
fn payload(checker: &Checker, runtime: Runtime, path: &Path) -> Result<u32> {
    match runtime {
        Runtime::Wasm => knarr::internal::module::validate_wasm(&fs_err::read(path)?).map(|()| 0o644),
        Runtime::Native => {
            program::check(&path.display().to_string(), &crate::import::head(path)?, checker.arch).map(|()| 0o755)
        }
    }
}
