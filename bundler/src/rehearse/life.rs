//! The stages of one site's life.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use knarr::internal::poll;
use serde_json::Value;

use super::attempts::Judge;
use super::leftovers::Baseline;
use super::message::Message;
use super::missing;
use super::monitor::Monitor;
use super::release::Release;
use super::report::{Stage, Verdict};
use super::site::{self, Blueprint, Site};
use super::vendor::Vendor;

/// How long the apps have to come back by themselves after a reboot, which may be emulated.
const BOOT: Duration = Duration::from_secs(900);

pub struct Life<'a> {
    blueprint: &'a Blueprint<'a>,
    site: &'a Site,
    monitor: &'a Monitor,
    vendor: &'a Vendor,
    judge: Judge<'a>,
    /// The room that the empty site takes.
    empty_bytes: u64,
    /// The stage at hand.
    stage: Stage,
    /// What has been said of missing programs.
    explained: Vec<String>,
}

/// Which release runs once a stage is over.
type Running<'a> = Option<&'a Release>;

/// A stage has failed in a way that leaves nothing to go on with.
#[derive(Debug, thiserror::Error)]
#[error("the life has ended early")]
struct Ended;

impl<'a> Life<'a> {
    pub fn new(blueprint: &'a Blueprint<'a>, site: &'a Site, monitor: &'a Monitor, vendor: &'a Vendor) -> Result<Self> {
        let (judge, stage, explained) = (Judge::new(blueprint, site)?, Stage::default(), Vec::new());
        let empty_bytes = monitor.take_reading().peak_bytes;
        Ok(Self { blueprint, site, monitor, vendor, judge, empty_bytes, stage, explained })
    }

    pub fn run(mut self) -> Result<()> {
        let lived = match self.blueprint.releases {
            [new, old] => self.upgrade(old, new),
            releases => self.first_install(&releases[0]),
        };
        lived.or_else(|error| if error.is::<Ended>() { Ok(()) } else { Err(error) })
    }

    fn first_install(&mut self, new: &'a Release) -> Result<()> {
        let (backup, mut baseline) = (self.site.medium(site::BACKUP), Baseline::take(self.site)?);
        self.install(new)?;
        if new.host_apps().any(|app| new.carries_packages(app)) {
            baseline.add_packages(self.site)?;
        }
        self.stage("second install", Some(new), |life| {
            let result = life.installer(new, &["install"])?;
            let did = result["message"].as_str().unwrap_or_default();
            ensure!(result["changed"] == false, "it must do nothing, but has found something to repair: {did}");
            Ok(())
        })?;
        self.stage("restart", Some(new), |life| life.control(&["restart"]).and_then(|_| life.read_logs(new)))?;
        if self.site.is_virtual() {
            self.stage("reboot", Some(new), Self::reboot)?;
        }
        self.stage("backup", Some(new), |life| life.control(&["backup", "-o", &backup]).map(drop))?;
        self.stage("restore", Some(new), |life| {
            life.control(&["uninstall", "--purge"])?;
            life.installer(new, &["restore", &backup])?;
            life.site.shell(&format!("rm {backup}")).map(drop)
        })?;
        self.stage("uninstall", None, |life| {
            life.control(&["uninstall", "--purge"])?;
            let [lasting, temporary] = baseline.compare(life.site)?;
            life.stage.problems.extend(lasting);
            life.stage.notes.extend(temporary);
            Ok(())
        })
    }

    fn upgrade(&mut self, old: &'a Release, new: &'a Release) -> Result<()> {
        self.install(old)?;
        self.stage("upgrade", Some(new), |life| {
            let (file, values) = (life.site.installer(new), life.values(new));
            life.control(&Vec::from_iter(["install", &file].into_iter().chain(values.iter().map(String::as_str))))?;
            life.read_logs(new)
        })?;
        self.stage("rollback", Some(old), |life| life.control(&["rollback", "--restore-data"]).map(drop))
    }

    /// The vendor's check waits until the exercise has made its data.
    fn install(&mut self, release: &'a Release) -> Result<()> {
        let install = |life: &mut Self| {
            let values = life.values(release);
            life.installer(release, &Vec::from_iter(["install"].into_iter().chain(values.iter().map(String::as_str))))
        };
        let Some(exercise) = &self.vendor.commands.exercise else {
            return self.stage("install", Some(release), |life| install(life).map(drop));
        };
        self.measure("install", release, |life| install(life).map(drop))?;
        self.stage("exercise", Some(release), |life| life.vendor.run(exercise, "exercise", &release.product.version))
    }

    fn reboot(&mut self) -> Result<()> {
        let began = Instant::now();
        self.site.reboot()?;
        poll::until(BOOT, || self.control(&["status"]).is_ok());
        self.control(&["status"])?;
        let apps = self.blueprint.releases[0].apps();
        self.stage.pauses.extend(apps.iter().map(|(app, _)| (app.name.clone(), began.elapsed().as_secs_f64())));
        Ok(())
    }

