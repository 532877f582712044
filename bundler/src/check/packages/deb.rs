//! Debian's packages, and dpkg's record of the installed ones.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use deb822_fast::{Deb822, Paragraph};

use super::package::{Alternative, Dependency, Format, Package};

pub const DPKG_STATUS: &str = "/var/lib/dpkg/status";
const MAX_CONTROL_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<Package> {
    let file = fs_err::File::open(path)?;
    let length = file.metadata()?.len();
    let (mut members, mut control, mut has_data) = (ar::Archive::new(file), None, false);
    // The magic, then for each member a header and its bytes, at an even offset.
    let mut end = 8u64;
    while !has_data && let Some(member) = members.next_entry() {
        let member = member?;
        end = end.next_multiple_of(2) + 60 + member.header().size();
        ensure!(end <= length, "it is cut short");
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        has_data = name.starts_with("data.tar");
        if let Some(suffix) = name.strip_prefix("control.tar") {
            control = Some(control_file(suffix, member)?);
        }
    }
    let control = control.filter(|_| has_data).context("it lacks its control or data archive")?;
    package(paragraphs(&control)?.first().context("its control file is empty")?)
}

fn control_file<'a>(suffix: &str, member: impl Read + 'a) -> Result<Vec<u8>> {
    let tar: Box<dyn Read + 'a> = match suffix {
        "" => Box::new(member),
        ".gz" => Box::new(flate2::read::GzDecoder::new(member)),
        ".xz" => Box::new(lzma_rust2::XzReader::new(member, true)),
        ".zst" => Box::new(zstd::Decoder::new(member)?),
        _ => bail!("dpkg reads no control.tar{suffix}"),
    };
    for entry in tar::Archive::new(tar).entries()? {
        let entry = entry?;
        if entry.path()?.ends_with("control") {
            let mut text = Vec::new();
            entry.take(MAX_CONTROL_BYTES).read_to_end(&mut text)?;
            return Ok(text);
        }
    }
    bail!("it has no control file")
}

/// The packages that a dpkg status file lists as installed.
pub fn installed(status: &[u8]) -> Result<Vec<Package>> {
    let read = || {
        let all = paragraphs(status)?;
        let present = |paragraph: &&Paragraph| paragraph.get("Status").is_some_and(|it| it.ends_with(" installed"));
        ensure!(all.iter().any(|paragraph| present(&paragraph)), "it lists no installed package");
        all.iter().filter(present).map(package).collect::<Result<_>>()
    };
    read().with_context(|| format!("expected a copy of the image's {DPKG_STATUS}"))
}

fn paragraphs(bytes: &[u8]) -> Result<Vec<Paragraph>> {
    Ok(knarr::internal::text::clean(&String::from_utf8_lossy(bytes)).parse::<Deb822>()?.into())
}

fn package(control: &Paragraph) -> Result<Package> {
    let field = |name| control.get(name).map(str::to_owned).with_context(|| format!("a package has no {name} field"));
    let list = |name| control.get(name).unwrap_or_default().split(',').filter(|item| !item.trim().is_empty());
    let (name, version) = (field("Package")?, field("Version")?);
    let mut provides = vec![(name.clone(), Some(version.clone()))];
    provides.extend(list("Provides").map(alternative).map(|it| (it.name, it.bound.map(|(version, _)| version))));
    let dependency = |written: &str| Dependency {
        written: written.split_whitespace().collect::<Vec<_>>().join(" "),
        alternatives: written.split('|').map(alternative).collect(),
    };
    let dependencies = list("Pre-Depends").chain(list("Depends")).map(dependency).collect();
    Ok(Package { format: Format::Deb, name, version, arch: field("Architecture")?, provides, dependencies })
}

/// Reads `name[:arch] [(relation version)]`.
fn alternative(written: &str) -> Alternative {
    let written: String = written.split_whitespace().collect();
    let (name, bound) = written.split_once('(').unzip();
    let bound = bound.map(|bound| {
        let version = bound.trim_start_matches(['<', '=', '>']);
        let allowed = match &bound[..bound.len() - version.len()] {
            "<<" => vec![Less],
            "<=" | "<" => vec![Less, Equal],
            ">=" | ">" => vec![Equal, Greater],
            ">>" => vec![Greater],
            _ => vec![Equal],
        };
        (version.trim_end_matches(')').to_owned(), allowed)
    });
    Alternative { name: name.unwrap_or(&written).split(':').take(1).collect(), bound }
}

pub fn compare(left: &str, right: &str) -> Option<Ordering> {
    Some(left.parse::<debversion::Version>().ok()?.cmp(&right.parse().ok()?))
}
