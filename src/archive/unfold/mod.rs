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

use super::entry::{DISK_BLOCK, join};
use super::error::{Error, Result};
use super::open::{Archive, Progress};
use super::walk::Walker;
pub(crate) use cursor::AsRelease;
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
        self.unfold_passes(Selection::of_paths(self, paths)?, to, AsRelease::default(), progress)
    }

    /// Unfolds one part so that the file or folder itself becomes `to`, which must not exist.
    pub fn unfold_part(&self, name: &str, to: &Path, progress: Progress) -> Result<()> {
        self.unfold_release(name, to, AsRelease::default(), progress)
    }

    /// The same, for an app's software.
    pub(crate) fn unfold_release(&self, name: &str, to: &Path, how: AsRelease, progress: Progress) -> Result<()> {
        self.part_number(name)?;
        match (to.parent(), to.file_name()) {
            (Some(folder), Some(base)) if !crate::fsx::exists(to) => {
                self.unfold_passes(Selection::of_part(self, name, base.as_bytes())?, folder, how, progress)
            }
            _ => Err(Error::Exists(to.to_owned())),
        }
    }

    /// How many bytes of a part would be shared with an earlier version. It reads the part, and writes nothing.
    pub(crate) fn shared_bytes(&self, name: &str, earlier: &Earlier) -> Result<u64> {
        let (mut reader, mut bytes, mut same) = (self.reader(), 0, None);
        for (top, part) in [("", self.original(name)?)].into_iter().chain(self.shared_within(name)?) {
            let (number, mut walker) = (self.part_number(part)?, Walker::default());
            for frame in self.index.frames_of(number) {
                for span in walker.read(&self.parts()[number], reader.load(frame)?.decompress()?)? {
                    let find = || earlier.find(&join(top.as_bytes(), &span.entry.path), &span.entry);
                    same = if span.first() { find() } else { same }.filter(|old| earlier::holds(old, &span));
                    if span.last && same.is_some() {
                        bytes += span.entry.stored().next_multiple_of(DISK_BLOCK);
                    }
                }
            }
        }
        Ok(bytes)
    }

    fn unfold_passes(&self, passes: Vec<Selection>, to: &Path, how: AsRelease, progress: Progress) -> Result<()> {
        let root = Root::open(to, how)?;
        let mut tree = Tree::new(&root);
        let outcome = self.fill(&root, &mut tree, passes, progress);
        if outcome.is_err() {
            tree.remove();
            root.remove();
        }
        outcome
    }

    /// Only the first pass counts as progress.
    fn fill(&self, root: &Root, tree: &mut Tree, passes: Vec<Selection>, mut progress: Progress) -> Result<()> {
        for selection in passes {
            tree.selection = selection;
            pass::run(self, root, tree, std::mem::replace(&mut progress, &|_| {}))?;
            if let Some(path) = tree.selection.missing() {
                return Err(self.not_found(path));
            }
            if tree.selection.select_link_targets() {
                pass::run(self, root, tree, progress)?;
            }
        }
        tree.finish()
    }
}
