//! The input is the tar of a part called `p`, and a last byte that says after how many blocks its first frame ends.
#![no_main]

use knarr_fuzz::{exercise, forge};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((cut, tar)) = input.split_last() else { return };
    let mut tar = tar.to_vec();
    forge::sum_headers(&mut tar);
    let (first, second) = tar.split_at(tar.len().min(usize::from(*cut) * 512));
    // Totals are compared at a part's last frame, so with one more frame all before it is written to the disk.
    let last = forge::entry(b'0', "p/last", "", b"");
    let frames: Vec<&[u8]> = [first, second, &last].into_iter().filter(|frame| !frame.is_empty()).collect();
    let (payload, index) = forge::one_part(&frames, [1000, 1 << 24, 1 << 24]);
    exercise(forge::file(&payload, index.to_string().as_bytes()));
});
