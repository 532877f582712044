//! Turns parts back into files.

mod cursor;
mod pass;
mod scheduler;
mod selection;
mod tree;
mod write;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::error::{Error, Result};
use super::open::{Archive, Progress};
use cursor::Root;
use selection::Selection;
use tree::Tree;

impl Archive {
    /// Unfolds `paths` (parts, folders of parts, or anything in a part; everything if there are none) under `to`.
    ///
    /// What is already there is never replaced or changed, and a failure removes all that was made. Owners, set-ID
    /// bits and capabilities of files are restored for root only. `progress` adds up to the packed size of the parts
    /// that are touched.
    pub fn unfold(&self, paths: &[String], to: &Path, progress: Progress) -> Result<()> {
        self.unfold_selection(Selection::of_paths(self, paths)?, to, progress)
    }

    /// Unfolds one part so that the file or folder itself becomes `to`, which must not exist.
    pub fn unfold_part(&self, name: &str, to: &Path, progress: Progress) -> Result<()> {
        let number = self.parts().iter().position(|part| part.name == name).ok_or_else(|| self.not_found(name))?;
        match (to.parent(), to.file_name()) {
            (Some(folder), Some(name)) if !crate::fsx::exists(to) => {
                self.unfold_selection(Selection::of_part(number, name.as_bytes()), folder, progress)
            }
            _ => Err(Error::Exists(to.to_owned())),
        }
    }

    fn unfold_selection(&self, selection: Selection, to: &Path, progress: Progress) -> Result<()> {
        let root = Root::open(to)?;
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
        tree.finish()
    }
}
