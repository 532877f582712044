//! A physical server and its ISO image.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Result, ensure};
use knarr::internal::product::{MachineSpec, RedfishSpec, part};
use knarr::internal::sha256::Sha256;

use super::checked::Checked;
use crate::check::checker::Checker;
use crate::check::document::Location;
use crate::project::Source;

const SECTOR: u64 = 2048;

pub fn check(
    checker: &Checker,
    name: &str,
    location: &Location,
    iso: Option<&str>,
    settings: &BTreeMap<String, String>,
) -> Checked {
    let at_iso = location.get("iso");
    let path = iso.and_then(|written| checker.file(&at_iso, written));
    let iso_sha256 = path.as_ref().and_then(|path| at_iso.ok(examine(path))).unwrap_or_default();
    let source = path.map(|path| Source::Files([(RedfishSpec::ISO.to_owned(), path)].into()));
    let spec = MachineSpec::Redfish(RedfishSpec { iso_sha256, settings: settings.clone() });
    Checked { parts: source.map(|source| (part::machine(name), source)).into_iter().collect(), ..Checked::of(spec) }
}

/// Makes sure that the file is a whole CD that boots, and gives its SHA-256.
fn examine(path: &Path) -> Result<String> {
    let mut file = fs_err::File::open(path)?;
    // ECMA-119 has its first volume descriptor in sector 16, and El Torito its boot record in the next.
    let mut descriptors = Vec::new();
    file.seek(SeekFrom::Start(16 * SECTOR))?;
    (&mut file).take(2 * SECTOR).read_to_end(&mut descriptors)?;
    let (primary, boot) = descriptors.split_at_checked(SECTOR as usize).unwrap_or_default();
    ensure!(primary.starts_with(b"\x01CD001"), "this is no ISO 9660 image; a server boots it as a CD");
    let (stated, size) = (u64::from(u32::from_le_bytes(primary[80..84].try_into()?)) * SECTOR, file.metadata()?.len());
    ensure!(size >= stated, "the image is cut short, at {size} of {stated} bytes; copy it again");
    ensure!(boot.starts_with(b"\0CD001\x01EL TORITO"), "the image has no El Torito boot record, so no server boots it");

    let mut hash = Sha256::new();
    file.rewind()?;
    std::io::copy(&mut std::io::BufReader::with_capacity(1 << 20, file), &mut hash)?;
    Ok(hex::encode(hash.finalize()))
}
