//! Getting a chart, with its dependencies, into a folder. The vendor's own files stay as they are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::cluster::helm_command;
use knarr::internal::docker::{items, text};
use knarr::internal::fsx;
use knarr::internal::product::yaml_data;
use serde_json::Value;

use crate::image::Reference;
use crate::project::MANIFEST;
use crate::pull::Puller;

pub const OCI: &str = "oci://";
const DEEPEST: usize = 16;

/// Only a registry could give this chart, and none is asked.
#[derive(Debug, thiserror::Error)]
#[error("the chart {OCI}{0} is not pulled yet")]
pub struct NotPulled(Reference);

pub struct Gatherer<'a> {
    pub helm: &'a Path,
    pub puller: &'a mut Puller,
}

/// A chart's `Chart.yaml` or `Chart.lock`. Every scalar is text, as a version such as 1.10 must be.
pub fn read_about(file: &Path) -> Result<Value> {
    yaml_data::read(&knarr::internal::text::read(file)?, &file.display().to_string(), &mut |text, _| {
        Ok(Some(text.into()))
    })
}

impl Gatherer<'_> {
    /// Makes the folder `to` of a chart in a registry.
    pub fn pull(&mut self, written: &str, to: &Path) -> Result<()> {
        // A tag cannot hold the `+` of a version.
        let reference: Reference = written.trim_start_matches(OCI).replace('+', "_").parse()?;
        let has_version =
            reference.digest.is_some() || written.rsplit('/').next().is_some_and(|last| last.contains(':'));
        ensure!(has_version, "add the chart's version, as in \"{written}:1.2.3\"");
        unpack(&self.puller.chart(&reference)?.ok_or(NotPulled(reference))?, to)
    }

    /// Makes the folder `to` of a chart's folder or archive.
    pub fn copy(&mut self, from: &Path, to: &Path, depth: usize) -> Result<()> {
        if !from.is_dir() {
            return unpack(from, to);
        }
        ensure!(depth < DEEPEST, "the dependencies of {} lead in a circle", from.display());
        ensure!(
            from.join("Chart.yaml").is_file(),
            "{} has no Chart.yaml; name a chart's folder or its .tgz",
            from.display()
        );
        let scratch = tempfile::tempdir()?;
        let whole = self.with_dependencies(from, &scratch.path().join("chart"), depth)?;
        // Helm alone knows what its ignore file leaves out.
        let packed = scratch.path().join("packed");
        helm_command(self.helm, scratch.path())
            .arg("package")
            .arg(Path::new(".").join(whole))
            .arg("--destination")
            .arg(&packed)
            .run()?;
        unpack(fsx::entries(&packed)?.first().context("helm has packed nothing")?, to)?;
        [MANIFEST, "flow.ron", "knarr.lock"].iter().try_for_each(|own| fsx::remove(&to.join(own)))
    }

    /// Gives `folder` itself, or else `copy` with the dependencies that it lacks.
    fn with_dependencies(&mut self, folder: &Path, copy: &Path, depth: usize) -> Result<PathBuf> {
        let about = read_about(&folder.join("Chart.yaml"))?;
        let present = fsx::entries(&folder.join("charts"))?;
        let is_present = |name: &str| {
            let is_it = |entry: &PathBuf| match read_about(&entry.join("Chart.yaml")) {
                Ok(about) => about["name"] == name,
                Err(_) => {
                    let version =
                        entry.file_name().and_then(|file| file.to_str()?.strip_prefix(name)?.strip_prefix('-'));
                    version.is_some_and(|version| {
                        version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
                    })
                }
            };
            present.iter().any(is_it)
        };
        let missing = Vec::from_iter(items(&about["dependencies"]).iter().filter(|it| !is_present(text(&it["name"]))));
        if missing.is_empty() {
            return Ok(folder.to_owned());
        }
        knarr::internal::process::command("cp").arg("-RL").arg("--").args([folder, copy]).run()?;
        knarr::internal::process::command("chmod").args(["-R", "u+w"]).arg(copy).run()?;
        let lock = read_about(&folder.join("Chart.lock")).unwrap_or_default();
        for dependency in missing {
            let (name, repository) = (text(&dependency["name"]), text(&dependency["repository"]));
            let locked =
                items(&lock["dependencies"]).iter().find(|it| it["name"] == name && it["repository"] == repository);
            let (version, to) = (text(&locked.unwrap_or(dependency)["version"]), copy.join("charts").join(name));
            match repository.strip_prefix("file://") {
                // It is there under two aliases.
                _ if to.exists() => {}
                Some(path) => self.copy(&folder.join(path), &to, depth + 1)?,
                None if repository.starts_with(OCI)
                    && semver::Version::parse(version.trim_start_matches('v')).is_ok() =>
                {
                    self.pull(&format!("{}/{name}:{version}", repository.trim_end_matches('/')), &to)?;
                }
                None => {
                    bail!("the chart lacks its dependency {name}; run `helm dependency build {}`", folder.display())
                }
            }
        }
        Ok(copy.to_owned())
    }
}

fn unpack(archive: &Path, to: &Path) -> Result<()> {
    let parent = to.parent().context("a chart lies in a folder")?;
    fsx::make_dir(parent, 0o755)?;
    let (scratch, wrong) = (tempfile::tempdir_in(parent)?, || format!("{} is no chart's .tgz", archive.display()));
    let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(fs_err::File::open(archive)?));
    tar.unpack(scratch.path()).with_context(wrong)?;
    let top = fsx::entries(scratch.path())?.into_iter().find(|top| top.join("Chart.yaml").is_file());
    Ok(fs_err::rename(top.with_context(wrong)?, to)?)
}
