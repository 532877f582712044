//! What plain podman containers and Quadlet's have in common.

use std::path::Path;

use anyhow::{Result, ensure};

use super::spec::path_text;
use super::{ServiceSpec, driver, hardening};
use crate::process;

/// The options of `podman run` that describe the app's surroundings, its user aside.
///
/// Secrets are given by name alone, so podman takes them from its own environment.
pub fn options(spec: &ServiceSpec) -> Result<Vec<String>> {
    spec.check()?;
    // On the machine's own network, ports and health checks mean what they mean for any other service.
    let mut options = vec!["--pull=never".to_owned(), "--network=host".to_owned(), "--http-proxy=false".to_owned()];
    if hardening::applies(spec, "NoNewPrivileges") {
        options.push("--security-opt=no-new-privileges".into());
    }
    // An image that starts as root expects podman's usual capabilities, to change its user.
    if spec.user.as_ref().is_some_and(|user| user != "root") && hardening::applies(spec, "CapabilityBoundingSet") {
        options.push("--cap-drop=all".into());
    }
    if spec.binds_low_port() {
        options.push("--cap-add=NET_BIND_SERVICE".into());
    }
    if !spec.working_dir.as_os_str().is_empty() {
        options.push(format!("--workdir={}", path_text(&spec.working_dir)?));
    }
    for (folders, access) in [(&spec.readable, "ro"), (&spec.writable, "rw")] {
        for folder in folders {
            let folder = path_text(folder)?;
            ensure!(!folder.contains(':'), "podman cannot mount {folder:?}: choose a path without `:`");
            options.push(format!("--volume={folder}:{folder}:{access},z"));
        }
    }
    options.extend(spec.env.iter().map(|(name, value)| format!("--env={name}={value}")));
    options.extend(spec.secret_env.keys().map(|name| format!("--env={name}")));
    Ok(options)
}

/// The option that runs `program` in place of the image's own, unless it is empty.
pub fn entrypoint(program: &str) -> Option<String> {
    (!program.is_empty()).then(|| format!("--entrypoint={}", serde_json::json!([program])))
}

pub fn has_container(name: &str) -> bool {
    driver::succeeds(process::command("podman").args(["container", "exists", name]))
}

/// Loads the image in an OCI layout folder into podman's store as `name`, unless the store has it.
pub fn load_image(layout: &Path, name: &str) -> Result<()> {
    if driver::succeeds(process::command("podman").args(["image", "exists", name])) {
        return Ok(());
    }
    // podman would read a `:` in the path as the start of a tag, and makes a name of the path.
    let id = process::run(process::command("podman").current_dir(layout).args(["pull", "--quiet", "oci:."]))?;
    process::run(process::command("podman").args(["tag", id.trim(), name])).map(drop)
}
