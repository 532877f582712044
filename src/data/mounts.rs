//! The file systems that data lies on.

use std::path::{Path, PathBuf};

use crate::dir::Dir;

/// Whether something is mounted at a path that has no link in it.
pub(super) fn is_mount_point(path: &Path) -> bool {
    let entry = |(parent, name)| Dir::open(parent).ok()?.entry(name).ok()?;
    path.parent().zip(path.file_name()).and_then(entry).is_some_and(|entry| entry.is_mount)
}

/// Where the file system that holds a folder is mounted, unless that is `/`.
pub(super) fn mount_point_of(folder: &Path) -> Option<PathBuf> {
    std::fs::canonicalize(folder).ok()?.ancestors().find(|folder| is_mount_point(folder)).map(Path::to_owned)
}

/// Whether `/etc/fstab` has a file system for this very folder.
pub(super) fn is_in_fstab(folder: &Path) -> bool {
    lists(&std::fs::read_to_string("/etc/fstab").unwrap_or_default(), folder)
}

fn lists(fstab: &str, folder: &Path) -> bool {
    let entries = fstab.lines().filter(|line| !line.trim_start().starts_with('#'));
    entries.filter_map(|line| line.split_whitespace().nth(1)).any(|at| Path::new(&at.replace("\\040", " ")) == folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fstab_names_a_folder_in_its_second_field() {
        let fstab = "# /dev/a /old ext4\n/var/lib/db /mnt none bind\n  LABEL=x\t/var/lib/my\\040web/ xfs nofail 0 2\n";
        let listed = ["/old", "/var/lib/db", "/var/lib/my web", "/var/lib"].map(|it| lists(fstab, it.as_ref()));
        assert_eq!(listed, [false, false, true, false]);
    }
}
