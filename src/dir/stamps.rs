//! Telling, without reading a file, that it is still as it was when it was copied.
//!
//! A stamp is a digest of a file's inode number and times. No program can set the change time, but that alone does not
//! prove that nothing was written:
//!
//! - It moves in ticks of up to a second, and is set when a write begins. So a file that changed shortly before a pass
//!   gets no stamp, and nor does one whose time lies ahead.
//! - A write through a map sets it only if the page was clean. So each pass flushes the file system before it reads.
//! - Some file systems never set it for such a write, or take it from another host. Their files get no stamps.
//! - A clock that is set back could give the same time twice, and a power cut can keep a write but lose its time. So all
//!   stamps are void once the clock was set or the system has restarted.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::handle::{Dir, Stat};

/// How long a file must have been left alone when a pass begins.
const SETTLED: Duration = Duration::from_secs(2);
/// A clock that was set by less than this cannot return to the time of a settled file.
const CLOCK_STEP: Duration = Duration::from_millis(500);
/// What `statfs` calls ext4, XFS and btrfs.
const TRUSTED: [u32; 3] = [0xEF53, 0x5846_5342, 0x9123_683E];

type Digest = [u8; 16];
pub type Stamp = Digest;

/// The stamps of the files in a draft of a copy.
#[derive(Default)]
pub struct Stamps {
    /// By the digest of the copy's path.
    files: HashMap<Digest, Stamp>,
    /// When they were made: the digest of the boot's id, and the time of that boot by the clock, in nanoseconds.
    epoch: (Digest, u128),
    /// In this pass, a file that has changed since then gets no stamp.
    settled_at: Duration,
    /// For each device that this pass has met, whether its times can be trusted.
    devices: HashMap<u64, bool>,
}

impl Stamps {
    /// Reads what [`Self::to_bytes`] gave, unless that is void.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let ([boot, booted_at, pairs @ ..], []) = bytes.as_chunks() else { return Self::default() };
        let files = pairs.as_chunks().0.iter().map(|&[path, stamp]| (path, stamp)).collect();
        let mut stamps = Self { files, epoch: (*boot, u128::from_le_bytes(*booted_at)), ..Self::default() };
        stamps.check_epoch();
        stamps
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let pairs = self.files.iter().flat_map(|(path, stamp)| [*path, *stamp]);
        [self.epoch.0, self.epoch.1.to_le_bytes()].into_iter().chain(pairs).flatten().collect()
    }

    fn check_epoch(&mut self) {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").map(|id| digest(&[&id]));
        let epoch = (boot.unwrap_or_else(|_| rand::random()), now().saturating_sub(uptime()).as_nanos());
        if epoch.0 != self.epoch.0 || epoch.1.abs_diff(self.epoch.1) > CLOCK_STEP.as_nanos() {
            (self.files, self.epoch) = (HashMap::new(), epoch);
        }
    }

    pub fn begin_pass(&mut self) {
        self.check_epoch();
        self.settled_at = now().saturating_sub(SETTLED);
        self.devices.clear();
    }

    /// Whether a file that is read from now on may get a stamp.
    pub fn can_trust(&mut self, folder: &Dir, file: &Stat) -> bool {
        let is_settled = Duration::try_from(file.changed).is_ok_and(|changed| changed < self.settled_at);
        self.keeps_times(folder) && file.id.0 == folder.stat.id.0 && is_settled
    }

    /// Whether any file of a folder's file system can have a stamp.
    pub fn keeps_times(&mut self, folder: &Dir) -> bool {
        *self.devices.entry(folder.stat.id.0).or_insert_with(|| {
            rustix::fs::fstatfs(folder).is_ok_and(|it| TRUSTED.contains(&(it.f_type as u32)))
                && folder.sync_file_system().is_ok()
        })
    }

    /// Whether the last pass has met a file system whose files can have stamps.
    pub fn are_possible(&self) -> bool {
        self.devices.values().any(|keeps_times| *keeps_times) || !self.files.is_empty()
    }

    /// For a caller that keeps the stamps itself. One that is void never comes again.
    pub fn of(&self, Stat { id, size, changed, modified, .. }: &Stat) -> Stamp {
        let times = [changed.tv_sec, changed.tv_nsec, modified.tv_sec, modified.tv_nsec].map(i64::to_le_bytes);
        let (numbers, (boot, booted_at)) = ([id.0, id.1, *size].map(u64::to_le_bytes), self.epoch);
        digest(&[numbers.as_flattened(), times.as_flattened(), &boot, &booted_at.to_le_bytes()])
    }

    pub fn insert(&mut self, copy: &Path, original: &Stat) {
        self.files.insert(key(copy), self.of(original));
    }

    /// Forgets a copy's stamp, and says whether the original still had it.
    pub fn take(&mut self, copy: &Path, original: &Stat) -> bool {
        !self.files.is_empty() && self.files.remove(&key(copy)) == Some(self.of(original))
    }
}

fn key(copy: &Path) -> Digest {
    digest(&[copy.as_os_str().as_encoded_bytes()])
}

fn digest(pieces: &[&[u8]]) -> Digest {
    let hash = blake3::hash(&pieces.concat());
    std::array::from_fn(|at| hash.as_bytes()[at])
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Nobody can set this clock.
fn uptime() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_are_void_after_a_restart_or_a_step_of_the_clock() {
        let (copy, file) = (Path::new("copy"), Stat::default());
        let holds_after = |change: fn(&mut Stamps)| {
            let mut stamps = Stamps::default();
            stamps.begin_pass();
            stamps.insert(copy, &file);
            change(&mut stamps);
            let mut later = Stamps::from_bytes(&stamps.to_bytes());
            let holds = later.take(copy, &file);
            assert_eq!(later.of(&file) == stamps.of(&file), holds);
            holds
        };
        assert!(holds_after(|_| ()));
        assert!(!holds_after(|stamps| stamps.epoch.0[0] ^= 1));
        assert!(!holds_after(|stamps| stamps.epoch.1 += SETTLED.as_nanos()));
        assert!(!holds_after(|stamps| stamps.epoch.1 -= SETTLED.as_nanos()));
    }

    #[test]
    fn neither_a_fresh_file_nor_one_on_tmpfs_is_trusted() {
        let mut stamps = Stamps::default();
        stamps.begin_pass();
        let mut trusts = |folder: &Path, seconds_ago: i64| {
            let folder = Dir::open(folder).unwrap();
            let changed = rustix::fs::Timespec { tv_sec: now().as_secs().cast_signed() - seconds_ago, tv_nsec: 0 };
            stamps.can_trust(&folder, &Stat { changed, ..folder.stat.clone() })
        };
        assert!(!trusts("/dev/shm".as_ref(), 3600));
        assert!(!trusts(&std::env::temp_dir(), 0) && !trusts(&std::env::temp_dir(), -3600));
    }
}
