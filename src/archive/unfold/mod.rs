//! Turns parts back into files.
//!
//! Threads check and decompress frames side by side, take turns to read the headers and make the folders, and then
//! write the files side by side again.

mod choice;
mod cursor;
mod tree;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::crew::{self, Relay};
use super::frame::Reader;
use super::walk::Walker;
use super::{Archive, Error, Frame, Progress, Result};
use choice::Choice;
use cursor::{Cursor, Root};
use tree::Tree;

impl Archive {
    /// Unfolds `paths` (parts, folders of parts, or anything in a part; everything if there are none) under `to`.
    ///
    /// What is already there is never replaced or changed, and a failure removes all that was made. Owners, set-ID
    /// bits and capabilities of files are restored for root only. `progress` adds up to the packed size of the parts
    /// that are touched.
    pub fn unfold(&self, paths: &[String], to: &Path, progress: Progress) -> Result<()> {
        self.unfold_choice(Choice::of_paths(self, paths)?, to, progress)
    }

    /// Unfolds one part so that the file or folder itself becomes `to`, which must not exist.
    pub fn unfold_part(&self, name: &str, to: &Path, progress: Progress) -> Result<()> {
        let number = self.parts().iter().position(|part| part.name == name).ok_or_else(|| self.not_found(name))?;
        match (to.parent(), to.file_name()) {
            (Some(folder), Some(name)) if !crate::fsx::exists(to) => {
                self.unfold_choice(Choice::of_part(number, name.as_bytes()), folder, progress)
            }
            _ => Err(Error::Exists(to.to_owned())),
        }
    }

    fn unfold_choice(&self, choice: Choice, to: &Path, progress: Progress) -> Result<()> {
        let root = Root::open(to)?;
        let mut tree = Tree::new(&root, choice);
        let outcome = self.fill(&root, &mut tree, progress);
        if outcome.is_err() {
            tree.remove();
            root.remove();
        }
        outcome
    }

    fn fill(&self, root: &Root, tree: &mut Tree, progress: Progress) -> Result<()> {
        self.pass(root, tree, progress)?;
        if let Some(path) = tree.choice.missing() {
            return Err(self.not_found(path));
        }
        if tree.choice.turn_to_strays() {
            self.pass(root, tree, &|_| {})?;
        }
        tree.finish()
    }

    fn pass(&self, root: &Root, tree: &mut Tree, progress: Progress) -> Result<()> {
        let frames: Vec<&Frame> = tree.choice.parts().flat_map(|part| self.index.frames_of(part)).collect();
        let (next, unwanted_until) = (AtomicUsize::new(0), AtomicU64::new(0));
        let relay = Relay::new((Walker::default(), tree));
        let work = || {
            let (mut reader, mut cursor) = (Reader::new(self), Cursor::new(root));
            while let Some((number, frame)) = crew::deal(&frames, &next) {
                let part = &self.parts()[frame.part];
                let unwanted = frame.tar.end < unwanted_until.load(Relaxed);
                let tar = if unwanted { None } else { Some(reader.load(frame)?.expand()?) };
                let writes = relay.turn(number, |(walker, tree)| {
                    let Some(tar) = tar else { return walker.skip(part, frame).map(|()| Vec::new()) };
                    let writes = tree.place(frame.part, walker.read(part, tar)?, &mut cursor)?;
                    if !tree.is_writing() {
                        unwanted_until.store(walker.end_of_data(frame), Relaxed);
                    }
                    Ok(writes)
                })?;
                let Some(writes) = writes else { break };
                writes.into_iter().try_for_each(|write| write.perform(&mut cursor))?;
                progress(frame.packed_bytes());
            }
            Ok(())
        };
        crew::run(crew::size(frames.len()), || relay.stop(), work)
    }
}
