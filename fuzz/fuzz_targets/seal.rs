//! The input is a seal's text, and then the end of a file that may have no seal at all.
#![no_main]

use knarr::archive::Seal;
use knarr_fuzz::{exercise, forge};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let bytes = forge::seal(text);
    if let Ok(seal) = Seal::parse(&bytes) {
        assert_eq!(seal.to_bytes().unwrap(), bytes);
        let _ = knarr::trust::signers(seal.statement.text(), &seal.signatures);
    }
    exercise([text, &bytes].concat());
    exercise([text, &bytes[..text.len().min(100)]].concat());
    exercise(text.to_vec());
});
