//! Getting an image or a chart from the cache, and into the cache whatever that lacks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use knarr::internal::docker::{items, text};
use knarr::internal::sha256::Sha256;
use knarr_stub::output;
use serde_json::{Value, json};

use super::cache::Cache;
use super::client::Client;
use super::lock::Lock;
use crate::image::pulled::{self, Blobs, Unpack};
use crate::image::{Image, Reference, copy_checked};
use crate::stub::Arch;

const CHART_ARCHIVE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// How far a command goes for its images.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fetch {
    /// It only looks whether they are in the cache.
    #[default]
    Nothing,
    /// It takes them from the cache and from this machine's engine.
    Offline,
    /// It also pulls what the cache lacks.
    Missing,
    /// It only fills the cache. With `update`, it asks again what each tag stands for.
    CacheOnly { update: bool },
}

impl Fetch {
    /// Whether the images themselves are wanted.
    pub fn takes_images(self) -> bool {
        matches!(self, Self::Offline | Self::Missing)
    }

    fn is_online(self) -> bool {
        matches!(self, Self::Missing | Self::CacheOnly { .. })
    }
}

pub enum Pulled {
    /// It is in the cache, and here too if it is wanted.
    Present(Option<Image>),
    /// Only a registry could give it, and none is asked.
    Absent,
}

pub struct Puller {
    pub fetch: Fetch,
    arch: Arch,
    lock: Lock,
}

#[derive(Debug, thiserror::Error)]
#[error("it is not in the cache")]
struct NotCached;

impl Puller {
    /// For the manifest in `folder`.
    pub fn new(folder: &Path, arch: Arch, fetch: Fetch) -> Result<Self> {
        Ok(Self { fetch, arch, lock: Lock::read(folder)? })
    }

    /// Whether only one image will do for this name.
    pub fn is_pinned(&mut self, image: &Reference) -> bool {
        image.digest.is_some() || self.lock.digest_of(image).is_some()
    }

    pub fn get(&mut self, image: &Reference, exact: bool) -> Result<Pulled> {
        match self.try_get(image, exact) {
            Err(error) if error.is::<NotCached>() => Ok(Pulled::Absent),
            got => got.map(Pulled::Present).with_context(|| format!("cannot pull {image}")),
        }
    }

    /// The archive of a Helm chart, in the cache. It is `None` if only a registry could give it, and none is asked.
    pub fn chart(&mut self, chart: &Reference) -> Result<Option<PathBuf>> {
        let mut get = || {
            let (mut source, digest) = self.resolve(chart)?;
            let manifest: Value = serde_json::from_slice(&fs_err::read(source.manifest(&json!({"digest": digest}))?)?)?;
            let archive = items(&manifest["layers"]).iter().find(|layer| layer["mediaType"] == CHART_ARCHIVE);
            let file = source.blob(archive.context("it is no Helm chart")?)?;
            self.pin(chart, &digest).map(|_| file)
        };
        match get() {
            Err(error) if error.is::<NotCached>() => Ok(None),
            got => got.map(Some).with_context(|| format!("cannot pull {chart}")),
        }
    }

