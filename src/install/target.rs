//! A node, as seen from inside.

use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::compose::Home;
use super::plan::AppPlan;
use crate::data::Volume;
use crate::fsx;
use crate::layout::Layout;
use crate::service::{Manager, ServiceSpec};

/// Each stop may hold a thread and a child process.
const STOPS_AT_ONCE: usize = 32;

/// The node that this process installs on.
pub(crate) struct Target {
    pub layout: Layout,
    /// The apps' data and logs lie in the state folder, which outlives the machine's system.
    pub separate_data: bool,
}

impl Target {
    pub fn host(layout: &Layout) -> Self {
        Self { layout: layout.clone(), separate_data: false }
    }

    pub fn manager(&self, plan: &AppPlan) -> Manager {
        Manager::new(plan.manager, &self.layout)
    }

    /// Stops apps side by side, so that one waits for the slowest and not for their sum.
    pub(super) fn stop_together(&self, plans: &[AppPlan]) -> Result<()> {
        let queue = Mutex::new(plans.iter().rev());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = || std::iter::from_fn(next).try_for_each(|plan| self.manager(plan).stop(&plan.service));
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..plans.len().min(STOPS_AT_ONCE)).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }

    pub(super) fn volume<'a>(&'a self, app: &'a str) -> Volume<'a> {
        Volume { layout: &self.layout, app, separate: self.separate_data }
    }

    /// Waits until all that a module may have written is on the disk.
    pub(super) fn flush_all(&self) -> Result<()> {
        if let Some(root) = self.layout.root().filter(|_| !self.layout.is_system()) {
            return fsx::sync_all_if_exists(root);
        }
        rustix::fs::sync();
        Ok(())
    }

    /// An app's service, with the mounts that its data is on now, and after the container engine that it is on.
    pub(super) fn service(&self, plan: &AppPlan) -> ServiceSpec {
        let mut service = plan.service.clone();
        service.mounts = self.volume(plan.name()).mount_points(&plan.owns);
        service.after.extend(plan.compose.as_ref().and_then(|_| self.home(plan.name()).engine_service(plan.manager)));
        service
    }

    pub fn home<'a>(&'a self, app: &'a str) -> Home<'a> {
        Home { layout: &self.layout, app }
    }

    /// Waits until an app's data and its service's definition are on the disk.
    pub(super) fn flush(&self, app: &str) -> Result<()> {
        let folders = [self.layout.config_home().to_owned(), self.layout.data_dir(app)];
        folders.iter().filter(|folder| folder.exists()).try_for_each(|folder| fsx::sync_all_of(folder))
    }
}
