//! Installing and running services.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::backend::Backend;
use super::driver::Driver;
use super::instance::{Service, own_folder};
use super::kubernetes::{Cluster, Kubernetes};
use super::processes::Process;
use super::rendered::Rendered;
use super::spec::ServiceSpec;
use super::status::Status;
use super::tracked;
use super::{podman, podman_volumes};
use crate::fsx;
use crate::layout::Layout;
use crate::log::{Excerpt, Query};
use crate::process::Command;

/// One service manager on this machine. Every verb can be repeated, also after it was cut short.
pub struct Manager {
    backend: Backend,
    layout: Layout,
    driver: Box<dyn Driver>,
}

impl Manager {
    /// The manager `backend`, for the services of the site at `layout`.
    pub fn new(backend: Backend, layout: &Layout) -> Self {
        Self { backend, layout: layout.clone(), driver: backend.driver() }
    }

    /// Kubernetes in this cluster, where [`Self::new`] takes the one that kubectl would.
    pub(crate) fn of_cluster(cluster: Arc<Cluster>, layout: &Layout) -> Self {
        Self { backend: Backend::Kubernetes, layout: layout.clone(), driver: Box::new(Kubernetes::of(cluster)) }
    }

    /// Which manager this is.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Why it cannot be used here, each reason with its remedy.
    pub fn problems(&self) -> Vec<String> {
        self.driver.problems(&self.layout)
    }

    /// Where a service of this name exists already, be it Knarr's or another's.
    pub fn taken(&self, name: &str) -> Option<String> {
        self.driver.taken(name, &self.layout)
    }

    /// The definition that [`Self::install`] writes.
    pub fn render(&self, spec: &ServiceSpec) -> Result<Rendered> {
        self.driver.render(spec, &self.layout)
    }

    /// Writes the definition durably and has the manager read it. The service is neither enabled nor started.
    pub fn install(&self, spec: &ServiceSpec) -> Result<()> {
        self.verb("install", spec, |service| self.driver.install(service, &self.render(spec)?))
    }

    /// Whether exactly this definition is installed, and enabled.
    pub fn installed_as(&self, spec: &ServiceSpec) -> bool {
        let same = |service| {
            let rendered = self.render(spec)?;
            Ok(self.driver.is_written(service, &rendered) && self.driver.is_enabled(service))
        };
        self.verb("compare", spec, same).unwrap_or(false)
    }

    /// Makes it start at boot.
    pub fn enable(&self, spec: &ServiceSpec) -> Result<()> {
        self.verb("enable", spec, |service| self.driver.enable(service))
    }

    /// Keeps it from starting at boot.
    pub fn disable(&self, spec: &ServiceSpec) -> Result<()> {
        self.verb("disable", spec, |service| self.driver.disable(service))
    }

    /// Starts it, unless it runs.
    pub fn start(&self, spec: &ServiceSpec) -> Result<()> {
        self.verb("start", spec, |service| self.driver.start(service))
    }

    /// Stops it, and waits until all its processes are gone.
    pub fn stop(&self, spec: &ServiceSpec) -> Result<()> {
        self.verb("stop", spec, |service| self.driver.stop(service))
    }

    /// What it is doing now.
    pub fn status(&self, spec: &ServiceSpec) -> Result<Status> {
        self.verb("query", spec, |service| self.driver.status(service))
    }

    /// The number that its main process has on this machine.
    pub(crate) fn main_pid(&self, spec: &ServiceSpec) -> Result<u32> {
        match self.status(spec)? {
            // Quadlet's main process is podman's monitor.
            Status::Running { .. } if self.backend.runs_podman() => podman::main_pid(&spec.name),
            Status::Running { pid: Some(pid) } => Ok(pid),
            status => bail!("{} has no main process: it is {status}", spec.name),
        }
    }

    /// Sends its main process a signal, such as `HUP`.
    pub(crate) fn signal(&self, spec: &ServiceSpec, name: &str) -> Result<()> {
        self.verb("signal", spec, |_| {
            let process = Process::find(self.main_pid(spec)?).context("its main process has just ended")?;
            process.signal(super::spec::signal(name)?)
        })
    }

    /// [`Self::status`], asked by an account that does not own the service. It fails where only the owner can know.
    pub(crate) fn public_status(&self, name: &str) -> Result<Status> {
        let spec = ServiceSpec::new(name, "");
        let is_system_unit = self.backend == Backend::Quadlet && self.layout.is_system();
        if self.backend == Backend::SystemdSystem || is_system_unit {
            return Self::new(Backend::SystemdSystem, &self.layout).status(&spec);
        }
        ensure!(self.backend.logs_to_file(), "this account cannot ask {} whether it runs", self.backend);
        let service = Service { backend: self.backend, spec: &spec, layout: &self.layout };
        ensure!(tracked::is_visible(service), "this account cannot see whether its process runs");
        Ok(match tracked::status(service) {
            // Only the manager knows whether it wants the service up.
            Status::Failed(why) if why == "it has exited" && self.backend != Backend::Detached => {
                Status::Failed(format!("{why}, or was stopped through {}", self.backend))
            }
            status => status,
        })
    }

