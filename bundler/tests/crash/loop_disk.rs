//! A real file system under a site, whose power can be cut.
//!
//! A copy of a mounted image holds what the file system has sent to its disk, and nothing of its page cache. The images
//! lie in a pool with reflinks, so a copy is atomic and takes no room.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{Site, run, wait_until};
use crate::trace::send;

#[derive(Clone, Copy, Debug)]
pub enum FileSystem {
    Ext4,
    Xfs,
}

impl FileSystem {
    fn format(self, image: &Path, mebibytes: u64) {
        std::fs::File::create(image).unwrap().set_len(mebibytes << 20).unwrap();
        let (program, options) = match self {
            Self::Ext4 => ("mkfs.ext4", ["-b", "4096"]),
            Self::Xfs => ("mkfs.xfs", ["-m", "reflink=1"]),
        };
        run(Command::new(program).arg("-q").args(options).arg(image)).exits(0);
    }

    fn mount(self, image: &Path, at: &Path) {
        let (name, options) = match self {
            // By default ext4 flushes a file that is renamed over another, which would hide a missing fsync.
            Self::Ext4 => ("ext4", "loop,noauto_da_alloc,noinit_itable"),
            Self::Xfs => ("xfs", "loop,nouuid"),
        };
        std::fs::create_dir_all(at).unwrap();
        run(Command::new("mount").args(["-t", name, "-o", options]).args([image, at])).exits(0);
    }
}

fn unmount(folder: &Path) -> bool {
    run(Command::new("umount").arg("--lazy").arg(folder)).code == Some(0)
}

/// What a disk held at one moment.
pub struct Image(PathBuf);

pub struct LoopDisk<'a> {
    site: &'a Site,
    file_system: FileSystem,
    folder: TempDir,
    copies: usize,
}

impl<'a> LoopDisk<'a> {
    pub fn under(site: &'a Site, file_system: FileSystem) -> Self {
        let disk = Self { site, file_system, folder: TempDir::new().unwrap(), copies: 0 };
        let pool = disk.folder.path().join("pool.img");
        FileSystem::Xfs.format(&pool, 2048);
        FileSystem::Xfs.mount(&pool, &disk.pool());
        file_system.format(&disk.mounted(), 640);
        file_system.mount(&disk.mounted(), &site.root);
        disk
    }

    fn pool(&self) -> PathBuf {
        self.folder.path().join("pool")
    }

    fn mounted(&self) -> PathBuf {
        self.pool().join("mounted.img")
    }

    pub fn flush(&self) {
        rustix::fs::syncfs(std::fs::File::open(&self.site.root).unwrap()).unwrap();
    }

    /// What would be left if the power failed now.
    pub fn capture(&mut self) -> Image {
        self.copies += 1;
        let copy = self.pool().join(format!("{}.img", self.copies));
        let (from, to) = (std::fs::File::open(self.mounted()).unwrap(), std::fs::File::create(&copy).unwrap());
        rustix::fs::ioctl_ficlone(to, from).unwrap();
        Image(copy)
    }

    /// Ends the site's processes, and puts `image` under it.
    pub fn reboot_from(&self, image: Image) {
        assert!(self.power_off(), "cannot unmount {}", self.site.root.display());
        std::fs::rename(image.0, self.mounted()).unwrap();
        self.file_system.mount(&self.mounted(), &self.site.root);
    }

    fn power_off(&self) -> bool {
        wait_until("the site's processes have ended", || {
            let processes = self.site.processes();
            processes.iter().for_each(|id| send(id, Signal::KILL));
            processes.is_empty()
        });
        unmount(&self.site.root)
    }
}

impl Drop for LoopDisk<'_> {
    fn drop(&mut self) {
        self.power_off();
        unmount(&self.pool());
    }
}
