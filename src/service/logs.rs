//! A service's output.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Account;
use super::driver::Service;
use crate::fsx;

/// Takes a line, or `""` after an idle second, and says whether to go on.
pub type Sink<'a> = &'a mut dyn FnMut(&str) -> bool;

const PAUSE: Duration = Duration::from_millis(100);
const CHUNK: usize = 64 << 10;

/// Opens the log for the service's user, who may reopen it as `/dev/stdout`.
pub fn open(service: Service, owner: Option<&Account>) -> Result<std::fs::File> {
    let path = service.log();
    path.parent().map_or(Ok(()), |folder| fsx::make_dir(folder, 0o755))?;
    // The folder is the service's own, so a link in it is not to be trusted.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let log = fs_err::OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(flags).open(&path)?;
    let meta = log.metadata()?;
    ensure!(meta.is_file() && meta.nlink() == 1, "{} is not a plain file: remove it", path.display());
    rustix::fs::fchmod(&log, rustix::fs::Mode::from_raw_mode(0o640))?;
    std::os::unix::fs::fchown(&log, owner.map(|owner| owner.uid), owner.map(|owner| owner.gid))?;
    Ok(log.into())
}

/// Follows a file from its present end, also when it is replaced or emptied.
pub fn follow_file(path: &Path, each: Sink) -> Result<()> {
    let (mut inode, mut offset) = path.metadata().map_or((0, 0), |meta| (meta.ino(), meta.len()));
    pump(each, |buffer| {
        let mut count = 0;
        if fsx::exists(path) {
            let mut file = fs_err::File::open(path)?;
            let meta = file.metadata()?;
            if meta.ino() != inode || meta.len() < offset {
                (inode, offset) = (meta.ino(), 0);
            }
            file.seek(SeekFrom::Start(offset))?;
            count = file.read(buffer)?;
            offset += count as u64;
        }
        if count == 0 {
            std::thread::sleep(PAUSE);
        }
        Ok(Some(count))
    })
}

/// Follows what a program writes to both its outputs, and ends the program afterwards.
pub fn follow_command(mut command: Command, each: Sink) -> Result<()> {
    let name = command.get_program().display().to_string();
    let (mut output, input) = std::io::pipe()?;
    command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
    let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    drop(command);
    let followed = pump(each, |buffer| {
        match poll(&mut [PollFd::new(&output, PollFlags::IN)], Some(&Timespec::try_from(PAUSE)?)) {
            Ok(0) | Err(rustix::io::Errno::INTR) => return Ok(Some(0)),
            ready => ready?,
        };
        let count = output.read(buffer)?;
        if count == 0 {
            let status = child.wait()?;
            ensure!(status.success(), "{name} failed ({status})");
        }
        Ok((count > 0).then_some(count))
    });
    child.kill()?;
    child.wait()?;
    followed
}

/// Cuts what `read` gives into lines. `read` waits a moment when there is nothing, and gives `None` at the end.
fn pump(each: Sink, mut read: impl FnMut(&mut [u8]) -> Result<Option<usize>>) -> Result<()> {
    let mut buffer = vec![0; CHUNK];
    let mut pending = Vec::new();
    let mut called = Instant::now();
    while let Some(count) = read(&mut buffer)? {
        pending.extend(&buffer[..count]);
        let idle = called.elapsed() >= Duration::from_secs(1);
        // A prompt has no newline, and is shown once nothing more comes.
        let unfinished = if (idle && count == 0) || pending.len() > CHUNK { pending.len() } else { 0 };
        let ready = memchr::memrchr(b'\n', &pending).map_or(unfinished, |end| end + 1);
        if ready == 0 && !idle {
            continue;
        }
        let text = String::from_utf8_lossy(&pending[..ready]);
        if !(if ready == 0 { each("") } else { text.lines().all(&mut *each) }) {
            return Ok(());
        }
        pending.drain(..ready);
        called = Instant::now();
    }
    String::from_utf8_lossy(&pending).lines().all(each);
    Ok(())
}
