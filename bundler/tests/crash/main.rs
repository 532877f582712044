//! Kills the installer at every journalled point and at seeded random moments, and fills its disk. Each time the next
//! run must end in the whole old or the whole new version, with no data lost and nothing left over.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use support::shop::{Flaw, Shop};
use support::{Outcome, Site, run};

/// A journal entry is written between the first two; every other durable write ends in the third.
const SYSTEM_CALLS: [&str; 3] = ["ftruncate", "fdatasync", "fsync"];
const RANDOM_KILLS: usize = 15;
/// Any work on two apps has more durable writes than this. Fewer means that strace no longer sees them.
const FEWEST_POINTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Install,
    Upgrade,
    FailingUpgrade,
    Rollback,
    Uninstall,
}

/// All that must be the same in two sites that are whole at the same version.
#[derive(Debug, PartialEq)]
struct Picture {
    serves: Option<String>,
    schema: String,
    config: String,
    processes: usize,
    listing: BTreeSet<String>,
}

struct Rig {
    work: Work,
    shop: Shop,
    old: PathBuf,
    new: PathBuf,
}

impl Rig {
    fn new(work: Work) -> Self {
        let shop = Shop::new();
        let old = shop.release("1.0.0", Flaw::None);
        let new = shop.release("2.0.0", if work == Work::FailingUpgrade { Flaw::Health } else { Flaw::None });
        Self { work, shop, old, new }
    }

    fn prepare(&self, site: &Site) {
        if self.work != Work::Install {
            self.shop.install(site, &self.old).exits(0);
            site.append("var/lib/db/rows", "second row");
        }
        if self.work == Work::Rollback {
            self.shop.install(site, &self.new).exits(0);
        }
    }

    fn command(&self, site: &Site) -> Command {
        let (program, words): (_, &[&str]) = match self.work {
            Work::Install => (&self.old, &["install"]),
            Work::Upgrade | Work::FailingUpgrade => (&self.new, &["install"]),
            Work::Rollback => (&self.new, &["rollback", "--restore-data"]),
            Work::Uninstall => (&self.old, &["uninstall"]),
        };
        site.command(program, &[words, &["--yes", "--trust", &self.shop.project.public_key()]].concat())
    }

    fn picture(&self, site: &Site) -> Picture {
        let read = |name| std::fs::read_to_string(site.path(name)).unwrap_or_default();
        // These tell of the failure on purpose, and the rest of Knarr's folder outlives any product.
        let lasting = ["audit.log ", "last-failure.txt ", "trust.json ", "lock ", "var/lib/knarr "];
        let listing = site.listing().into_iter().filter(|row| !lasting.iter().any(|name| row.contains(name))).collect();
        let serves = self.shop.serves();
        // The server's child for that request ends a moment after its answer.
        support::wait_until("the apps are idle", || site.processes().len() <= 2);
        Picture {
            serves,
            schema: read("var/lib/db/schema"),
            config: read("etc/web/web.conf"),
            processes: site.processes().len(),
            listing,
        }
    }

    /// The site before and after the work, and how long that takes.
    fn references(&self) -> ([Picture; 2], Duration) {
        let site = Site::new();
        self.prepare(&site);
        let (before, started) = (self.picture(&site), Instant::now());
        run(&mut self.command(&site)).exits(self.exit_code());
        let took = started.elapsed();
        ([before, self.picture(&site)], took)
    }

    fn exit_code(&self) -> i32 {
        (self.work == Work::FailingUpgrade).into()
    }

    /// Has the next run deal with the interruption. In turn that is the same command, and one that only settles.
    fn recover(&self, site: &Site, whole: &[Picture; 2], same_command: bool, case: &str) {
        // What a user writes while both apps answer must survive too, unless the operator asked for older data.
        let up = self.shop.serves().is_some() && !self.shop.data("rows").is_empty() && self.work != Work::Rollback;
        if up {
            site.append("var/lib/db/rows", "late row");
        }
        let outcome: Outcome =
            if same_command { run(&mut self.command(site)) } else { site.run(&self.old, &["start", "--yes"]) };
        let picture = self.picture(site);
        let allowed = if same_command { &whole[1..] } else { &whole[..] };
        assert!(
            allowed.contains(&picture),
            "{case}: after\n{}\nthe site is {picture:#?}\nnot one of {allowed:#?}",
            outcome.text()
        );
        // A rollback that had ended just as it was killed has nothing more to return to.
        let done_already = self.work == Work::Rollback && outcome.code == Some(4);
        if same_command && !done_already {
            assert_eq!(outcome.code, Some(self.exit_code()), "{case}: {}", outcome.text());
        }
        if picture.serves.is_some() {
            assert_eq!(site.ctl(&["status"]).code, Some(0), "{case}");
        }
        let rows = std::fs::read_to_string(site.path("var/lib/db/rows")).unwrap_or_default();
        let expected = match self.work {
            Work::Install if picture.serves.is_none() => "",
            Work::Install => "first row\n",
            _ => "first row\nsecond row\n",
        };
        assert_eq!(rows, format!("{expected}{}", if up { "late row\n" } else { "" }), "{case}");
    }

