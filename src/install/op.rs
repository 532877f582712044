//! The requests that a node carries out.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::check::{self, Check};
use super::conflict::{self, Owned};
use super::needs::{self, Need};
use super::parts::Parts;
use super::plan::AppPlan;
use super::room::Room;
use super::software::NewRelease;
use super::target::Target;
use super::value_change::{self, ValueChange};
use super::{
    account, backup, compose, config, config_stash, container, guest, health, hook, image, packages, reload, software,
    tree,
};
use crate::archive::AsRelease;
use crate::data::{self, Claim, Exclusions, Record, Snapshots};
use crate::firewall;
use crate::log::Query;
use crate::module;
use crate::net::Port;
use crate::product::ModuleSpec;
use crate::service::{Account, Backend, limits};

/// One request. Each can be repeated, and is on the disk before it is answered. Requests are never stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Op {
    /// Gives the machine's service manager.
    Manager,
    /// Gives the manager that runs images on the machine.
    ImageManager,
    MountData {
        format: bool,
        grow: bool,
    },
    /// Starts the watcher of a rehearsal.
    Watch,
    /// Lets cloud-init go on, waits a moment for its end, and gives a `Boot`.
    AwaitBoot,
    /// Gives the problems that stand in the way of an app.
    Conflicts {
        plan: AppPlan,
        owned: Owned,
    },
    /// Gives a `Staged`.
    Staged {
        app: String,
        release: String,
    },
    /// Gives the end of what the `unpack` hook printed.
    Stage(NewRelease),
    /// Gives the bytes that a release would share with the current one.
    SharedBytes(NewRelease),
    /// Gives a sentence for each file system that has no room for these bytes and inodes at these paths.
    Room(Vec<(PathBuf, (u64, u64))>),
    /// Takes what has changed in a release since it was found whole for the app's own work.
    AcceptChanges {
        app: String,
        release: String,
    },
    /// Gives those of these needs that the node does not meet for this app.
    UnmetNeeds(AppPlan, Vec<Need>),
    /// Removes an app's other releases, and with a record its other snapshots. Gives what stays of them.
    Prune {
        app: String,
        release: Option<String>,
        snapshots: Option<(Record, Vec<u64>)>,
    },
    Packages(packages::Request),
    Compose(Box<compose::Request>),
    Backup(backup::Request),
    /// Gives a sentence for each port that stays closed.
    Firewall(firewall::Request),
    /// Gives a warning for each of the app's limits that the node does not enforce.
    UnenforcedLimits(AppPlan),
    /// Gives those of these packages that are not installed.
    MissingPackages(Vec<String>),
    HasAccount(String),
    AddAccount {
        name: String,
        app: String,
    },
    RemoveAccount(String),
    /// Loads the image of a staged release into podman, if the app runs there.
    LoadImage(AppPlan),
    /// Gives the end of what the `check` hook printed.
    Check(Box<Check>),
    /// Replaces the configuration files of an app that runs, but for those that are edited.
    SwapFiles {
        from: Box<AppPlan>,
        to: Box<AppPlan>,
    },
    /// Has the app read its files again, and gives the end of what its command printed.
    Reload(AppPlan),
    /// Makes the app's folders, identity and configuration, and switches to its release.
    Prepare(AppPlan),
    /// Gives the end of what the hook printed.
    Hook {
        plan: AppPlan,
        argv: Vec<String>,
        env: Vec<(String, String)>,
    },
    /// Gives the end of what the `configure` hook printed.
    ConfigureHook(AppPlan, ValueChange),
    /// Installs, enables and starts the service.
    Activate(AppPlan),
    /// Keeps the service from starting at boot. It runs on.
    Disable(AppPlan),
    /// Disables and stops the service.
    Deactivate(AppPlan),
    /// Removes the service, and the configuration files that are not edited.
    Remove(AppPlan),
    Start(AppPlan),
    Stop(AppPlan),
    StopTogether(Vec<AppPlan>),
    /// Gives what differs from the plan, if anything does.
    Drift(AppPlan),
    /// Gives an `Edit` for each configuration file that is edited or deleted.
    Edits(AppPlan),
    /// Gives a `Save` for each edit that cannot stay in place.
    EditsToSave {
        old: Option<Box<AppPlan>>,
        new: Option<Box<AppPlan>>,
        begun: bool,
    },
    SaveEdit(config::Save),
    /// Gives a saved edit its own name back, if that is free.
    RestoreEdit {
        path: PathBuf,
        saved_as: PathBuf,
    },
    /// Copies the edits to where they outlive the machine's system.
    StashEdits(AppPlan),
    /// Brings this app's edits into a new system.
    UnstashEdits(String),
    /// Gives the name and the mount point of each volume that podman has made for the app's container.
    AnonymousVolumes(AppPlan),
    /// Gives a `Condition`.
    Probe {
        plan: AppPlan,
        patient: bool,
    },
    /// Gives those of these ports that cannot be reached from outside the machine.
    LoopbackOnly(Vec<Port>),
    /// Gives an `Excerpt` of each of the app's logs.
    Logs {
        plan: AppPlan,
        query: Query,
    },
    /// Gives an `Inventory` of an app's folders.
    Inventory(String),
    /// Gives the reason, if an app's folders are not those of the record.
    CheckData(String, Record),
    /// Gives the record as it should now be.
    RefreshRecord(String, Record),
    /// Gives a `Survey`.
    Survey {
        app: String,
        owns: Vec<String>,
        excluded: Exclusions,
    },
    /// Copies the data of an app that is running, for the `Snapshot` of the same tag to finish.
    DraftSnapshot {
        app: String,
        record: Record,
        excluded: Exclusions,
        tag: u64,
    },
    Snapshot {
        app: String,
        record: Record,
        excluded: Exclusions,
        tag: u64,
    },
    /// Puts a snapshot in the place of the data, and gives what it has not restored. With `keep`, the snapshot stays.
    Restore {
        app: String,
        record: Record,
        tag: u64,
        keep: bool,
    },
    /// Gives the paths that the snapshot with this tag has spared.
    Spared(String, Record, u64),
    /// Undoes a claim, and gives the links and mounts behind which nothing is undone.
    Release(String, Claim),
    /// Deletes an app's data, logs and identity, and gives a `Purged`.
    Purge(String, Record),
    /// Gives the module's `Reply`. Its code comes beside the request.
    Module {
        spec: ModuleSpec,
        call: module::Request,
    },
}

