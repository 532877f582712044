//! The needs that the installer lists.

use std::collections::BTreeMap;

use knarr::orchestration::Step;

use crate::check::catalogue::Catalogue;
use crate::project::Project;

/// Lists the needs of the flow's apps, less what the packages for the same system may supply.
pub fn carry(project: &mut Project, catalogue: &Catalogue) {
    let (mut machine, mut apps) = (None, Vec::new());
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    for step in &project.flow.steps {
        match step {
            Step::BootOS { os, .. } => {
                machine = Some(os.as_str());
                let of_machine = catalogue.machines.get(os.as_str()).into_iter().flat_map(|it| &it.packages);
                packages.entry(machine).or_default().extend(of_machine);
            }
            Step::InstallApp { spec } => {
                let Some(app) = catalogue.apps.get(spec.as_str()) else { continue };
                packages.entry(machine).or_default().extend(&app.packages);
                apps.push((machine, app));
            }
            _ => {}
        }
    }
    for (machine, app) in apps {
        let mut needs = app.needs.clone();
        needs.retain(|need| !packages[&machine].iter().any(|package| package.may_supply(need.name.as_ref())));
        if !needs.is_empty() {
            project.needs.insert(app.spec.name.clone(), needs);
        }
    }
}
