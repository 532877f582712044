//! What would keep a project from running on a node.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::adoption::ByHand;
use super::home::{Home, OWNER_LABEL};
use super::plan::ComposePlan;
use super::{engine, images, volumes};
use crate::docker::model::{PROJECT_LABEL, SERVICE_LABEL};
use crate::docker::{Engine, program};
use crate::install::conflict::Owned;
use crate::install::room::Room;
use crate::json::text;
use crate::system;

/// Each as a sentence.
#[derive(Default)]
pub struct Found {
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    pub changes: Vec<String>,
}

/// It changes nothing.
pub fn check(home: Home, plan: &ComposePlan) -> Result<Found> {
    let (app, spec, mut found) = (home.app, &plan.spec, Found::default());
    let cannot = |error: anyhow::Error| format!("app {app} is a Compose project, but {error:#}");
    if !spec.carries_program && !spec.carries_engine {
        found.problems.extend(program::find().err().map(cannot));
    }
    if !system::is_root() {
        found.problems.push(format!(
            "app {app} is a Compose project, whose data only root can snapshot: run as root. A rootless podman or \
             Docker is not supported"
        ));
        return Ok(found);
    }
    let engine = match engine::choose(home, &plan.settings).and_then(|it| engine::check(&it, plan).map(|()| it)) {
        Ok(engine) => engine,
        // Its packages may yet bring one. The transaction looks again.
        Err(_) if spec.carries_engine && engine::choose(home, &plan.settings).is_err() => return Ok(found),
        Err(error) => {
            found.problems.push(cannot(error));
            return Ok(found);
        }
    };
    for name in &spec.external_networks {
        let problem = || format!("app {app} joins the network {name}, which the engine lacks: create it");
        found.problems.extend(engine.get(&format!("/networks/{name}"))?.is_null().then(problem));
    }
    for name in &spec.external_volumes {
        let volume = engine.get(&format!("/volumes/{name}"))?;
        if volume.is_null() {
            found.changes.push(format!("app {app}: create the external volume {name}, which the engine lacks"));
        } else if volumes::folder_of(&volume).is_none() {
            found
                .warnings
                .push(format!("the external volume {name} is no folder of this host, and so is in no snapshot"));
        }
    }
    if home.recorded_engine().is_none() {
        found.warnings.extend(look_alikes(app, &engine, plan)?);
    }
    let all: BTreeSet<&String> = spec.services.values().map(|service| &service.image).collect();
    // What an upgrade's images share with the loaded ones is not known, and they are loaded before anything stops.
    if images::missing(home, &engine, plan)?.len() == all.len() && home.recorded_engine().is_none() {
        let store = PathBuf::from(text(&engine.get("/info")?["DockerRootDir"]));
        found.problems.extend(Room::from_iter([(store, (spec.image_bytes, 0))]).problems()?);
    }
    Ok(found)
}

/// A project is named after its folder, so the site may run this one under another name.
fn look_alikes(app: &str, engine: &Engine, plan: &ComposePlan) -> Result<Vec<String>> {
    let repository = |image: &str| image.rsplit('/').next()?.split([':', '@']).next().map(str::to_owned);
    let (containers, mut matching) = (engine.list("containers", None)?, BTreeMap::<&str, BTreeSet<&str>>::new());
    for container in containers.iter().filter(|container| container["Labels"][OWNER_LABEL].is_null()) {
        let [project, name] = [PROJECT_LABEL, SERVICE_LABEL].map(|label| text(&container["Labels"][label]));
        let reference = plan.spec.services.get(name).and_then(|service| service.reference.as_deref());
        if project != plan.project()
            && reference.is_some_and(|it| repository(it) == repository(text(&container["Image"])))
        {
            matching.entry(project).or_default().insert(name);
        }
    }
    matching.retain(|_, services| 2 * services.len() > plan.spec.services.len());
    let warning = |project| {
        format!(
            "the Compose project {project} looks like app {app}, but is left alone. To take it over with its data, give \
             --set {app}.project={project} --adopt {app}"
        )
    };
    Ok(matching.into_keys().map(warning).collect())
}

/// What the engine has under the project's name that is not the app's, each with its remedy.
pub(super) fn conflicts(home: Home, plan: &ComposePlan, owned: &Owned) -> Result<Vec<String>> {
    let Ok(engine) = engine::choose(home, &plan.settings) else { return Ok(Vec::new()) };
    let (app, project) = (home.app, plan.project());
    let rename = format!("to install beside it, give --set {app}.project=NAME");
    let is_another = |it: &Value| it["Labels"][OWNER_LABEL].as_str().is_some_and(|owner| owner != home.owner());
    if engine.list("containers", Some(&format!("{PROJECT_LABEL}={project}")))?.iter().any(is_another) {
        return Ok(vec![format!(
            "the Compose project {project} belongs to another app that Knarr installed; {rename}"
        )]);
    }
    let ByHand { containers, volumes } = ByHand::find(&engine, &plan.spec, project)?;
    let what = match (containers.is_empty(), volumes.is_empty() || owned.folders) {
        _ if owned.adopts => return Ok(Vec::new()),
        (true, true) => return Ok(Vec::new()),
        (true, false) => "volumes",
        (false, _) => "containers",
    };
    Ok(vec![format!(
        "the engine has {what} of a Compose project {project} that Knarr has no record of. To take it over with its \
         data, give --adopt {app}; {rename}"
    )])
}
