//! Cuts the power after every durable write, and once more after the command has ended.
//!
//! The work runs once, and is paused at each point while its disk is captured. Each image then gets a next run.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use crate::loop_disk::FileSystem::{self, Ext4, Xfs};
use crate::loop_disk::{Image, LoopDisk};
use crate::rig::{LATE_ROW, Picture, ROWS, Rig, Work};
use crate::support::kill::FEWEST_POINTS;
use crate::support::{Project, Site};
use crate::trace::Traced;

const FLUSHES: [&str; 4] = ["fsync", "fdatasync", "syncfs", "sync"];

/// Pauses a command after each flush. Those that are `skipped` succeed without being made.
pub fn pause_at_flushes(command: &Command, skipped: &[&str]) -> Traced {
    let injection = |call| format!("{call}:signal=STOP{}", if skipped.contains(&call) { ":retval=0" } else { "" });
    Traced::start(command, &FLUSHES.join(","), &FLUSHES.map(injection))
}

struct Cut {
    image: Image,
    after: String,
    /// How many rows users had been told were safe.
    late_rows: usize,
}

/// One run of some work, with what a power cut would have left at each point.
struct Recording<'a> {
    rig: &'a Rig,
    site: &'a Site,
    disk: LoopDisk<'a>,
    whole: [Picture; 2],
    /// The site as the command left it, and as it must therefore be found again.
    reported: Reported,
}

type Reported = (BTreeSet<String>, [String; 2]);

fn reported(site: &Site) -> Reported {
    let records = ["var/lib/knarr/audit.log", "var/lib/knarr/products/site/state.json"];
    (site.listing(), records.map(|name| std::fs::read_to_string(site.path(name)).unwrap_or_default()))
}

impl<'a> Recording<'a> {
    /// Also gives the cuts during the work, and the one after its end.
    fn new(rig: &'a Rig, site: &'a Site, file_system: FileSystem, skipped: &[&str]) -> (Self, Vec<Cut>, Cut) {
        let mut disk = LoopDisk::under(site, file_system);
        rig.prepare(site);
        disk.flush();
        let before = rig.picture(site);
        let mut traced = pause_at_flushes(&rig.command(site), skipped);
        let (mut cuts, mut late_rows, mut was_up) = (Vec::new(), 0, false);
        while let Some(after) = traced.next_pause() {
            // A user writes each time that the apps have come up. That flush would stand in for a skipped one.
            let is_up = skipped.is_empty() && rig.takes_writes();
            if is_up && !was_up {
                let mut rows = std::fs::File::options().append(true).open(site.path(ROWS)).unwrap();
                writeln!(rows, "{LATE_ROW}").and_then(|()| rows.sync_all()).unwrap();
                late_rows += 1;
            }
            was_up = is_up;
            cuts.push(Cut { image: disk.capture(), after, late_rows });
        }
        traced.finish().exits(rig.exit_code());
        let last = Cut { image: disk.capture(), after: "its end".to_owned(), late_rows };
        assert!(cuts.len() >= FEWEST_POINTS, "strace paused {:?} only {} times", rig.work, cuts.len());
        (Self { rig, site, disk, whole: [before, rig.picture(site)], reported: reported(site) }, cuts, last)
    }

    /// With no recovery at all, the site is as the command said.
    fn assert_done(&self, Cut { image, late_rows, .. }: Cut) {
        self.disk.reboot_from(image);
        assert_eq!(reported(self.site), self.reported, "what was reported as done is not on the disk");
        let started = self.rig.next_run(self.site, false, "").lacks("interrupted");
        self.rig.assert_whole(self.site, &self.whole[1..], late_rows, &started.text());
    }

    /// Gives the name of the case if the site does not recover. The reason is printed.
    fn failure(&self, nth: usize, Cut { image, after, late_rows }: Cut) -> Option<String> {
        let (Self { rig, site, .. }, same_command) = (self, nth.is_multiple_of(2));
        let case = format!("{:?} with power cut {nth}, after {after}", rig.work);
        self.disk.reboot_from(image);
        let recovers = AssertUnwindSafe(|| {
            let outcome = rig.next_run(site, same_command, &case);
            if rig.was_done_already(&outcome) || (rig.work == Work::Rollback && outcome.text().contains("Tidying up")) {
                // The rollback was committed, and no manager starts these apps at boot.
                rig.next_run(site, false, &case).exits(0);
            }
            let allowed = &self.whole[same_command.into()..];
            rig.assert_whole(site, allowed, late_rows, &format!("{case}, and then\n{}", outcome.text()));
        });
        catch_unwind(recovers).is_err().then_some(case)
    }
}

