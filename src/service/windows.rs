//! A Windows service: a batch file that creates it, for an administrator to run.

use anyhow::{Result, bail, ensure};

use super::backend::Backend;
use super::driver::Driver;
use super::instance::Service;
use super::rendered::{Rendered, ServiceRenderer};
use super::spec::ServiceSpec;
use super::status::Status;
use crate::escape::windows::{batch_line, quote};
use crate::layout::Layout;

pub struct Windows;

const RENDER_ONLY: &str =
    "the installer runs on Linux only: print the Windows definition with `knarr render`, and run that on Windows";

impl ServiceRenderer for Windows {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        ensure!(!spec.exec.is_empty(), "{} is a container image, which a Windows service cannot run", spec.name);
        spec.check()?;
        ensure!(
            spec.secret_env.is_empty(),
            "every user can read the environment of a Windows service: give {} its secrets in `files`",
            spec.name
        );
        let name = spec.name.as_str();
        let drive = if spec.exec.starts_with('/') { "C:" } else { "" };
        let program = format!("{drive}{}", spec.exec.replace('/', "\\"));
        ensure!(!program.contains('"'), "no Windows program has a quote in its path: {program}");
        let words = [format!("\"{program}\"")].into_iter().chain(spec.args.iter().map(|word| quote(word)));
        let line = words.collect::<Vec<_>>().join(" ");
        ensure!(
            line.matches('%').count() < 2,
            "Windows expands what stands between two % in a service's command line: pass it in `env`"
        );

        let (title, account, after) = (spec.title(), format!("NT SERVICE\\{name}"), spec.after.join("/"));
        let mut rendered = Rendered::default();
        let create = ["sc.exe", "create", name, "binPath=", &line, "start=", "auto"].into_iter();
        let create = create.chain(["obj=", &account].into_iter().filter(|_| spec.user.is_some()));
        rendered.verb(create.chain(["depend=", &after].into_iter().filter(|_| !after.is_empty())));
        rendered.verb(["sc.exe", "description", name, &title]);
        rendered.verb(["sc.exe", "failure", name, "reset=", "60", "actions=", "restart/2000"]);
        if !spec.env.is_empty() {
            let variables: Vec<String> = spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let unused = ["|", "#", "~", ";", "@", "*"].into_iter().find(|mark| !variables.concat().contains(mark));
            let Some(mark) = unused else { bail!("reg.exe needs one of | # ~ ; @ * to be unused in `env`") };
            let (key, list) = (format!(r"HKLM\SYSTEM\CurrentControlSet\Services\{name}"), variables.join(mark));
            let value = ["/v", "Environment", "/t", "REG_MULTI_SZ", "/s", mark, "/d", &list, "/f"];
            rendered.verb(["reg.exe", "add", &key].into_iter().chain(value));
        }
        rendered.verb(["sc.exe", "start", name]);

        let mut batch = String::from("@echo off\r\nsetlocal DisableDelayedExpansion\r\nchcp 65001 >nul\r\n");
        for verb in &rendered.verbs {
            batch += &batch_line(verb)?;
        }
        rendered.file(Service { backend: Backend::WindowsService, spec, layout }.own("install.cmd"), 0o644, batch);
        rendered.note("copy the program there first; it must itself speak to Windows' service control manager");
        rendered.note("Windows starts a service in System32, and stops it with a request and not a signal");
        rendered.note("Windows makes no health check and keeps no output; `user` becomes a virtual account");
        rendered.notes.extend(super::limits::unsupported(Backend::WindowsService, spec));
        Ok(rendered)
    }
}

impl Driver for Windows {
    fn problems(&self, _: &Layout) -> Vec<String> {
        vec![RENDER_ONLY.to_owned()]
    }

    fn taken(&self, _: &str, _: &Layout) -> Option<String> {
        None
    }

    fn install(&self, _: Service, _: &Rendered) -> Result<()> {
        bail!(RENDER_ONLY)
    }

    fn is_enabled(&self, _: Service) -> bool {
        false
    }

    fn enable(&self, _: Service) -> Result<()> {
        bail!(RENDER_ONLY)
    }

    fn disable(&self, _: Service) -> Result<()> {
        Ok(())
    }

    fn start(&self, _: Service) -> Result<()> {
        bail!(RENDER_ONLY)
    }

    fn stop(&self, _: Service) -> Result<()> {
        Ok(())
    }

    fn status(&self, _: Service) -> Result<Status> {
        bail!(RENDER_ONLY)
    }
}
