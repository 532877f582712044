//! What plain podman containers and Quadlet's have in common.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::account::Account;
use super::instance::{SECRETS, Service};
use super::rendered::Rendered;
use super::spec::{ServiceSpec, path_text};
use crate::escape::shell::quote;
use crate::process::{self, Command};
use crate::sha256::Sha256;

/// The options of `podman run` that describe the app's surroundings, its user aside.
pub(super) fn options(service: Service) -> Result<Vec<String>> {
    let spec = service.spec;
    spec.check()?;
    // On the machine's own network, ports and health checks mean what they mean for any other service.
    let mut options = vec!["--pull=never".to_owned(), "--network=host".to_owned(), "--http-proxy=false".to_owned()];
    if spec.is_hardened_by("NoNewPrivileges") {
        options.push("--security-opt=no-new-privileges".into());
    }
    // An image that starts as root expects podman's usual capabilities, to change its user.
    if spec.user.as_ref().is_some_and(|user| user != "root") && spec.is_hardened_by("CapabilityBoundingSet") {
        options.push("--cap-drop=all".into());
    }
    if spec.binds_low_port() {
        options.push("--cap-add=NET_BIND_SERVICE".into());
    }
    options.extend(spec.limits.open_files.map(|files| format!("--ulimit=nofile={files}:{files}")));
    options.extend(spec.limits.memory_mib.map(|mib| format!("--memory={mib}m")));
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
    options.extend(volume_options(spec)?);
    options.extend(spec.env.iter().map(|(name, value)| format!("--env={name}={value}")));
    options.extend(secrets(service).map(|(stored, name, value)| match value.is_empty() {
        // podman stores no empty secret.
        true => format!("--env={name}="),
        false => format!("--secret={stored},type=env,target={name}"),
    }));
    Ok(options)
}

/// The options that put the image's volumes into their folders. An image without any needs none.
fn volume_options(spec: &ServiceSpec) -> Result<Vec<String>> {
    let mut options = Vec::from_iter((!spec.volumes.is_empty()).then(|| "--image-volume=ignore".to_owned()));
    // As a read-only mount point, their parent cannot be renamed or changed, so no volume's folder can become a link.
    let parent = spec.volume_folders().next().and_then(|(_, folder)| folder.parent());
    let mounts = parent.map(|parent| (parent, parent, "ro")).into_iter();
    for (path, folder, access) in mounts.chain(spec.volume_folders().map(|(path, folder)| (path, folder, "rw"))) {
        let (path, folder) = (path_text(path)?, path_text(folder)?);
        ensure!(!path.contains(':'), "podman cannot mount the image's volume {path:?}: have it named without `:`");
        options.push(format!("--volume={folder}:{path}:{access},z"));
    }
    Ok(options)
}

/// Tells this site's service from another of the same name, in a few plain characters.
pub(super) fn owner(service: Service) -> String {
    format!("knarr-{}", hex::encode(&Sha256::digest(service.own("").as_os_str().as_encoded_bytes())[..8]))
}

/// Each secret's name in podman's store, its variable and its value.
fn secrets(service: Service<'_>) -> impl Iterator<Item = (String, &String, &String)> {
    let owner = owner(service);
    service.spec.secret_env.iter().enumerate().map(move |(at, (name, value))| (format!("{owner}-{at}"), name, value))
}

/// A script that puts the secrets into podman's store. Plain variables will not do: podman keeps those in a database
/// that every user may be able to read.
fn secrets_script(service: Service) -> String {
    let store = |(stored, _, value): (String, _, &String)| {
        let (forget, create) = (format!("podman secret rm {stored}"), format!("podman secret create {stored} -"));
        format!("{forget} >/dev/null 2>&1\nprintf %s {} | {create} >/dev/null || exit\n", quote(value))
    };
    secrets(service).filter(|secret| !secret.2.is_empty()).map(store).collect()
}

/// Adds the script that stores the secrets, if there are any, and gives its path.
pub(super) fn add_secrets(service: Service, rendered: &mut Rendered) -> Option<PathBuf> {
    let script = secrets_script(service);
    (!script.is_empty()).then(|| {
        rendered.secret_file(service.own(SECRETS), script);
        service.own(SECRETS)
    })
}

/// A shell that finds the same podman as Knarr does.
pub(super) fn shell() -> Command {
    let search = Vec::from_iter(std::env::var_os("PATH").into_iter().chain([process::SYSTEM_PATH.into()]));
    let mut shell = process::command("/bin/sh");
    shell.env("PATH", search.join(":".as_ref()));
    shell
}

