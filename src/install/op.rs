//! The requests that a machine carries out.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::{AppPlan, Owned, account, conflict, container, data, guest, health, hook, image, packages, software, tree};
use crate::layout::Layout;
use crate::product::ModuleSpec;
use crate::service::{Account, Backend, Manager};
use crate::{fsx, module};

/// A machine, as seen from inside.
pub(crate) struct Target {
    pub layout: Layout,
    /// The apps' data and logs lie in the state folder, which outlives the machine's system.
    pub separate_data: bool,
}

/// How a machine gets at the release's parts.
pub(crate) trait Parts {
    fn unfold(&self, part: &str, to: &Path) -> Result<()>;
}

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
    Stage {
        app: String,
        release: String,
        part: String,
    },
    /// Removes an app's other releases and snapshots.
    Tidy {
        app: String,
        release: Option<String>,
        snapshots: Vec<u64>,
    },
    Packages {
        part: String,
    },
    /// Removes what `Packages` leaves if it is cut short.
    TidyPackages,
    /// Gives those of these packages that are not installed.
    MissingPackages(Vec<String>),
    HasAccount(String),
    AddAccount {
        name: String,
        app: String,
    },
    RemoveAccount(String),
    /// Makes the app's folders, identity and configuration, and switches to its release.
    Prepare(AppPlan),
    /// Gives the end of what the hook printed.
    Hook {
        plan: AppPlan,
        argv: Vec<String>,
        env: Vec<(String, String)>,
    },
    /// Installs, enables and starts the service.
    Activate(AppPlan),
    /// Disables and stops the service.
    Deactivate(AppPlan),
    /// Removes the service and the configuration.
    Remove(AppPlan),
    Start(AppPlan),
    Stop(AppPlan),
    /// Gives what differs from the plan, if anything does.
    Damage(AppPlan),
    /// Gives a `Condition`.
    Probe {
        plan: AppPlan,
        patient: bool,
    },
    /// Gives those of these ports that cannot be reached from outside the machine.
    LoopbackOnly(Vec<u16>),
    Logs {
        plan: AppPlan,
        lines: usize,
    },
    Snapshot {
        app: String,
        tag: u64,
    },
    /// Puts a snapshot in the place of the data. With `keep`, the snapshot stays.
    Restore {
        app: String,
        tag: u64,
        keep: bool,
    },
    /// Deletes an app's data, logs and identity.
    Purge(String),
    /// Gives the module's `Reply`. Its code comes beside the request.
    Module {
        spec: ModuleSpec,
        call: module::Request,
    },
}

impl Op {
    /// The part of the release that this request reads.
    pub fn part(&self) -> Option<String> {
        match self {
            Self::Stage { release, part, .. } if release != super::plan::NO_BUNDLE => Some(part.clone()),
            Self::Packages { part } => Some(part.clone()),
            _ => None,
        }
    }
}

impl Target {
    pub fn host(layout: &Layout) -> Self {
        Self { layout: layout.clone(), separate_data: false }
    }

    pub fn manager(&self, plan: &AppPlan) -> Manager {
        Manager::new(plan.manager, &self.layout)
    }

    /// An app's data and log folders: where it sees each, and where each really is.
    pub(super) fn homes(&self, app: &str) -> [(PathBuf, PathBuf); 2] {
        [(self.layout.data_dir(app), "data"), (self.layout.log_dir(app), "log")].map(|(seen, kind)| {
            let real = match self.separate_data {
                true => self.layout.state_dir().join(kind).join(app),
                false => std::fs::canonicalize(&seen).unwrap_or_else(|_| seen.clone()),
            };
            (seen, real)
        })
    }

    /// Waits until an app's data and its service's definition are on the disk.
    fn flush(&self, app: &str) -> Result<()> {
        let folders = [self.layout.config_home().to_owned(), self.layout.data_dir(app)];
        folders.iter().filter(|folder| folder.exists()).try_for_each(|folder| fsx::sync_all_of(folder))
    }

