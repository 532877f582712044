//! Looks into a disk image without booting or mounting it.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use knarr::internal::product::DiskFormat;
use knarr::internal::qcow2::{self, Qcow2};
use knarr::product::Firmware;

const SECTOR: u64 = 512;
/// GPT partition types, in the byte order of the disk.
const EFI_SYSTEM: &[u8] = b"\x28\x73\x2a\xc1\x1f\xf8\xd2\x11\xba\x4b\x00\xa0\xc9\x3e\xc9\x3b";
const BIOS_BOOT: &[u8] = b"Hah!IdontNeedEFI";

/// Files that are taken for disks, by the offset and bytes of their magic, with what makes a disk of each.
const NOT_DISKS: [(usize, &[u8], &str); 7] = [
    (0, b"KDMV", CONVERT),
    (0, b"vhdxfile", CONVERT),
    (0, b"conectix", CONVERT),
    (64, b"\x7f\x10\xda\xbe", CONVERT),
    (0, b"\xfd7zXZ\0", UNPACK),
    (0, b"\x1f\x8b\x08", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", UNPACK),
];
const CONVERT: &str = "convert it with `qemu-img convert -O qcow2 OLD NEW`";
const UNPACK: &str = "decompress it first";

/// A disk as its guest sees it.
#[derive(Clone)]
pub struct Disk {
    file: Rc<File>,
    qcow2: Option<Rc<Qcow2>>,
    /// Where reading starts: at a partition, or at 0.
    start: u64,
}

struct Partition {
    start: u64,
    efi: bool,
    /// Whether a BIOS boot loader can live in it or start from it.
    bios: bool,
}

impl Disk {
    /// Refuses an image that is not whole in itself.
    pub fn open(path: &Path) -> Result<Self> {
        let (file, name) = (File::open(path)?, path.display());
        ensure!(file.metadata()?.len() >= SECTOR, "{name} is too small to be a disk image");
        let mut head = [0; SECTOR as usize];
        file.read_exact_at(&mut head, 0)?;
        if let Some((.., remedy)) = NOT_DISKS.iter().find(|(at, magic, _)| head[*at..].starts_with(magic)) {
            bail!("{name} is neither a raw nor a qcow2 disk; {remedy}");
        }
        let qcow2 = head.starts_with(qcow2::MAGIC).then(|| Qcow2::open(file.file()).map(Rc::new));
        let qcow2 = qcow2.transpose().with_context(|| format!("{name} cannot be carried"))?;
        Ok(Self { file: Rc::new(file), qcow2, start: 0 })
    }

    pub fn format(&self) -> DiskFormat {
        if self.qcow2.is_some() { DiskFormat::Qcow2 } else { DiskFormat::Raw }
    }

    /// What can boot the disk. Where both can, it is the BIOS, which needs nothing more on the site's host.
    pub fn firmware(&self) -> Result<Option<Firmware>> {
        let boot: [u8; 512] = self.bytes(0)?;
        let has_code = boot.ends_with(&[0x55, 0xaa]) && boot[..440].iter().any(|&byte| byte != 0);
        let partitions = self.partitions()?;
        let efi = partitions.iter().any(|partition| partition.efi);
        let bios = has_code && (!efi || partitions.iter().any(|partition| partition.bios));
        Ok(if bios { Some(Firmware::Bios) } else { efi.then_some(Firmware::Uefi) })
    }

    /// A file from the first ext2, ext3 or ext4 file system that has it.
    pub fn read_file(&self, path: &str) -> Option<Vec<u8>> {
        self.file_system_with(path)?.read(path).ok()
    }

    /// That file system.
    pub fn file_system_with(&self, path: &str) -> Option<ext4_view::Ext4> {
        let starts = self.partitions().ok()?.into_iter().map(|partition| partition.start).chain([0]);
        let mut systems =
            starts.filter_map(|start| ext4_view::Ext4::load(Box::new(Self { start, ..self.clone() })).ok());
        systems.find(|system| system.exists(path).unwrap_or(false))
    }

    fn partitions(&self) -> Result<Vec<Partition>> {
        let boot: [u8; 512] = self.bytes(0)?;
        let entries = boot[446..510].chunks(16).filter(|entry| boot.ends_with(&[0x55, 0xaa]) && entry[4] != 0);
        if !entries.clone().any(|entry| entry[4] == 0xee) {
            let partition =
                |entry: &[u8]| Partition { start: sector(&entry[8..12]), efi: entry[4] == 0xef, bios: true };
            return Ok(entries.map(partition).collect());
        }
        let gpt: [u8; 92] = self.bytes(SECTOR)?;
        let (table, count, size) = (sector(&gpt[72..80]), number(&gpt[80..84]), number(&gpt[84..88]));
        let mut partitions = Vec::new();
        for index in (0..count.min(256)).filter(|_| gpt.starts_with(b"EFI PART")) {
            let entry: [u8; 56] = self.bytes(table.saturating_add(index * size))?;
            let (kind, legacy_bootable) = (&entry[..16], entry[48] & 4 != 0);
            if kind != [0; 16] {
                let (start, bios) = (sector(&entry[32..40]), kind == BIOS_BOOT || legacy_bootable);
                partitions.push(Partition { start, efi: kind == EFI_SYSTEM, bios });
            }
        }
        Ok(partitions)
    }

    fn bytes<const N: usize>(&self, offset: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_at(offset, &mut bytes).context("the disk's partition table cannot be read")?;
        Ok(bytes)
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let offset = self.start.saturating_add(offset);
        match &self.qcow2 {
            Some(qcow2) => qcow2.read_at(self.file.file(), offset, into),
            None => Ok(self.file.read_exact_at(into, offset)?),
        }
    }
}

impl ext4_view::Ext4Read for Disk {
    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.read_at(offset, into)?)
    }
}

/// A little-endian number.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The offset of the sector with this number.
fn sector(bytes: &[u8]) -> u64 {
    number(bytes).saturating_mul(SECTOR)
}
