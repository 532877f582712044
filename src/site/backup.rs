//! Taking a backup. The apps stop for a snapshot, and run again while that is written out.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::groups;
use super::handle::Site;
use super::release::Release;
use super::state::Data;
use super::volumes::{self, located};
use crate::backup::{AppBackup, Contents, Writer};
use crate::data::{Drafted, Exclusions};
use crate::error::Refused;
use crate::event::{self, Stopped};
use crate::install::Condition;
use crate::install::backup::Selection;
use crate::runtime::App;
use crate::state::pins;

/// What a backup of a site will hold.
pub(crate) struct BackupPlan {
    release: Release,
    /// Each with its data.
    apps: Vec<(App, Data)>,
    /// The apps' data that cannot be copied, each in words.
    uncopied: Vec<String>,
    /// What else the backup will not have.
    left_out: Vec<String>,
}

/// Powers on the machines that are off, for as long as `work` takes.
pub(crate) fn with_machines_on<T>(site: &mut Site, work: impl FnOnce(&mut Site) -> Result<T>) -> Result<T> {
    let mut off = Vec::from_iter(site.state().machines.values().cloned());
    off.retain(|machine| machine.is_owned() && matches!(machine.is_running(&site.host), Ok(false)));
    let result = work(site);
    for machine in &off {
        site.links.close(machine.name());
        machine.power().stop(&site.host).unwrap_or_else(|error| site.events().warn(format!("{error:#}")));
    }
    result
}

impl BackupPlan {
    /// Refuses if any data is not there.
    pub fn of(site: &mut Site) -> Result<Self> {
        let state = site.state().clone();
        let release = site.current()?.clone();
        let (mut plan, mut problems) =
            (Self { release, apps: Vec::new(), uncopied: Vec::new(), left_out: Vec::new() }, Vec::new());
        for app in &state.apps {
            let (node, name) = (&app.node, app.name());
            let Some(data) = state.data(node, name) else { continue };
            if !site.storage(node, name).has_snapshots() {
                plan.uncopied.push(format!("the volume of {name} in the cluster"));
            } else if let Some(problem) = volumes::problem(site, node, name)? {
                problems.push(problem);
            } else {
                site.storage(node, name).discard_transfers(&data.volume)?;
                let elsewhere = site.runtime(app).data_elsewhere()?;
                plan.uncopied.extend(elsewhere.iter().map(|what| located(node, what)));
                let data_dir = node.layout(site.layout()).data_dir(name);
                let edits =
                    site.runtime(app).edits()?.into_iter().filter(|it| !it.deleted && !it.path.starts_with(&data_dir));
                let edits = Vec::from_iter(edits.map(|edit| format!("the edit of {}", edit.path.display())));
                let shared = app.plan.compose.iter().flat_map(|project| project.spec.written_host_paths());
                plan.left_out.extend(
                    edits
                        .into_iter()
                        .chain(shared.map(|path| format!("the host path {path}")))
                        .map(|what| located(node, &what)),
                );
                plan.apps.push((app.clone(), data.clone()));
            }
        }
        let dropped = state.data.iter().filter(|data| state.app(&data.node, &data.app).is_none());
        plan.left_out.extend(dropped.map(|data| format!("the data that was kept of the removed app {}", data.app)));
        let is_bare = |name: &&String| !state.apps.iter().any(|app| app.node.machine() == Some(name));
        plan.left_out
            .extend(state.machines.keys().filter(is_bare).map(|name| format!("machine {name}, which has no app")));
        Ok(Refused::if_any(&problems).map(|()| plan)?)
    }

    /// Writes the backup, and gives its contents. Before any app stops, `accept` sees the data that cannot be copied.
    pub fn take(
        &mut self,
        site: &mut Site,
        accept: &dyn Fn(&[String]) -> Result<()>,
        out: &mut (dyn Write + Send),
    ) -> Result<Contents> {
        let drafted = self.draft(site, accept);
        let taken = drafted.and_then(|()| self.snapshot(site)).and_then(|time| self.write(site, time, out));
        for (App { node, .. }, Data { app, volume, .. }) in &self.apps {
            let stays = site.storage(node, app).discard_transfers(volume).unwrap_or_else(|it| vec![format!("{it:#}")]);
            stays.iter().for_each(|what| site.events().warn(located(node, what)));
        }
        taken
    }

