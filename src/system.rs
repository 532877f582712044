//! What this process has been given to run with.

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// How many threads can run at once.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many cores to keep busy with the data of one disk. Past eight, it sets the pace and more would only cost memory.
pub(crate) fn cores_per_disk() -> usize {
    cores().min(8)
}
