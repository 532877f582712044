//! Reading the files of an archive, which can only be done in order.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use knarr::internal::archive::Entry;

use super::file::{Contents, HEAD_BYTES, Probed};
use super::program::Program;
use super::sensitive::KEY_FILE_BYTES;

/// An archive's members, by their position in it. Positions and offsets only ascend.
pub(super) trait Members: Send {
    /// Goes to a member that is a file, and describes it.
    fn go_to(&mut self, position: u32) -> Result<Entry>;

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> Result<()>;

    /// Fails if the archive has changed since it was listed.
    fn check_unchanged(&self) -> Result<()>;
}

/// The names under which one member is to be looked at.
#[derive(Default)]
pub(super) struct Reasons<'a> {
    pub wanted: Vec<&'a str>,
    /// It may be a private key.
    pub keys: Vec<&'a [u8]>,
    /// It may be a program or a library.
    pub code: Vec<&'a [u8]>,
}

impl Reasons<'_> {
    pub fn read(self, members: &mut dyn Members, position: u32, found: &mut Contents) -> Result<()> {
        let entry = members.go_to(position)?;
        let mut head = vec![0; entry.size().min(KEY_FILE_BYTES) as usize];
        members.read_at(&mut head, 0)?;
        if entry.size() <= KEY_FILE_BYTES {
            self.keys.iter().for_each(|path| found.sensitive.note_content(path, &head));
        }
        if !self.code.is_empty()
            && let Some(program) = Program::read(&head, || copy_out(members, &head, entry.size()))?
        {
            found.code.extend(self.code.iter().map(|path| (path.to_vec(), program.clone())));
        }
        head.truncate(HEAD_BYTES as usize);
        let probed = Probed { mode: entry.mode, head };
        found.files.extend(self.wanted.into_iter().map(|name| (name.to_owned(), probed.clone())));
        Ok(())
    }
}

/// The member whose `head` was just read, as a file that can be read in any order.
fn copy_out(members: &mut dyn Members, head: &[u8], size: u64) -> Result<File> {
    let (mut file, mut buffer) = (tempfile::tempfile()?, vec![0; 1 << 18]);
    file.write_all(head)?;
    for offset in (head.len() as u64..size).step_by(buffer.len()) {
        let length = (size - offset).min(buffer.len() as u64) as usize;
        members.read_at(&mut buffer[..length], offset)?;
        file.write_all(&buffer[..length])?;
    }
    Ok(file)
}
