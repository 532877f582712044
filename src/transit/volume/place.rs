//! Where a part lies: in a file of its own, or among others that `cat` has put together.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::label::Label;

#[derive(Clone)]
pub(super) struct Place {
    pub path: PathBuf,
    /// Its bytes, label included, in a file that holds several parts.
    pub within: Option<Range<u64>>,
}

impl Place {
    pub fn whole(path: &Path) -> Self {
        Self { path: path.to_owned(), within: None }
    }

    pub fn start(&self) -> u64 {
        self.within.as_ref().map_or(0, |range| range.start)
    }

    /// The parts in a file that ends in the label `last`, by their numbers.
    pub fn all_in(path: &Path, last: &Label) -> BTreeMap<u64, Self> {
        let several = Self::concatenated(path, last).filter(|parts| parts.len() > 1);
        several.unwrap_or_else(|| [(last.number, Self::whole(path))].into())
    }

    /// Goes back from label to label, which must lead to the very start. A part with a damaged label is taken to be
    /// in its order.
    fn concatenated(path: &Path, last: &Label) -> Option<BTreeMap<u64, Self>> {
        let source = crate::archive::open_source(path).ok()?;
        let (mut parts, mut number, mut end) = (BTreeMap::new(), last.number, source.size());
        loop {
            let start = end.checked_sub(last.set.part_bytes(number))?;
            parts.insert(number, Self { path: path.to_owned(), within: Some(start..end) });
            if start == 0 {
                return Some(parts);
            }
            end = start;
            number = match Label::before(&*source, end) {
                Some(label) => (label.set == last.set).then_some(label.number)?,
                None => (number > 1).then_some(number - 1)?,
            };
        }
    }
}
