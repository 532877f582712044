//! rpm, whose own dry run needs only the packages' headers.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manager::{Carried, Database, DryRun, PackageManager, Present, Step};
use super::package::{Alternative, Dependency, Format, Package, Relations, compare_rpm};
use super::solver;
use crate::process::{self, Command, command};

/// One line a package: its name, version and architecture, and then what it obsoletes.
const QUERY: &str = "--queryformat=%{NAME}\t%{EVR}\t%{ARCH}[\t%{OBSOLETENEVRS}]\n";
/// A header has no payload to check. The installer's signature covers it.
const UNVERIFIED: [&str; 2] = ["--nodigest", "--nosignature"];
/// Knarr has chosen the versions by then.
const UPGRADE: [&str; 3] = ["--upgrade", "--replacepkgs", "--oldpackage"];

pub(super) struct Rpm;

fn rpm() -> Command {
    let mut rpm = command("rpm");
    rpm.env("PATH", process::SYSTEM_PATH).env("LC_ALL", "C.UTF-8").standard_umask();
    rpm
}

fn package(line: &str) -> Option<Package> {
    let mut fields = line.split('\t');
    let (name, version, arch) = (fields.next()?.to_owned(), fields.next()?.to_owned(), fields.next()?.to_owned());
    let (provides, supersedes) = (vec![(name.clone(), Some(version.clone()))], fields.map(dependency).collect());
    let relations = Relations { provides, supersedes, ..Relations::default() };
    Some(Package { format: Format::Rpm, name, version, arch, relations })
}

/// Reads `name [relation version]`.
fn dependency(written: &str) -> Dependency {
    let mut words = written.split(' ');
    let name = words.next().unwrap_or_default().to_owned();
    let bound = words.next().zip(words.next()).map(|(signs, version)| {
        let allowed = [('<', Less), ('=', Equal), ('>', Greater)].into_iter().filter(|it| signs.contains(it.0));
        (version.to_owned(), allowed.map(|it| it.1).collect())
    });
    Dependency { written: written.to_owned(), alternatives: vec![Alternative { name, bound }] }
}

fn installed() -> Result<Vec<Package>> {
    Ok(rpm().args(["--query", "--all", QUERY]).run()?.lines().filter_map(package).collect())
}

/// The dependencies that rpm finds unmet among the installed packages.
fn unmet() -> Result<BTreeSet<String>> {
    let printed = rpm().args(["--verify", "--all", "--nofiles", "--noscripts"]).args(UNVERIFIED).output()?.stdout;
    Ok(String::from_utf8_lossy(&printed).lines().filter(|line| line.starts_with('\t')).map(str::to_owned).collect())
}

impl PackageManager for Rpm {
    fn read(&self, file: &Path) -> Result<Package> {
        let line = rpm().args(["--query", "--package", "--nomanifest", QUERY]).args(UNVERIFIED).arg(file).run()?;
        package(line.trim_end()).context("rpm gave no name for it")
    }

    /// Of several installed versions, the newest counts.
    fn database(&self) -> Result<Database> {
        let mut packages = installed()?;
        packages.sort_by(|left, right| rpm_version::rpm_evr_compare(&left.version, &right.version));
        let present = |it: Package| (it.name, Present { version: it.version, configured: true, held: false });
        Ok(packages.into_iter().map(present).collect())
    }

    fn compare(&self, left: &str, right: &str) -> Option<Ordering> {
        Some(compare_rpm(left, right))
    }

    fn dry_run(&self, files: &[&Carried]) -> Result<DryRun> {
        let paths = files.iter().map(|file| &file.path);
        let output = rpm().args(UPGRADE).args(["--test", "--nomanifest"]).args(UNVERIFIED).args(paths).output()?;
        let mut problems = Vec::new();
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let listed: Vec<_> = said.lines().filter_map(|line| line.strip_prefix('\t')).collect();
            problems.extend(if listed.is_empty() { vec![said.trim()] } else { listed }.iter().map(|reason| {
                format!(
                    "rpm refuses the carried packages, since {reason}: mend that, or have packages carried that fit"
                )
            }));
        }
        let (installed, new) = (installed()?, Vec::from_iter(files.iter().map(|file| &file.package)));
        let result = solver::simulate(&Vec::from_iter(&installed), &new, &|_, left, right| self.compare(left, right));
        let removed = result.removed.iter().map(|(old, new)| (old.name.clone(), new.name.clone())).collect();
        Ok(DryRun { removed, problems })
    }

    fn lock_files(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![rpm().args(["--eval", "%{_rpmlock_path}"]).run()?.trim_end().into()])
    }

    fn frontend_lock(&self) -> Option<&'static Path> {
        None
    }

    /// rpm cannot make a file of an installed package, so [`Self::recover`] does without.
    fn back_up(&self, _: &[Step], _: &Path) -> Result<()> {
        Ok(())
    }

    fn install(&self, steps: &[Step]) -> Result<()> {
        rpm().args(UPGRADE).args(steps.iter().filter_map(Step::file)).run().map(drop)
    }

    /// rpm passes over a package whose script fails, and installs the rest. The new ones are erased again. If that
    /// leaves a dependency unmet or two versions side by side, the only way to order is forward, without the scripts.
    fn recover(&self, steps: &[Step], _: &Path) -> Result<Vec<String>> {
        let database = self.database()?;
        if steps.iter().all(|step| database.get(&step.name).map(|it| &it.version) == step.from.as_ref()) {
            return Ok(Vec::new());
        }
        let is_new = |step: &&Step| step.from.is_none() && database.contains_key(&step.name);
        let new: Vec<_> = steps.iter().filter(is_new).map(|step| &step.name).collect();
        let replaced_any = steps.iter().any(|step| step.to.is_none() && step.is_done(&database));
        if !new.is_empty() && !replaced_any {
            // It refuses if an upgraded package needs them.
            rpm().arg("--erase").args(new).succeeds();
        }
        // Each name is looked for as a word, or before its version.
        let concerns = |line: &String| {
            let names = |word: &str, name: &str| {
                word.strip_prefix(name).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
            };
            steps.iter().any(|step| line.split_whitespace().any(|word| names(word, &step.name)))
        };
        let in_order = || {
            let installed = installed()?;
            let has = |step: &Step, version: Option<&String>| {
                installed.iter().any(|it| it.name == step.name && Some(&it.version) == version)
            };
            let twice = |step: &Step| {
                step.from.as_ref() != step.version() && has(step, step.from.as_ref()) && has(step, step.version())
            };
            anyhow::Ok(!steps.iter().any(twice) && !unmet()?.iter().any(concerns))
        };
        if in_order()? {
            return Ok(Vec::new());
        }
        rpm().args(UPGRADE).arg("--noscripts").args(steps.iter().filter_map(Step::file)).run()?;
        ensure!(in_order()?, "a dependency is unmet; `rpm -Va --nofiles` names it");
        Ok(steps.iter().map(|step| step.name.clone()).collect())
    }
}