    /// The last `lines` lines of its output.
    pub fn logs(&self, spec: &ServiceSpec, lines: usize) -> Result<String> {
        self.verb("read the log of", spec, |service| Ok(self.driver.logs(service, lines)?.text()))
    }

    /// The wanted lines of its output, and then those of each file in its log folder.
    pub(crate) fn excerpts(&self, spec: &ServiceSpec, query: &Query) -> Result<Vec<Excerpt>> {
        self.verb("read the log of", spec, |service| {
            let mut output = query.select(|lines| self.driver.logs(service, lines))?;
            let folder = service.log_folder().filter(|_| query.files);
            let files = folder.map_or(Ok(Vec::new()), |folder| folder.read(query, &mut output.notes));
            output
                .notes
                .extend(files.as_ref().err().map(|error| format!("no file of its log folder is shown: {error:#}")));
            Ok([output].into_iter().chain(files.unwrap_or_default()).collect())
        })
    }

    /// As [`Self::follow`] for the files in its log folder. `each` gets `NAME/FILE` before the line.
    pub(crate) fn follow_files(&self, spec: &ServiceSpec, each: &mut dyn FnMut(&str, &str) -> bool) -> Result<()> {
        self.verb("follow the log folder of", spec, |service| {
            let mut each = |file: &str, line: &str| each(&format!("{}/{file}", spec.name), line);
            service.log_folder().map_or(Ok(()), |folder| folder.follow(&mut each))
        })
    }

    /// Gives `each` every new line of its output, and `""` about every idle second, until `each` returns false.
    pub fn follow(&self, spec: &ServiceSpec, each: &mut dyn FnMut(&str) -> bool) -> Result<()> {
        self.verb("follow the log of", spec, |service| self.driver.follow(service, each))
    }

    /// Stops and disables it, and deletes its definition. Its data and log folders stay.
    pub fn remove(&self, spec: &ServiceSpec) -> Result<()> {
        self.stop(spec)?;
        self.disable(spec)?;
        self.verb("remove", spec, |service| {
            self.driver.delete(service)?;
            let folder = own_folder(self.backend, &spec.name, &self.layout);
            fsx::remove(&folder)?;
            folder.ancestors().skip(1).take(2).for_each(fsx::remove_if_empty);
            Ok(())
        })
    }

    /// Under podman, a command that runs `argv` with the service's image, user, folders and environment.
    pub(crate) fn in_container(
        &self,
        spec: &ServiceSpec,
        argv: &[String],
        env: &[(String, String)],
    ) -> Result<Command> {
        let running = matches!(self.status(spec)?, Status::Running { .. });
        self.verb("run a command in", spec, |service| podman::beside(service, running, argv, env))
    }

    /// Ends what a command from [`Self::in_container`] has left running.
    pub(crate) fn end_in_container(&self, spec: &ServiceSpec) -> Result<()> {
        self.verb("end a command in", spec, podman::end_helper)
    }

    /// Under podman, takes the secrets of a service that is not installed out of podman's store.
    pub(crate) fn forget_secrets(&self, spec: &ServiceSpec) -> Result<()> {
        let has_any = self.backend.runs_podman() && !spec.secret_env.is_empty();
        if has_any { self.verb("forget the secrets of", spec, podman::forget_secrets) } else { Ok(()) }
    }

    /// Under podman, makes the folders of the image's volumes. The service is stopped.
    pub(crate) fn create_volumes(&self, spec: &ServiceSpec) -> Result<()> {
        self.verb("make the volumes of", spec, podman_volumes::create)
    }

    /// Under podman, the name and the mount point of each volume that podman has made for its container.
    pub(crate) fn anonymous_volumes(&self, spec: &ServiceSpec) -> Result<Vec<(String, String)>> {
        self.verb("list the volumes of", spec, podman_volumes::anonymous)
    }

    fn verb<'a, T>(
        &'a self,
        verb: &str,
        spec: &'a ServiceSpec,
        act: impl FnOnce(Service<'a>) -> Result<T>,
    ) -> Result<T> {
        crate::product::check_name(&spec.name)?;
        act(Service { backend: self.backend, spec, layout: &self.layout })
            .with_context(|| format!("cannot {verb} the {} service {}", self.backend, spec.name))
    }
}
