//! What a manager's file implements, and the parts that most of them share.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Backend, Rendered, ServiceRenderer, ServiceSpec, Status, logs};
use crate::layout::Layout;
use crate::{fsx, process};

/// The name, in a service's own folder, of the file that holds its secrets.
pub const SECRETS: &str = "secrets";

/// One service under one manager.
#[derive(Clone, Copy)]
pub struct Service<'a> {
    pub backend: Backend,
    pub spec: &'a ServiceSpec,
    pub layout: &'a Layout,
}

impl Service<'_> {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// A file in the service's own folder, which goes when the service is removed.
    pub fn own(&self, file: &str) -> PathBuf {
        own_folder(self.backend, self.name(), self.layout).join(file)
    }

    /// The file that takes its output under a manager with no log of its own.
    pub fn log(&self) -> PathBuf {
        let given = Some(self.spec.log_dir.clone()).filter(|folder| !folder.as_os_str().is_empty());
        given.unwrap_or_else(|| self.layout.log_dir(self.name())).join("service.log")
    }
}

pub fn own_folder(backend: Backend, name: &str, layout: &Layout) -> PathBuf {
    layout.state_dir().join("services").join(backend.name()).join(name)
}

/// A manager's verbs. Each can be repeated, also after it was cut short.
pub trait Driver: ServiceRenderer + Send + Sync {
    /// Whether this is the machine's manager for the calling user.
    fn runs_here(&self, _layout: &Layout) -> bool {
        false
    }

    fn problems(&self, layout: &Layout) -> Vec<String>;

    fn taken(&self, name: &str, layout: &Layout) -> Option<String>;

    fn install(&self, service: Service, rendered: &Rendered) -> Result<()> {
        write(service, rendered)
    }

    /// Whether exactly this definition is in place.
    fn is_written(&self, service: Service, rendered: &Rendered) -> bool {
        is_written(service, rendered)
    }

    /// Whether the manager has taken up the definition that is on disk, and starts it at boot.
    fn is_enabled(&self, service: Service) -> bool;

    fn enable(&self, service: Service) -> Result<()>;

    fn disable(&self, service: Service) -> Result<()>;

    fn start(&self, service: Service) -> Result<()>;

    fn stop(&self, service: Service) -> Result<()>;

    fn status(&self, service: Service) -> Result<Status>;

    fn logs(&self, service: Service, lines: usize) -> Result<String> {
        fsx::tail(&service.log(), lines)
    }

    fn follow(&self, service: Service, each: logs::Sink) -> Result<()> {
        logs::follow_file(&service.log(), each)
    }

    /// Deletes what a stopped and disabled service has outside its own folder.
    fn delete(&self, _service: Service) -> Result<()> {
        Ok(())
    }
}

/// Writes the files that differ, the main definition last.
pub fn write(service: Service, rendered: &Rendered) -> Result<()> {
    for file in rendered.files.iter().rev().filter(|file| !is_on_disk(file)) {
        fsx::write(&file.path, file.mode, &file.content)?;
    }
    if !rendered.files.iter().any(|file| file.secret) {
        fsx::remove(&service.own(SECRETS))?;
    }
    Ok(())
}

pub fn is_written(service: Service, rendered: &Rendered) -> bool {
    let has_secrets = rendered.files.iter().any(|file| file.secret);
    rendered.files.iter().all(is_on_disk) && (has_secrets || !fsx::exists(&service.own(SECRETS)))
}

fn is_on_disk(file: &super::RenderedFile) -> bool {
    file.path.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o7777 == file.mode)
        && std::fs::read(&file.path).is_ok_and(|bytes| bytes == file.content.as_bytes())
}

/// The first of `paths` that exists, for [`Driver::taken`].
pub fn first_existing(paths: impl IntoIterator<Item = PathBuf>) -> Option<String> {
    paths.into_iter().find(|path| fsx::exists(path)).map(|path| path.display().to_string())
}

/// A problem for each missing program, and for a caller who is not root where the manager needs that.
pub fn lacks(backend: Backend, needs_root: bool, programs: &[&str]) -> Vec<String> {
    let missing = programs.iter().filter(|program| process::find(program).is_none());
    let mut problems: Vec<String> = missing
        .map(|program| {
            format!("{backend} needs the program {program}: install it, or choose another --service-manager")
        })
        .collect();
    if needs_root && !is_root() {
        problems
            .push(format!("only root can add {backend} services: run as root, or choose another --service-manager"));
    }
    problems
}

/// Whether a program ends with success.
pub fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

/// Runs a manager's control program, which may leave a daemon behind and may explain a failure on either output.
pub fn control(command: &mut Command) -> Result<()> {
    capture(command, 0).map(drop)
}

/// [`control`], giving the last `lines` lines of both outputs.
pub fn capture(command: &mut Command, lines: usize) -> Result<String> {
    let name = command.get_program().display().to_string();
    // Not a pipe: a daemon that inherits one would keep it open for ever.
    let mut said = File::from(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?);
    process::isolate(command)?.stdout(said.try_clone()?).stderr(said.try_clone()?);
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    let mut bytes = Vec::new();
    said.rewind()?;
    said.read_to_end(&mut bytes)?;
    ensure!(status.success(), "{name} failed ({status}): {}", crate::text::last_lines(&bytes, 20));
    Ok(crate::text::last_lines(&bytes, lines))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Polls until `done`, for at most `limit`. Says whether it came to that.
pub fn wait_until(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !done() {
        if started.elapsed() > limit {
            return false;
        }
        std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
    true
}
