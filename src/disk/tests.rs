//! Each writer against `qemu-img`.

use std::ops::Range;

use fs_err::os::unix::fs::FileExt;

use super::{Content, Qcow2Writer, VhdxWriter, VmdkWriter, copy};
use crate::process::command;

struct Sparse(fs_err::File, [u64; 4]);

impl Content for Sparse {
    fn size(&self) -> u64 {
        self.0.metadata().unwrap().len()
    }

    fn is_empty(&self, range: Range<u64>) -> bool {
        !self.1.iter().any(|start| range.start < start + 200_000 && *start < range.end)
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> anyhow::Result<()> {
        Ok(self.0.read_exact_at(into, offset)?)
    }
}

#[test]
fn qemu_reads_each_format_as_the_disk_that_went_in() {
    let (folder, size) = (tempfile::tempdir().unwrap(), (5 << 30) + (1 << 20));
    let create =
        |name| fs_err::File::options().read(true).write(true).create_new(true).open(folder.path().join(name)).unwrap();
    // Across a chunk, across a table, past the first gap in a VHDX's table, and at the very end.
    let disk = Sparse(create("raw"), [(4 << 20) - 70_000, (512 << 20) - 9, (4 << 30) + 77, size - 200_000]);
    for start in disk.1 {
        disk.0.write_all_at(&Vec::from_iter((start..start + 200_000).map(|at| (at % 251) as u8 + 1)), start).unwrap();
    }
    copy(&disk, &mut Qcow2Writer::new(&create("qcow2"), size), &|_| ()).unwrap();
    copy(&disk, &mut VhdxWriter::new(&create("vhdx"), size), &|_| ()).unwrap();
    copy(&disk, &mut VmdkWriter::new(&mut create("vmdk"), size).unwrap(), &|_| ()).unwrap();
    for format in ["qcow2", "vhdx", "vmdk"] {
        let qemu =
            |words: &[&str]| command("qemu-img").current_dir(folder.path()).args(words).arg(format).run().unwrap();
        assert!(qemu(&["check", "-f", format]).contains("No errors"), "{format}");
        assert_eq!(qemu(&["compare", "-f", "raw", "-F", format, "raw"]), "Images are identical.\n", "{format}");
    }
}
