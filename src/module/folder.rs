//! The folders that a WASM module is granted.
//!
//! `cap-std` keeps every path inside its folder. This adds read-only folders, modes that ignore the umask, and the end
//! of the module's run when it tries to get out.

use std::any::Any;
use std::io::{self, ErrorKind, IoSliceMut, SeekFrom};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use cap_std::fs::{OpenOptions, OpenOptionsExt};
use rustix::fs::{Mode, fchmod};
use wasmi_wasi::wasi_common::dir::{OpenResult, ReaddirCursor, ReaddirEntity};
use wasmi_wasi::wasi_common::file::{FdFlags, FileType, Filestat, OFlags};
use wasmi_wasi::wasi_common::snapshots::preview_1::types::Errno;
use wasmi_wasi::wasi_common::{ErrorExt, SystemTimeSpec};
use wasmi_wasi::{Dir, Error, WasiCtx, WasiDir, WasiFile, ambient_authority};

use super::buffer::OutputBuffer;
use super::job::Job;
use super::protocol::Action;
use crate::fsx;
use crate::layout::Layout;

type Result<T, E = Error> = std::result::Result<T, E>;

/// Gives the module its folders as descriptors 3 and up: those to write, then those to read.
pub fn grant(wasi: &WasiCtx, job: &Job) -> anyhow::Result<()> {
    let writing = if job.action == Action::Plan { Access::Planning } else { Access::Write };
    // WASI has no modes, so a module that knows a secret could not protect the file that it writes it to.
    let file_mode = Mode::from_raw_mode(if job.spec.secrets.is_empty() { 0o644 } else { 0o600 });
    let reads = job.spec.read.iter().filter(|name| !job.spec.write.contains(name));
    for (name, access) in
        job.spec.write.iter().map(|name| (name, writing)).chain(reads.map(|name| (name, Access::Read)))
    {
        let create = access == Access::Write && job.action == Action::Apply;
        let dir = open(&job.layout, name, create).with_context(|| format!("cannot grant it {name}"))?;
        let name: PathBuf = Path::new(name).components().collect();
        wasi.push_preopened_dir(
            Box::new(Folder { dir, name: name.clone(), access, file_mode, log: job.log.clone() }),
            name,
        )?;
    }
    Ok(())
}

fn open(layout: &Layout, name: &str, create: bool) -> anyhow::Result<Option<Dir>> {
    ensure!(name.starts_with('/') && !climbs(name), "a grant is an absolute path without `..`");
    let (root, path) = (layout.resolve("/"), layout.resolve(name));
    if let Some(existing) = path.ancestors().take_while(|step| step.starts_with(&root)).find(|step| fsx::exists(step)) {
        let real = fs_err::canonicalize(existing)?;
        ensure!(
            real.starts_with(fs_err::canonicalize(&root)?),
            "a symbolic link leads out of the root, to {}",
            real.display()
        );
    }
    if create {
        fsx::make_dir(&path, 0o755)?;
    }
    Ok(fsx::exists(&path).then(|| Dir::open_ambient_dir(&path, ambient_authority())).transpose()?)
}

fn climbs(path: &str) -> bool {
    Path::new(path).components().any(|part| part == Component::ParentDir)
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    /// Writable, but not by a plan.
    Planning,
    Write,
}

struct Folder {
    /// `None` if it does not exist.
    dir: Option<Dir>,
    /// Its path as the module knows it.
    name: PathBuf,
    access: Access,
    /// For the files that the module creates.
    file_mode: Mode,
    log: OutputBuffer,
}

impl Folder {
    fn dir(&self) -> Result<&Dir> {
        self.dir.as_ref().ok_or_else(Error::not_found)
    }

    fn wasi(&self) -> Result<wasmi_wasi::dir::Dir> {
        Ok(wasmi_wasi::dir::Dir::from_cap_std(self.dir()?.try_clone()?))
    }

    fn outside(&self, path: &str, why: &str) -> Error {
        Error::trap(anyhow!("it reached outside its grants: {path:?} in {} {why}", self.name.display()))
    }

    /// What is at `path`, if anything. Ends the run if the path leads out of this folder.
    fn look(&self, path: &str, follow: bool) -> Result<Option<FileType>> {
        let found = if follow { self.dir()?.metadata(path) } else { self.dir()?.symlink_metadata(path) };
        // cap-std's own refusal is the one that has no error number.
        let escaped = |error: &io::Error| error.kind() == ErrorKind::PermissionDenied && error.raw_os_error().is_none();
        match found {
            Ok(meta) => Ok(Some(wasmi_wasi::file::filetype_from(&meta.file_type()))),
            Err(error) if escaped(&error) => Err(self.outside(path, "leads out of that folder")),
            Err(_) => Ok(None),
        }
    }

    /// As [`Self::look`], for a path that is about to change.
    fn change(&self, path: &str, follow: bool) -> Result<Option<FileType>> {
        match self.access {
            Access::Write => self.look(path, follow),
            Access::Read => Err(self.outside(path, "may be read but not changed")),
            Access::Planning => {
                self.log.note(&format!("{} was not changed: a plan writes nothing", self.name.join(path).display()));
                Err(Errno::Rofs.into())
            }
        }
    }

    /// The folder of a rename's or a link's new name, once both names are known to be the module's to change.
    fn destination<'a>(&self, path: &str, other: &'a dyn WasiDir, other_path: &str) -> Result<&'a Dir> {
        let other = other.as_any().downcast_ref::<Self>().ok_or_else(Error::badf)?;
        self.change(path, false)?;
        other.change(other_path, false)?;
        other.dir()
    }
}

