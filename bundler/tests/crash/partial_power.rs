//! Cuts the power during the changes that leave some apps running, during a rotation and during a restore.

use std::process::Command;

use crate::loop_disk::{FileSystem, LoopDisk};
use crate::power::pause_at_flushes;
use crate::support::kill::FEWEST_POINTS;
use crate::support::ledger::{Ledger, fingerprint};
use crate::support::rotation::Rotation;
use crate::support::trio::Trio;
use crate::support::{Site, wait_until};

/// Runs a change once, and has the next run recover from a cut at each of its flushes. `is_new` then judges the site.
fn cut_everywhere(mut disk: LoopDisk, site: &Site, change: &Command, is_new: impl Fn(&str) -> bool) {
    disk.flush();
    let (mut traced, mut cuts) = (pause_at_flushes(change, &[]), Vec::new());
    while let Some(after) = traced.next_pause() {
        cuts.push((disk.capture(), after));
    }
    traced.finish().exits(0);
    cuts.push((disk.capture(), "its end".to_owned()));
    let recover = |(image, after)| {
        disk.reboot_from(image);
        let recovery = site.ctl(&["start", "--yes"]).exits(0).lacks("not undone");
        is_new(&format!("after {after}:\n{}", recovery.text()))
    };
    let ends: Vec<bool> = cuts.into_iter().map(recover).collect();
    assert!(ends.len() >= FEWEST_POINTS && !ends[0] && ends[ends.len() - 1], "{ends:?}");
    println!("{}: cut the power at {} points", std::thread::current().name().unwrap_or_default(), ends.len());
}

/// `proxy` is reloaded, `api` is replaced, and `db` is restarted.
fn partial_upgrade(file_system: FileSystem) {
    let (trio, site) = (Trio::new(), Site::new());
    let disk = LoopDisk::under(&site, file_system);
    site.install(&trio.release("1.0.0", ["1"; 3]), &trio.project, &[]).exits(0);
    std::fs::write(site.path("var/lib/proxy/rows"), "kept").unwrap();
    let upgrade = site.command(trio.release("2.0.0", ["1", "1", "2"]), &["install", "--yes", "--set=proxy=second"]);
    cut_everywhere(disk, &site, &upgrade, |case| {
        let is_new = site.read("opt/api/current/build") == "2\n";
        let (rows, conf) = if is_new { ("1.0.0 to 2.0.0;", "second\n") } else { ("", "first\n") };
        let found = [site.rows("db"), site.rows("api"), site.rows("proxy"), site.read("etc/proxy/conf")];
        assert_eq!(found, [rows, rows, "kept", conf], "{case}");
        wait_until("the files are read", || site.read("var/log/proxy/loaded") == conf);
        site.ctl(&["status"]).exits(0);
        is_new
    });
}

fn rotation(file_system: FileSystem) {
    let (product, site) = (Rotation::new(), Site::new());
    let (disk, installer) = (LoopDisk::under(&site, file_system), product.release("1.0.0"));
    site.install(&installer, &product.project, &[]).exits(0);
    let (old, rotate) =
        (product.password(&site), site.command(installer, &["configure", "--yes", "--regenerate=password"]));
    cut_everywhere(disk, &site, &rotate, |_| product.password(&site) != old);
}

fn restore(file_system: FileSystem) {
    let (ledger, site) = (Ledger::new(), Site::new());
    let disk = LoopDisk::under(&site, file_system);
    let ends = crate::restore_kill::two_sites(&ledger, &site);
    let restore = site.command(ledger.file("1"), &["restore", "--yes", &ledger.file("other")]);
    cut_everywhere(disk, &site, &restore, |case| {
        let found = fingerprint(&site);
        assert!(ends.contains(&found), "{case}\n{found}");
        found == ends[1]
    });
}

#[test]
fn a_restore_on_ext4() {
    restore(FileSystem::Ext4);
}

#[test]
fn a_restore_on_xfs() {
    restore(FileSystem::Xfs);
}

#[test]
fn a_partial_upgrade_with_a_reload_on_ext4() {
    partial_upgrade(FileSystem::Ext4);
}

#[test]
fn a_partial_upgrade_with_a_reload_on_xfs() {
    partial_upgrade(FileSystem::Xfs);
}

#[test]
fn a_rotation_on_ext4() {
    rotation(FileSystem::Ext4);
}

#[test]
fn a_rotation_on_xfs() {
    rotation(FileSystem::Xfs);
}
