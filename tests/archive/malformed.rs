//! Files whose digests are all true, but which break a rule of the format.

use knarr::archive::{Archive, Error};
use knarr::internal::archive::{ArchiveExt, Frame, limits};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::forge::{self, entry};
use crate::support::*;

fn folder(name: &str) -> Vec<u8> {
    entry(b'5', name, "", b"")
}

fn file(name: &str) -> Vec<u8> {
    entry(b'0', name, "", b"data")
}

/// A folder with one file, and its index after `change`.
fn small(change: impl FnOnce(&mut Value)) -> Result<Archive, Error> {
    let (payload, mut index) = forge::one_part(&[&[folder("p/"), file("p/a")].concat()], [2, 4, 8192]);
    let leaves = [&folder("./")[..], &file("./a")[..512], b"data"].map(Sha256::digest);
    index["parts"][0]["digest"] = format!("{:x}", Sha256::digest(leaves.concat())).into();
    change(&mut index);
    open(&forge::file(&payload, index.to_string().as_bytes()))
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.is_damage() && error.to_string().contains(words), "expected {words:?} in: {error}");
}

#[test]
fn a_file_written_from_the_format_document_passes_even_with_fields_from_the_future() {
    let archive = small(|index| (index["later"], index["parts"][0]["later"]) = (json!([1]), json!("x"))).unwrap();
    archive.verify(&quiet).unwrap();
    assert_eq!(archive.pluck("p/a").unwrap(), b"data");
}

#[test]
fn entries_that_could_escape_or_mislead_are_refused_and_leave_nothing() {
    let temp = tempfile::tempdir().unwrap();
    put(&temp.path().join("outside/secret"), 0o600, b"kept");
    let before = tree(temp.path());
    let link = entry(b'2', "p/link", "../../outside", b"");
    let mut prefixed = file("p/a");
    prefixed[345] = b'x';
    forge::sum_headers(&mut prefixed);
    let mut padded = file("p/a");
    padded[1023] = 1;
    let cases = [
        (file("p/../../outside/new"), "outside its folder"),
        (file("p//a"), "outside its folder"),
        (file(temp.path().join("outside/new").to_str().unwrap()), "not allowed"),
        (file("other/a"), "not allowed"),
        ([link.clone(), file("p/link/new")].concat(), "through a link"),
        ([link.clone(), folder("p/link/")].concat(), "twice"),
        ([link, entry(b'1', "p/hard", "p/link/secret", b"")].concat(), "earlier file"),
        (entry(b'1', "p/hard", "p/../../outside/secret", b""), "outside its folder"),
        ([file("p/a"), file("p/a")].concat(), "twice"),
        (file("p/no/a"), "earlier folder"),
        (entry(b'3', "p/device", "", b""), "not allowed"),
        (entry(b'2', "p/link", "x", b"hidden"), "not allowed"),
        ([vec![0; 1024], file("p/hidden-from-tar")].concat(), "not allowed"),
        (prefixed, "not allowed"),
        (padded, "padded"),
        (file("p/a")[..514].to_vec(), "cut"),
    ];
    for (tar, words) in cases {
        let (payload, index) = forge::one_part(&[&folder("p/"), &tar], [9, 99, 99_999]);
        let archive = open(&forge::file(&payload, index.to_string().as_bytes())).unwrap();
        refused(archive.verify(&quiet), words);
        refused(archive.unfold(&[], &temp.path().join("to"), &quiet), words);
        assert_eq!(tree(temp.path()), before, "{words}");
    }
}

#[test]
fn verify_catches_an_index_that_lies() {
    let lies =
        [("digest", json!("1".repeat(64))), ("entries", json!(3)), ("bytes", json!(3)), ("disk_bytes", json!(0))];
    for (key, value) in lies {
        let archive = small(|index| index["parts"][0][key] = value).unwrap();
        archive.verify_digests(&quiet).unwrap();
        refused(archive.verify(&quiet), "misstates");
    }
    refused(small(|index| index["frames"][0][1] = json!(2048)).unwrap().verify(&quiet), "one zstd frame");
}