#[async_trait::async_trait]
impl WasiDir for Folder {
    fn as_any(&self) -> &dyn Any {
        self
    }

    async fn open_file(
        &self,
        follow: bool,
        path: &str,
        mut how: OFlags,
        read: bool,
        write: bool,
        flags: FdFlags,
    ) -> Result<OpenResult> {
        let changes = write || how.intersects(OFlags::CREATE | OFlags::TRUNCATE) || flags.contains(FdFlags::APPEND);
        // Some libraries ask for every right when they open a folder.
        let changes = changes && !how.contains(OFlags::DIRECTORY);
        let found = if changes { self.change(path, follow)? } else { self.look(path, follow)? };
        match found {
            Some(FileType::Directory) if changes => return Err(Errno::Isdir.into()),
            Some(FileType::Directory) => {
                let (dir, name) = (Some(self.dir()?.open_dir(path)?), self.name.join(path));
                return Ok(OpenResult::Dir(Box::new(Self { dir, name, log: self.log.clone(), ..*self })));
            }
            Some(_) if how.contains(OFlags::DIRECTORY) => return Err(Error::not_dir()),
            None if how.contains(OFlags::DIRECTORY) => return Err(Error::not_found()),
            None | Some(FileType::RegularFile | FileType::SymbolicLink) => {}
            // A pipe could block for ever, and a device is no part of a folder's content.
            Some(_) => return Err(Error::not_supported()),
        }
        if found.is_none() && how.contains(OFlags::CREATE) {
            let mut options = OpenOptions::new();
            options.write(true).create(true).create_new(!follow || how.contains(OFlags::EXCLUSIVE)).mode(0o600);
            fchmod(self.dir()?.open_with(path, &options)?, self.file_mode).map_err(io::Error::from)?;
            how.remove(OFlags::EXCLUSIVE);
        }
        let OpenResult::File(file) = self.wasi()?.open_file(follow, path, how, read, write, flags).await? else {
            return Err(Errno::Isdir.into());
        };
        Ok(OpenResult::File(if self.access == Access::Write { file } else { Box::new(ReadOnly(file)) }))
    }

    async fn create_dir(&self, path: &str) -> Result<()> {
        self.change(path, false)?;
        self.dir()?.create_dir(path)?;
        Ok(fchmod(self.dir()?.open(path)?, Mode::from_raw_mode(0o755)).map_err(io::Error::from)?)
    }

    async fn readdir(&self, cursor: ReaddirCursor) -> Result<Box<dyn Iterator<Item = Result<ReaddirEntity>> + Send>> {
        self.wasi()?.readdir(cursor).await
    }

    async fn symlink(&self, target: &str, path: &str) -> Result<()> {
        self.change(path, false)?;
        // The module could not follow such a link, but other programs would.
        if target.starts_with('/') || climbs(target) {
            return Err(self.outside(path, "may not be a link that starts with `/` or holds `..`"));
        }
        self.wasi()?.symlink(target, path).await
    }

    async fn remove_dir(&self, path: &str) -> Result<()> {
        self.change(path, false)?;
        Ok(self.dir()?.remove_dir(path)?)
    }

    async fn unlink_file(&self, path: &str) -> Result<()> {
        self.change(path, false)?;
        Ok(self.dir()?.remove_file(path)?)
    }

    async fn read_link(&self, path: &str) -> Result<PathBuf> {
        self.look(path, false)?;
        Ok(self.dir()?.read_link(path)?)
    }

    async fn get_filestat(&self) -> Result<Filestat> {
        self.wasi()?.get_filestat().await
    }

    async fn get_path_filestat(&self, path: &str, follow: bool) -> Result<Filestat> {
        self.look(path, follow)?;
        self.wasi()?.get_path_filestat(path, follow).await
    }

    async fn rename(&self, path: &str, other: &dyn WasiDir, other_path: &str) -> Result<()> {
        let other = self.destination(path, other, other_path)?;
        Ok(self.dir()?.rename(path, other, other_path)?)
    }

    async fn hard_link(&self, path: &str, other: &dyn WasiDir, other_path: &str) -> Result<()> {
        let other = self.destination(path, other, other_path)?;
        Ok(self.dir()?.hard_link(path, other, other_path)?)
    }

    async fn set_times(
        &self,
        path: &str,
        accessed: Option<SystemTimeSpec>,
        modified: Option<SystemTimeSpec>,
        follow: bool,
    ) -> Result<()> {
        self.change(path, follow)?;
        self.wasi()?.set_times(path, accessed, modified, follow).await
    }
}

/// A file that can only be read. The kernel lets its owner set the times even of a file that is open for reading.
struct ReadOnly(Box<dyn WasiFile>);

#[async_trait::async_trait]
impl WasiFile for ReadOnly {
    fn as_any(&self) -> &dyn Any {
        self
    }

    async fn get_filetype(&self) -> Result<FileType> {
        self.0.get_filetype().await
    }

    async fn get_filestat(&self) -> Result<Filestat> {
        self.0.get_filestat().await
    }

    async fn read_vectored<'a>(&self, buffers: &mut [IoSliceMut<'a>]) -> Result<u64> {
        self.0.read_vectored(buffers).await
    }

    async fn read_vectored_at<'a>(&self, buffers: &mut [IoSliceMut<'a>], offset: u64) -> Result<u64> {
        self.0.read_vectored_at(buffers, offset).await
    }

    async fn seek(&self, position: SeekFrom) -> Result<u64> {
        self.0.seek(position).await
    }
}