/// Takes the service's secrets out of podman's store.
pub(super) fn forget_secrets(service: Service) -> Result<()> {
    let stored = process::command("podman").args(["secret", "ls", "--format={{.Name}}"]).run()?;
    let mut ours = stored.lines().filter(|name| name.starts_with(&owner(service)));
    ours.try_for_each(|name| process::command("podman").args(["secret", "rm", name]).run_isolated())
}

/// The option that runs `program` in place of the image's own, unless it is empty.
pub(super) fn entrypoint(program: &str) -> Option<String> {
    (!program.is_empty()).then(|| format!("--entrypoint={}", serde_json::json!([program])))
}

pub fn has_container(name: &str) -> bool {
    process::command("podman").args(["container", "exists", name]).succeeds()
}

/// The first process of a running container. `podman kill` would keep the container from being restarted.
pub(super) fn main_pid(name: &str) -> Result<u32> {
    Ok(process::command("podman")
        .args(["container", "inspect", "--format={{.State.Pid}}", name])
        .run()?
        .trim()
        .parse()?)
}

pub fn has_image(name: &str) -> bool {
    process::command("podman").args(["image", "exists", name]).succeeds()
}

/// Loads the image in an OCI layout folder into podman's store as `name`, unless the store has it.
pub fn load_image(layout: &Path, name: &str) -> Result<()> {
    if has_image(name) {
        return Ok(());
    }
    // podman would read a `:` in the path as the start of a tag, and 4.3 makes a name of the path, which must be valid.
    let mut pull = process::command("podman");
    let id = pull.current_dir(layout).args(["pull", "--quiet", "oci:/proc/self/cwd"]).run()?;
    process::command("podman").args(["tag", id.trim(), name]).run()?;
    process::command("podman").args(["untag", id.trim(), "localhost/proc/self/cwd"]).succeeds();
    // podman flushes its list of layers, but not their files.
    rustix::fs::sync();
    Ok(())
}

/// Removes an image, unless it is gone or someone else's container uses it.
pub fn forget_image(name: &str) {
    let names = process::command("podman").args(["image", "inspect", "--format={{json .RepoTags}}", name]).run();
    let names: Vec<String> = serde_json::from_str(&names.unwrap_or_default()).unwrap_or_default();
    for alias in names.iter().filter(|alias| tag_of(alias) == tag_of(name)) {
        process::command("podman").args(["image", "rm", alias]).succeeds();
    }
}

/// Has podman find the loaded image `name` by a registry's digest reference too, with no pull.
pub fn alias_image(name: &str, reference: &str) -> Result<()> {
    let Some((repository, _)) = reference.split_once('@') else { return Ok(()) };
    process::command("podman").args(["tag", name, &format!("{repository}:{}", tag_of(name))]).run().map(drop)
}

fn tag_of(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or_default()
}

/// A command that runs `argv` in the service's container or, while that is down, in one just like it.
pub(super) fn beside(service: Service, running: bool, argv: &[String], env: &[(String, String)]) -> Result<Command> {
    let spec = service.spec;
    if running {
        return Ok(exec(&spec.name, argv, env));
    }
    let (mut command, env) = (process::command("podman"), env_options(env));
    shell().input(secrets_script(service).as_bytes())?.run_isolated()?;
    command.args(["run", "--rm", "--replace", "--name", &helper(service)]).args(options(service)?).args(env);
    command.args(Account::of(spec)?.map(|account| format!("--user={}:{}", account.uid, account.gid)));
    command.args(argv.first().and_then(|program| entrypoint(program))).arg(spec.image_name()).args(argv.iter().skip(1));
    Ok(command)
}

/// A command that runs `argv` in a running container.
pub fn exec(container: &str, argv: &[String], env: &[(String, String)]) -> Command {
    let mut command = process::command("podman");
    command.arg("exec").args(env_options(env)).arg(container).args(argv);
    command
}

fn env_options(env: &[(String, String)]) -> impl Iterator<Item = String> {
    env.iter().map(|(name, value)| format!("--env={name}={value}"))
}

/// The name of the service's short-lived second container.
pub(super) fn helper(service: Service) -> String {
    format!("{}-hook", owner(service))
}

/// Ends what [`beside`] has left running.
pub(super) fn end_helper(service: Service) -> Result<()> {
    let name = helper(service);
    if has_container(&name) {
        process::command("podman").args(["rm", "-f", "-t0", "--volumes", &name]).run_isolated()
    } else {
        Ok(())
    }
}
