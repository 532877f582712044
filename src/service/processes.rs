//! The machine's processes, as `/proc` shows them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, PidfdFlags, Signal};

use crate::{fsx, poll};

/// Too short for the kernel to go through all process numbers.
const TABLE_LIFE: Duration = Duration::from_secs(2);
/// So many of the newest process numbers may belong to processes that `/proc` does not show yet.
const BEING_BORN: u32 = 16;
/// The longest wait for the kernel to load a process's next program.
const EXEC_TIME: Duration = Duration::from_secs(1);

/// One line of `/proc/PID/stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub(super) parent: u32,
    pub(super) session: u32,
    /// In hundredths of a second since boot.
    pub(super) started: u64,
    /// Its wait status, if it is a zombie.
    pub(super) ended: Option<i32>,
    /// It is a further thread of a process, which `/proc` shows only when asked for its number.
    is_thread: bool,
    /// The size of its environment, unless the kernel is still loading its program.
    environment_bytes: Option<u64>,
}

impl Process {
    pub fn find(pid: u32) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    pub(super) fn parse(stat: &str) -> Option<Self> {
        // The name between the brackets can hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        // The first thread shows as a zombie while others may still hold the process's ports and locks.
        let dead = matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1");
        // It is busy and has memory, but no address for its code yet.
        let is_in_exec = matches!(field(3)?, "R" | "D") && field(23)? != "0" && field(26)? == "0";
        let address = |number| field(number).and_then(|it| it.parse::<u64>().ok()).unwrap_or(0);
        Some(Self {
            pid: stat.split_once(' ')?.0.parse().ok()?,
            parent: field(4)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            started: field(22)?.parse().ok()?,
            is_thread: field(38) == Some("-1"),
            environment_bytes: (!is_in_exec).then(|| address(51).saturating_sub(address(50))),
            ended: dead.then(|| field(52).and_then(|status| status.parse().ok()).unwrap_or(0)),
        })
    }

    pub fn all() -> Vec<Self> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::find(entry.file_name().to_str()?.parse().ok()?)).collect()
    }

    pub fn parent(&self) -> Option<Self> {
        Self::find(self.parent)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }

    /// The same process as it is now, if it still has its pid.
    pub(super) fn now(&self) -> Option<Self> {
        Self::find(self.pid).filter(|now| now.is(self))
    }

    pub fn is_alive(&self) -> bool {
        self.now().is_some_and(|now| now.ended.is_none())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let Some(pid) = Pid::from_raw(self.pid as i32) else { return Ok(()) };
        // A handle taken before the check cannot come to mean another process. Kernels before 5.3 have none.
        let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty());
        let sent = match handle {
            _ if !self.is_alive() => Ok(()),
            Ok(handle) => rustix::process::pidfd_send_signal(handle, signal),
            Err(_) => rustix::process::kill_process(pid, signal),
        };
        match sent {
            Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(()),
            Err(error) => anyhow::bail!("cannot signal process {}: {error}; run as its user or as root", self.pid),
        }
    }

    /// During an `exec` the kernel shows an empty environment or a part of one, so this waits for the whole.
    fn environment(&self) -> Vec<u8> {
        let mut found = Vec::new();
        poll::until(EXEC_TIME, || {
            let Ok(read) = std::fs::read(self.file("environ")) else { return true };
            found = read;
            // qemu-user gives the size of its own as 0.
            self.now().is_none_or(|now| now.environment_bytes.is_some_and(|bytes| bytes <= found.len() as u64))
        });
        found
    }

    pub fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }
}

/// A process as it was when it was last read. It may have ended since.
#[derive(Clone)]
pub struct Seen {
    pub process: Process,
    /// The entries of its environment by which Knarr knows the processes of a service or a hook.
    marks: Vec<Vec<u8>>,
}

