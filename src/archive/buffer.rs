//! Private memory for one frame at a time.

use memmap2::{Advice, MmapMut};

const HUGE_PAGE: usize = 2 << 20;
/// Up to here, clearing a huge page would cost more than it saves.
const SMALL: usize = 256 << 10;
/// An emulating QEMU reads this far past what BLAKE3 hashes with AVX2, and faults if nothing is there.
const SLACK: usize = 16;

/// It only grows, so that using it again costs nothing. It asks for huge pages, since zstd reads back all over a frame.
#[derive(Default)]
pub(super) struct Buffer(Option<MmapMut>);

impl Buffer {
    /// Room for `length` bytes, with whatever it held before.
    pub fn room(&mut self, length: usize) -> &mut [u8] {
        self.0.take_if(|map| map.len() < length + SLACK);
        let map = self.0.get_or_insert_with(|| {
            let size = if length <= SMALL { SMALL + SLACK } else { (length + SLACK).next_multiple_of(HUGE_PAGE) };
            let map = MmapMut::map_anon(size).expect("out of memory");
            // A kernel without huge pages refuses, and is only slower.
            let _ = map.advise(Advice::HugePage);
            map
        });
        &mut map[..length]
    }
}
