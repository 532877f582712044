//! The blobs that have been pulled, each in a file named by its digest. Any of them can be deleted at any time.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use knarr::internal::fsx;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::image::{blob_path, copy_checked};

pub struct Cache(PathBuf);

impl Cache {
    /// `KNARR_CACHE`, or else `knarr` in the user's cache folder.
    pub fn locate() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let users = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let folder = variable("KNARR_CACHE").or_else(|| Some(users()?.join("knarr")));
        folder.map(Self).context("there is no home folder for the images' cache; set KNARR_CACHE to a folder")
    }

    pub fn path(&self, digest: &str) -> Result<PathBuf> {
        blob_path(&self.0, &json!({"digest": digest}))
    }

    /// Its temporary files lie beside it, since /tmp may be in memory.
    fn scratch(&self) -> Result<PathBuf> {
        let folder = self.0.join("tmp");
        fsx::make_dir(&self.0, 0o700).and_then(|()| fsx::make_dir(&folder, 0o700)).map(|()| folder)
    }

    pub fn temporary_folder(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(self.scratch()?)?)
    }

    pub fn temporary_file(&self) -> Result<NamedTempFile> {
        Ok(NamedTempFile::new_in(self.scratch()?)?)
    }

    /// Stores all of `content`, which must have this digest. Builds may do so side by side.
    pub fn store(&self, digest: &str, content: &mut dyn Read) -> Result<PathBuf> {
        let (draft, path) = (self.temporary_file()?, self.path(digest)?);
        ensure!(
            copy_checked(content, draft.as_file(), digest)?,
            "what the registry has as {digest} does not match that digest"
        );
        fsx::make_dir(path.parent().unwrap_or(Path::new("")), 0o755)?;
        draft.persist(&path)?;
        Ok(path)
    }
}
