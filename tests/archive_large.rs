//! A file past 8 GiB in an installer past 4 GiB, in bounded memory. `scripts/suites/archive` runs it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;

use knarr::archive::{Archive, Error, PackOptions, Packer};
use knarr::internal::archive::{Content, Entry, EntryKind, Feed, PackerExt};
use sha2::{Digest, Sha256};

const GIB: u64 = 1 << 30;
const SIZE: u64 = 8 * GIB + 4096 + 5;
/// Longer than a frame, so that zstd cannot see it repeat.
const PERIOD: usize = 5 << 20;

/// Noise up to just past 4 GiB and then ones, with its own offset at the start of each 4 KiB.
struct Large {
    entry: Option<Entry>,
    noise: Vec<u8>,
}

impl Feed for Large {
    fn next_entry(&mut self) -> anyhow::Result<Option<(Entry, Content)>> {
        Ok(self.entry.take().map(|entry| (entry, Content::Fed)))
    }

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> anyhow::Result<()> {
        for (block, at) in buf.chunks_mut(4096).zip((offset..).step_by(4096)) {
            let source = if at < 4 * GIB + GIB / 32 { &self.noise[at as usize % PERIOD..] } else { &[1; 4096] };
            block.copy_from_slice(&source[..block.len()]);
            block[..5].copy_from_slice(&at.to_le_bytes()[..5]);
        }
        Ok(())
    }
}

#[test]
fn sizes_past_32_bits_are_exact_checked_and_cheap_in_memory() {
    let temp = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (path, out) = (temp.path().join("file"), temp.path().join("out"));
    let noise = (0..PERIOD / 32).flat_map(|number| Sha256::digest(number.to_le_bytes())).collect();
    let mut large = Large { entry: Some(Entry::new("", EntryKind::File { size: SIZE, extents: None }, 0o644)), noise };
    let mut file = File::create_new(&path).unwrap();
    let mut packer = Packer::new(&mut file, b"", PackOptions::default().with_level(1).with_threads(2)).unwrap();
    packer.add_feed("large", &mut large).unwrap();
    packer.add_bytes("after", 0o644, b"after").unwrap();
    packer.finish("large", "1.0.0", "any", |_| Ok(Vec::new())).unwrap();

    let archive = Archive::open(&path).unwrap();
    assert_eq!(archive.pluck("after").unwrap(), b"after");
    archive.unfold_part("large", &out, &|_| {}).unwrap();
    let script = "set -o pipefail; zstd -dc file | tar -xO large | cmp - out";
    assert!(Command::new("bash").args(["-c", script]).current_dir(&temp).status().unwrap().success());
    let unfolded = File::open(&out).unwrap();
    assert_eq!(unfolded.metadata().unwrap().len(), SIZE);
    for offset in (0..=8).map(|gib| gib * GIB) {
        let [mut found, mut expected] = [[0; 4101]; 2];
        unfolded.read_exact_at(&mut found, offset).unwrap();
        large.read_at(&mut expected, offset).unwrap();
        assert!(found == expected, "at {offset}");
    }

    for offset in [4 * GIB + 9, 2 * GIB + 9] {
        let mut byte = [0];
        file.read_exact_at(&mut byte, offset).unwrap();
        file.write_all_at(&[!byte[0]], offset).unwrap();
        let outcome = archive.verify_digests(&|_| {});
        assert!(matches!(&outcome, Err(Error::Damaged { range, .. }) if range.contains(&offset)), "{outcome:?}");
    }

    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak_kib: usize =
        status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse().unwrap();
    let threads = std::thread::available_parallelism().unwrap().get().clamp(2, 8);
    assert!(peak_kib < threads * (32 << 10), "{peak_kib} KiB with {threads} threads");
}
