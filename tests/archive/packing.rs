//! What decides the bytes of a file, and what the packer refuses.

use std::fs;
use std::path::Path;

use knarr::archive::{PackOptions, Packer};
use knarr::internal::archive::{ArchiveExt, Content, Entry, EntryKind, Feed, PackerExt, Stamp, limits};

use crate::support::*;

#[test]
fn the_bytes_do_not_depend_on_place_owner_umask_times_holes_or_threads() {
    let temp = tempfile::tempdir().unwrap();
    let original = temp.path().join("original");
    put(&original.join("bin/run"), 0o755, b"run");
    put(&original.join("large"), 0o644, &noise(2, 9 * MIB));
    put_sparse(&original.join("sparse"), 2 * MIB, &[(MIB - 70_000, 10), (MIB + 4096, 3)]);
    shell(&original, "chmod 755 . bin; ln -s bin/run link");
    let expected = pack(&original);
    for (threads, umask) in [(1, "077"), (3, "027"), (7, "002"), (2, "000")] {
        let script = format!(
            "mkdir {umask}; chmod g+s {umask}; umask {umask}; cp -dr --sparse=never --no-preserve=mode original {umask}/copy
             cd {umask}/copy; chmod +x bin/run; touch -d 2001-01-01 large; [ $UID != 0 ] || chown -hR 1234:77 ."
        );
        shell(temp.path(), &script);
        let copy = temp.path().join(umask).join("copy");
        let options = PackOptions::default().with_threads(threads);
        assert!(try_pack(options, |packer| packer.add_path("apps/demo", &copy)).unwrap() == expected, "umask {umask}");
    }
}

#[test]
fn a_part_s_digest_follows_its_content_alone() {
    let temp = tempfile::tempdir().unwrap();
    let disk = temp.path().join("disk");
    put_sparse(&disk, 12 * MIB, &[(5, 6 * MIB), (8 * MIB, 3 * MIB)]);
    let digests = |part: &str, level, mtime| {
        let options = PackOptions::default().with_level(level).with_mtime(mtime);
        let bytes = try_pack(options, |packer| packer.add_files(part, &[("disk".to_owned(), disk.clone())]));
        let archive = open(&bytes.unwrap()).unwrap();
        archive.verify(&quiet).unwrap();
        (archive.parts()[0].digest.clone(), archive.payload_digest(), archive.parts()[0].frames)
    };
    let (first, other_frames, renamed) = (digests("a", 1, 0), digests("a", 10, 1_700_000_000), digests("b", 1, 0));
    assert!(first.0 == other_frames.0 && first.1 == other_frames.1 && first.2 != other_frames.2);
    assert!(first.0 == renamed.0 && first.1 != renamed.1);
    chmod(&disk, 0o755);
    assert_ne!(digests("a", 1, 0).0, first.0);
    put_sparse(&disk, 12 * MIB, &[(5, 6 * MIB), (8 * MIB, 3 * MIB + 1)]);
    assert_ne!(digests("a", 1, 0).0, first.0);
}

#[test]
fn frames_grow_with_the_level_and_are_smallest_inside_a_large_file() {
    let first_frame = |files: &[u64], level| {
        let temp = tempfile::tempdir().unwrap();
        for (number, size) in files.iter().enumerate() {
            put(&temp.path().join(number.to_string()), 0o644, &vec![1; (size * MIB) as usize]);
        }
        let bytes = try_pack(PackOptions::default().with_level(level), |packer| packer.add_path("p", temp.path()));
        let tar = open(&bytes.unwrap()).unwrap().frames()[0].tar.clone();
        (tar.end - tar.start) / MIB
    };
    assert_eq!([3, 4, 10].map(|level| first_frame(&[9], level)), [2, 4, 8]);
    assert_eq!(first_frame(&[3, 3], 3), 4);
}

