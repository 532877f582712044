//! What a manager's file implements, and the parts that most of them share.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;

use super::backend::Backend;
use super::instance::{SECRETS, Service};
use super::rendered::{Rendered, RenderedFile, ServiceRenderer};
use super::status::Status;
use super::{logs, tracked};
use crate::layout::Layout;
use crate::log::{Excerpt, kept};
use crate::system;
use crate::{fsx, process};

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

    fn logs(&self, service: Service, lines: usize) -> Result<Excerpt> {
        if matches!(tracked::status(service), Status::Failed(_)) {
            kept::settle(&service.log());
        }
        kept::tail(&service.log(), lines)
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
    for file in rendered.files.iter().rev().filter(|file| on_disk(file).is_none_or(|text| text != file.content)) {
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

/// A unit that an earlier Knarr wrote is no reason to restart an app.
fn is_on_disk(file: &RenderedFile) -> bool {
    let updated = |text: String| text.replace("\nSystemCallErrorNumber=EPERM\n", "\nSystemCallErrorNumber=ENOSYS\n");
    on_disk(file).is_some_and(|text| text == file.content || updated(text) == file.content)
}

/// Its text, if it has the right mode.
fn on_disk(file: &RenderedFile) -> Option<String> {
    file.path.metadata().ok().filter(|meta| meta.permissions().mode() & 0o7777 == file.mode)?;
    std::fs::read_to_string(&file.path).ok()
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
    if needs_root && !system::is_root() {
        problems
            .push(format!("only root can add {backend} services: run as root, or choose another --service-manager"));
    }
    problems
}