    fn kill_everywhere(&self) {
        let (whole, mut took) = self.references();
        let mut kills = 0;
        // An uninstall has no journal entries: its steps are deletions.
        let deletions = ["unlink", "rmdir"].into_iter().filter(|_| self.work == Work::Uninstall);
        for call in SYSTEM_CALLS.into_iter().chain(deletions) {
            for nth in 1.. {
                let site = Site::new();
                self.prepare(&site);
                let work = self.command(&site);
                let mut strace = Command::new("strace");
                strace.args([
                    "-o",
                    "/dev/null",
                    "-e",
                    &format!("trace={call}"),
                    "-e",
                    &format!("inject={call}:signal=KILL:when={nth}"),
                ]);
                let outcome = run(strace.arg(work.get_program()).args(work.get_args()));
                if outcome.code.is_some() {
                    outcome.exits(self.exit_code());
                    let unused = self.work == Work::Uninstall && call == "ftruncate";
                    assert!(nth > 1 || unused, "{:?} never calls {call}: name the call that it makes now", self.work);
                    break;
                }
                kills += 1;
                self.recover(&site, &whole, kills % 2 == 0, &format!("{:?} killed at {call} {nth}", self.work));
            }
        }
        assert!(kills >= FEWEST_POINTS, "strace killed {:?} only {kills} times", self.work);

        let mut random = rand::rngs::StdRng::seed_from_u64(self.work as u64);
        let mut hits = 0;
        for round in 0..RANDOM_KILLS {
            let site = Site::new();
            self.prepare(&site);
            let mut child =
                self.command(&site).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            let delay = took.mul_f64(random.r#gen());
            std::thread::sleep(delay);
            child.kill().unwrap();
            match child.wait().unwrap().code() {
                None => hits += 1,
                // It had ended, so it is faster than when it was timed.
                Some(_) => took = delay,
            }
            self.recover(&site, &whole, round % 2 == 0, &format!("{:?} killed in round {round}", self.work));
        }
        assert!(hits > 0, "{:?} had ended before each of the random kills", self.work);
        println!("{:?}: killed at {kills} points and {hits} random moments", self.work);
    }
}

#[test]
fn install_survives_a_kill() {
    Rig::new(Work::Install).kill_everywhere();
}

#[test]
fn upgrade_survives_a_kill() {
    Rig::new(Work::Upgrade).kill_everywhere();
}

#[test]
fn undoing_survives_a_kill() {
    Rig::new(Work::FailingUpgrade).kill_everywhere();
}

#[test]
fn rollback_survives_a_kill() {
    Rig::new(Work::Rollback).kill_everywhere();
}

#[test]
fn uninstall_survives_a_kill() {
    Rig::new(Work::Uninstall).kill_everywhere();
}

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
        let (command, trace) = (rig.command(&site), rig.shop.project.path("trace"));
        knarr::internal::fsx::remove(&trace).unwrap();
        let mut strace = Command::new("strace");
        strace.arg("-o").arg(&trace).args([
            "-e",
            "trace=fdatasync",
            "-e",
            &format!("inject=fdatasync:signal=STOP:when={nth}"),
        ]);
        strace
            .arg(command.get_program())
            .args(command.get_args())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut tracer = strace.spawn().unwrap();
        let paused = || std::fs::read_to_string(&trace).unwrap_or_default().contains("stopped by SIGSTOP");
        support::wait_until("the installer pauses or ends", || paused() || tracer.try_wait().unwrap().is_some());
        let filled = paused();
        if filled {
            disk.fill();
            let installer = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", tracer.id())).unwrap();
            run(Command::new("sh").args(["-c", "kill -CONT $0", &installer])).exits(0);
        }
        let code = tracer.wait().unwrap().code();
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