    pub fn perform(&self, op: &Op, attached: &[u8], parts: &dyn Parts) -> Result<Value> {
        let layout = &self.layout;
        Ok(match op {
            Op::Manager => to_value(Backend::detect(layout)),
            Op::ImageManager => to_value(Backend::detect(layout).for_images()),
            Op::MountData { format, grow } => to_value(guest::mount_data(layout, *format, *grow)?),
            Op::AwaitBoot => to_value(guest::await_boot()?),
            Op::Conflicts { plan, owned } => to_value(conflict::find(self, plan, owned)?),
            Op::Staged { app, release } => to_value(software::examine(layout, app, release)?),
            Op::Stage { app, release, part } => {
                to_value(software::stage(layout, app, release, &|to| parts.unfold(part, to))?)
            }
            Op::Tidy { app, release, snapshots } => {
                data::keep_only(layout, app, snapshots)?;
                image::keep_only(layout, app, release.as_deref())?;
                to_value(software::keep_only(layout, app, release.as_deref())?)
            }
            Op::Packages { part } => to_value(packages::install(layout, &|to| parts.unfold(part, to))?),
            Op::TidyPackages => to_value(packages::tidy(layout)?),
            Op::MissingPackages(names) => to_value(packages::missing(names)?),
            Op::HasAccount(name) => to_value(Account::lookup(name)?.is_some()),
            Op::AddAccount { name, app } => to_value(account::create(name, &layout.data_dir(app))?),
            Op::RemoveAccount(name) => to_value(account::remove(name)?),
            Op::Prepare(plan) => {
                tree::prepare(self, plan)?;
                to_value(image::load(layout, plan)?)
            }
            Op::Hook { plan, argv, env } => {
                let printed = hook::run(&self.manager(plan), &plan.service, argv, env, plan.hooks.timeout_secs)?;
                self.flush(plan.name())?;
                to_value(printed)
            }
            Op::Activate(plan) => {
                let manager = self.manager(plan);
                manager.install(&plan.service)?;
                manager.enable(&plan.service)?;
                manager.start(&plan.service)?;
                container::set_enabled(layout, &plan.service, true)?;
                to_value(self.flush(plan.name())?)
            }
            Op::Deactivate(plan) => {
                container::set_enabled(layout, &plan.service, false)?;
                self.manager(plan).disable(&plan.service)?;
                self.manager(plan).stop(&plan.service)?;
                to_value(self.flush(plan.name())?)
            }
            Op::Remove(plan) => {
                container::set_enabled(layout, &plan.service, false)?;
                hook::end_leftovers(&self.manager(plan), &plan.service)?;
                self.manager(plan).remove(&plan.service)?;
                tree::remove_config(layout, plan)?;
                to_value(self.flush(plan.name())?)
            }
            Op::Start(plan) => to_value(self.manager(plan).start(&plan.service)?),
            Op::Stop(plan) => to_value(self.manager(plan).stop(&plan.service)?),
            Op::Damage(plan) => to_value(tree::damage(self, plan)?),
            Op::Probe { plan, patient } => to_value(health::probe(&self.manager(plan), &plan.service, *patient)?),
            Op::LoopbackOnly(ports) => to_value(health::loopback_only(ports)),
            Op::Logs { plan, lines } => to_value(self.manager(plan).logs(&plan.service, *lines)?),
            Op::Snapshot { app, tag } => to_value(data::snapshot(self, app, *tag)?),
            Op::Restore { app, tag, keep } => to_value(data::restore(self, app, *tag, *keep)?),
            Op::Purge(app) => to_value(data::purge(self, app)?),
            Op::Module { spec, call } => {
                let reply = module::run(attached, spec, layout, call)?;
                if self.separate_data {
                    rustix::fs::sync();
                }
                to_value(reply)
            }
        }?)
    }
}
