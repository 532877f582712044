//! The system packages in an installer's parts: those that it carries, and those within its images and guests.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path};

use anyhow::Result;
use knarr::internal::docker::items;
use knarr::internal::packages::Format;

use super::system::{self, APK_INSTALLED, DPKG_STATUS, Distribution, OS_RELEASE, Package};
use crate::disk::Disk;
use crate::image::{blob_path, unpacked};
use crate::project::{Project, Source};

const LARGEST_RECORD: u64 = 32 << 20;

/// A system within a part.
#[derive(Default)]
pub struct System {
    pub distribution: Option<Distribution>,
    pub packages: Vec<Package>,
    pub properties: Vec<serde_json::Value>,
}

impl System {
    fn read(read: system::ReadFile) -> Self {
        Self { distribution: Distribution::of(read), packages: system::installed(read), properties: Vec::new() }
    }

    /// What can be read of it. Any other part has none.
    pub fn within(project: &Project, part: &str) -> Option<Self> {
        match (part.split_once('/')?.0, project.parts.get(part)?) {
            ("machines", Source::Files(files)) => {
                let system = Disk::open(files.get("disk")?).ok()?.file_system_with("/etc/os-release");
                let read = |path: &str| {
                    Some(String::from_utf8_lossy(&system.as_ref()?.read(&*format!("/{path}")).ok()?).into_owned())
                };
                Some(Self {
                    properties: system.iter().flat_map(super::guest::properties).collect(),
                    ..Self::read(&read)
                })
            }
            ("images", Source::Bundle(layout)) => {
                let image = project.images.iter().find(|image| image.path() == layout.path)?;
                let mut records = Records::default();
                for layer in items(&image.manifest().ok()?["layers"]) {
                    // A layer that is no tar holds no package.
                    drop(blob_path(image.path(), layer).and_then(|file| records.add_layer(project, &file)));
                }
                Some(Self::read(&|path| records.get(path)))
            }
            _ => None,
        }
    }
}

/// The files of a tree that tell of its packages.
#[derive(Default)]
struct Records(BTreeMap<String, String>);

impl Records {
    fn add_layer(&mut self, project: &Project, file: &Path) -> Result<()> {
        let shared = project
            .parts
            .get(&knarr::internal::product::part::layer(&file.file_name().unwrap_or_default().to_string_lossy()));
        let file = if let Some(Source::Large(moved)) = shared { moved } else { file };
        match crate::import::head(file)?.get(257..262) {
            Some(b"ustar") => self.add(tar::Archive::new(fs_err::File::open(file)?).entries_with_seek()?),
            _ => self.add(tar::Archive::new(unpacked(file)?).entries()?),
        }
    }

    fn add<R: Read>(&mut self, entries: tar::Entries<R>) -> Result<()> {
        for entry in entries {
            let entry = entry?;
            let path = entry.path()?;
            let names = path
                .components()
                .filter(|it| matches!(it, Component::Normal(_)))
                .map(|it| it.as_os_str().to_string_lossy());
            let path = Vec::from_iter(names).join("/");
            if let Some((folder, name)) = path.split_once(".wh.").filter(|(_, name)| !name.starts_with(".wh.")) {
                self.0.retain(|known, _| !Path::new(known).starts_with(format!("{folder}{name}")));
            }
            let is_record = OS_RELEASE.iter().chain(&APK_INSTALLED).any(|known| *known == path)
                || path == DPKG_STATUS
                || (path.starts_with("var/lib/dpkg/status.d/") && !path.ends_with(".md5sums"))
                || (path.starts_with("usr/share/doc/") && path.ends_with("/copyright"));
            if is_record && entry.header().entry_type().is_file() {
                let mut bytes = Vec::new();
                entry.take(LARGEST_RECORD).read_to_end(&mut bytes)?;
                self.0.insert(path, String::from_utf8_lossy(&bytes).into_owned());
            }
        }
        Ok(())
    }

    /// An image with no dpkg has a status file for each package.
    fn get(&self, path: &str) -> Option<String> {
        let pieces = self.0.iter().filter(|(name, _)| *name == path || name.starts_with(&format!("{path}.d/")));
        Some(Vec::from_iter(pieces.map(|(_, text)| text.as_str())).join("\n\n")).filter(|text| !text.is_empty())
    }
}

/// What a carried package file says of itself.
pub fn of_file(file: &Path, format: Format) -> Result<Option<Package>> {
    if format == Format::Rpm {
        let about = rpm::PackageMetadata::open(file)?;
        let epoch = about.get_epoch().map(|epoch| format!("{epoch}:")).unwrap_or_default();
        let version = format!("{epoch}{}-{}", about.get_version()?, about.get_release()?);
        let source = about
            .get_source_rpm()
            .ok()
            .and_then(|file| file.rsplitn(3, '-').nth(2))
            .map(|name| (name.to_owned(), version.clone()));
        let (name, arch) = (about.get_name()?.to_owned(), about.get_arch()?.to_owned());
        return Ok(Some(Package {
            kind: "rpm",
            name,
            version,
            arch,
            source,
            licences: about.get_license().map(str::to_owned).into_iter().collect(),
        }));
    }
    let (mut members, mut control, mut records) =
        (ar::Archive::new(fs_err::File::open(file)?), String::new(), Records::default());
    while let Some(member) = members.next_entry() {
        let member = member?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        let Some((kind, suffix)) = name.split_once(".tar") else { continue };
        let Some(mut tar) = crate::check::deb_tar(suffix, member)? else { continue };
        if kind == "data" {
            records.add(tar.entries()?)?;
        } else if let Some(mut found) =
            tar.entries()?.flatten().find(|entry| entry.path().is_ok_and(|path| path.ends_with("control")))
        {
            let mut bytes = Vec::new();
            found.read_to_end(&mut bytes)?;
            control = String::from_utf8_lossy(&bytes).into_owned();
        }
    }
    Ok(Package::of_control(&control, &|path| records.get(path)))
}
