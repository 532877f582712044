//! The first process of a trial's sandbox.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::meter::Meter;
use super::protocol::{BACKUP, INSTALLER, Message, REQUEST, Request};
use crate::archive::Archive;
use crate::backup::{Backup, Identities};
use crate::docker::Engine;
use crate::error::Refused;
use crate::event::Events;
use crate::fsx;
use crate::link::Stub;
use crate::orchestration::prepared::PreparedFlow;
use crate::sandbox::{FOLDERS, SCRATCH};
use crate::service::Backend;
use crate::site::{DesiredState, Site};
use crate::state::schema::Stored;

/// Restores the backup in `scratch` with the installer there. It fails only if the release could not be tried.
pub fn run_inside(scratch: &Path) -> Result<()> {
    let Request { sandbox, layout, answers, accel } = serde_json::from_slice(&fs_err::read(scratch.join(REQUEST))?)?;
    sandbox.isolate()?;
    sandbox.enter()?;
    sandbox.start_engine()?;
    let archive = Arc::new(Archive::open(&Path::new(SCRATCH).join(INSTALLER))?);
    let backup = std::fs::File::open(Path::new(SCRATCH).join(BACKUP))?;
    let mut desired = DesiredState {
        answers: Stored::from_stored(answers),
        accel: Stored::from_stored(accel),
        manager: Some(Backend::Detached),
        backup: Some(Arc::new(Backup::open(backup, &Identities::default(), &Events::default())?)),
        is_trial: true,
        ..DesiredState::of(archive.clone())?
    };
    // The accounts are the host's own, and so is the room that the product requires.
    (desired.adopt, desired.product.requires.disk_mib) = (desired.product.apps.keys().cloned().collect(), 0);
    fsx::remove(&layout.control_program(&desired.product.name))?;
    for (name, app) in &desired.product.apps {
        let Some((project, engine)) = app.compose.as_ref().zip(Engine::find()) else { continue };
        desired.answers.given.remove(&format!("{name}.engine"));
        for network in &project.external_networks {
            // Another project may have made it.
            let _ = engine.post("/networks/create", Some(&json!({"Name": network})));
        }
    }

    let meter = Meter::start(Path::new(SCRATCH).join(FOLDERS), &desired.product);
    let watching = meter.clone();
    let events = Events::new(move |event| {
        watching.see(&event);
        say(&Message::Event(event));
    });
    let mut site = Site::open(&layout, &desired.product.name, Some(Stub::new(archive.stub()?)), events)?;
    let mut flow = PreparedFlow::of_installer(&site, desired)?;
    let plan = flow.plan(&mut site)?;
    Refused::if_any(&plan.report(site.events()).problems)?;
    let failure = flow.apply(site, Some(&plan)).1.err().map(|error| format!("{error:#}"));
    let (migrations, bytes) = meter.finish();
    say(&Message::Outcome((migrations, bytes, failure)));
    Ok(())
}

/// If nobody reads it, this process is about to be killed.
fn say(message: &Message) {
    let _ = writeln!(std::io::stdout(), "{}", json!(message));
}
