//! Where a release's parts come from: an installer, or files that were never packed.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};

use super::file_list;
use super::needs::{self, Needs};
use super::outline::Outline;
use crate::archive::{self, Archive, AsRelease, Earlier, PackOptions, Packer, Part};
use crate::product::part;
use crate::sha256::Sha256;
use crate::{fsx, process};

/// A part that lies in the file system.
#[derive(Clone, Debug)]
pub enum Loose {
    /// A file or a folder.
    Path(PathBuf),
    /// A folder of these files.
    Files(Vec<(String, PathBuf)>),
}

#[derive(Clone, Default)]
pub struct Payload {
    archive: Option<Arc<Archive>>,
    /// Where the archive is a probe, which knows its parts' sizes and digests but does not hold them.
    outline: Option<Outline>,
    loose: BTreeMap<String, Loose>,
    /// Those of the loose parts.
    needs: Needs,
    /// All of them, once they are read.
    listed_needs: Arc<OnceLock<Needs>>,
    /// Where each packed part is among them all.
    places: Arc<OnceLock<BTreeMap<String, usize>>>,
}

/// What a part is and what it takes.
#[derive(Default)]
pub(crate) struct Measure {
    pub digest: String,
    pub disk_bytes: u64,
    pub packed_bytes: u64,
    pub entries: u64,
}

impl Measure {
    fn of(Part { digest, disk_bytes, packed_bytes, entries, .. }: &Part) -> Self {
        Self { digest: digest.clone(), disk_bytes: *disk_bytes, packed_bytes: *packed_bytes, entries: *entries }
    }
}

impl Payload {
    pub fn of(archive: Arc<Archive>) -> Result<Self> {
        let outline =
            archive.part(part::PROBE).map(|_| anyhow::Ok(serde_json::from_slice(&archive.pluck(part::PROBE)?)?));
        Ok(Self { outline: outline.transpose()?, archive: Some(archive), ..Self::default() })
    }

    /// The installer as a working copy with no name, which the site can keep as it is.
    pub(crate) fn working_copy(&self) -> Option<&std::fs::File> {
        self.archive()?.working_copy()
    }

    /// The size of the installer, if there is one.
    pub(crate) fn installer_bytes(&self) -> Option<u64> {
        self.archive().map(|archive| self.outline.as_ref().map_or(archive.source().size(), |outline| outline.bytes))
    }

    pub(crate) fn is_probe(&self) -> bool {
        self.outline.is_some()
    }

    fn parts(&self) -> &[Part] {
        let own = self.archive().map(|archive| archive.parts());
        self.outline.as_ref().map(|outline| &outline.parts[..]).or(own).unwrap_or_default()
    }

    fn part(&self, name: &str) -> Option<&Part> {
        let index = || self.parts().iter().enumerate().map(|(place, part)| (part.name.clone(), place)).collect();
        self.places.get_or_init(index).get(name).map(|place| &self.parts()[*place])
    }

    pub fn add(&mut self, part: String, source: Loose) {
        self.loose.insert(part, source);
    }

    pub fn set_needs(&mut self, needs: Needs) {
        (self.needs, self.listed_needs) = (needs, Arc::default());
    }

    /// What the apps need from outside their bundles.
    pub fn needs(&self) -> Result<Needs> {
        match &self.outline {
            Some(outline) => Ok(outline.needs.clone()),
            None if self.has(part::SBOM) => needs::from_sbom(&self.read(part::SBOM)?),
            None => Ok(self.needs.clone()),
        }
    }

    /// The same for one app.
    pub(crate) fn needs_of(&self, app: &str) -> Result<Vec<needs::Need>> {
        let listed = match self.listed_needs.get() {
            Some(listed) => listed,
            None => self.needs().map(|read| self.listed_needs.get_or_init(|| read))?,
        };
        Ok(listed.get(app).cloned().unwrap_or_default())
    }

    pub(crate) fn archive(&self) -> Option<&Arc<Archive>> {
        self.archive.as_ref()
    }

    pub fn has(&self, part: &str) -> bool {
        self.loose.contains_key(part) || self.part(part).is_some()
    }

    /// Changes whenever any part does.
    pub(crate) fn digest(&self) -> Result<String> {
        if self.archive.is_some() {
            return Ok(archive::payload_digest(self.parts()));
        }
        let mut hash = Sha256::new();
        for part in self.loose.keys() {
            hash.update(self.measure(part)?.unwrap_or_default().digest);
        }
        Ok(hex::encode(hash.finalize()))
    }

    pub(crate) fn measure(&self, part: &str) -> Result<Option<Measure>> {
        let Some(loose) = self.loose.get(part) else {
            return self.measure_packed(part);
        };
        let tops = match loose {
            Loose::Path(path) => vec![path],
            Loose::Files(files) => files.iter().map(|(_, path)| path).collect(),
        };
        // Loose files are told apart as make does it, without reading them.
        let (mut hash, mut measure) = (Sha256::new(), Measure::default());
        for top in tops {
            for entry in walkdir::WalkDir::new(fs_err::canonicalize(top)?).sort_by_file_name() {
                let entry = entry?;
                let meta = fs_err::symlink_metadata(entry.path())?;
                hash.update(format!("{:?}", (entry.path(), meta.mode(), meta.len(), meta.mtime(), meta.mtime_nsec())));
                measure.disk_bytes += meta.blocks() * 512;
                measure.entries += 1;
            }
        }
        Ok(Some(Measure { digest: hex::encode(hash.finalize()), ..measure }))
    }