impl Op {
    /// The parts of the release that this request reads.
    pub fn parts(&self) -> Vec<String> {
        match self {
            Self::Stage(new) | Self::SharedBytes(new) if new.release != super::plan::NO_BUNDLE => {
                vec![new.part.clone()]
            }
            Self::Packages(request) => Vec::from_iter(request.part()),
            Self::Compose(request) => request.parts(),
            _ => Vec::new(),
        }
    }

    /// Carries the request out on the node that this process runs on.
    pub fn perform(&self, target: &Target, attached: &[u8], parts: &dyn Parts) -> Result<Value> {
        let layout = &target.layout;
        let unfold = |part: &str, to: &Path, how: AsRelease| {
            parts.payload()?.unfold_release(part, to, how, &|bytes| parts.progress(bytes))
        };
        Ok(match self {
            Op::Manager => to_value(Backend::detect(layout)),
            Op::ImageManager => to_value(Backend::detect(layout).for_images()),
            Op::MountData { format, grow } => to_value(guest::mount_data(layout, *format, *grow)?),
            Op::Watch => to_value(crate::watch::guest::start()?),
            Op::AwaitBoot => to_value(guest::await_boot()?),
            Op::Conflicts { plan, owned } => to_value(conflict::find(target, plan, owned)?),
            Op::Staged { app, release } => to_value(software::examine(layout, app, release)?),
            Op::Stage(new) => to_value(software::stage(layout, new, &|to, how| unfold(&new.part, to, how))?),
            Op::SharedBytes(new) => to_value(
                new.earlier(layout).map_or(Ok(0), |earlier| parts.payload()?.shared_bytes(&new.part, &earlier))?,
            ),
            Op::Room(needs) => to_value(Room::from_iter(needs.clone()).problems()?),
            Op::AcceptChanges { app, release } => to_value(software::accept_changes(layout, app, release)?),
            Op::UnmetNeeds(plan, wanted) => to_value(needs::unmet(&plan.service, wanted)),
            Op::Prune { app, release, snapshots } => {
                let prune = |(record, keep): &(Record, Vec<u64>)| Snapshots::of(target.volume(app), record).prune(keep);
                let left_over = snapshots.as_ref().map(prune).transpose()?.unwrap_or_default();
                if release.is_some() {
                    config_stash::discard(target, app)?;
                }
                check::discard(layout, app)?;
                image::prune(layout, app, release.as_deref())?;
                let in_engine = compose::prune(target.home(app), release.as_deref())?;
                to_value([left_over, in_engine, software::prune(layout, app, release.as_deref())?].concat())
            }
            Op::Packages(request) => Ok(request.perform(layout, &|part, to| unfold(part, to, AsRelease::default()))?),
            Op::Compose(request) => Ok(request.perform(target, parts)?),
            Op::Backup(request) => Ok(request.perform(target, parts)?),
            Op::UnenforcedLimits(AppPlan { manager, service, .. }) => {
                to_value([limits::unsupported(*manager, service), limits::unavailable(*manager, service)].concat())
            }
            Op::MissingPackages(names) => to_value(packages::missing(names)?),
            Op::HasAccount(name) => to_value(Account::lookup(name)?.is_some()),
            Op::AddAccount { name, app } => to_value(account::create(name, &layout.data_dir(app))?),
            Op::RemoveAccount(name) => to_value(account::remove(name)?),
            Op::LoadImage(plan) => to_value(image::load(layout, plan)?),
            Op::Check(check) => to_value(check.run(target)?),
            Op::SwapFiles { from, to } => to_value(reload::swap_files(target, from, to)?),
            Op::Reload(plan) => to_value(reload::run(target, plan)?),
            Op::Prepare(plan) => {
                tree::prepare(target, plan)?;
                to_value(image::prepare(target, plan)?)
            }
            Op::Hook { plan, argv, env } => {
                let printed = hook::run(&target.manager(plan), &plan.service, argv, env, plan.hooks.timeout_secs)?;
                target.flush(plan.name())?;
                to_value(printed)
            }
            Op::ConfigureHook(plan, change) => to_value(value_change::run_hook(target, plan, change)?),
            Op::Activate(plan) => {
                let manager = target.manager(plan);
                manager.install(&target.service(plan))?;
                manager.enable(&plan.service)?;
                manager.start(&plan.service)?;
                container::set_enabled(layout, &plan.service, true)?;
                to_value(target.flush(plan.name())?)
            }
            Op::Disable(plan) => {
                target.manager(plan).disable(&plan.service)?;
                to_value(target.flush(plan.name())?)
            }
            Op::Deactivate(plan) => {
                container::set_enabled(layout, &plan.service, false)?;
                target.manager(plan).disable(&plan.service)?;
                target.manager(plan).stop(&plan.service)?;
                config_stash::make(target, plan)?;
                to_value(target.flush(plan.name())?)
            }
            Op::Remove(plan) => {
                container::set_enabled(layout, &plan.service, false)?;
                hook::end_leftovers(&target.manager(plan), &plan.service)?;
                target.manager(plan).remove(&plan.service)?;
                value_change::remove_files(layout, plan.name())?;
                config::remove(layout, plan)?;
                to_value(target.flush(plan.name())?)
            }
            Op::Start(plan) => to_value(target.manager(plan).start(&plan.service)?),
            Op::Stop(plan) => to_value(target.manager(plan).stop(&plan.service)?),
            Op::StopTogether(plans) => to_value(target.stop_together(plans)?),
            Op::Drift(plan) => to_value(tree::drift(target, plan)?),
            Op::Edits(plan) => to_value(config::edits(layout, plan)?),
            Op::EditsToSave { old, new, begun } => {
                to_value(config::to_save(layout, old.as_deref(), new.as_deref(), *begun)?)
            }
            Op::SaveEdit(save) => to_value(config::save(save)?),
            Op::RestoreEdit { path, saved_as } => to_value(config::move_unless_taken(saved_as, path)?),
            Op::StashEdits(plan) => to_value(config_stash::make(target, plan)?),
            Op::UnstashEdits(app) => to_value(config_stash::restore(target, app)?),
            Op::AnonymousVolumes(plan) => to_value(target.manager(plan).anonymous_volumes(&plan.service)?),
            Op::Probe { plan, patient } => to_value(health::probe(&target.manager(plan), plan, *patient)?),
            Op::Firewall(request) => {
                let (mut request, hidden) = (request.clone(), health::loopback_only(&request.ports));
                request.ports.retain(|port| !hidden.contains(port));
                to_value(request.perform(layout)?)
            }
            Op::LoopbackOnly(ports) => to_value(health::loopback_only(ports)),
            Op::Logs { plan, query } => to_value(target.manager(plan).excerpts(&plan.service, query)?),
            Op::Inventory(app) => to_value(target.volume(app).inventory()?),
            Op::CheckData(app, record) => to_value(target.volume(app).check(record)?),
            Op::RefreshRecord(app, record) => to_value(target.volume(app).refresh(record.clone())?),
            Op::Survey { app, owns, excluded } => to_value(data::Survey::of(&target.volume(app), owns, excluded)?),
            Op::DraftSnapshot { app, record, excluded, tag } => {
                to_value(Snapshots::of(target.volume(app), record).draft(excluded, *tag)?)
            }
            Op::Snapshot { app, record, excluded, tag } => {
                to_value(Snapshots::of(target.volume(app), record).take(excluded, *tag)?)
            }
            Op::Restore { app, record, tag, keep } => {
                to_value(Snapshots::of(target.volume(app), record).restore(*tag, *keep)?)
            }
            Op::Spared(app, record, tag) => to_value(Snapshots::of(target.volume(app), record).spared(*tag)?),
            Op::Release(app, claim) => to_value(data::release(&target.volume(app), claim)?),
            Op::Purge(app, record) => to_value(data::purge(&target.volume(app), record)?),
            Op::Module { spec, call } => {
                let reply = module::run(attached, spec, layout, call)?;
                target.flush_all()?;
                to_value(reply)
            }
        }?)
    }
}