    /// An app may stay healthy without a program that it needs.
    fn read_logs(&mut self, release: &Release) -> Result<()> {
        let apps = Vec::from_iter(release.native_host_apps().map(|app| app.name.as_str()));
        let mut printed = String::new();
        if !apps.is_empty() {
            self.site.knarr(&self.control_program(), &["logs", "--lines=1000"], &mut |event| {
                let app = event["source"].as_str().and_then(|source| source.split('/').next());
                let line = event["line"].as_str().filter(|_| app.is_some_and(|app| apps.contains(&app)));
                printed.extend(line.into_iter().chain(["\n"]));
            })?;
        }
        self.explain(&printed, release);
        Ok(())
    }

    fn explain(&mut self, printed: &str, release: &Release) {
        let mut found = missing::explain(printed, release, self.site, self.vendor);
        found.retain(|sentence| !self.explained.contains(sentence));
        self.explained.extend(found.clone());
        self.stage.problems.extend(found);
    }

    /// Runs a stage, and after it the vendor's check.
    fn stage(&mut self, name: &str, running: Running, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.measure(name, running.unwrap_or(&self.blueprint.releases[0]), |life| {
            work(life)?;
            if let Some((check, release)) = life.vendor.commands.check.as_ref().zip(running) {
                let checked = life.vendor.run(check, name, &release.product.version);
                life.stage.problems.extend(checked.err().map(|error| format!("the check {error:#}")));
            }
            Ok(())
        })
    }

    fn measure(&mut self, name: &str, release: &Release, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (releases, began) = (self.blueprint.releases, Instant::now());
        let from = releases.get(1).map(|old| old.product.version.to_string());
        self.stage = Stage { name: name.to_owned(), from, ..Stage::default() };
        self.announce_stage();
        let failure = work(self).err().map(|error| format!("{error:#}"));
        self.stage.seconds = began.elapsed().as_secs_f64();
        if let Some(failure) = &failure {
            self.stage.problems.insert(0, failure.clone());
            self.explain(failure, release);
        }
        let (reading, mut stage) = (self.monitor.take_reading(), std::mem::take(&mut self.stage));
        stage.peak_bytes = reading.peak_bytes.saturating_sub(self.empty_bytes);
        stage.attempts = self.judge.judge(reading.attempts, release.file == releases[0].file);
        stage.ok = stage.problems.is_empty() && stage.attempts.iter().all(|it| it.verdict != Verdict::Undeclared);
        Message::Stage(stage).send()?;
        ensure!(failure.is_none(), Ended);
        Ok(())
    }

    fn values(&self, release: &Release) -> Vec<String> {
        let own = self.blueprint.values.iter().enumerate().filter(|(_, value)| value.is_for(release));
        own.map(|(at, value)| format!("--set-file={}={}", value.name, self.site.medium(&site::value_file(at))))
            .collect()
    }

    fn control_program(&self) -> String {
        self.site.layout().control_program(&self.blueprint.releases[0].product.name).display().to_string()
    }

    /// The site trusts the signers of the release that it gets first, as a real one does.
    fn installer(&mut self, release: &Release, arguments: &[&str]) -> Result<Value> {
        let trust = release.keys.iter().flat_map(|key| ["--trust", key]);
        self.knarr(&self.site.installer(release), &Vec::from_iter(arguments.iter().copied().chain(trust)))
    }

    fn control(&mut self, arguments: &[&str]) -> Result<Value> {
        self.knarr(&self.control_program(), arguments)
    }

    /// Adds to the stage the pause that each app has seen.
    fn knarr(&mut self, program: &str, arguments: &[&str]) -> Result<Value> {
        let (mut stopped, Stage { name, pauses, .. }) = (BTreeMap::new(), &mut self.stage);
        let result = self.site.knarr(program, arguments, &mut |event| {
            if let Some(title) = event["title"].as_str() {
                announce(format!("{name}: {title}"));
            }
            match (event["app"].as_str(), event["available"].as_bool()) {
                (Some(app), Some(false)) => drop(stopped.entry(app.to_owned()).or_insert_with(Instant::now)),
                (Some(app), Some(true)) => {
                    pauses.extend(stopped.remove_entry(app).map(|it| (it.0, it.1.elapsed().as_secs_f64())))
                }
                _ => {}
            }
        });
        self.announce_stage();
        result
    }

    fn announce_stage(&self) {
        announce(format!("Rehearsing the stage {}", self.stage.name));
    }
}

/// Tells of a task as that begins. If nobody listens, the stage's report will fail.
fn announce(title: String) {
    let _ = Message::Task(title).send();
}
