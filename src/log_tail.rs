//! The end of a log file.

use std::path::Path;

use anyhow::Result;
use fs_err::os::unix::fs::FileExt;

use crate::{nofollow, text};

const MIB: u64 = 1 << 20;
/// A log may have no line ends at all, so reading stops after a MiB for each line, and after this many in all.
const MOST_MIB: u64 = 64;

/// The last `count` lines of a log; nothing if it does not exist. No link is followed. If they are too large, a first
/// line says what is left out.
pub fn read(path: &Path, count: usize) -> Result<String> {
    nofollow::open_log(path)?.map_or(Ok(String::new()), |file| of_file(&file, &path.display().to_string(), count))
}

/// The same for an open file, which is known as `name`.
pub fn of_file(file: &fs_err::File, name: &str, count: usize) -> Result<String> {
    if count == 0 {
        return Ok(String::new());
    }
    let (size, limit_mib) = (file.metadata()?.len(), MOST_MIB.min(count as u64));
    let mut window = 64 << 10;
    loop {
        let mut bytes = vec![0; size.min(window) as usize];
        let length = file.read_at(&mut bytes, size.saturating_sub(window))?;
        let end = bytes[..length].trim_ascii_end();
        if size <= window || memchr::memchr_iter(b'\n', end).count() >= count {
            return Ok(text::last_lines(end, count));
        }
        if window == limit_mib * MIB {
            let whole_lines = memchr::memchr(b'\n', end).map_or(end, |at| &end[at + 1..]);
            let lines = text::last_lines(whole_lines, count);
            return Ok(format!("[Only the last {limit_mib} MiB are shown. The rest is in {name}]\n{lines}"));
        }
        window = (window * 4).min(limit_mib * MIB);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tail(log: &str, count: usize) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, log).unwrap();
        read(file.path(), count).unwrap()
    }

    #[test]
    fn all_the_lines_that_are_asked_for_are_given() {
        // With 64 bytes a line, the first window starts exactly at a line.
        let lines: Vec<String> = (0..40_000).map(|number| format!("{number:063}")).collect();
        let log = lines.join("\n") + "\n";
        for count in [0, 1, 1023, 1024, 1025, 30_000, 40_000, usize::MAX] {
            assert!(tail(&log, count) == lines[lines.len().saturating_sub(count)..].join("\n"), "{count}");
        }
        assert_eq!(tail("one\ntwo", 1), "two");
    }

    #[test]
    fn a_log_that_is_cut_says_so() {
        let shown = tail(&format!("{}\nlast\n", "x".repeat(3 << 20)), 2);
        assert!(shown.starts_with("[Only the last 2 MiB are shown. The rest is in /") && shown.ends_with("]\nlast"));
    }
}
