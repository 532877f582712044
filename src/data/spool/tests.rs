use std::io::Read;
use std::path::Path;

use fs_err as fs;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::store::{NewEntry, Store};
use super::{Spooler, export};
use crate::data::survey::Extent;
use crate::data::{Exclusions, Volume};
use crate::dir::{Dir, Packer};
use crate::layout::Layout;

/// A file of a few pieces, which is the same as any other but for one byte and its length.
fn write_at_rest(path: &Path, random: &mut StdRng) -> std::io::Result<()> {
    let mut bytes = vec![7; random.gen_range(2_500_000..3_500_000)];
    bytes[random.gen_range(0..2_500_000)] = 8;
    fs::write(path, bytes)?;
    std::fs::File::open(path)?.set_modified(std::time::UNIX_EPOCH)
}

/// Adds, rewrites, links and removes small and large files, and folders.
fn change(data: &Path, random: &mut StdRng, times: usize) {
    let name = |random: &mut StdRng| data.join(format!("{}/{}", random.gen_range(0..4), random.gen_range(0..40)));
    for _ in 0..times {
        let path = name(random);
        let _ = fs::create_dir_all(path.parent().unwrap());
        // A change that does not fit what is there is no loss.
        let _ = match random.gen_range(0..20) {
            0 => fs::write(path, vec![random.r#gen(); random.gen_range(200_000..400_000)]),
            6 => write_at_rest(&path, random),
            1 => fs::hard_link(name(random), path),
            2 => fs::create_dir(path),
            3..6 => fs::remove_file(path),
            _ => fs::write(path, vec![random.r#gen(); random.gen_range(0..200_000)]),
        };
    }
}

#[test]
fn a_spool_gives_the_data_as_the_last_pass_found_it() {
    for seed in 0..12 {
        // No file on tmpfs gets a stamp.
        let place = if seed % 2 == 0 { std::env::temp_dir() } else { "/dev/shm".into() };
        let (root, mut random) = (tempfile::tempdir_in(place).unwrap(), StdRng::seed_from_u64(seed));
        let (layout, top) = (Layout::new(root.path()), Path::new("data/app"));
        let (data, spool) = (layout.data_dir("app"), Dir::open(root.path()).unwrap().make("spool").unwrap());
        change(&data, &mut random, 300);
        if seed == 2 {
            // Long enough for the files to get stamps.
            std::thread::sleep(std::time::Duration::from_millis(2100));
        }
        let extent =
            Extent::owned(&Volume { layout: &layout, app: "app", separate: false }, &[], &Exclusions::default())
                .unwrap();
        let mut spooler = Spooler { spool: &spool, extent: &extent, top, name_of: &mut |_, _| Ok(None) };
        for _ in 0..seed % 3 {
            spooler.draft(0).unwrap();
            change(&data, &mut random, 12 * seed as usize);
        }
        spooler.finish().unwrap();
        let (mut wanted, mut frames, mut found) = (Vec::new(), Vec::new(), Vec::new());
        Packer::new(&mut |_, _| Ok(None)).add_tree(&mut wanted, &extent.trees[0].root, top).unwrap();
        change(&data, &mut random, 50);

        export(&spool, &mut frames, &mut |_, _| Ok(None)).unwrap();
        zstd::Decoder::new(&frames[..]).unwrap().read_to_end(&mut found).unwrap();
        assert!(found == wanted, "the tars differ, with the seed {seed}");
    }
}

#[test]
fn an_entry_that_was_not_read_to_its_end_leaves_no_stamp() {
    let root = tempfile::tempdir().unwrap();
    let spool = Dir::open(root.path()).unwrap();
    let mut store = Store::begin(&spool).unwrap();
    for name in ["a", "b", "c"] {
        let added = store.add(NewEntry { name: name.as_ref(), stamp: Some([1; 16]), compares: false }, |out| {
            out.write_all(&vec![0; 3 << 20])?;
            anyhow::ensure!(name != "b", "a bad sector");
            Ok(())
        });
        assert_eq!(added.is_ok(), name != "b");
    }
    store.finish(&spool).unwrap();
    let mut next = Store::begin(&spool).unwrap();
    assert_eq!(["a", "b", "c"].map(|name| next.earlier(name.as_ref()).unwrap().is_some()), [true, false, true]);
}

#[test]
fn an_export_deletes_the_frames_that_it_has_sent() {
    let root = tempfile::tempdir().unwrap();
    let spool = Dir::open(root.path()).unwrap();
    let (mut store, content) = (Store::begin(&spool).unwrap(), vec![7; 48 << 20]);
    let entry = NewEntry { name: "a".as_ref(), stamp: None, compares: false };
    store.add(entry, |out| Ok(out.write_all(&content)?)).unwrap();
    store.finish(&spool).unwrap();
    assert_eq!(spool.names().unwrap(), ["frames-0-0", "frames-0-1", "frames-0-2", "index"]);

    let mut frames = Vec::new();
    export(&spool, &mut frames, &mut |_, _| Ok(None)).unwrap();
    assert!(zstd::decode_all(&frames[..]).unwrap() == content);
    assert_eq!(spool.names().unwrap(), ["index"]);
}
