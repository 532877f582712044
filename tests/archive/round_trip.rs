//! What goes in comes out.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};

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

#[test]
fn large_files_and_many_folders_are_finished_by_whichever_thread_comes_last() {
    let temp = tempfile::tempdir().unwrap();
    let (from, to) = (temp.path().join("from"), temp.path().join("to"));
    for number in 0..3 {
        put(&from.join(format!("{number}.dense")), 0o755, &noise(number, (9 + 2 * number) * MIB + number));
        put_sparse(&from.join(format!("{number}.sparse")), 20 * MIB, &[(number * MIB, 5 * MIB), (11 * MIB, 7 * MIB)]);
    }
    shell(&from, "chmod 755 .; mkdir -p {1..30}/{1..20}; chmod 550 */1?; chmod 1777 */2; chmod 500 2?");
    open(&pack(&from)).unwrap().unfold_part("apps/demo", &to, &quiet).unwrap();
    assert_eq!(tree(&to), tree(&from));
    assert_eq!(shell(&to, "find . -printf '%T@\\n' | sort -u | wc -l"), "1\n");
    shell(temp.path(), "chmod -R u+w .");
}

/// Sizes around every boundary at which the format behaves differently.
fn edgy_size(random: &mut StdRng) -> u64 {
    let edge: u64 = *[0, 512, 4096, 64 << 10, 256 << 10, 2 * MIB, 4 * MIB - 1024].choose(random).unwrap();
    (edge + random.gen_range(0..3)).saturating_sub(1)
}

fn random_tree(top: &Path, random: &mut StdRng) {
    fs::create_dir(top).unwrap();
    chmod(top, 0o755);
    let (mut folders, mut files) = (vec![top.to_owned()], Vec::new());
    for number in 0..random.gen_range(1..25) {
        let mut name = vec![b'a' + number];
        name.resize_with(*[1, 9, 88, 89, 90, 91, 255].choose(random).unwrap(), || random.gen_range(b'0'..=255));
        let path = folders.choose(random).unwrap().join(OsStr::from_bytes(&name));
        match random.gen_range(0..7) {
            0 => {
                fs::create_dir(&path).unwrap();
                chmod(&path, random.gen_range(0..0o4000) | 0o700);
                folders.push(path);
            }
            1 => std::os::unix::fs::symlink("t".repeat(random.gen_range(98..103)), path).unwrap(),
            2 if !files.is_empty() => fs::hard_link(files.choose(random).unwrap(), path).unwrap(),
            3 => {
                let runs: Vec<_> =
                    (0..random.gen_range(0..4)).map(|_| (edgy_size(random), edgy_size(random) / 8)).collect();
                put_sparse(&path, edgy_size(random), &runs);
            }
            _ => {
                put(&path, random.gen_range(0..0o1000) | 0o400, &noise(number.into(), edgy_size(random)));
                files.push(path);
            }
        }
    }
}

#[test]
fn random_trees_come_back_exactly() {
    for seed in 0..16 {
        let temp = tempfile::tempdir().unwrap();
        let (from, to) = (temp.path().join("from"), temp.path().join("to"));
        random_tree(&from, &mut StdRng::seed_from_u64(seed));
        let archive = open(&pack(&from)).unwrap();
        archive.verify(&quiet).unwrap();
        archive.unfold_part("apps/demo", &to, &quiet).unwrap();
        assert_eq!(tree(&to), tree(&from), "seed {seed}");
    }
}