#[test]
fn blake3_pins_a_frame_where_the_index_has_it_and_verify_proves_both_digests() {
    let (plain, wrong) = (small(|_| {}).unwrap(), json!("1".repeat(64)));
    let digest = |frame: &Frame| {
        let mut packed = vec![0; (frame.packed.end - frame.packed.start) as usize];
        plain.source().read_exact_at(&mut packed, frame.packed.start).unwrap();
        blake3::hash(&packed).to_string()
    };
    let with = |change: &dyn Fn(&mut Value)| {
        small(|index| {
            index["blake3"] = plain.frames().iter().map(digest).collect();
            change(index);
        })
    };
    with(&|_| {}).unwrap().verify(&quiet).unwrap();
    refused(with(&|index| index["blake3"][0] = wrong.clone()).unwrap().pluck("p/a"), "a frame of p");
    refused(small(|index| index["frames"][0][2] = wrong.clone()).unwrap().pluck("p/a"), "a frame of p");
    refused(with(&|index| index["frames"][0][2] = wrong.clone()).unwrap().verify(&quiet), "misstates the SHA-256");
    refused(with(&|index| index["blake3"] = json!([wrong])), "each frame one BLAKE3");
}

#[test]
fn blake3_pins_the_stub_where_the_index_has_it() {
    let with = |stub: &[u8]| small(|index| index["stub_blake3"] = blake3::hash(stub).to_string().into()).unwrap();
    with(b"").verify_stub().unwrap();
    with(b"").verify(&quiet).unwrap();
    refused(with(b"another").verify_stub(), "the stub");
    refused(with(b"another").verify(&quiet), "the stub");
}

#[test]
fn an_index_that_is_impossible_or_past_a_limit_is_refused_on_opening() {
    let cases = [
        ("/parts/0/name", json!("../p"), "not allowed"),
        ("/parts/0/name", json!("p\u{1b}[2J"), "not allowed"),
        ("/parts/0/frames", json!(u64::MAX), "each frame"),
        ("/parts/0/packed_bytes", json!(1), "packed size"),
        ("/parts/0/entries", json!(limits::ENTRIES + 1), "past the limit"),
        ("/frames/0/1", json!(limits::FRAME_BYTES + 1), "past the limit"),
        ("/frames/0/0", json!(u64::MAX), "impossible size"),
        ("/frames/1/0", json!(1), "account for"),
    ];
    for (pointer, value, words) in cases {
        refused(small(|index| *index.pointer_mut(pointer).unwrap() = value), words);
    }
    for (name, words) in [("p", "same name"), ("p/inner", "inside another")] {
        let add = |index: &mut Value| {
            let mut part = index["parts"][0].clone();
            part["name"] = name.into();
            index["parts"].as_array_mut().unwrap().push(part);
        };
        refused(small(add), words);
    }
}

#[test]
fn a_statement_is_refused_by_name_for_what_this_reader_lacks() {
    let bytes = try_pack(Default::default(), |packer| packer.add_bytes("a", 0o644, b"a")).unwrap();
    let text = open(&bytes).unwrap().seal().statement.text().to_owned();
    let with = |old: &str, new: &str| {
        let text = text.replacen(old, new, 1) + "-----END KNARR STATEMENT-----\n";
        open(&[&bytes[..bytes.len() - 16_384], &forge::seal(text.as_bytes())].concat())
    };
    refused(with("format: 1", "format: 2"), "needs format 2");
    refused(with("required-features: ", "required-features: teleport "), "`teleport`");
    refused(with("name: demo\n", "name: demo\nname: other\n"), "`name` twice");
    refused(with("name: demo\n", ""), "lacks `name`");
    refused(with("name: demo\n", "name: demo\r\n"), "line 2");
    refused(with("index-bytes: ", "index-bytes: 99999999"), "past the limit");
    refused(with("stub-bytes: ", "stub-bytes: 0"), "`stub-bytes`");
    assert_eq!(with("name:", "later: key\nname:").unwrap().seal().statement.get("later"), Some("key"));
}
