//! Getting at an installer however it came: whole, in parts, damaged, or as a patch.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use knarr::archive::{self, Archive, Source};
use knarr::internal::lifecycle::{self, Frontend};
use knarr::internal::transit::patch::Patch;
use knarr::internal::transit::volume::Wanted;
use knarr::internal::transit::{DataLoss, InputFiles};
use rustix::io::FdFlags;

use crate::args::Shared;
use crate::display::Display;
use crate::program::Program;
use crate::prompt;

/// Where a process finds its open files, and so a working copy that was handed over.
pub const OPEN_FILES: &str = "/proc/self/fd";

/// The installer that a command is about, if there is one.
pub struct Input<'a> {
    pub file: Option<&'a Path>,
    /// Another stub has handed the file over.
    handed_over: bool,
    shared: &'a Shared,
    display: Display,
    files: OnceCell<InputFiles>,
    /// A nameless file that stands in for what cannot be read as it lies.
    copy: RefCell<Option<Arc<File>>>,
}

impl<'a> Input<'a> {
    pub fn new(program: &'a Program, named_file: Option<&'a Path>, shared: &'a Shared, display: Display) -> Self {
        let itself = if let Program::Installer { file } = program { Some(file.as_path()) } else { None };
        let (file, handed_over) = (named_file.or(itself), matches!(program, Program::Bare { .. }));
        Self { file, handed_over, shared, display, files: OnceCell::new(), copy: RefCell::default() }
    }

    pub fn copy(&self) -> Option<Arc<File>> {
        self.copy.borrow().clone()
    }

    pub fn use_copy(&self, copy: Arc<File>) {
        self.copy.replace(Some(copy));
    }

    /// The installer's seal and index. A patch is applied first.
    pub fn archive(&self, frontend: &dyn Frontend) -> Result<Arc<Archive>> {
        let mut source = self.source(frontend)?;
        if let Some(patch) = Patch::open(source.clone())? {
            let trusted = lifecycle::judge(frontend, patch.target().clone())?.admission.is_some();
            let base = self.base_for(frontend, &patch)?;
            source = self.stand_in(frontend, |copy| patch.apply(&base, trusted, copy, &self.display.events))?;
        }
        Ok(Arc::new(Archive::from_source(source)?))
    }

    pub fn source(&self, frontend: &dyn Frontend) -> Result<Arc<dyn Source>> {
        if let Some(copy) = self.copy() {
            return Ok(copy);
        }
        self.files()?.direct()?.map_or_else(|| self.restored(frontend), Ok)
    }

    /// If `attempt` meets damage and there is parity, repairs a copy and tries again with that.
    pub fn repairing_damage<T>(&self, frontend: &dyn Frontend, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if is_damage(&error) && self.as_it_lies().is_some_and(InputFiles::has_parity) => {
                self.display.events.warn("the file is damaged, so a copy of it is repaired with its parity");
                self.restored(frontend)?;
                attempt()
            }
            outcome => outcome,
        }
    }

    /// Adds to an error about damage which part it is in, and that there is parity.
    pub fn locate_damage(&self, mut error: anyhow::Error) -> anyhow::Error {
        let Some(files) = self.as_it_lies().filter(|_| is_damage(&error) && !error.is::<DataLoss>()) else {
            return error;
        };
        if let (InputFiles::Split(volumes), Some(archive::Error::Damaged { range, .. })) = (files, error.downcast_ref())
        {
            let place = format!("in {}", volumes.holding(range));
            error = error.context(place);
        }
        if files.has_parity() {
            error = error.context("there is parity, so try `repair` or `install`");
        }
        error
    }

    /// Asks for a part that is not at hand. With `--yes`, only if the parity cannot do without it.
    pub fn ask_for(&self, Wanted { part, folder, dispensable }: Wanted) -> Result<Option<PathBuf>> {
        if !prompt::at_terminal() || (self.shared.yes && dispensable) {
            return Ok(None);
        }
        self.display.pause();
        let answer = prompt::line(&format!(
            "Insert the disc with {part}, which is not in {}.\nThen press Enter, or type the folder that holds it, or `lost`: ",
            folder.display()
        ))?;
        Ok(match answer.trim() {
            "lost" => None,
            "" => Some(folder.to_owned()),
            other => Some(other.into()),
        })
    }

    fn files(&self) -> Result<&InputFiles> {
        if let Some(files) = self.files.get() {
            return Ok(files);
        }
        let file = self.file.context("name the installer")?;
        if self.handed_over {
            keep_from_children(file)?;
        }
        let files = InputFiles::find(file, &self.display.events)?;
        Ok(self.files.get_or_init(|| files))
    }

    fn as_it_lies(&self) -> Option<&InputFiles> {
        self.files.get().filter(|_| self.copy().is_none())
    }

    fn restored(&self, frontend: &dyn Frontend) -> Result<Arc<dyn Source>> {
        self.stand_in(frontend, |copy| {
            self.files()?.restore(copy, &|wanted| self.ask_for(wanted), &self.display.events)
        })
    }

    fn stand_in(&self, frontend: &dyn Frontend, fill: impl FnOnce(&File) -> Result<()>) -> Result<Arc<dyn Source>> {
        let copy = lifecycle::scratch_file(frontend).or_else(|_| tempfile::tempfile());
        let copy = Arc::new(copy.context("there is nowhere to put the installer together; set TMPDIR")?);
        fill(&copy)?;
        self.use_copy(copy.clone());
        Ok(copy)
    }

    /// `--base`, or else the site's own copy of the release that the patch starts from.
    pub fn base_for(&self, frontend: &dyn Frontend, patch: &Patch) -> Result<Arc<Archive>> {
        if let Some(base) = &self.shared.base {
            return self.whole(base);
        }
        lifecycle::patch_base(&frontend.layout()?, patch)
    }

    /// An installer other than the one that the command is about.
    pub fn whole(&self, path: &Path) -> Result<Arc<Archive>> {
        let source = InputFiles::find(path, &self.display.events)?.direct()?;
        let source = source.with_context(|| format!("parts of {} are missing; use `join` first", path.display()))?;
        anyhow::ensure!(!Patch::starts(&*source), "{} is a patch, but an installer is needed there", path.display());
        Ok(Arc::new(Archive::from_source(source).with_context(|| path.display().to_string())?))
    }
}

/// An app that inherited a copy that was handed over would keep its disk space taken.
fn keep_from_children(file: &Path) -> Result<()> {
    let number = file.strip_prefix(OPEN_FILES).ok().and_then(|name| name.to_str()?.parse().ok());
    if let Some(number) = number.filter(|_| file.exists()) {
        // SAFETY: /proc has just shown that the descriptor is open, and nothing here closes an inherited one.
        rustix::io::fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC)?;
    }
    Ok(())
}

fn is_damage(error: &anyhow::Error) -> bool {
    error.is::<DataLoss>()
        || error
            .downcast_ref()
            .is_some_and(|error: &archive::Error| error.is_damage() || matches!(error, archive::Error::Read { .. }))
        || matches!(error.downcast_ref(), Some(knarr::trust::Error::BadSignature { .. }))
}
