//! A service's output.

use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::account::{Account, run_as};
use super::backend::Backend;
use super::instance::{Service, own_folder};
use crate::layout::Layout;
use crate::log::{kept, writer};
use crate::process::{Capture, Command};
use crate::{fsx, nofollow};

/// Takes a line, or `""` after an idle second, and says whether to go on.
pub type Sink<'a> = &'a mut dyn FnMut(&str) -> bool;

const PAUSE: Duration = Duration::from_millis(100);
const CHUNK: usize = 64 << 10;

/// Opens the log for the service's user, who may reopen it as `/dev/stdout`.
pub fn open(service: Service, owner: Option<&Account>) -> Result<std::fs::File> {
    let path = service.log();
    path.parent().map_or(Ok(()), |folder| fsx::make_dir(folder, 0o755))?;
    let log = kept::open(&path)?;
    rustix::fs::fchmod(&log, rustix::fs::Mode::from_raw_mode(0o640))?;
    std::os::unix::fs::fchown(&log, owner.map(|owner| owner.uid), owner.map(|owner| owner.gid))?;
    Ok(log.into())
}

/// Where the output of a service that Knarr starts itself is to go: to a log writer, or else straight to its log.
pub fn output(service: Service, owner: Option<&Account>) -> Result<std::fs::File> {
    let (log, mut command) = (open(service, owner)?, Command::new(writer::program(service.layout)));
    run_as(&mut command, owner);
    let Ok(pipe) = writer::start(&mut command, &service.log()) else { return Ok(log) };
    std::os::unix::fs::fchown(&pipe, owner.map(|owner| owner.uid), owner.map(|owner| owner.gid))?;
    Ok(pipe)
}

/// Removes the log writer's program once no service is left that needs it.
pub fn remove_unused_writer(layout: &Layout) -> Result<()> {
    let mut backends = Backend::ALL.iter().filter(|backend| backend.logs_to_file());
    let is_used = |backend: &Backend| fsx::entries(&own_folder(*backend, "", layout)).is_ok_and(|all| !all.is_empty());
    if backends.any(is_used) { Ok(()) } else { writer::remove(layout) }
}

/// Follows a log that Knarr keeps from its present end, also when it is rotated, replaced or emptied.
pub fn follow_file(path: &Path, each: Sink) -> Result<()> {
    let mut held = nofollow::open_log(path)?;
    held.iter_mut().try_for_each(|file| file.seek(SeekFrom::End(0)).map(drop))?;
    pump(&mut |line| each(kept::split(line).1), |pending| {
        // It is opened first, so that the one before it has all its lines by the time that it is read to its end.
        let named = nofollow::open_log(path)?;
        let count = held.as_mut().map_or(Ok(0), |file| file.take(CHUNK as u64).read_to_end(pending))?;
        if count == 0 {
            let is_same = match (&mut held, &named) {
                (Some(held), Some(named)) => {
                    held.metadata()?.ino() == named.metadata()?.ino()
                        && held.stream_position()? <= named.metadata()?.len()
                }
                (_, named) => named.is_none(),
            };
            if is_same { std::thread::sleep(PAUSE) } else { held = named }
        }
        Ok(Some(count))
    })
}

/// Follows what a program writes to both its outputs, and ends the program afterwards.
pub fn follow_command(mut command: Command, each: Sink) -> Result<()> {
    let mut child = command.stop_with_parent().capture(Capture::MergedPipe).spawn()?;
    pump(each, |pending| {
        if !child.has_open_pipes() {
            return child.finish().map(|()| None);
        }
        let before = pending.len();
        child.read(PAUSE, |_, bytes| Ok(pending.write_all(bytes)?))?;
        Ok(Some(pending.len() - before))
    })
}

/// Cuts what `read` appends into lines. `read` gives the count, after a moment if that is 0, and `None` at the end.
fn pump(each: Sink, mut read: impl FnMut(&mut Vec<u8>) -> Result<Option<usize>>) -> Result<()> {
    let mut pending = Vec::new();
    let mut called = Instant::now();
    while let Some(count) = read(&mut pending)? {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of a script up to `last`, and how following it ended.
    fn follow(script: &str, last: &str) -> (Vec<String>, Result<()>) {
        let (mut shell, mut lines) = (Command::new("sh"), Vec::new());
        shell.args(["-c", script]);
        let ended = follow_command(shell, &mut |line| {
            lines.extend((!line.is_empty()).then(|| line.to_owned()));
            line != last
        });
        (lines, ended)
    }

    #[test]
    fn a_program_is_followed_on_both_outputs_until_it_ends() {
        let (lines, ended) = follow("echo one; echo two >&2; printf three", "never");
        assert_eq!(lines, ["one", "two", "three"]);
        ended.unwrap();
        assert_eq!(follow("exit 3", "never").1.unwrap_err().to_string(), "sh failed (exit status: 3)");
    }

    #[test]
    fn a_program_is_ended_when_no_more_is_wanted() {
        let (lines, ended) = follow("echo $$; echo enough; exec sleep 600", "enough");
        ended.unwrap();
        assert!(!Path::new("/proc").join(&lines[0]).exists());
    }
}
