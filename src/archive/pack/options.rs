//! The settings of a packer.

/// How to pack. Only `level` and `mtime` affect the bytes that are written.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PackOptions {
    /// The zstd level, 1 to 22. Higher levels also use larger frames.
    pub level: i32,
    /// The time of every entry, in seconds since 1970.
    pub mtime: u64,
    /// 0 for one on each core.
    pub threads: usize,
}

impl Default for PackOptions {
    /// Level 3 on all cores, dated 2 January 1980: `tar` warns about 1970, and zip files cannot hold an earlier year.
    fn default() -> Self {
        Self { level: 3, mtime: 315_619_200, threads: 0 }
    }
}

impl PackOptions {
    /// Sets the zstd level.
    #[must_use]
    pub fn with_level(self, level: i32) -> Self {
        Self { level, ..self }
    }

    /// Sets the time of every entry.
    #[must_use]
    pub fn with_mtime(self, mtime: u64) -> Self {
        Self { mtime, ..self }
    }

    /// Sets the number of threads.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The size at which the installer's frame `number` is full, while it takes a file of `stored` bytes.
    ///
    /// One large file gains little from a large frame, and a smaller one stays in the cache from its reading to its
    /// writing. After 64 GiB of such frames the room in the index counts for more.
    pub(super) fn frame_bytes(&self, number: usize, stored: u64) -> usize {
        match self.level {
            ..=3 if stored >= 4 << 20 && number < 32_768 => 2 << 20,
            ..=9 => 4 << 20,
            10..=15 => 8 << 20,
            _ => 12 << 20,
        }
    }
}
