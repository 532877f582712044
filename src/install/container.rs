//! The inside of a container that is a machine. It has no service manager, so its first process keeps the apps running.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::WaitOptions;

use crate::event::STOP_ASKED;
use crate::fsx;
use crate::layout::Layout;
use crate::log::kept::Writer;
use crate::service::{Backend, Manager, ServiceSpec, Status};
use crate::state::schema::Stored;

pub(crate) const STUB_MOUNT: &str = "/.knarr-stub";
pub(crate) const CONSOLE_MOUNT: &str = "/.knarr-console";
/// Long enough for a health check to see that an app has failed, and for a stop to end.
const RESTART_AFTER: Duration = Duration::from_secs(5);

/// Whether this process runs in such a container.
pub(super) fn is_here() -> bool {
    Path::new(STUB_MOUNT).exists()
}

/// The enabled services, in the order in which they start. It holds secrets.
fn list(layout: &Layout) -> PathBuf {
    layout.state_dir().join("services/enabled.json")
}

fn enabled(layout: &Layout) -> Result<Vec<ServiceSpec>> {
    match list(layout) {
        list if list.exists() => Ok(Vec::from_stored(serde_json::from_slice(&fs_err::read(list)?)?)),
        _ => Ok(Vec::new()),
    }
}

/// Tells the first process whether to keep a service running. Anywhere but in such a container, it does nothing.
pub(super) fn set_enabled(layout: &Layout, service: &ServiceSpec, enable: bool) -> Result<()> {
    if !(layout.is_system() && is_here()) {
        return Ok(());
    }
    let mut services = enabled(layout)?;
    services.retain(|other| other.name != service.name);
    services.extend(enable.then(|| service.clone()));
    fsx::write(&list(layout), 0o600, serde_json::to_vec(&services.to_stored())?)
}

/// The first process of a container: starts the enabled apps, restarts those that exit, and stops them when asked to.
pub fn run_container() -> Result<()> {
    let layout = Layout::new("/");
    let manager = Manager::new(Backend::Detached, &layout);
    let say = |line: String| Writer::new(CONSOLE_MOUNT).write(format!("{line}\n").as_bytes());
    let report = |verb: &str, service: &ServiceSpec, result: Result<()>| match result {
        Ok(()) => say(format!("{verb} {}", service.name)),
        Err(error) => say(format!("{} is not {verb}: {error:#}", service.name)),
    };
    let services = || enabled(&layout).inspect_err(|error| say(format!("{error:#}"))).unwrap_or_default();

    say("the machine is up".to_owned());
    services().iter().for_each(|service| report("started", service, manager.start(service)));
    let mut failed_since = BTreeMap::<String, Instant>::new();
    while !STOP_ASKED.load(Ordering::SeqCst) {
        std::thread::sleep(Duration::from_millis(500));
        // Every orphan in the container becomes this process's child.
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        let failed = services().into_iter().filter(|service| matches!(manager.status(service), Ok(Status::Failed(_))));
        let before = std::mem::take(&mut failed_since);
        for service in failed {
            match before.get(&service.name).copied().unwrap_or_else(Instant::now) {
                since if since.elapsed() >= RESTART_AFTER => report("restarted", &service, manager.start(&service)),
                since => drop(failed_since.insert(service.name, since)),
            }
        }
    }
    services().iter().rev().for_each(|service| report("stopped", service, manager.stop(service)));
    Ok(())
}