#[test]
fn chosen_files_follow_links_and_keep_holes() {
    let temp = tempfile::tempdir().unwrap();
    let at = |name: &str| temp.path().join(name);
    put_sparse(&at("image"), 100 << 30, &[(0, 10), (50 << 30, 4096)]);
    std::os::unix::fs::symlink("image", at("link")).unwrap();
    put(&at("kernel"), 0o600, b"kernel");
    let files = [("disk".to_owned(), at("link")), ("boot/kernel".to_owned(), at("kernel"))];
    let archive =
        open(&try_pack(PackOptions::default(), |packer| packer.add_files("machines/m", &files)).unwrap()).unwrap();
    let part = archive.part("machines/m").unwrap();
    assert_eq!((part.entries, part.bytes, part.disk_bytes), (4, (100 << 30) + 6, 5 * 4096));
    archive.unfold_part("machines/m", &at("out"), &quiet).unwrap();
    assert_eq!(shell(&at("out"), "stat -c '%s %a' disk boot/kernel"), "107374182400 644\n6 644\n");
    shell(temp.path(), "cmp -i 50G -n 1M image out/disk; [ $(stat -c %b out/disk) -lt 100 ]");
}

/// A file with a byte of data in every 128 KiB.
struct Scattered(Option<Entry>);

impl Feed for Scattered {
    fn next_entry(&mut self) -> anyhow::Result<Option<(Entry, Content)>> {
        Ok(self.0.take().map(|entry| (entry, Content::Fed)))
    }

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> anyhow::Result<()> {
        buf.fill(0);
        let first = (offset.next_multiple_of(128 << 10) - offset) as usize;
        buf.iter_mut().skip(first).step_by(128 << 10).for_each(|byte| *byte = 1);
        Ok(())
    }
}

#[test]
fn a_map_of_holes_that_is_too_long_loses_its_smallest_holes() {
    let starts = (0..limits::EXTENTS as u64).map(|run| run * MIB).flat_map(|start| match start {
        0 => vec![0, 128 << 10],
        _ => vec![start],
    });
    let kind = EntryKind::File { size: 64 << 30, extents: Some(starts.map(|start| start..start + 1).collect()) };
    let mut feed = Scattered(Some(Entry::new("", kind, 0o644)));
    let options = PackOptions::default().with_level(1);
    let archive = open(&try_pack(options, |packer| packer.add_feed("disk", &mut feed)).unwrap()).unwrap();
    archive.verify(&quiet).unwrap();
    assert_eq!(archive.parts()[0].disk_bytes, limits::EXTENTS as u64 * 4096 + (128 << 10));
}

fn complaint(fill: impl FnOnce(&mut Packer) -> anyhow::Result<()>) -> String {
    format!("{:#}", try_pack(PackOptions::default(), fill).map(drop).unwrap_err())
}

#[test]
fn a_file_that_changes_after_it_was_listed_fails_the_build() {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().join("file");
    for later in [&b"grown by now"[..], b"cut", b"SAME"] {
        put(&path, 0o644, b"same");
        shell(temp.path(), "touch -d 2001-01-01 file");
        let content = Content::File(path.clone(), Stamp::of(&path.metadata().unwrap()));
        let mut feed = vec![(Entry::new("", EntryKind::File { size: 4, extents: None }, 0o644), content)].into_iter();
        fs::write(&path, later).unwrap();
        assert!(complaint(|packer| packer.add_feed("a", &mut feed)).contains("changed while it was read"));
    }
}

#[test]
fn what_cannot_be_carried_is_named() {
    let temp = tempfile::tempdir().unwrap();
    let at = |name: &str| temp.path().join(name);
    shell(temp.path(), &format!("mkdir -p pipe own deep/{}; mkfifo pipe/fifo", "d/".repeat(limits::DEPTH + 1)));
    assert!(complaint(|packer| packer.add_path("a", &at("pipe"))).contains("fifo is a device, socket or pipe"));
    assert!(complaint(|packer| packer.add_path("a", &at("pipe/fifo"))).contains("not a regular file"));
    assert!(complaint(|packer| packer.add_path("a", &at("deep"))).contains("nested deeper than the limit of 100"));
    assert!(complaint(|packer| packer.add_path("a", Path::new("no-such-file"))).contains("no-such-file"));
    assert!(complaint(|packer| packer.add_bytes("../a", 0o644, b"")).contains("cannot name a part"));
    assert!(complaint(|packer| ["a", "a"].iter().try_for_each(|a| packer.add_bytes(a, 0, b""))).contains("same name"));

    let mut out = fs::File::create(at("own/site.run")).unwrap();
    let error = Packer::new(&mut out, STUB, PackOptions::default()).unwrap().add_path("a", &at("own")).unwrap_err();
    assert!(error.to_string().contains("is the installer itself"), "{error}");
}
