//! Random lives of awkward sites. After each command, all that is foreign is as it was and each printed claim is true.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::hazards::HAZARDS;
use crate::rig::{BAD, GOOD, Rig};
use crate::support::Outcome;

const STEPS: usize = 24;
/// Lives are added until everything has occurred, but no more than this many.
const MOST_EXTRA_LIVES: u64 = 20;

/// Where the data folder is, before anything is installed.
const LAYOUTS: [(&str, &str); 3] = [
    ("no data folder", ""),
    ("a disk of its own", r#"mkdir -p "$D"; mount -t tmpfs disk "$D"; mkdir "$D/lost+found""#),
    ("a link in the folder's place", r#"mkdir disk/web; ln -s "$PWD/disk/web" "$D""#),
];
const EVENTS: [&str; 13] = [
    "install",
    "failed install",
    "refused install",
    "adoption",
    "upgrade",
    "failed upgrade",
    "undo of all",
    "rollback",
    "uninstall",
    "purge",
    "purge with no record",
    "lost state",
    "absent disk",
];

struct Life<'a> {
    rig: Rig,
    random: StdRng,
    seen: &'a mut BTreeSet<&'static str>,
    /// Which of the good releases is installed.
    installed: Option<usize>,
    /// The release that the data is for, while the state has a record of it.
    recorded: Option<usize>,
    /// The data from before the last upgrade, and the hazards that it had.
    snapshot: Option<(String, Vec<&'static str>)>,
    /// The state was lost, so the app's logs and identity have no record either.
    orphaned: bool,
}

impl Life<'_> {
    fn saw(&mut self, what: &'static str) {
        println!("  {what}");
        self.seen.insert(what);
    }

    /// The paths of the hazards that the data has now.
    fn hazards(&self, only_foreign: bool) -> Vec<&'static str> {
        let present = |path: &&str| self.rig.site.path("var/lib/web").join(path).symlink_metadata().is_ok();
        HAZARDS
            .iter()
            .filter(|hazard| hazard.foreign || !only_foreign)
            .map(|hazard| hazard.path)
            .filter(present)
            .collect()
    }

    fn add_hazard(&mut self) {
        let present = self.hazards(false);
        let absent: Vec<_> = HAZARDS.iter().filter(|hazard| !present.contains(&hazard.path)).collect();
        let novel: Vec<_> = absent.iter().copied().filter(|hazard| !self.seen.contains(hazard.name)).collect();
        if let Some(hazard) = if novel.is_empty() { absent } else { novel }.choose(&mut self.random) {
            self.rig.sh(&format!("mkdir -p \"$D\"; {}", hazard.lines));
            self.saw(hazard.name);
        }
    }

    fn holds_data(&self) -> bool {
        !self.rig.sh(r#"ls -A "$D/" 2>/dev/null | grep -vx lost+found || true"#).is_empty()
    }

    /// Runs a command, and checks what holds for all of them.
    fn run(&self, command: impl FnOnce(&Rig) -> Outcome) -> Outcome {
        let (foreign, data, named) = (self.rig.foreign(), self.rig.data(), self.hazards(true));
        let outcome = command(&self.rig);
        let text = outcome.text();
        assert_eq!(self.rig.foreign(), foreign, "other people's files changed:\n{text}");
        if outcome.code == Some(4)
            || ["is undone", "data stays", "no data is deleted"].iter().any(|it| text.contains(it))
        {
            assert_eq!(self.rig.data(), data, "the data changed:\n{text}");
        }
        if text.contains("All is undone") || text.contains("is removed, with its data") {
            assert_eq!(named, [""; 0], "the claim is too large:\n{text}");
        }
        if let Some((_, message)) =
            text.split_once("undone, except that").or(text.split_once("but not what lies behind"))
        {
            assert!(!named.is_empty(), "there was nothing to except:\n{text}");
            assert!(named.iter().all(|path| message.contains(&format!("web/{path} ("))), "{named:?}:\n{text}");
        }
        if text.contains("is removed, with its data") || text.contains("Its data is deleted") {
            let left = r#"find "$D/" root/var/log/web root/var/lib/knarr/{identity,snapshots} \
                -name 'mnt-*' -prune -o ! -type d -print 2>/dev/null || true"#;
            assert_eq!(self.rig.sh(left), "", "data is left:\n{text}");
        }
        if text.contains("is installed and healthy") || text.contains("is in place") {
            self.rig.site.ctl(&["status"]).exits(0);
        }
        outcome
    }

    fn step_while_installed(&mut self, release: usize) {
        match self.random.gen_range(0..14) {
            0..4 => self.add_hazard(),
            4..7 => {
                let outcome = self.run(|rig| rig.install(BAD, &[])).exits(1).says("is undone");
                self.saw(if outcome.text().contains("All is undone") { "undo of all" } else { "failed upgrade" });
            }
            7..11 if self.snapshot.is_some() && self.random.gen_bool(0.6) => {
                let (data, hazards) = self.snapshot.take().unwrap();
                let same_hazards = hazards == self.hazards(false);
                self.run(|rig| rig.run(GOOD[release], &["rollback", "--restore-data"])).exits(0);
                // What was mounted since then keeps its place.
                assert!(!same_hazards || self.rig.data() == data, "the data is not as before the upgrade");
                (self.installed, self.recorded) = (Some(1 - release), Some(1 - release));
                self.saw(if same_hazards { "rollback" } else { "rollback around new hazards" });
            }
            7..11 => {
                self.snapshot = Some((self.rig.data(), self.hazards(false)));
                self.run(|rig| rig.install(GOOD[1 - release], &[])).exits(0);
                (self.installed, self.recorded) = (Some(1 - release), Some(1 - release));
                self.saw("upgrade");
            }
            11 => self.purge(),
            12 if !self.hazards(false).iter().any(|path| path.contains("mnt-") || *path == "vol") => {
                self.rig.sh(r#"mount -t tmpfs empty "$D/""#);
                self.run(|rig| rig.install(GOOD[1 - release], &[])).exits(4).says("is not mounted");
                self.rig.sh(r#"umount "$D/""#);
                self.saw("absent disk");
            }
            _ => {
                self.run(|rig| rig.run(GOOD[0], &["uninstall"])).exits(0).says("data stays");
                (self.installed, self.snapshot) = (None, None);
                self.saw("uninstall");
            }
        }
    }

    fn step_while_not_installed(&mut self) {
        let is_unknown = self.recorded.is_none() && (self.orphaned || self.holds_data());
        match self.random.gen_range(0..8) {
            0..4 if self.recorded.is_some() => {
                self.rig.sh("rm root/var/lib/knarr/products/site/state.json");
                (self.recorded, self.orphaned) = (None, true);
                self.saw("lost state");
                self.purge();
            }
            0 => self.add_hazard(),
            1..4 if is_unknown => {
                self.run(|rig| rig.install(BAD, &[])).exits(4).says("--adopt web");
                self.saw("refused install");
            }
            1..5 if !is_unknown => {
                self.run(|rig| rig.install(BAD, &[])).exits(1).says("is undone");
                self.saw("failed install");
            }
            _ => {
                let (release, data) = (self.recorded.unwrap_or(0), self.holds_data().then(|| self.rig.data()));
                let adopt: &[&str] = if is_unknown { &["--adopt", "web"] } else { &[] };
                self.run(|rig| rig.install(GOOD[release], adopt)).exits(0);
                assert!(data.is_none_or(|data| self.rig.data() == data), "installing changed the data that was there");
                (self.installed, self.recorded, self.orphaned) = (Some(release), Some(release), false);
                self.saw(if is_unknown { "adoption" } else { "install" });
            }
        }
    }

    fn purge(&mut self) {
        let outcome = self.run(Rig::purge).exits(0);
        assert_eq!(outcome.text().contains("site is removed"), self.recorded.is_some(), "{}", outcome.text());
        self.saw(if self.recorded.is_some() { "purge" } else { "purge with no record" });
        (self.installed, self.recorded, self.snapshot) = (None, None, None);
    }
}

#[test]
fn random_lives_leave_what_is_foreign_and_print_what_is_true() {
    let number = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let (first, lives): (u64, u64) = (number("KNARR_SEED", 1), number("KNARR_LIVES", 3));
    let names = HAZARDS.iter().map(|hazard| hazard.name).chain(LAYOUTS.map(|(name, _)| name));
    let (all, mut seen) = (BTreeSet::from_iter(names.chain(EVENTS)), BTreeSet::new());
    for seed in first..first + lives + MOST_EXTRA_LIVES {
        if seed >= first + lives && seen.is_superset(&all) {
            break;
        }
        println!("the life of seed {seed}:");
        let (rig, random) = (Rig::new(), StdRng::seed_from_u64(seed));
        let mut life =
            Life { rig, random, seen: &mut seen, installed: None, recorded: None, snapshot: None, orphaned: false };
        let (layout, lines) = LAYOUTS[seed as usize % LAYOUTS.len()];
        life.rig.sh(lines);
        life.saw(layout);
        for _ in 0..STEPS {
            match life.installed {
                Some(release) => life.step_while_installed(release),
                None => life.step_while_not_installed(),
            }
        }
    }
    assert_eq!(Vec::from_iter(all.difference(&seen)), [&""; 0], "these never occurred");
}
