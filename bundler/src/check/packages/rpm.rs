//! RPM packages.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::path::Path;

use anyhow::Result;
use knarr::internal::packages::{Alternative, Dependency, Format, Package, Relations};
use rpm::{DependencyFlags, PackageMetadata};

use super::file::PackageFile;

pub fn read(path: &Path) -> Result<PackageFile> {
    let header = PackageMetadata::open(path)?;
    let versioned = |it: rpm::Dependency| (it.name, Some(it.version).filter(|version| !version.is_empty()));
    let mut provides: Vec<_> = header.get_provides()?.into_iter().map(versioned).collect();
    let files = header.get_file_paths()?;
    provides.extend(files.iter().map(|file| (file.display().to_string(), None)));
    // `rpmlib(...)` asks for a feature of rpm itself.
    let list = |all: Vec<rpm::Dependency>| {
        all.into_iter().filter(|it| !it.name.starts_with("rpmlib(")).map(dependency).collect()
    };
    let (depends, conflicts) = (list(header.get_requires()?), list(header.get_conflicts()?));
    let package = Package {
        format: Format::Rpm,
        name: header.get_name()?.to_owned(),
        version: header.get_evr()?.to_string(),
        arch: if header.is_source_package() { "src" } else { header.get_arch()? }.to_owned(),
        relations: Relations { provides, depends, conflicts, supersedes: list(header.get_obsoletes()?) },
    };
    let scripts = [header.get_pre_install_script(), header.get_post_install_script()];
    Ok(PackageFile {
        path: path.to_owned(),
        package,
        header_bytes: header.get_package_segment_offsets().payload,
        contents: files.iter().map(|file| file.strip_prefix("/").unwrap_or(file).to_owned()).collect(),
        scripts: scripts.into_iter().flatten().map(|it| it.script + "\n").collect(),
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
