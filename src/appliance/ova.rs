//! An OVA: a tar of the OVF descriptor, a manifest of digests, and the disks.

use std::io::{Seek, SeekFrom, Write};

use anyhow::Result;
use fs_err::File;

use super::disks::Disk;
use crate::disk::{SECTOR, VmdkWriter};
use crate::event::Events;
use crate::sha256::{Hashing, Sha256};

/// The descriptor for disks whose files have these names and sizes.
pub type Describe<'a> = &'a dyn Fn(&[(String, u64)]) -> Result<String>;

fn header(name: &str, size: u64) -> Result<Vec<u8>> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name)?;
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(crate::archive::PackOptions::default().mtime);
    header.set_cksum();
    Ok(header.as_bytes().to_vec())
}

/// The descriptor and the manifest. They come first, but tell of the disks, so their length must not depend on those.
fn front(name: &str, describe: Describe, files: &[(String, u64)], digests: &[[u8; 32]]) -> Result<Vec<u8>> {
    let longest = describe(&Vec::from_iter(files.iter().map(|(file, _)| (file.clone(), u64::MAX))))?.len();
    let mut descriptor = describe(files)?;
    descriptor += &"\n".repeat(longest - descriptor.len());
    let line = |(file, digest): (&String, &[u8; 32])| format!("SHA256({file})= {}\n", hex::encode(digest));
    let own = line((&format!("{name}.ovf"), &Sha256::digest(&descriptor)));
    let manifest = own + &String::from_iter(files.iter().map(|(file, _)| file).zip(digests).map(line));
    let mut bytes = Vec::new();
    for (extension, text) in [("ovf", descriptor), ("mf", manifest)] {
        bytes.extend(header(&format!("{name}.{extension}"), text.len() as u64)?.into_iter().chain(text.bytes()));
        bytes.resize(bytes.len().next_multiple_of(SECTOR), 0);
    }
    Ok(bytes)
}

pub fn write(file: &mut File, name: &str, disks: &[Disk], describe: Describe, events: &Events) -> Result<()> {
    let mut files = Vec::from_iter(disks.iter().map(|disk| (format!("{name}-{}.vmdk", disk.name()), 0)));
    let mut digests = vec![[0; 32]; disks.len()];
    file.write_all(&front(name, describe, &files, &digests)?)?;
    for ((disk, (name, size)), digest) in disks.iter().zip(&mut files).zip(&mut digests) {
        let start = file.seek(SeekFrom::Current(SECTOR as i64))?;
        let mut out = Hashing::new(&mut *file);
        disk.write(&mut VmdkWriter::new(&mut out, disk.size())?, events)?;
        *digest = out.finish()?;
        *size = file.stream_position()? - start;
        fs_err::os::unix::fs::FileExt::write_all_at(file, &header(name, *size)?, start - SECTOR as u64)?;
    }
    file.write_all(&[0; 2 * SECTOR])?;
    file.rewind()?;
    Ok(file.write_all(&front(name, describe, &files, &digests)?)?)
}
