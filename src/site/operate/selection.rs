//! The apps and machines that a name on the command line stands for.

use anyhow::{Result, anyhow, bail};

use crate::machine::Machine;
use crate::runtime::App;
use crate::site::handle::Site;
use crate::site::release::Release;
use crate::text;

pub(super) struct Selection {
    pub machines: Vec<Machine>,
    pub apps: Vec<App>,
}

/// [`Site::current`] for the commands that exit with 1, and not as a refusal, where nothing is installed.
pub(super) fn installed(site: &Site) -> Result<&Release> {
    site.current().map_err(|refusal| anyhow!("{refusal}"))
}

/// An app, a service of one, a machine with its apps, or with no name all of them.
pub(super) fn select(site: &Site, name: Option<&str>) -> Result<Selection> {
    installed(site)?;
    let state = site.state();
    let apps = |keep: &dyn Fn(&App) -> bool| state.apps.iter().filter(|app| keep(app)).cloned().collect::<Vec<_>>();
    let Some(name) = name else {
        return Ok(Selection { machines: state.machines.values().cloned().collect(), apps: state.apps.clone() });
    };
    match (apps(&|app| app.name() == name), state.machines.get(name)) {
        (named, _) if !named.is_empty() => Ok(Selection { machines: Vec::new(), apps: named }),
        (_, Some(machine)) => {
            Ok(Selection { machines: vec![machine.clone()], apps: apps(&|app| app.node.machine() == Some(name)) })
        }
        (_, None) => {
            let services = || state.apps.iter().flat_map(|app| app.services().map(move |service| (app, service)));
            let whole_name = |(app, service): (&App, &String)| format!("{}/{service}", app.name());
            let named = Vec::from_iter(services().filter(|it| it.1 == name || whole_name(*it) == name));
            if let [(app, service)] = named[..] {
                let others = app.services().filter(|other| *other != service).cloned().collect();
                return Ok(Selection { machines: Vec::new(), apps: vec![app.sparing(&others)] });
            }
            let known = state.apps.iter().map(|app| app.name().to_owned()).chain(state.machines.keys().cloned());
            let known = known.chain(services().map(whole_name));
            bail!("{} has no app or machine `{name}`; {}", site.product(), text::suggest(name, known))
        }
    }
}
