//! A log that Knarr keeps: each line after its time, in a file and the one before it, both of a bounded size.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use fs_err::os::unix::fs::{FileExt, OpenOptionsExt};
use rustix::fs::{FlockOperation, flock};

use super::excerpt::{Excerpt, Line};
use super::time;
use crate::{log_tail, nofollow, poll};

/// The most that one file holds.
pub const LARGEST: u64 = 8 << 20;
/// A line starts a new file if there is less room than this, so only a longer one is ever cut in two.
const ROOM_FOR_A_LINE: u64 = 256 << 10;
const CHUNK: usize = 64 << 10;
const TIME_LENGTH: usize = "2026-03-01T04:30:15.000000Z".len();

/// The file with the lines before those in `path`.
pub fn older(path: &Path) -> PathBuf {
    path.with_added_extension("old")
}

/// Opens a log to add to it.
pub fn open(path: &Path) -> Result<fs_err::File> {
    // The folder may be an app's own, so a link in it is not to be trusted. Nor may one keep the app down.
    if path.symlink_metadata().is_ok_and(|meta| !meta.is_file() || meta.nlink() > 1) {
        fs_err::rename(path, path.with_added_extension(format!("refused-{:08x}", rand::random::<u32>())))?;
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let mut options = fs_err::OpenOptions::new();
    let log = options.read(true).append(true).create(true).mode(0o640).custom_flags(flags).open(path)?;
    let meta = log.metadata()?;
    ensure!(meta.is_file() && meta.nlink() == 1, "{} is not a plain file: remove it", path.display());
    Ok(log)
}

/// Adds to a log. What cannot be written, as on a full disk, is dropped, since no log may hold its program up.
pub struct Writer {
    path: PathBuf,
    file: Option<fs_err::File>,
    in_line: bool,
}

impl Writer {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), file: None, in_line: false }
    }

    /// Writes all that comes from `input`, as it comes.
    pub fn copy(&mut self, mut input: impl Read) {
        let mut chunk = vec![0; CHUNK];
        loop {
            match input.read(&mut chunk) {
                Ok(count @ 1..) => self.write(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if bytes.chunks(CHUNK).try_for_each(|chunk| self.append(chunk)).is_err() {
            self.file = None;
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let stamp = time::print(SystemTime::now()) + " ";
        let (mut size, mut pending) = (self.attach()?, Vec::new());
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = if self.in_line { piece.len() as u64 } else { ROOM_FOR_A_LINE };
            if size + pending.len() as u64 + room > LARGEST {
                self.put(&std::mem::take(&mut pending))?;
                size = self.rotate()?;
            }
            pending.extend_from_slice(if self.in_line { b"" } else { stamp.as_bytes() });
            pending.extend_from_slice(piece);
            self.in_line = !piece.ends_with(b"\n");
        }
        self.put(&pending)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file.iter_mut().try_for_each(|file| file.write_all(bytes))?)
    }

    /// Holds the file that has the log's name now, which someone may have removed or renamed. Gives its size.
    pub(super) fn attach(&mut self) -> Result<u64> {
        let held = self.file.as_ref().map(fs_err::File::metadata).transpose()?;
        let named = self.path.symlink_metadata().ok().map(|meta| (meta.dev(), meta.ino()));
        if let Some(held) = held.filter(|held| named == Some((held.dev(), held.ino()))) {
            return Ok(held.len());
        }
        let (mut file, mut last) = (open(&self.path)?, [b'\n']);
        // The lock only tells `settle` that a writer lives.
        let _ = flock(&file, FlockOperation::NonBlockingLockShared);
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_at(&mut last, end)?;
        }
        file.write_all(if last == [b'\n'] { b"" } else { b"\n" })?;
        self.in_line = false;
        Ok(self.file.insert(file).metadata()?.len())
    }

    fn rotate(&mut self) -> Result<u64> {
        // A file that is mounted into a container cannot be renamed.
        if std::fs::rename(&self.path, older(&self.path)).is_err() {
            self.file.iter().try_for_each(|file| file.set_len(0))?;
        }
        self.in_line = false;
        self.attach()
    }
}

/// Opens a log for a program that must write to a file itself. The program's lines get no time, so `title` comes first.
pub fn open_under(path: &Path, title: &str) -> Result<fs_err::File> {
    Writer::new(path).write(format!("{title}\n").as_bytes());
    let log = open(path)?;
    log.set_permissions(std::fs::Permissions::from_mode(0o600))?;
    Ok(log)
}

/// Gives the writer of a program that has ended a moment for its last lines.
pub fn settle(path: &Path) {
    if let Ok(Some(log)) = nofollow::open_log(path) {
        let is_held = || flock(&log, FlockOperation::NonBlockingLockExclusive) == Err(rustix::io::Errno::AGAIN);
        poll::until(Duration::from_secs(2), || !is_held());
    }
}

/// A line's time, if Knarr has given it one, and its own text.
pub fn split(line: &str) -> (Option<SystemTime>, &str) {
    let stamped = || {
        let (stamp, rest) = line.split_at_checked(TIME_LENGTH)?;
        let text = rest.strip_prefix(' ').or(rest.is_empty().then_some(rest))?;
        Some((Some(humantime::parse_rfc3339(stamp).ok()?), text))
    };
    stamped().unwrap_or((None, line))
}

/// The last `count` lines of a log, from both its files.
pub fn tail(path: &Path, count: usize) -> Result<Excerpt> {
    let newer = log_tail::read(path, count)?;
    let before = log_tail::read(&older(path), count.saturating_sub(newer.lines().count()))?;
    let lines = before.lines().chain(newer.lines()).map(split);
    let lines = lines.map(|(time, text)| Line { time, text: text.to_owned() }).collect();
    Ok(Excerpt { modified: path.symlink_metadata().and_then(|meta| meta.modified()).ok(), ..Excerpt::of(lines) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_gets_one_time_however_it_arrives() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("service.log");
        std::fs::write(&path, "from before, unfinished").unwrap();
        let mut writer = Writer::new(&path);
        [&b"one\n\ntw"[..], b"o\xff\r\nprompt: "].into_iter().for_each(|bytes| writer.write(bytes));
        let read = tail(&path, 10).unwrap();
        assert_eq!(read.text(), "from before, unfinished\none\n\ntwo\u{fffd}\nprompt:");
        assert_eq!(Vec::from_iter(read.lines.iter().map(|line| line.time.is_some())), [false, true, true, true, true]);
        std::fs::remove_file(&path).unwrap();
        writer.write(b"anew\n");
        assert_eq!(tail(&path, 10).unwrap().text(), "anew");
    }

    #[test]
    fn rotation_keeps_the_size_and_every_recent_line_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("service.log");
        let sizes = || [&path, &older(&path)].map(|file| file.metadata().unwrap().len());
        let lines = Vec::from_iter((0..2000).map(|number| format!("{number:09999}")));
        Writer::new(&path).copy(lines.join("\n").as_bytes());
        assert!(sizes().iter().all(|size| *size <= LARGEST), "{:?}", sizes());
        assert!(tail(&path, 800).unwrap().text() == lines[1200..].join("\n"));
        Writer::new(&path).copy(std::io::repeat(b'x').take(2 * LARGEST));
        assert!(sizes().iter().all(|size| *size <= LARGEST), "{:?}", sizes());
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
    }
}