    /// Refuses if a snapshot has no room.
    fn draft(&mut self, site: &mut Site, accept: &dyn Fn(&[String]) -> Result<()>) -> Result<()> {
        accept(&self.uncopied)?;
        let mut promised = BTreeMap::new();
        for (app @ App { node, .. }, data) in &self.apps {
            event::safe_point()?;
            site.events().task(format!("Copying the data of {} ahead of its snapshot", app.name()));
            let promised = promised.entry(node.machine()).or_insert(0);
            let foreign = match site.storage(node, app.name()).draft_backup(&data.volume, selection(app), *promised)? {
                Drafted::Done { foreign, deferred } => {
                    *promised += deferred;
                    foreign
                }
                Drafted::NoRoom(problem) => bail!(Refused::because(located(node, &problem))),
            };
            let behind = foreign.iter().map(|place| format!("what lies behind {place}, which `owns` does not name"));
            self.uncopied.extend(behind.map(|what| located(node, &what)));
            accept(&self.uncopied)?;
        }
        Ok(())
    }

    /// Gives the time at which all the apps were at rest.
    fn snapshot(&self, site: &mut Site) -> Result<SystemTime> {
        let (mut running, mut unhealthy) = (Vec::new(), BTreeSet::new());
        for (app, _) in &self.apps {
            let condition = site.runtime(app).probe(false)?;
            running.extend((condition != Condition::Stopped).then(|| app.clone()));
            unhealthy.extend((condition != Condition::Healthy).then(|| app.id()));
        }
        event::safe_point()?;
        site.events().task("Stopping the apps for the snapshot");
        let stopped = groups::of(&running).rev().try_for_each(|group| groups::stop(site, group));
        let snapshot = |(app, data): &(App, Data)| {
            let devices = site.storage(&app.node, app.name()).finish_backup(&data.volume, selection(app))?;
            for path in devices {
                site.events().warn(located(&app.node, &format!("the device {path} is not in the backup")));
            }
            Ok(())
        };
        let mut taken = stopped.and_then(|()| self.apps.iter().try_for_each(snapshot)).map(|()| SystemTime::now());
        // Whatever has failed, and whatever fails now, every app is started.
        for group in groups::of(&running) {
            let mut outcomes = Vec::new();
            for app in group {
                site.events().task(format!("Starting {}", app.name()));
                outcomes.push(site.runtime(app).start());
            }
            let awaited = group.iter().filter(|app| !unhealthy.contains(&app.id()));
            outcomes.extend(awaited.map(|app| groups::await_start(site, app)));
            for error in outcomes.into_iter().filter_map(Result::err) {
                if error.is::<Stopped>() { taken = Err(error) } else { site.events().warn(format!("{error:#}")) }
            }
        }
        taken
    }

    fn write(&self, site: &mut Site, time: SystemTime, out: &mut (dyn Write + Send)) -> Result<Contents> {
        let mut apps = Vec::new();
        for (app, data) in &self.apps {
            apps.push(AppBackup::of(data, site.storage(&app.node, app.name()).identity(&data.volume)?));
        }
        let left_out = [&self.uncopied[..], &self.left_out].concat();
        let trust = pins::load(site.layout())?;
        let contents = Contents { apps, left_out, trust, ..Contents::of(site.product(), &self.release, time) };
        let mut writer = Writer::new(out, &contents)?;
        for (app, data) in &self.apps {
            site.events().task(format!("Writing the data of {}", app.name()));
            let mut out = Stoppable(writer.next_compressed_app()?);
            site.storage(&app.node, app.name()).export(&data.volume, selection(app), &mut out)?;
        }
        Ok(writer.finish().map(|()| contents)?)
    }
}

fn selection(App { plan, .. }: &App) -> Selection {
    let excluded = Exclusions { transient: plan.transient.clone(), ..Exclusions::default() };
    Selection { excluded, with_names: !plan.loads_images() }
}

impl Contents {
    /// Those of a backup that has a release's answers, and nothing else yet.
    pub(super) fn of(product: &str, release: &Release, time: SystemTime) -> Self {
        let Release { version, payload, installer, answers, .. } = release.clone();
        Self {
            product: product.to_owned(),
            version,
            payload,
            installer,
            time: humantime::format_rfc3339_seconds(time).to_string(),
            answers: answers.given,
            secret: answers.secret,
            trust: <_>::default(),
            apps: Vec::new(),
            left_out: Vec::new(),
        }
    }
}

impl AppBackup {
    pub(super) fn of(data: &Data, identity: crate::install::identity::Files) -> Self {
        Self { name: data.app.clone(), version: data.version.clone(), payload: data.payload.clone(), identity }
    }
}

/// Fails once a stop is asked for.
struct Stoppable<'a>(&'a mut (dyn Write + Send));

impl Write for Stoppable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        event::safe_point().map_err(io::Error::other)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
