//! A stack of intents on disk, from which any later run can finish or undo a change.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::os::unix::fs::OpenOptionsExt;
use rand::RngCore;
use serde::Serialize;

use super::document::Header;
use super::schema::Stored;
use crate::fsx;

/// Set aside while a journal is open, and given back when undoing starts: the disk may be full by then.
const RESERVE_BYTES: usize = 1 << 20;

/// What a journal holds.
pub trait JournalEntry: Stored<Form: Serialize> {
    /// The format that is written.
    const FORMAT: u32;

    /// Reads a line of this format or an earlier one.
    fn parse(format: u32, line: &[u8]) -> Result<Self>;
}

/// A line with the format, then one JSON line an entry. Undoing renames the file and cuts lines off its end, so it
/// needs no free space.
pub struct Journal<T> {
    folder: PathBuf,
    /// The format of the file.
    format: u32,
    entries: Vec<T>,
    /// Where the first entry starts.
    start: u64,
    /// Where each entry's line ends.
    ends: Vec<u64>,
    undoing: bool,
}

impl<T: JournalEntry> Journal<T> {
    /// Reads the journal in `folder`; an empty one if there is none.
    pub fn load(folder: &Path) -> Result<Self> {
        let undoing = folder.join("journal.undo").exists();
        let mut journal = Self {
            folder: folder.to_owned(),
            format: T::FORMAT,
            entries: Vec::new(),
            start: 0,
            ends: Vec::new(),
            undoing,
        };
        if journal.path().exists() {
            let bytes = fs_err::read(journal.path())?;
            // A line without its newline was cut short, so what it announced never began.
            let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
            let name = journal.path().display().to_string();
            let damaged = || format!("{name} is damaged");
            if let Some(first) = lines.next() {
                let header: Header = serde_json::from_slice(first).with_context(damaged)?;
                header.check(&name, T::FORMAT)?;
                (journal.format, journal.start) = (header.format, first.len() as u64);
            }
            for line in lines {
                journal.entries.push(T::parse(journal.format, line).with_context(damaged)?);
                journal.ends.push(journal.len() + line.len() as u64);
            }
        }
        Ok(journal)
    }

    pub fn entries(&self) -> &[T] {
        &self.entries
    }

    /// Whether a journal was begun and not closed.
    pub fn is_open(&self) -> bool {
        [self.path(), self.reserve(), fsx::draft_of(&self.reserve())].iter().any(|path| path.exists())
    }

    /// Whether undoing has begun. From then on there is no way forward.
    pub fn is_undoing(&self) -> bool {
        self.undoing
    }

    /// Starts an empty journal.
    pub fn begin(&mut self) -> Result<()> {
        self.close()?;
        // Random, so that a compressing file system sets as much aside.
        let mut reserve = vec![0; RESERVE_BYTES];
        rand::rngs::OsRng.try_fill_bytes(&mut reserve)?;
        fsx::write(&self.reserve(), 0o600, reserve)?;
        self.rewrite()
    }

    /// Replaces the file by one of the present format, with the same entries.
    fn rewrite(&mut self) -> Result<()> {
        let mut text = line(&Header { format: T::FORMAT })?;
        let (start, mut ends) = (text.len() as u64, Vec::new());
        for entry in &self.entries {
            text += &line(&entry.to_stored())?;
            ends.push(text.len() as u64);
        }
        fsx::write(&self.path(), 0o600, text)?;
        (self.format, self.start, self.ends) = (T::FORMAT, start, ends);
        Ok(())
    }

    /// Records an entry durably. A journal of an earlier format is migrated first; undoing it needs no migration.
    pub fn push(&mut self, entry: T) -> Result<()> {
        if self.format != T::FORMAT {
            self.rewrite()?;
        }
        let line = line(&entry.to_stored())?;
        let mut file = self.trimmed()?;
        file.write_all(line.as_bytes())?;
        file.sync_data()?;
        self.entries.push(entry);
        self.ends.push(self.len() + line.len() as u64);
        Ok(())
    }

    /// Forgets all but the first `count` entries.
    pub fn truncate(&mut self, count: usize) -> Result<()> {
        self.entries.truncate(count);
        self.ends.truncate(count);
        Ok(self.trimmed()?.sync_data()?)
    }

    pub fn start_undoing(&mut self) -> Result<()> {
        fsx::remove(&self.reserve())?;
        if !self.undoing && self.path().exists() {
            fsx::rename(&self.path(), &self.folder.join("journal.undo"))?;
            self.undoing = true;
        }
        Ok(())
    }

    /// Removes the journal.
    pub fn close(&mut self) -> Result<()> {
        for path in
            [fsx::draft_of(&self.reserve()), self.reserve(), fsx::draft_of(&self.folder.join("journal")), self.path()]
        {
            fsx::remove(&path)?;
        }
        (self.entries, self.ends, self.undoing) = (Vec::new(), Vec::new(), false);
        Ok(())
    }

    fn trimmed(&self) -> Result<fs_err::File> {
        let file = fs_err::OpenOptions::new().append(true).mode(0o600).open(self.path())?;
        file.set_len(self.len())?;
        Ok(file)
    }

    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(self.start)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(if self.undoing { "journal.undo" } else { "journal" })
    }

    fn reserve(&self) -> PathBuf {
        self.folder.join("journal.reserve")
    }
}

fn line(form: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(form)? + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1 counted in tens.
    impl JournalEntry for u32 {
        const FORMAT: u32 = 2;

        fn parse(format: u32, line: &[u8]) -> Result<Self> {
            Ok(serde_json::from_slice::<u32>(line)? * if format == 1 { 10 } else { 1 })
        }
    }

    #[test]
    fn an_earlier_format_is_cut_as_it_is_and_migrated_before_it_grows() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        std::fs::write(&path, "{\"format\":1}\n1\n2\n3\n").unwrap();
        let mut journal = Journal::<u32>::load(folder.path()).unwrap();
        journal.truncate(2).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "{\"format\":1}\n1\n2\n");
        journal.push(7).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "{\"format\":2}\n10\n20\n7\n");
        journal.truncate(1).unwrap();
        assert_eq!(Journal::<u32>::load(folder.path()).unwrap().entries(), [10]);
    }

    #[test]
    fn a_torn_line_is_dropped_and_undoing_is_remembered() {
        let folder = tempfile::tempdir().unwrap();
        let load = || Journal::<u32>::load(folder.path()).unwrap();
        let mut journal = load();
        journal.begin().unwrap();
        journal.push(1).unwrap();
        journal.trimmed().unwrap().write_all(b"77").unwrap();

        let mut journal = load();
        assert_eq!(journal.entries(), [1]);
        journal.push(2).unwrap();
        journal.push(3).unwrap();
        journal.start_undoing().unwrap();
        journal.truncate(2).unwrap();
        assert_eq!((load().entries(), load().is_undoing()), (&[1, 2][..], true));

        journal.truncate(0).unwrap();
        assert_eq!(std::fs::read_to_string(journal.path()).unwrap(), "{\"format\":2}\n");

        journal.close().unwrap();
        assert!(fsx::entries(folder.path()).unwrap().is_empty());
    }
}
