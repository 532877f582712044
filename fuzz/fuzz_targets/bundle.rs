//! The input is a tar from anywhere. What `check` accepts must pack, and what packs must verify and unfold.
#![no_main]

use std::sync::Arc;

use knarr::archive::{Archive, PackOptions, Packer};
use knarr_bundler::import;

libfuzzer_sys::fuzz_target!(|tar: &[u8]| {
    let temp = tempfile::tempdir().unwrap();
    let (bundle, mut tar) = (temp.path().join("bundle"), tar.to_vec());
    knarr_fuzz::forge::sum_headers(&mut tar);
    std::fs::write(&bundle, tar).unwrap();
    let bundle = import::Bundle::from(bundle);
    if import::probe(&bundle, &["p/a", "p/link", "p/holes"]).is_err() {
        return;
    }
    let mut file = tempfile::tempfile().unwrap();
    let mut packer = Packer::new(&mut file, b"", PackOptions::default().with_level(1).with_threads(1).with_mtime(0)).unwrap();
    import::add_bundle(&mut packer, "p", &bundle).unwrap();
    packer.finish("fuzz", "1.0.0", "any", |_| Ok(Vec::new())).unwrap();
    let archive = Archive::from_source(Arc::new(file)).unwrap();
    archive.verify(&|_| {}).unwrap();
    // The file system may refuse an owner or a capability.
    assert!(!archive.unfold_part("p", &temp.path().join("to"), &|_| {}).is_err_and(|error| error.is_damage()));
});
