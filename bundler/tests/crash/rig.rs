//! The work that is interrupted, and what the site must be after the next run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::shop::{Flaw, Shop};
use crate::support::{Outcome, Site, run, wait_until};

pub const ROWS: &str = "var/lib/db/rows";
pub const LATE_ROW: &str = "late row";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Install,
    Upgrade,
    FailingUpgrade,
    Rollback,
    Uninstall,
}

/// All that must be the same in two sites that are whole at the same version.
#[derive(Debug, PartialEq)]
pub struct Picture {
    pub serves: Option<String>,
    schema: String,
    config: String,
    processes: usize,
    listing: BTreeSet<String>,
    sizes: BTreeMap<PathBuf, u64>,
}

pub struct Rig {
    pub work: Work,
    pub shop: Shop,
    pub old: PathBuf,
    new: PathBuf,
}

impl Rig {
    pub fn new(work: Work) -> Self {
        let shop = Shop::new();
        let old = shop.release("1.0.0", Flaw::None);
        let new = shop.release("2.0.0", if work == Work::FailingUpgrade { Flaw::Health } else { Flaw::None });
        Self { work, shop, old, new }
    }

    pub fn prepare(&self, site: &Site) {
        if self.work != Work::Install {
            self.shop.install(site, &self.old).exits(0);
            site.append("var/lib/db/rows", "second row");
        }
        if self.work == Work::Rollback {
            self.shop.install(site, &self.new).exits(0);
        }
    }

    pub fn command(&self, site: &Site) -> Command {
        let (program, words): (_, &[&str]) = match self.work {
            Work::Install => (&self.old, &["install"]),
            Work::Upgrade | Work::FailingUpgrade => (&self.new, &["install"]),
            Work::Rollback => (&self.new, &["rollback", "--restore-data"]),
            Work::Uninstall => (&self.old, &["uninstall"]),
        };
        site.command(program, &[words, &["--yes", "--trust", &self.shop.project.public_key()]].concat())
    }

    pub fn picture(&self, site: &Site) -> Picture {
        let read = |name| std::fs::read_to_string(site.path(name)).unwrap_or_default();
        // These tell of the failure on purpose, and the rest of Knarr's folder outlives any product.
        let lasting = ["audit.log ", "last-failure.txt ", "trust.json ", "lock ", "var/lib/knarr "];
        let listing = site.listing().into_iter().filter(|row| !lasting.iter().any(|name| row.contains(name))).collect();
        let serves = self.shop.serves();
        // The server's child for that request ends a moment after its answer.
        wait_until("the apps are idle", || site.processes().len() <= 2);
        Picture {
            serves,
            schema: read("var/lib/db/schema"),
            config: read("etc/web/web.conf"),
            processes: site.processes().len(),
            listing,
            sizes: sizes(site),
        }
    }

    /// The site before and after the work, and how long that takes.
    pub fn references(&self) -> ([Picture; 2], Duration) {
        let site = Site::new();
        self.prepare(&site);
        let (before, started) = (self.picture(&site), Instant::now());
        run(&mut self.command(&site)).exits(self.exit_code());
        let took = started.elapsed();
        ([before, self.picture(&site)], took)
    }

    pub fn exit_code(&self) -> i32 {
        (self.work == Work::FailingUpgrade).into()
    }

    /// Whether a row that a user writes now must survive: both apps answer, and nobody has asked for older data.
    pub fn takes_writes(&self) -> bool {
        self.work != Work::Rollback && self.shop.serves().is_some() && !self.shop.data("rows").is_empty()
    }

    /// Has the next run deal with an interruption that the apps have outlived.
    pub fn recover(&self, site: &Site, whole: &[Picture; 2], same_command: bool, case: &str) {
        let up = self.takes_writes();
        if up {
            site.append(ROWS, LATE_ROW);
        }
        let outcome = self.next_run(site, same_command, case);
        self.assert_whole(
            site,
            &whole[same_command.into()..],
            up.into(),
            &format!("{case}, after\n{}", outcome.text()),
        );
    }

    /// Runs the same command again, or else one that only ends the interrupted change.
    pub fn next_run(&self, site: &Site, same_command: bool, case: &str) -> Outcome {
        if !same_command {
            return site.run(&self.old, &["start", "--yes"]);
        }
        let outcome = run(&mut self.command(site));
        if !self.was_done_already(&outcome) {
            assert_eq!(outcome.code, Some(self.exit_code()), "{case}: {}", outcome.text());
        }
        outcome
    }

    /// A rollback that had ended just as it was interrupted has nothing more to return to.
    pub fn was_done_already(&self, outcome: &Outcome) -> bool {
        self.work == Work::Rollback && outcome.code == Some(4)
    }

    pub fn assert_whole(&self, site: &Site, allowed: &[Picture], late_rows: usize, case: &str) {
        let picture = self.picture(site);
        assert!(allowed.contains(&picture), "{case}\nthe site is {picture:#?}\nnot one of {allowed:#?}");
        if picture.serves.is_some() {
            assert_eq!(site.ctl(&["status"]).code, Some(0), "{case}");
        }
        let rows = std::fs::read_to_string(site.path(ROWS)).unwrap_or_default();
        let expected = match self.work {
            Work::Install if picture.serves.is_none() => "",
            Work::Install => "first row\n",
            _ => "first row\nsecond row\n",
        };
        assert_eq!(rows, expected.to_owned() + &format!("{LATE_ROW}\n").repeat(late_rows), "{case}");
    }
}

/// The sizes of the files that are alike in every install. A file that was never flushed has its name and no content.
fn sizes(site: &Site) -> BTreeMap<PathBuf, u64> {
    let files =
        walkdir::WalkDir::new(&site.root).into_iter().filter_map(Result::ok).filter(|it| it.file_type().is_file());
    let sized = files.filter_map(|file| {
        let (name, size) = (file.path().strip_prefix(&site.root).unwrap(), file.metadata().ok()?.len());
        let is_hidden = file.file_name().as_encoded_bytes().starts_with(b".");
        if name.starts_with("var/lib/knarr/identity") {
            Some((name.to_owned(), size.min(1)))
        } else {
            (!name.starts_with("var") && !is_hidden).then(|| (name.to_owned(), size))
        }
    });
    sized.collect()
}
