//! A background process with a pid file, for where no manager runs.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::thread::{self, CapabilitySet};

use super::account::{Account, run_as};
use super::backend::Backend;
use super::driver::{self, Driver};
use super::instance::{SECRETS, Service, own_folder};
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::ServiceSpec;
use super::status::Status;
use super::{limits, tracked};
use crate::fsx;
use crate::layout::Layout;
use crate::process::{self, Command};
use crate::system;

pub struct Detached;

const DEFINITION: &str = "service.json";

impl ServiceRenderer for Detached {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        spec.check_native()?;
        let service = Service { backend: Backend::Detached, spec, layout };
        let mut definition = serde_json::json!({
            "argv": spec.argv().collect::<Vec<_>>(),
            "env": spec.env,
            "user": spec.user,
            "working_dir": spec.folder().to_string_lossy(),
            "log": service.log().to_string_lossy(),
            "stop": spec.stop,
        });
        if let Some(files) = spec.limits.open_files {
            definition["open_files"] = files.into();
        }
        let mut rendered = Rendered::default();
        rendered.file(service.own(DEFINITION), 0o644, format!("{definition:#}\n"));
        if !spec.secret_env.is_empty() {
            rendered.secret_file(service.own(SECRETS), serde_json::to_string(&spec.secret_env)?);
        }
        rendered.verb(spec.argv());
        rendered.note("a detached process does not survive a reboot, and is not restarted if it exits");
        rendered.notes.extend(limits::unsupported(Backend::Detached, spec));
        Ok(rendered)
    }
}

impl Driver for Detached {
    fn problems(&self, _: &Layout) -> Vec<String> {
        let missing = !fsx::exists(tracked::BOOT_ID.as_ref());
        missing.then(|| "detached services are tracked through /proc: mount it".to_owned()).into_iter().collect()
    }

    fn taken(&self, name: &str, layout: &Layout) -> Option<String> {
        driver::first_existing([own_folder(Backend::Detached, name, layout).join(DEFINITION)])
    }

    fn is_enabled(&self, _: Service) -> bool {
        true
    }

    fn enable(&self, _: Service) -> Result<()> {
        Ok(())
    }

    fn disable(&self, _: Service) -> Result<()> {
        Ok(())
    }

    fn start(&self, service: Service) -> Result<()> {
        if matches!(tracked::status(service), Status::Running { .. }) {
            return Ok(());
        }
        // What a crashed run left behind may still hold its ports.
        tracked::stop(service)?;
        spawn(service).inspect_err(|_| drop(fsx::remove(&service.own(tracked::RECORD))))
    }

    fn stop(&self, service: Service) -> Result<()> {
        tracked::stop(service)
    }

    fn status(&self, service: Service) -> Result<Status> {
        Ok(tracked::status(service))
    }
}

fn spawn(service: Service) -> Result<()> {
    let spec = service.spec;
    spec.check_native()?;
    let account = Account::of(spec)?;
    let other = account.as_ref().filter(|account| account.uid != rustix::process::geteuid().as_raw());
    ensure!(other.is_none() || system::is_root(), "only root can run it as another user: run as root");

    let mut command = Command::new(&spec.exec);
    command.args(&spec.args).current_dir(spec.folder()).env_clear().env("PATH", process::SYSTEM_PATH);
    match &account {
        Some(account) => command.env("HOME", &account.home).env("USER", &account.name).env("LOGNAME", &account.name),
        None => {
            command.envs(["HOME", "USER", "LOGNAME"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        }
    };
    command.envs(&spec.env).envs(&spec.secret_env).env(tracked::MARK, service.own(tracked::RECORD));
    command.output_to(super::logs::output(service, other)?)?.new_session().isolate()?;
    record_itself(&mut command, service)?;
    limits::apply(&mut command, spec);
    if other.is_some() && spec.binds_low_port() {
        run_with_low_ports(&mut command, other);
    } else {
        run_as(&mut command, other);
    }
    command.name(format!("{} in {}", spec.exec, spec.folder().display())).spawn()?.detach();
    Ok(())
}

/// Has the child write its own record before it runs anything, so that the parent's death cannot lose it.
fn record_itself(command: &mut Command, service: Service) -> Result<()> {
    let path = service.own(tracked::RECORD);
    fsx::write(&path, 0o644, fs_err::read(tracked::BOOT_ID)?)?;
    let mut record: std::fs::File = fs_err::OpenOptions::new().append(true).open(path)?.into();
    let write = move || {
        let mut line = [0; 2048];
        // The child has one thread. qemu-user makes up `/proc/self/stat`, with the parent's start time.
        let stat = rustix::fs::open(c"/proc/thread-self/stat", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let length = rustix::io::read(stat, &mut line)?;
        record.write_all(&line[..length])
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(write) };
    Ok(())
}

/// [`run_as`], keeping the one capability that binds ports below 1024.
fn run_with_low_ports(command: &mut Command, account: Option<&Account>) {
    let bind = CapabilitySet::NET_BIND_SERVICE;
    let raise = move || -> io::Result<()> {
        thread::set_capabilities(None, thread::CapabilitySets { effective: bind, permitted: bind, inheritable: bind })?;
        Ok(thread::configure_capability_in_ambient_set(bind, true)?)
    };
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(thread::set_keep_capabilities(true)?)) };
    run_as(command, account);
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(raise) };
}
