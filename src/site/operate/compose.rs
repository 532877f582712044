//! Running Compose by hand on an installed project.

use anyhow::{Context, Result, anyhow};

use super::selection::installed;
use crate::install::compose::Home;
use crate::process::Command;
use crate::runtime::App;
use crate::site::handle::Site;
use crate::text;

/// Gives Compose's exit code if the project is in a machine. On the host, Compose takes this process's place.
pub fn compose(site: &mut Site, name: &str, args: &[String]) -> Result<u8> {
    let record = installed(site)?.audit_record(site.product(), "compose");
    let projects = || site.state().apps.iter().filter(|app| app.plan.compose.is_some());
    let unknown = || {
        format!("`{name}` is no Compose app of {}; {}", site.product(), text::suggest(name, projects().map(App::name)))
    };
    let node = projects().find(|app| app.name() == name).with_context(unknown)?.node.clone();
    let wrapper = Home { layout: &node.layout(site.layout()), app: name }.wrapper().display().to_string();
    let link = node.machine().map(|_| site.executor(&node).new_link()).transpose()?;
    // The arguments are left out: they may hold secrets.
    record.append(site.layout(), "started", name)?;
    match link {
        Some(link) => link.shell(&[&["/bin/sh".to_owned(), wrapper], args].concat()),
        None => Err(anyhow!(Command::new("/bin/sh").arg(wrapper).args(args).exec())),
    }
}
