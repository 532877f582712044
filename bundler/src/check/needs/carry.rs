//! The needs that the installer lists.

use knarr::orchestration::Step;

use crate::check::catalogue::Catalogue;
use crate::project::Project;

/// Lists the needs of the flow's apps, less what the packages for the same system may supply.
pub fn carry(project: &mut Project, catalogue: &Catalogue) {
    let (mut machine, mut apps) = (None, Vec::new());
    for step in &project.flow.steps {
        match step {
            Step::BootOS { os, .. } => machine = Some(os.as_str()),
            Step::InstallApp { spec } => apps.extend(catalogue.apps.get(spec.as_str()).map(|app| (machine, app))),
            _ => {}
        }
    }
    for (machine, app) in &apps {
        let of_machine = machine.and_then(|name| catalogue.machines.get(name)).into_iter().flat_map(|it| &it.packages);
        let of_apps = apps.iter().filter(|(other, _)| other == machine).flat_map(|(_, app)| &app.packages);
        let packages: Vec<_> = of_machine.chain(of_apps).collect();
        let mut needs = app.needs.clone();
        needs.retain(|need| !packages.iter().any(|package| package.may_supply(need.name.as_ref())));
        if !needs.is_empty() {
            project.needs.insert(app.spec.name.clone(), needs);
        }
    }
}
