//! The input is the index of a small, sound payload.
#![no_main]

use knarr_fuzz::{exercise, forge};

libfuzzer_sys::fuzz_target!(
    init: {
        let corpus = std::env::args().skip(1).find(|argument| std::path::Path::new(argument).is_dir());
        for (folder, (name, index)) in corpus.iter().cycle().zip([("sound", sound().1), ("blake3", with_blake3())]) {
            std::fs::write(format!("{folder}/{name}"), index.to_string()).unwrap();
        }
    },
    |index: &[u8]| exercise(forge::file(&sound().0, index))
);

fn sound() -> (Vec<u8>, serde_json::Value) {
    let file = forge::entry(b'0', "p/a", "", &[1; 9000]);
    let (start, rest) = file.split_at(512 + 4096);
    let (middle, end) = rest.split_at(4096);
    forge::one_part(&[&forge::entry(b'5', "p/", "", b""), start, middle, end], [2, 9000, 16_384])
}

fn with_blake3() -> serde_json::Value {
    let (payload, mut index) = sound();
    let mut rest = &payload[..];
    let lengths = index["frames"].as_array().unwrap().iter().map(|row| row[0].as_u64().unwrap() as usize);
    index["blake3"] = lengths.map(|length| blake3::hash(rest.split_off(..length).unwrap()).to_string()).collect();
    index["stub_blake3"] = blake3::hash(b"").to_string().into();
    index
}
