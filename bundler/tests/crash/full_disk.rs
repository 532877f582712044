//! Fills the disk at every journal entry.

use std::path::PathBuf;
use std::process::Command;

use crate::rig::{Rig, Work};
use crate::support::kill::FEWEST_POINTS;
use crate::support::{Site, run};
use crate::trace::Traced;

/// A file system of its own for a site.
struct Disk(PathBuf);

impl Disk {
    fn under(site: &Site) -> Self {
        std::fs::create_dir(&site.root).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=96m,mode=755", "site"]).arg(&site.root)).exits(0);
        Self(site.root.clone())
    }

    fn fill(&self) {
        let mut filler = std::fs::File::create(self.0.join("filler")).unwrap();
        assert_eq!(
            std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err().kind(),
            std::io::ErrorKind::StorageFull
        );
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        run(Command::new("umount").arg("--lazy").arg(&self.0));
    }
}

/// The installer is paused at each journal entry in turn while the disk is filled, and the disk stays full until it ends.
fn fill_everywhere(work: Work) {
    let rig = Rig::new(work);
    let (whole, _) = rig.references();
    for nth in 1.. {
        let site = Site::new();
        let disk = Disk::under(&site);
        rig.prepare(&site);
        let mut traced =
            Traced::start(&rig.command(&site), "fdatasync", &[format!("fdatasync:signal=STOP:when={nth}")]);
        let filled = traced.next_pause().is_some();
        if filled {
            disk.fill();
        }
        let code = traced.finish().code;
        let case = format!("{work:?} with the disk full from entry {nth}");
        assert!(matches!(code, Some(0 | 1)), "{case}: exit {code:?}");
        // A failed upgrade must be undone while the disk is still full.
        assert!(work != Work::Upgrade || rig.shop.serves().is_some(), "{case}: nothing runs");
        knarr::internal::fsx::remove(&site.path("filler")).unwrap();
        rig.recover(&site, &whole, nth % 2 == 0, &case);
        site.run(&rig.old, &["uninstall", "--purge", "--yes"]).exits(0);
        if !filled {
            let points = nth - 1;
            assert_eq!(code, Some(0), "{work:?} fails under strace with room on the disk");
            assert!(points >= FEWEST_POINTS, "strace paused {work:?} only {points} times");
            return println!("{work:?}: filled the disk at {points} points");
        }
    }
}

#[test]
fn install_survives_a_full_disk() {
    fill_everywhere(Work::Install);
}

#[test]
fn upgrade_survives_a_full_disk() {
    fill_everywhere(Work::Upgrade);
}

#[test]
fn a_full_disk_is_refused_with_true_numbers_and_can_be_uninstalled() {
    let (rig, site) = (Rig::new(Work::Upgrade), Site::new());
    let disk = Disk::under(&site);
    rig.prepare(&site);
    disk.fill();
    run(&mut rig.command(&site)).exits(4).says("has 0 B of disk space free");
    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert_eq!((rig.shop.serves(), site.read("var/lib/db/rows")), (None, "first row\nsecond row\n".to_owned()));
}