fn cut_everywhere(work: Work, file_system: FileSystem) {
    let (rig, site) = (Rig::new(work), Site::new());
    let (recording, cuts, last) = Recording::new(&rig, &site, file_system, &[]);
    let points = cuts.len() + 1;
    recording.assert_done(last);
    let failures: Vec<_> = cuts.into_iter().enumerate().filter_map(|(nth, cut)| recording.failure(nth, cut)).collect();
    assert!(failures.is_empty(), "on {file_system:?}: {failures:#?}");
    println!("{work:?} on {file_system:?}: cut the power at {points} points");
}

macro_rules! on_each_file_system {
    ($($name:ident: $work:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn on_ext4() {
                cut_everywhere($work, Ext4);
            }

            #[test]
            fn on_xfs() {
                cut_everywhere($work, Xfs);
            }
        }
    )*};
}

on_each_file_system! {
    install: Work::Install,
    upgrade: Work::Upgrade,
    undoing: Work::FailingUpgrade,
    rollback: Work::Rollback,
    uninstall: Work::Uninstall,
}

#[test]
#[should_panic(expected = "what was reported as done is not on the disk")]
fn without_any_flush_a_finished_upgrade_is_lost() {
    let (rig, site) = (Rig::new(Work::Upgrade), Site::new());
    let (recording, _, last) = Recording::new(&rig, &site, Xfs, &FLUSHES);
    recording.assert_done(last);
}

/// The journal and the state still reach the disk, but the files that they speak of do not.
#[test]
fn without_syncfs_an_upgrade_does_not_recover() {
    let (rig, site) = (Rig::new(Work::Upgrade), Site::new());
    let (recording, cuts, _) = Recording::new(&rig, &site, Ext4, &["syncfs"]);
    let failure = cuts.into_iter().enumerate().rev().find_map(|(nth, cut)| recording.failure(nth, cut));
    println!("As it should, this failed: {}", failure.expect("the site recovers from every cut"));
}

/// No guest boots: the cut comes as soon as the host has a service that would start one.
#[test]
fn a_machine_is_on_the_disk_before_its_service() {
    let project = Project::new();
    let files = [("disk", "d"), ("kernel", "k"), ("initrd", "i")].map(|(name, fill)| (name, fill.repeat(1 << 20)));
    for (name, content) in &files {
        project.write(name, content);
    }
    project
        .manifest("1.0.0", r#"machines: {"vm": Kvm(disk: "disk", kernel: "kernel", initrd: "initrd", data_gib: 1)}"#);
    let installer = project.flow(r#"[BootOS(backend: Kvm, os: "vm")]"#).build();
    for file_system in [Ext4, Xfs] {
        let site = Site::new();
        let mut disk = LoopDisk::under(&site, file_system);
        let install = site.command(&installer, &["install", "--yes", "--trust", &project.public_key()]);
        let mut traced = pause_at_flushes(&install, &[]);
        while !site.listing().iter().any(|row| row.contains("service.json")) {
            if traced.next_pause().is_none() {
                panic!("no service was defined:\n{}", traced.finish().text());
            }
        }
        let image = disk.capture();
        drop(traced);
        let machine = site.path("var/lib/knarr/products/site/machines/vm");
        let mut entries = knarr::internal::fsx::entries(&machine).unwrap().into_iter();
        let system = entries.find(|entry| entry.join("seed.img").exists()).unwrap();
        let seed = std::fs::read(system.join("seed.img")).unwrap();

        disk.reboot_from(image);
        for (name, content) in &files {
            assert!(std::fs::read(system.join(name)).unwrap() == content.as_bytes(), "{file_system:?} lost the {name}");
        }
        assert!(std::fs::read(system.join("seed.img")).unwrap() == seed, "{file_system:?} lost the seed");
        assert_eq!(machine.join("data.raw").metadata().unwrap().len(), 1 << 30);
    }
}
