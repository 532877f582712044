//! dpkg. It has no dry run that looks at dependencies, so the solver does that, with dpkg's order of versions.

use std::cell::RefCell;
use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manager::{Carried, Database, DryRun, PackageManager, Present, Step};
use super::package::Package;
use super::services::without_services;
use super::solver::{self, Fault};
use super::{control, repack};
use crate::fsx;
use crate::process::{self, Command, command};

const FRONTEND_LOCK: &str = "/var/lib/dpkg/lock-frontend";
const DATABASE_LOCK: &str = "/var/lib/dpkg/lock";
const FIELDS: [&str; 11] = [
    "Package",
    "Status",
    "Version",
    "Architecture",
    "Multi-Arch",
    "Provides",
    "Pre-Depends",
    "Depends",
    "Conflicts",
    "Breaks",
    "Replaces",
];

#[derive(Default)]
pub(super) struct Dpkg {
    compared: RefCell<BTreeMap<(String, String), Option<Ordering>>>,
}

/// A package that has files on the system.
struct Entry {
    package: Package,
    status: String,
    /// It is for the system's own architecture, or for all.
    native: bool,
    multi_arch: String,
}

fn entries() -> Result<Vec<Entry>> {
    let format: String = FIELDS.iter().map(|field| format!("{field}: ${{{field}}}\n")).collect();
    let listed = command("dpkg-query").arg("--show").arg(format!("--showformat={format}\n")).run()?;
    let filled: String = listed.split_inclusive('\n').filter(|line| !line.ends_with(": \n")).collect();
    let (arch, mut entries) = (command("dpkg").arg("--print-architecture").run()?, Vec::new());
    for paragraph in control::paragraphs(filled.as_bytes())? {
        let [status, multi_arch] = ["Status", "Multi-Arch"].map(|it| paragraph.get(it).unwrap_or_default().to_owned());
        if !status.ends_with(" not-installed") && !status.ends_with(" config-files") {
            let package = control::package(&paragraph)?;
            let native = [arch.trim(), "all"].contains(&package.arch.as_str());
            entries.push(Entry { package, status, native, multi_arch });
        }
    }
    Ok(entries)
}

/// dpkg for a change, under the lock that Knarr holds.
fn dpkg() -> Command {
    let mut dpkg = command("dpkg");
    dpkg.env("DEBIAN_FRONTEND", "noninteractive").env("PATH", process::SYSTEM_PATH).env("LC_ALL", "C.UTF-8");
    dpkg.env("DPKG_FRONTEND_LOCKED", "1").standard_umask();
    dpkg.args(["--force-confdef", "--force-confold", "--auto-deconfigure", "--abort-after=100000"]);
    dpkg
}

fn describe(fault: &Fault, after: &[&Package]) -> String {
    match fault {
        Fault::Unmet(Package { name, version, .. }, dependency) => {
            let needs = format!("package {name} {version} needs {}", dependency.written);
            match after.iter().find(|other| dependency.alternatives.iter().any(|it| it.name == other.name)) {
                Some(Package { name, version, .. }) => {
                    format!("{needs}, but {name} is {version}: have packages carried that fit together")
                }
                None => format!("{needs}, which is neither installed nor carried: install it, or have it carried"),
            }
        }
        Fault::Broken(Package { name, version, .. }, dependency) => format!(
            "the carried packages would break the installed {name} {version}, which needs {}: upgrade or remove it, or \
             have a version carried that fits",
            dependency.written
        ),
        Fault::Conflict(one, other) => format!(
            "package {} {} conflicts with {} {}: upgrade or remove the one that is installed",
            one.name, one.version, other.name, other.version
        ),
    }
}

impl Dpkg {
    /// dpkg does not order files by Pre-Depends or Conflicts: each round prepares what the next one needs.
    fn install_in_rounds(&self, steps: &[Step]) -> Result<()> {
        let (mut database, mut files) = (self.database()?, Vec::from_iter(steps.iter().filter_map(Step::file)));
        let mut rounds = 0..steps.len();
        while !files.is_empty() {
            let Err(error) = dpkg().arg("--install").args(&files).run() else { break };
            let before = std::mem::replace(&mut database, self.database()?);
            files = steps.iter().filter(|step| !step.is_done(&database)).filter_map(Step::file).collect();
            if files.is_empty() || database == before || rounds.next().is_none() {
                return Err(error);
            }
        }
        Ok(())
    }
}

impl PackageManager for Dpkg {
    fn read(&self, file: &Path) -> Result<Package> {
        // Each part's turn reads every file, and dpkg-deb is slow in an emulated machine.
        let kept = file.with_extension("control");
        if !kept.exists() {
            fsx::write(&kept, 0o644, command("dpkg-deb").arg("--field").arg(file).run()?)?;
        }
        control::parse(&fs_err::read(kept)?)
    }

