//! Turns parts back into files.

mod cursor;
mod earlier;
mod pass;
mod scheduler;
mod selection;
mod tree;
mod write;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::entry::DISK_BLOCK;
use super::entry::join;
use super::error::{Error, Result};
use super::open::{Archive, Progress};
use super::walk::Walker;
use cursor::Root;
pub(crate) use earlier::Earlier;
use selection::Selection;
use tree::Tree;

impl Archive {
    /// Unfolds `paths` (parts, folders of parts, or anything in a part; everything if there are none) under `to`.
    ///
    /// What is already there is never replaced or changed, and a failure removes all that was made. Owners, set-ID
    /// bits and capabilities of files are restored for root only. `progress` adds up to the packed size of the parts
    /// that are touched.
    pub fn unfold(&self, paths: &[String], to: &Path, progress: Progress) -> Result<()> {
        self.unfold_selection(Selection::of_paths(self, paths)?, to, None, progress)
    }

    /// Unfolds one part so that the file or folder itself becomes `to`, which must not exist.
    pub fn unfold_part(&self, name: &str, to: &Path, progress: Progress) -> Result<()> {
        self.unfold_part_sharing(name, to, None, progress)
    }

    /// The same, sharing the files that an earlier version has too.
    pub(crate) fn unfold_part_sharing(
        &self,
        name: &str,
        to: &Path,
        earlier: Option<&Earlier>,
        progress: Progress,
    ) -> Result<()> {
        let number = self.part_number(name)?;
        match (to.parent(), to.file_name()) {
            (Some(folder), Some(base)) if !crate::fsx::exists(to) => {
                let mut selection = Selection::of_part(number, base.as_bytes());
                let place = |(path, part): (&str, &str)| (part.to_owned(), join(base.as_bytes(), path.as_bytes()));
                selection.shared = self.shared_within(name)?.into_iter().map(place).collect();
                self.unfold_selection(selection, folder, earlier, progress)
            }
            _ => Err(Error::Exists(to.to_owned())),
        }
    }

    /// How many bytes of a part would be shared with an earlier version. It reads the part, and writes nothing.
    pub(crate) fn shared_bytes(&self, name: &str, earlier: &Earlier) -> Result<u64> {
        let (number, mut reader, mut walker) = (self.part_number(name)?, self.reader(), Walker::default());
        let (mut bytes, mut same) = (0, None);
        for frame in self.index.frames_of(number) {
            for span in walker.read(&self.parts()[number], reader.load(frame)?.decompress()?)? {
                same = if span.first() { earlier.find(&span.entry) } else { same }
                    .filter(|old| earlier::holds(old, &span));
                if span.last && same.is_some() {
                    bytes += span.entry.stored().next_multiple_of(DISK_BLOCK);
                }
            }
        }
        Ok(bytes)
    }

    fn part_number(&self, name: &str) -> Result<usize> {
        self.parts().iter().position(|part| part.name == name).ok_or_else(|| self.not_found(name))
    }

    fn unfold_selection(
        &self,
        selection: Selection,
        to: &Path,
        earlier: Option<&Earlier>,
        progress: Progress,
    ) -> Result<()> {
        let root = Root::open(to, earlier)?;
        let mut tree = Tree::new(&root, selection);
        let outcome = self.fill(&root, &mut tree, progress);
        if outcome.is_err() {
            tree.remove();
            root.remove();
        }
        outcome
    }

    fn fill(&self, root: &Root, tree: &mut Tree, progress: Progress) -> Result<()> {
        pass::run(self, root, tree, progress)?;
        if let Some(path) = tree.selection.missing() {
            return Err(self.not_found(path));
        }
        if tree.selection.select_link_targets() {
            pass::run(self, root, tree, &|_| {})?;
        }
        for (part, place) in std::mem::take(&mut tree.selection.shared) {
            tree.selection = Selection::of_part(self.part_number(&part)?, &place);
            pass::run(self, root, tree, &|_| {})?;
        }
        tree.finish()
    }
}
