//! RPM packages.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::path::Path;

use anyhow::Result;
use rpm::{DependencyFlags, PackageMetadata};

use super::package::{Alternative, Dependency, Format, Package};

pub fn read(path: &Path) -> Result<Package> {
    let header = PackageMetadata::open(path)?;
    let versioned = |it: rpm::Dependency| (it.name, Some(it.version).filter(|version| !version.is_empty()));
    let mut provides: Vec<_> = header.get_provides()?.into_iter().map(versioned).collect();
    provides.extend(header.get_file_paths()?.iter().map(|file| (file.display().to_string(), None)));
    // `rpmlib(...)` asks for a feature of rpm itself.
    let dependencies =
        header.get_requires()?.into_iter().filter(|it| !it.name.starts_with("rpmlib(")).map(dependency).collect();
    Ok(Package {
        format: Format::Rpm,
        name: header.get_name()?.to_owned(),
        version: header.get_evr()?.to_string(),
        arch: if header.is_source_package() { "src" } else { header.get_arch()? }.to_owned(),
        provides,
        dependencies,
    })
}

fn dependency(rpm::Dependency { name, flags, version }: rpm::Dependency) -> Dependency {
    let all = [
        (DependencyFlags::LESS, "<", Less),
        (DependencyFlags::GREATER, ">", Greater),
        (DependencyFlags::EQUAL, "=", Equal),
    ];
    let (signs, allowed): (String, Vec<_>) =
        all.into_iter().filter(|(flag, ..)| flags.contains(*flag)).map(|(_, sign, order)| (sign, order)).unzip();
    let written = format!("{name} {signs} {version}").trim_end().to_owned();
    Dependency {
        written,
        alternatives: vec![Alternative { name, bound: (!allowed.is_empty()).then_some((version, allowed)) }],
    }
}

/// A release counts only where both sides have one.
pub fn compare(left: &str, right: &str) -> Ordering {
    let both = left.contains('-') && right.contains('-');
    let [left, right] = [left, right].map(|it| it.split_once('-').filter(|_| !both).map_or(it, |(version, _)| version));
    rpm_version::rpm_evr_compare(left, right)
}