impl Seen {
    fn of(process: Process) -> (u32, Self) {
        let environment = process.environment();
        let is_mark = |entry: &&[u8]| entry.starts_with(b"KNARR_");
        (
            process.pid,
            Self { process, marks: environment.split(|&byte| byte == 0).filter(is_mark).map(Vec::from).collect() },
        )
    }

    /// Whether its environment has this `KNARR_NAME=value`.
    pub fn has_mark(&self, mark: &[u8]) -> bool {
        self.marks.iter().any(|own| own == mark)
    }
}

struct Table {
    seen: Arc<BTreeMap<u32, Seen>>,
    made: Instant,
    /// The newest process number at the last two looks. One that was being born at a look is read again at the next.
    newest: [u32; 2],
}

/// Every process that exists now, and some that have ended.
///
/// Reading all of `/proc` for each of many services would take quadratic time. A process is born into its family and
/// its marks, so for a while only those are read that were born since.
pub fn recent() -> Arc<BTreeMap<u32, Seen>> {
    static TABLE: Mutex<Option<Table>> = Mutex::new(None);
    let mut table = TABLE.lock().unwrap_or_else(PoisonError::into_inner);
    let newest = std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok().and_then(|text| text.trim().parse().ok());
    match (&mut *table, newest) {
        (Some(Table { seen, made, newest: [earlier, last] }), Some(newest))
            if made.elapsed() < TABLE_LIFE && newest >= *last && (newest - *earlier) as usize <= seen.len() =>
        {
            let born = (*earlier + 1..=newest).filter_map(Process::find).filter(|process| !process.is_thread);
            born.map(Seen::of).for_each(|(pid, process)| drop(Arc::make_mut(seen).insert(pid, process)));
            (*earlier, *last) = (*last, newest);
            seen.clone()
        }
        _ => {
            let seen = Arc::new(Process::all().into_iter().map(Seen::of).collect::<BTreeMap<_, _>>());
            let looks = newest.map(|newest| [newest.saturating_sub(BEING_BORN), newest]);
            *table = looks.map(|newest| Table { seen: seen.clone(), made: Instant::now(), newest });
            seen
        }
    }
}

/// The arguments of root's running program of this name, leaving out those in containers.
pub fn arguments_of(program: &str) -> Option<Vec<String>> {
    let mounts = std::fs::read_link("/proc/self/ns/mnt").ok();
    Process::all().into_iter().find_map(|process| {
        let named = std::fs::read_to_string(process.file("comm")).ok()?.trim_end() == program;
        let ours = named
            && process.file("").metadata().ok()?.uid() == 0
            && std::fs::read_link(process.file("ns/mnt")).ok() == mounts;
        let line = ours.then(|| std::fs::read(process.file("cmdline")).ok())??;
        Some(String::from_utf8_lossy(&line).split_terminator('\0').skip(1).map(str::to_owned).collect())
    })
}

/// The inodes of the sockets that a process and its descendants have open, as far as this user may know.
pub fn sockets_under(pid: u32) -> Vec<u64> {
    let (mut family, mut others): (Vec<_>, Vec<_>) = Process::all().into_iter().partition(|process| process.pid == pid);
    adopt_descendants(&mut family, &mut others);
    let inode = |file: PathBuf| {
        file.read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
    };
    family.iter().flat_map(|process| fsx::entries(&process.file("fd")).unwrap_or_default()).filter_map(inode).collect()
}

/// Moves the descendants of `members` there from `others`.
pub(super) fn adopt_descendants(members: &mut Vec<Process>, others: &mut Vec<Process>) {
    while let Some(child) = others.iter().position(|other| members.iter().any(|member| member.pid == other.parent)) {
        members.push(others.swap_remove(child));
    }
}

/// How long a process has run.
pub fn age(pid: u32) -> Option<Duration> {
    let uptime = std::fs::read_to_string("/proc/uptime").ok()?;
    let uptime = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    Some(uptime.saturating_sub(Duration::from_millis(Process::find(pid)?.started * 10)))
}
