//! The sandbox that a release needs, and what none can give it.

use std::path::Path;

use anyhow::Result;

use crate::error::Refused;
use crate::install::compose::Home;
use crate::product::MachineSpec;
use crate::sandbox::{self, EngineKind, Root, Sandbox};
use crate::service::Backend;
use crate::site::{DesiredState, Site};
use crate::system;

/// Why this release cannot be tried on this site.
pub(super) fn obstacles(site: &Site, desired: &DesiredState) -> Vec<String> {
    let mut problems = Vec::new();
    let mut refuse = |what: String| problems.push(format!("a trial cannot {what}"));
    if !system::is_root() {
        refuse("make its namespaces without root: run it as root".to_owned());
    }
    if desired.manager == Some(Backend::Kubernetes) {
        refuse("copy a product that is in Kubernetes".to_owned());
    }
    for (name, machine) in &desired.declared.machines {
        let settings = desired.settings(name, &desired.answers.names(&desired.product).lenient());
        match &machine.spec {
            MachineSpec::Kvm(_) if !settings.is_ok_and(|(settings, _)| settings.bridge.is_some()) => {}
            MachineSpec::Kvm(_) => refuse(format!("copy machine {name}, which is on a bridge")),
            other => refuse(format!(
                "copy machine {name}: {} makes it, and only a Kvm machine can be copied",
                other.module_kind()
            )),
        }
    }
    if desired.declared.registry().is_some() {
        refuse("run the step Federate, which would reach the site's registry".to_owned());
    }
    let installed = site.state().current.iter().map(|current| &current.version);
    for newer in installed.filter(|it| it.cmp_precedence(&desired.product.version).is_gt()) {
        refuse(format!("run {} on the data of the newer {newer}", desired.product.version));
    }
    problems
}

pub(super) fn for_trial(site: &Site, desired: &DesiredState, scratch: &Path) -> Result<Sandbox> {
    let (layout, mut engine, mut has_containers) = (site.layout(), None, false);
    let mut fresh = vec![layout.state_dir()];
    for spec in desired.declared.apps.iter().filter(|app| app.node.is_host()).map(|app| &app.spec) {
        let app = &spec.name;
        fresh.extend([layout.software_dir(app), layout.config_dir(app), layout.data_dir(app), layout.log_dir(app)]);
        has_containers |= spec.compose.is_some() || crate::install::is_image_only(spec, &desired.payload);
        if spec.compose.is_some() {
            let lacks = |error| Refused::because(format!("a trial of {app} needs the site's engine, but {error:#}"));
            let is_podman = Home { layout, app }.is_on_podman().map_err(lacks)?;
            engine = Some(if is_podman { EngineKind::Podman } else { EngineKind::Docker });
        }
    }
    if has_containers && !sandbox::has_cgroups() {
        return Err(Refused::because("a trial cannot run containers on a host without version 2 of cgroups").into());
    }
    Ok(Sandbox { scratch: scratch.to_owned(), root: Root::CopyOfHost { fresh }, engine, has_containers })
}