    /// Where a name's files come from, and the digest that it stands for.
    fn resolve<'a>(&mut self, image: &'a Reference) -> Result<(Source<'a>, String)> {
        let client = self.fetch.is_online().then(|| Client::new(image)).transpose()?;
        let mut source = Source { image, cache: Cache::locate()?, client, has_spoken: false };
        let pinned = self.lock.digest_of(image).filter(|_| self.fetch != Fetch::CacheOnly { update: true });
        let digest = image.digest.clone().or(pinned).map_or_else(|| source.resolve_tag(), Ok)?;
        Ok((source, digest))
    }

    /// Records that in the lock, and gives the name with its digest.
    fn pin(&mut self, image: &Reference, digest: &str) -> Result<String> {
        if image.digest.is_none() {
            self.lock.pin(image, digest);
        }
        let whole = Reference { digest: Some(digest.to_owned()), ..image.clone() }.to_string();
        if matches!(self.fetch, Fetch::CacheOnly { .. }) {
            output::print(format!("{whole}\n"))?;
        }
        Ok(whole)
    }

    fn try_get(&mut self, image: &Reference, exact: bool) -> Result<Option<Image>> {
        let (mut source, digest) = self.resolve(image)?;
        // Each round takes one damaged file out of the cache.
        let assembled = loop {
            let files = pulled::fetch(&mut source, &digest, self.arch, exact)?;
            if !self.fetch.takes_images() {
                break None;
            }
            match files.assemble(source.cache.temporary_folder()?)? {
                Ok(assembled) => break Some(assembled),
                Err(damaged) => fs_err::remove_file(damaged)?,
            }
        };
        let whole = self.pin(image, &digest)?;
        Ok(assembled.map(|mut assembled| {
            assembled.pulled = Some(whole);
            assembled
        }))
    }

    /// `is_complete` says that every image of the manifest has been asked for.
    pub fn save_lock(&mut self, is_complete: bool) -> Result<()> {
        if is_complete && matches!(self.fetch, Fetch::CacheOnly { .. }) {
            self.lock.drop_unused();
        }
        self.lock.save()
    }
}

/// The cache, with the image's registry behind it if that may be asked.
struct Source<'a> {
    image: &'a Reference,
    cache: Cache,
    client: Option<Client>,
    has_spoken: bool,
}

impl Source<'_> {
    fn client(&mut self) -> Result<&mut Client> {
        let Some(client) = &mut self.client else { bail!(NotCached) };
        if !std::mem::replace(&mut self.has_spoken, true) {
            output::note(format!("Pulling {}", self.image));
        }
        Ok(client)
    }

    fn resolve_tag(&mut self) -> Result<String> {
        let tag = self.image.tag.as_deref().unwrap_or_default();
        let document = self.client()?.manifest(tag)?;
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&document)));
        self.cache.store(&digest, &mut &document[..]).map(|_| digest)
    }

    /// A large file is proven only as it is copied.
    fn cached(&self, digest: &str) -> Result<Option<PathBuf>> {
        let path = self.cache.path(digest)?;
        let Ok(mut file) = std::fs::File::open(&path) else { return Ok(None) };
        let is_whole = file.metadata()?.len() > 4 << 20 || copy_checked(&mut file, std::io::sink(), digest)?;
        Ok(is_whole.then_some(path))
    }

    fn download(&mut self, descriptor: &Value) -> Result<tempfile::NamedTempFile> {
        let (digest, size) = (text(&descriptor["digest"]), descriptor["size"].as_u64().unwrap_or_default());
        self.cache.path(digest).and(self.client().map(drop))?;
        let style = ProgressStyle::with_template("  {msg} {bar:30} {bytes} of {total_bytes}, {bytes_per_sec}")?;
        let name = format!("{:.12}", digest.trim_start_matches("sha256:"));
        let bar = ProgressBar::new(size).with_style(style).with_message(name).with_finish(ProgressFinish::AndClear);
        let mut file = self.cache.temporary_file()?;
        self.client()?.download(digest, size, file.as_file_mut(), &bar).map(|()| file)
    }
}

impl Blobs for Source<'_> {
    fn manifest(&mut self, descriptor: &Value) -> Result<PathBuf> {
        let digest = text(&descriptor["digest"]);
        let Some(path) = self.cached(digest)? else {
            let document = self.client()?.manifest(digest)?;
            return self.cache.store(digest, &mut &document[..]);
        };
        Ok(path)
    }

    fn blob(&mut self, descriptor: &Value) -> Result<PathBuf> {
        let digest = text(&descriptor["digest"]);
        let Some(path) = self.cached(digest)? else {
            let mut downloaded = self.download(descriptor)?;
            return self.cache.store(digest, &mut downloaded);
        };
        Ok(path)
    }

    /// The configuration pins the tar, so what it came in needs no digest and no place in the cache.
    fn unpacked(&mut self, packed: &Value, plain: &str, unpack: Unpack) -> Result<PathBuf> {
        let Some(path) = self.cached(plain)? else {
            let downloaded = self.download(packed)?;
            return self.cache.store(plain, &mut unpack(downloaded.path())?);
        };
        Ok(path)
    }
}
