//! Getting at an installer however it came: whole, in parts, damaged, or as a patch.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use knarr::archive::{self, Archive, Source};
use knarr::internal::transit::patch::Patch;
use knarr::internal::transit::volume::Wanted;
use knarr::internal::transit::{self, DataLoss, InputFiles};

use crate::command::Call;
use crate::program::Program;
use crate::{hand_over, prompt};

#[derive(Default)]
pub struct Arrival {
    carried: OnceCell<InputFiles>,
    /// A nameless file that stands in for what cannot be read as it lies.
    copy: RefCell<Option<Arc<File>>>,
}

impl Arrival {
    pub fn copy(&self) -> Option<Arc<File>> {
        self.copy.borrow().clone()
    }
}

impl Call<'_> {
    /// The installer's seal and index. A patch is applied first.
    pub fn archive(&self) -> Result<Arc<Archive>> {
        let mut source = self.source()?;
        if let Some(patch) = Patch::open(source.clone())? {
            let trusted = self.judge(patch.target().clone())?.admission.is_some();
            let base = self.base_for(&patch)?;
            source = self.stand_in(|copy| patch.apply(&base, trusted, copy, &self.display.events))?;
        }
        Ok(Arc::new(Archive::from_source(source)?))
    }

    pub fn source(&self) -> Result<Arc<dyn Source>> {
        if let Some(copy) = self.arrival.copy() {
            return Ok(copy);
        }
        self.carried()?.direct()?.map_or_else(|| self.restored(), Ok)
    }

    /// If `attempt` meets damage and there is parity, repairs a copy and tries again with that.
    pub fn through_damage<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if is_damage(&error) && self.as_it_lies().is_some_and(InputFiles::has_parity) => {
                self.display.events.warn("the file is damaged, so a copy of it is repaired with its parity");
                self.restored()?;
                attempt()
            }
            outcome => outcome,
        }
    }

    /// Adds to an error about damage which part it is in, and that there is parity.
    pub fn place_damage(&self, mut error: anyhow::Error) -> anyhow::Error {
        let Some(carried) = self.as_it_lies().filter(|_| is_damage(&error) && !error.is::<DataLoss>()) else {
            return error;
        };
        let range = match error.downcast_ref() {
            Some(archive::Error::Damaged { range, .. }) => Some(range.clone()),
            Some(archive::Error::Read { offset, .. }) => Some(*offset..offset + 1),
            _ => None,
        };
        if let (InputFiles::Split(volumes), Some(range)) = (carried, range) {
            error = error.context(format!("in {}", volumes.holding(&range)));
        }
        if carried.has_parity() {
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

    fn carried(&self) -> Result<&InputFiles> {
        if let Some(carried) = self.arrival.carried.get() {
            return Ok(carried);
        }
        let file = self.file().context("name the installer")?;
        if let Program::Bare { .. } = self.program {
            hand_over::keep_from_children(file)?;
        }
        let carried = InputFiles::find(file, &self.display.events)?;
        Ok(self.arrival.carried.get_or_init(|| carried))
    }

    fn as_it_lies(&self) -> Option<&InputFiles> {
        self.arrival.carried.get().filter(|_| self.arrival.copy().is_none())
    }

    fn restored(&self) -> Result<Arc<dyn Source>> {
        self.stand_in(|copy| self.carried()?.restore(copy, &|wanted| self.ask_for(wanted), &self.display.events))
    }

    /// Makes the copy on the site's own disk if it can, since the temporary folder is often tiny.
    fn stand_in(&self, fill: impl FnOnce(&File) -> Result<()>) -> Result<Arc<dyn Source>> {
        let state = self.layout().map(|layout| layout.state_dir()).unwrap_or_default();
        let folder = state.ancestors().find(|folder| folder.is_dir());
        let copy = folder.and_then(|folder| tempfile::tempfile_in(folder).ok()).map_or_else(tempfile::tempfile, Ok);
        let copy = Arc::new(copy.context("there is nowhere to put the installer together; set TMPDIR")?);
        fill(&copy)?;
        self.arrival.copy.replace(Some(copy.clone()));
        Ok(copy)
    }

    /// `--base`, or else the site's own copy of the release that the patch starts from.
    pub fn base_for(&self, patch: &Patch) -> Result<Arc<Archive>> {
        if let Some(base) = &self.shared.base {
            return self.whole(base);
        }
        let site = knarr::internal::site::Site::observe(
            &self.layout()?,
            patch.target().seal().statement.name(),
            None,
            Default::default(),
        )?;
        let kept = [site.current(), site.previous()].into_iter().flatten();
        let base = kept.clone().find(|release| release.installer.as_ref() == Some(&patch.base().digest));
        let base = base.or(site.current()).with_context(|| {
            let (to, from) = (transit::title(patch.target()), patch.base().describe());
            format!(
                "this is a patch to {to} from {from}, which this site does not have; name that installer with --base"
            )
        })?;
        site.installer(base)
    }

    /// An installer other than the one that the command is about.
    pub fn whole(&self, path: &Path) -> Result<Arc<Archive>> {
        let source = InputFiles::find(path, &self.display.events)?.direct()?;
        let source = source.with_context(|| format!("parts of {} are missing; use `join` first", path.display()))?;
        anyhow::ensure!(!Patch::starts(&*source), "{} is a patch, but an installer is needed there", path.display());
        Ok(Arc::new(Archive::from_source(source).with_context(|| path.display().to_string())?))
    }
}

fn is_damage(error: &anyhow::Error) -> bool {
    error.is::<DataLoss>()
        || error
            .downcast_ref()
            .is_some_and(|error: &archive::Error| error.is_damage() || matches!(error, archive::Error::Read { .. }))
        || matches!(error.downcast_ref(), Some(knarr::trust::Error::BadSignature { .. }))
}
