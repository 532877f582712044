//! The symbolic links that show a site's definitions to the machine's manager.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::instance::Service;
use crate::fsx;

/// A link by which a manager finds a definition. Where the definition is in that very place, there is nothing to do.
pub struct Symlink {
    pub at: PathBuf,
    pub to: PathBuf,
}

impl Symlink {
    /// The file `path` under `/etc`, kept under the same name in the site's own `etc`.
    pub fn in_etc(service: Service, path: impl AsRef<Path>) -> Self {
        Self { at: Path::new("/etc").join(&path), to: service.layout.config_home().join(path) }
    }

    /// Whether the manager finds Knarr's definition here.
    pub fn resolves(&self) -> bool {
        self.is_made() && fsx::exists(&self.to)
    }

    /// Deletes the link and the definition, with the draft that an interrupted write may have left.
    pub fn delete(&self, service: Service) -> Result<()> {
        self.unmake()?;
        fsx::remove(&fsx::draft_of(&self.to))?;
        fsx::remove(&self.to)?;
        if self.at != self.to {
            let home = service.layout.config_home();
            let made = self.to.ancestors().skip(1).take_while(|folder| folder.starts_with(home) && *folder != home);
            made.for_each(fsx::remove_if_empty);
        }
        Ok(())
    }

    pub fn is_made(&self) -> bool {
        self.at == self.to || std::fs::read_link(&self.at).is_ok_and(|target| target == self.to)
    }

    pub fn make(&self) -> Result<()> {
        if self.is_made() {
            return Ok(());
        }
        ensure!(!fsx::exists(&self.at), "{} belongs to another service: remove it first", self.at.display());
        self.at.parent().map_or(Ok(()), |folder| fsx::make_dir(folder, 0o755))?;
        fs_err::os::unix::fs::symlink(&self.to, &self.at)?;
        Ok(self.at.parent().map_or(Ok(()), |folder| fs_err::File::open(folder)?.sync_all())?)
    }

    /// Removes the link, unless it is someone else's.
    pub fn unmake(&self) -> Result<()> {
        if self.at != self.to && self.is_made() { fsx::remove(&self.at) } else { Ok(()) }
    }
}
