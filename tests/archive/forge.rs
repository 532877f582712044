//! Writes files from `docs/format.md` alone, with true digests around any content. The fuzz targets use it too.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const PART: &str = "p";

fn skippable(content: &[u8]) -> Vec<u8> {
    [&[0x50, 0x2a, 0x4d, 0x18], &(content.len() as u32).to_le_bytes(), content].concat()
}

/// A seal around the text that follows its first marker.
pub fn seal(text: &[u8]) -> Vec<u8> {
    let mut content = [b"\n-----BEGIN KNARR STATEMENT-----\n", text].concat();
    content.resize(16_384 - 8, b'\n');
    skippable(&content)
}

/// A file with an empty stub.
pub fn file(payload: &[u8], index: &[u8]) -> Vec<u8> {
    let index = skippable(index);
    let body = [payload, &index].concat();
    let [whole, stub, pin] = [&body[..], b"", &index].map(Sha256::digest);
    let text = format!(
        "format: 1\nname: forged\nversion: 1.0.0\nstub-bytes: 0\nbody-sha256: {whole:x}\nstub-sha256: {stub:x}\n\
         index-offset: {}\nindex-bytes: {}\nindex-sha256: {pin:x}\n-----END KNARR STATEMENT-----\n",
        payload.len(),
        index.len()
    );
    [body, seal(text.as_bytes())].concat()
}

/// The payload and the index of one part with these frames. `totals` are its entries, bytes and disk bytes.
pub fn one_part(frames: &[&[u8]], totals: [u64; 3]) -> (Vec<u8>, Value) {
    let (mut payload, mut rows, mut packed_bytes) = (Vec::new(), Vec::new(), 0);
    for tar in frames.iter().chain([&&[0; 1024][..]]) {
        let packed = zstd::bulk::compress(tar, 1).unwrap();
        rows.push(json!([packed.len(), tar.len(), format!("{:x}", Sha256::digest(&packed))]));
        packed_bytes = payload.len();
        payload.extend(packed);
    }
    let [entries, bytes, disk_bytes] = totals;
    let part = json!({
        "name": PART, "digest": "0".repeat(64), "frames": frames.len(), "packed_bytes": packed_bytes,
        "entries": entries, "bytes": bytes, "disk_bytes": disk_bytes,
    });
    (payload, json!({"parts": [part], "frames": rows}))
}

/// Sets the checksum of each block that looks like a tar header.
pub fn sum_headers(tar: &mut [u8]) {
    for block in tar.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().map(|byte| u32::from(*byte)).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
}

/// An entry with short names, mode 0755 and time 0.
pub fn entry(flag: u8, name: &str, link: &str, content: &[u8]) -> Vec<u8> {
    let mut tar = vec![0; 512];
    let numbers = format!("{:07o}\0{:07o}\0{:07o}\0{:011o}\0{:011o}\0", 0o755, 0, 0, content.len(), 0);
    for (at, text) in [(0, name), (100, &numbers), (157, link), (257, "ustar\x0000")] {
        tar[at..at + text.len()].copy_from_slice(text.as_bytes());
    }
    tar[156] = flag;
    sum_headers(&mut tar);
    tar.extend(content);
    tar.resize(tar.len().next_multiple_of(512), 0);
    tar
}
