//! What goes in comes out.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
fn an_awkward_tree_comes_back_exactly_from_knarr_and_from_stock_tools() {
    let temp = tempfile::tempdir().unwrap();
    let at = |name: &str| temp.path().join(name);
    awkward_tree(&at("in"));
    let bytes = pack(&at("in"));
    let archive = open(&bytes).unwrap();
    archive.verify(&quiet).unwrap();
    archive.unfold(&[], &at("ours"), &quiet).unwrap();
    archive.unfold_part("apps/demo", &at("part"), &quiet).unwrap();
    fs::write(at("file"), &bytes).unwrap();
    let tar = "tar -xp --xattrs --xattrs-include='*' -C stock";
    shell(
        temp.path(),
        &format!("umask 22; mkdir stock; head -c -16384 file | tail -c +{} | zstd -d | {tar}", STUB.len() + 1),
    );

    assert_eq!(tree(&at("part")), tree(&at("in")));
    assert_eq!(tree(&at("ours/apps/demo")), tree(&at("in")));
    assert_eq!(tree(&at("stock")), tree(&at("ours")));
    for name in ["start", "end", "all"] {
        let [ours, stock] = ["ours", "stock"].map(|top| at(top).join("apps/demo/holes").join(name).metadata().unwrap());
        assert!(ours.blocks() < 64 && stock.blocks() < 64, "{name} is not sparse");
        assert_eq!(ours.mtime(), stock.mtime());
    }
    for name in ["large", "holes/middle", "holes/all", "twin", "empty", "locked/inside"] {
        assert!(
            archive.pluck(&format!("apps/demo/{name}")).unwrap() == fs::read(at("in").join(name)).unwrap(),
            "{name}"
        );
    }
}