    fn database(&self) -> Result<Database> {
        let present = |Entry { package, status, .. }| {
            let (configured, held) = (control::is_configured(&status), status.starts_with("hold "));
            (package.name, Present { version: package.version, configured, held })
        };
        Ok(entries()?.into_iter().filter(|entry| entry.native).map(present).collect())
    }

    fn compare(&self, left: &str, right: &str) -> Option<Ordering> {
        if left == right {
            return Some(Equal);
        }
        let holds = |relation| command("dpkg").args(["--compare-versions", "--", left, relation, right]).succeeds();
        let ask = || [("gt", Greater), ("lt", Less), ("eq", Equal)].into_iter().find(|it| holds(it.0)).map(|it| it.1);
        *self.compared.borrow_mut().entry((left.to_owned(), right.to_owned())).or_insert_with(ask)
    }

    fn dry_run(&self, files: &[&Carried]) -> Result<DryRun> {
        let (entries, new) = (entries()?, Vec::from_iter(files.iter().map(|file| &file.package)));
        let counts = |it: &&Entry| control::is_configured(&it.status) && (it.native || it.multi_arch == "foreign");
        let installed: Vec<_> = entries.iter().filter(counts).map(|entry| &entry.package).collect();
        let result = solver::simulate(&installed, &new, &|_, left, right| self.compare(left, right));
        let mut problems: Vec<_> = result.faults.iter().map(|fault| describe(fault, &result.packages)).collect();
        for Entry { package: Package { name, version, arch, .. }, .. } in entries.iter().filter(|entry| !entry.native) {
            if let Some(new) = new.iter().find(|new| new.name == *name && new.version != *version) {
                problems.push(format!(
                    "package {name} {} must match the installed {name}:{arch} {version}: upgrade or remove that",
                    new.version
                ));
            }
        }
        let removed = result.removed.iter().map(|(old, new)| (old.name.clone(), new.name.clone())).collect();
        Ok(DryRun { removed, problems })
    }

    fn lock_files(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![FRONTEND_LOCK.into(), DATABASE_LOCK.into()])
    }

    fn frontend_lock(&self) -> Option<&'static Path> {
        Some(Path::new(FRONTEND_LOCK))
    }

    fn back_up(&self, steps: &[Step], backups: &Path) -> Result<()> {
        let is_replaced = |entry: &Entry| steps.iter().any(|step| step.name == entry.package.name);
        for entry in entries()?.iter().filter(|it| it.native && control::is_configured(&it.status) && is_replaced(it)) {
            let Package { name, arch, .. } = &entry.package;
            repack::save(&format!("{name}:{arch}"), &backups.join(name))
                .with_context(|| format!("cannot keep a copy of the installed {name}"))?;
        }
        fsx::make_dir(backups, 0o700)?;
        fsx::sync_all_of(backups)
    }

    fn install(&self, steps: &[Step]) -> Result<()> {
        without_services(|| self.install_in_rounds(steps))
    }

    /// Takes the whole run back. A new package is removed but not purged, since purging may delete data.
    fn recover(&self, steps: &[Step], backups: &Path) -> Result<Vec<String>> {
        let database = self.database()?;
        let (mut restore, mut remove) = (Vec::new(), Vec::new());
        let finished = steps.iter().all(|step| step.is_done(&database));
        for Step { name, from, .. } in steps.iter().filter(|_| !finished) {
            let (present, backup) = (database.get(name), backups.join(name));
            match from {
                Some(version) if present.is_some_and(|it| it.configured && it.version == *version) => {}
                Some(version) if backup.exists() => {
                    let to = Some((version.clone(), repack::build(&backup)?));
                    restore.push(Step { name: name.clone(), from: None, to });
                }
                Some(_) => {}
                None => remove.extend(present.map(|_| name)),
            }
        }
        without_services(|| {
            // What depends on these is put back next.
            let force = ["--force-depends", "--force-remove-reinstreq", "--remove"];
            let removed = if remove.is_empty() { Ok(()) } else { dpkg().args(force).args(&remove).run().map(drop) };
            let restored = self.install_in_rounds(&restore);
            // For triggers, and for packages that dpkg deconfigured on the way. The site's own faults are not Knarr's.
            dpkg().args(["--configure", "--pending"]).succeeds();
            removed.and(restored)
        })?;
        let database = self.database()?;
        let is_sound = |step: &Step| database.get(&step.name).is_none_or(|present| present.configured);
        ensure!(steps.iter().all(is_sound), "a package is half installed; `dpkg --audit` says what to do");
        Ok(Vec::new())
    }
}
