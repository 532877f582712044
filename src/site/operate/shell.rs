//! A root shell in a machine.

use anyhow::{Result, bail};

use super::selection::installed;
use crate::runtime::Node;
use crate::site::handle::Site;
use crate::text;

/// Runs a command, or a login shell, as root in a machine. Gives its exit code.
pub fn shell(site: &mut Site, machine: Option<&str>, argv: &[String]) -> Result<u8> {
    let machines = &site.state().machines;
    let names: Vec<&String> = machines.keys().collect();
    let name = match (machine, &names[..]) {
        (_, []) => bail!("{} has no machine; its apps run on this host", site.product()),
        (None, [only]) => (*only).clone(),
        (Some(name), _) if machines.contains_key(name) => name.to_owned(),
        _ => bail!("name the machine with --machine; {}", text::suggest(machine.unwrap_or_default(), names)),
    };
    let link = site.executor(&Node::Machine(name.clone())).new_link()?;
    // The command is left out: it may hold secrets.
    installed(site)?.audit_record(site.product(), "shell").append(site.layout(), "started", &name)?;
    link.shell(argv)
}
