//! What goes on beside the stages: the room that the site takes, and what it tries to reach.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use knarr::internal::fsx;
use knarr::internal::watch::{Attempt, attempt_in};

const TICK: Duration = Duration::from_millis(50);
/// A stage that makes more different attempts than this has failed anyway.
const MOST_ATTEMPTS: usize = 1000;

/// What has been seen since the last reading.
#[derive(Default)]
pub struct Reading {
    pub peak_bytes: u64,
    /// How often each was made, by the virtual machine that has made it.
    pub attempts: BTreeMap<(Option<String>, Attempt), u64>,
}

#[derive(Clone)]
pub struct Monitor {
    reading: Arc<Mutex<Reading>>,
    /// Asks for a look at once, and takes where to say that it is done.
    requests: mpsc::Sender<mpsc::Sender<()>>,
}

impl Monitor {
    /// The consoles of the virtual machines are in `state_dir`. Both folders are as this thread sees them.
    pub fn start(scratch: &Path, state_dir: PathBuf) -> Self {
        let (requests, asked) = mpsc::channel();
        let this = Self { reading: Arc::default(), requests };
        let (monitor, scratch) = (this.clone(), scratch.to_owned());
        std::thread::spawn(move || {
            let (mut consoles, mut next_walk) = (Consoles { state_dir, open: HashMap::new() }, Instant::now());
            loop {
                let asker = asked.recv_timeout(TICK).ok();
                consoles.follow(|machine, attempt| monitor.record(Some(machine), attempt));
                if asker.is_some() || Instant::now() >= next_walk {
                    let (began, bytes) = (Instant::now(), fsx::disk_bytes(&scratch));
                    // Looking must not slow the stage much.
                    next_walk = began + 20 * began.elapsed();
                    let mut reading = monitor.reading();
                    reading.peak_bytes = reading.peak_bytes.max(bytes);
                }
                drop(asker);
            }
        });
        this
    }

    fn reading(&self) -> MutexGuard<'_, Reading> {
        self.reading.lock().expect("no panic under this lock")
    }

    pub fn record(&self, machine: Option<&str>, attempt: Attempt) {
        let (attempts, key) = (&mut self.reading().attempts, (machine.map(str::to_owned), attempt));
        if attempts.len() < MOST_ATTEMPTS || attempts.contains_key(&key) {
            *attempts.entry(key).or_default() += 1;
        }
    }

    pub fn take_reading(&self) -> Reading {
        let (asker, done) = mpsc::channel();
        let _ = self.requests.send(asker).map(|()| done.recv());
        std::mem::take(&mut self.reading())
    }
}

/// Each is kept open, since an undo removes it.
struct Consoles {
    state_dir: PathBuf,
    /// By their inodes: the machine, the file, and the start of a line.
    open: HashMap<u64, (String, BufReader<File>, Vec<u8>)>,
}

impl Consoles {
    fn follow(&mut self, mut each: impl FnMut(&str, Attempt)) {
        let within = |folder: PathBuf| fsx::entries(&folder).unwrap_or_default();
        for machine in within(self.state_dir.join("products")).into_iter().flat_map(|it| within(it.join("machines"))) {
            let Ok(file) = File::open(machine.join("console.log")) else { continue };
            let name = machine.file_name().unwrap_or_default().display().to_string();
            let inode = file.metadata().map_or(0, |file| file.ino());
            self.open.entry(inode).or_insert_with(|| (name, BufReader::new(file), Vec::new()));
        }
        for (machine, file, line) in self.open.values_mut() {
            while file.read_until(b'\n', line).is_ok() && line.ends_with(b"\n") {
                attempt_in(&String::from_utf8_lossy(line)).into_iter().for_each(|attempt| each(machine, attempt));
                line.clear();
            }
        }
    }
}
