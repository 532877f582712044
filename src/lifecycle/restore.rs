//! `restore`.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::admission::{Installer, judge_for_restore};
use super::apply::apply;
use super::frontend::{Frontend, open_site};
use super::install::{Consent, desired_state};
use super::medium::scratch_file;
use super::outcome::Outcome;
use super::{recovery, repair};
use crate::backup::{Backup, Identities};
use crate::error::Refused;
use crate::site::copied_folders;

/// Checks all of a backup: a file, `-` for standard input, or a plain copy of the folders of a site with `product`.
pub fn open_backup(frontend: &dyn Frontend, product: &str, path: &Path, identities: &Identities) -> Result<Backup> {
    let mut file: File = match path == Path::new("-") {
        true => std::io::stdin().as_fd().try_clone_to_owned()?.into(),
        false => fs_err::File::open(path)?.into(),
    };
    // It is read twice, so whatever is no plain file goes into one, on the disk that is to have the data.
    if !file.metadata()?.is_file() {
        frontend.events().task("Reading the backup");
        let mut copy = scratch_file(frontend)?;
        let mut out = BufWriter::new(&mut copy);
        match file.metadata()?.is_dir() {
            true => copied_folders::write_backup(path, product, &mut out)?,
            false => drop(std::io::copy(&mut file, &mut out).context("cannot read the backup")?),
        }
        out.flush()?;
        drop(out);
        file = copy;
    }
    file.rewind()?;
    Backup::open(file, identities, frontend.events())
}

/// Brings a site to a backup, with the release of a verified `installer` or else with the installed one.
pub fn restore(
    frontend: &dyn Frontend,
    product: &str,
    backup: Backup,
    installer: Option<Installer>,
    consent: &Consent,
) -> Result<Outcome> {
    let other = &backup.contents.product;
    ensure!(other == product, Refused::because(format!("the backup is of {other}, and not of {product}")));
    ensure!(installer.as_ref().is_none_or(|it| !it.is_probe()), "a probe restores nothing");
    let site = recovery::offer(frontend, open_site(frontend, product)?)?;
    let mut desired = match installer {
        Some(installer) => {
            // Judged again under the lock, as an install is.
            let judged = judge_for_restore(frontend, installer.archive.clone(), &backup.contents)?;
            desired_state(
                &site,
                &Installer { admission: judged.admission.or(installer.admission), ..installer },
                consent,
            )?
        }
        None => repair::current_release(&site)?,
    };
    desired.adopt.clone_from(&consent.adopt);
    desired.restore_from(Arc::new(backup));
    apply(frontend, site, desired, false)
}