    fn measure_packed(&self, name: &str) -> Result<Option<Measure>> {
        let Some(archive) = self.archive() else { return Ok(None) };
        let Some(own) = self.part(archive.original(name)?) else { return Ok(None) };
        let mut measure = Measure::of(own);
        for (path, shared) in
            archive.shared_within(name)?.into_iter().filter_map(|(path, it)| Some((path, self.part(it)?)))
        {
            // An image's own manifest has the digests of its layers.
            if !shared.name.starts_with(&part::layer("")) {
                measure.digest = hex::encode(Sha256::digest(format!("{} {} {path}", measure.digest, shared.digest)));
            }
            measure.disk_bytes += shared.disk_bytes;
            measure.entries += shared.entries;
        }
        Ok(Some(measure))
    }

    /// A part that is one file.
    pub fn read(&self, part: &str) -> Result<Vec<u8>> {
        match self.loose.get(part) {
            Some(Loose::Path(path)) => Ok(fs_err::read(path)?),
            _ => Ok(self.packed(part)?.pluck(part)?),
        }
    }

    /// Gives `sink` the bytes of a file in a part, in order.
    pub(crate) fn stream(&self, part: &str, file: &str, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Some(Loose::Path(folder)) = self.loose.get(part) else {
            return self.packed(part)?.stream(&format!("{part}/{file}"), sink);
        };
        let (mut file, mut buffer) = (fs_err::File::open(folder.join(file))?, vec![0; 1 << 16]);
        loop {
            match std::io::Read::read(&mut file, &mut buffer)? {
                0 => return Ok(()),
                count => sink(&buffer[..count])?,
            }
        }
    }

    pub(crate) fn read_text(&self, part: &str, file: &str) -> Result<String> {
        let mut bytes = Vec::new();
        self.stream(part, file, &mut |run| Ok(std::io::Write::write_all(&mut bytes, run)?))?;
        Ok(String::from_utf8(bytes)?)
    }

    /// Makes `to`, which does not exist yet, a copy of a part.
    pub(crate) fn unfold(&self, part: &str, to: &Path, progress: &(dyn Fn(u64) + Sync)) -> Result<()> {
        self.unfold_release(part, to, AsRelease::default(), progress)
    }

    /// The same, for an app's software. A loose part shares no file.
    pub(crate) fn unfold_release(
        &self,
        part: &str,
        to: &Path,
        how: AsRelease,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<()> {
        let copy = |from: &Path, to: &Path| {
            let options = ["-RP", "--preserve=mode,timestamps,links"];
            process::command("cp").args(options).arg(fs_err::canonicalize(from)?).arg(to).run().map(drop)
        };
        match self.loose.get(part) {
            None => return Ok(self.packed(part)?.unfold_release(part, to, how, progress)?),
            Some(Loose::Path(path)) => copy(path, to),
            Some(Loose::Files(files)) => {
                fsx::make_dir(to, 0o755)?;
                files.iter().try_for_each(|(name, path)| copy(path, &to.join(name)))
            }
        }?;
        how.time.map_or(Ok(()), |time| file_list::set_times(to, time.cast_signed(), |_| true))
    }

    /// How many bytes [`Self::unfold_release`] would share.
    pub(crate) fn shared_bytes(&self, part: &str, earlier: &Earlier) -> Result<u64> {
        if self.loose.contains_key(part) { Ok(0) } else { Ok(self.packed(part)?.shared_bytes(part, earlier)?) }
    }

    /// An archive that holds `part`.
    pub(crate) fn packed(&self, part: &str) -> Result<Arc<Archive>> {
        self.packed_all(&[part.to_owned()])
    }

    /// An archive that holds these parts. A link carries nothing but frames, so loose ones are framed for the crossing.
    pub(crate) fn packed_all(&self, parts: &[String]) -> Result<Arc<Archive>> {
        let loose = Vec::from_iter(parts.iter().filter_map(|part| Some((part, self.loose.get(part)?))));
        if loose.is_empty() {
            return self.archive.clone().with_context(|| format!("there is no {} to install", parts.join(" or ")));
        }
        let mut file = tempfile::NamedTempFile::new()?;
        let mut packer = Packer::new(file.as_file_mut(), &[], PackOptions { level: 1, ..PackOptions::default() })?;
        for (part, loose) in loose {
            match loose {
                Loose::Path(path) => packer.add_path(part, path)?,
                Loose::Files(files) => packer.add_files(part, files)?,
            };
        }
        packer.finish("loose", "0.0.0", "any", |_| Ok(Vec::new()))?;
        Ok(Arc::new(Archive::open(file.path())?))
    }
}
