//! Debian's package files.

use std::cmp::Ordering;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use knarr::internal::packages::{Package, parse_control, parse_status};

use super::file::PackageFile;

pub const DPKG_STATUS: &str = "/var/lib/dpkg/status";
const MAX_CONTROL_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<PackageFile> {
    let file = fs_err::File::open(path)?;
    let length = file.metadata()?.len();
    let (mut members, mut control, mut contents) = (ar::Archive::new(file), None, None);
    // The magic, then for each member a header and its bytes, at an even offset.
    let (mut end, mut header_bytes) = (8u64, 0);
    while contents.is_none()
        && let Some(member) = members.next_entry()
    {
        let member = member?;
        header_bytes = end.next_multiple_of(2);
        end = header_bytes + 60 + member.header().size();
        ensure!(end <= length, "it is cut short");
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if let Some(suffix) = name.strip_prefix("control.tar") {
            control = Some(control_files(tar(suffix, member)?.with_context(|| format!("dpkg reads no {name}"))?)?);
        } else if let Some(suffix) = name.strip_prefix("data.tar") {
            // dpkg still reads bzip2 and lzma, which it no longer writes.
            contents = Some(tar(suffix, member)?.map(paths).transpose()?.unwrap_or_default());
        }
    }
    let ((package, scripts), contents) = control.zip(contents).context("it lacks its control or data archive")?;
    Ok(PackageFile { path: path.to_owned(), package, header_bytes, contents, scripts })
}

type Tar<'a> = tar::Archive<Box<dyn Read + 'a>>;

/// The archive in a member of a package whose name ends with `.tar` and `suffix`.
pub fn tar<'a>(suffix: &str, member: impl Read + 'a) -> Result<Option<Tar<'a>>> {
    let tar: Box<dyn Read + 'a> = match suffix {
        "" => Box::new(member),
        ".gz" => Box::new(flate2::read::GzDecoder::new(member)),
        ".xz" => Box::new(lzma_rust2::XzReader::new(member, true)),
        ".zst" => Box::new(zstd::Decoder::new(member)?),
        _ => return Ok(None),
    };
    Ok(Some(tar::Archive::new(tar)))
}

/// The package, and the scripts that run when it is installed.
fn control_files(mut tar: Tar) -> Result<(Package, String)> {
    let (mut control, mut scripts) = (None, Vec::new());
    for entry in tar.entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        if path.ends_with("control") {
            entry.take(MAX_CONTROL_BYTES).read_to_end(control.insert(Vec::new()))?;
        } else if path.ends_with("preinst") || path.ends_with("postinst") {
            entry.take(MAX_CONTROL_BYTES).read_to_end(&mut scripts)?;
        }
    }
    Ok((parse_control(&control.context("it has no control file")?)?, String::from_utf8_lossy(&scripts).into_owned()))
}

fn paths(mut tar: Tar) -> Result<Vec<PathBuf>> {
    let plain = |path: &Path| path.components().filter(|it| matches!(it, Component::Normal(_))).collect();
    tar.entries()?.map(|entry| Ok(plain(&entry?.path()?))).collect()
}

/// The packages that a dpkg status file lists as installed.
pub fn installed(status: &[u8]) -> Result<Vec<Package>> {
    parse_status(status).with_context(|| format!("expected a copy of the system's {DPKG_STATUS}"))
}

pub fn compare(left: &str, right: &str) -> Option<Ordering> {
    Some(left.parse::<debversion::Version>().ok()?.cmp(&right.parse().ok()?))
}
