//! Writes VMware's stream-optimized VMDK, the kind in an OVA. It only appends: each table follows its grains, and the
//! directory of tables comes last.

use std::io::Write;

use anyhow::{Context, Result};
use flate2::Compression;

use super::writer::{Encoder, GRAIN, SECTOR, Writer, record};

const GRAIN_SECTORS: u64 = (GRAIN / SECTOR) as u64;
const TABLE_ENTRIES: usize = 512;

/// What a marker comes before.
enum Marker {
    End,
    Table,
    Directory,
    Footer,
}

pub struct VmdkWriter<'a> {
    out: &'a mut dyn Write,
    sectors: u64,
    /// In sectors, as every offset in the format is.
    position: u64,
    directory: Vec<u32>,
    /// The table that is being filled, with its place in the directory.
    table: Option<(usize, Vec<u32>)>,
}

impl<'a> VmdkWriter<'a> {
    pub fn new(out: &'a mut dyn Write, size: u64) -> Result<Self> {
        let sectors = size / SECTOR as u64;
        let directory = vec![0; sectors.div_ceil(GRAIN_SECTORS * TABLE_ENTRIES as u64) as usize];
        let mut writer = Self { out, sectors, position: 0, directory, table: None };
        let descriptor = format!(
            "# Disk DescriptorFile\nversion=1\nCID=6b6e6172\nparentCID=ffffffff\ncreateType=\"streamOptimized\"\n\n\
             RW {sectors} SPARSE \"disk.vmdk\"\n\nddb.virtualHWVersion = \"4\"\nddb.adapterType = \"lsilogic\"\n\
             ddb.geometry.cylinders = \"{}\"\nddb.geometry.heads = \"255\"\nddb.geometry.sectors = \"63\"\n",
            (sectors / (255 * 63)).min(65535)
        );
        writer.append(&record(GRAIN, &[(0, &writer.header(u64::MAX)), (SECTOR, descriptor.as_bytes())]))?;
        Ok(writer)
    }

    fn header(&self, directory: u64) -> Vec<u8> {
        // Line ends can be tested, grains are compressed, and there are markers.
        const FLAGS: u32 = 1 | 1 << 16 | 1 << 17;
        let fields: [(usize, &[u8]); 10] = [
            (0, b"KDMV\x03"),
            (8, &FLAGS.to_le_bytes()),
            (12, &self.sectors.to_le_bytes()),
            (20, &GRAIN_SECTORS.to_le_bytes()),
            // Where the descriptor is, and how long.
            (28, &[1]),
            (36, &[1]),
            (44, &(TABLE_ENTRIES as u32).to_le_bytes()),
            (56, &directory.to_le_bytes()),
            (64, &GRAIN_SECTORS.to_le_bytes()),
            (73, b"\n \r\n\x01"),
        ];
        record(SECTOR, &fields)
    }

    /// Adds whole sectors, and gives the first.
    fn append(&mut self, bytes: &[u8]) -> Result<u32> {
        let (start, sectors) = (self.position, bytes.len().div_ceil(SECTOR));
        self.out.write_all(bytes)?;
        self.out.write_all(&[0; SECTOR][..sectors * SECTOR - bytes.len()])?;
        self.position += sectors as u64;
        start.try_into().context("a VMDK holds at most 2 TiB")
    }

    fn append_marked(&mut self, marker: Marker, bytes: &[u8]) -> Result<u32> {
        self.append(&record(16, &[(0, &(bytes.len().div_ceil(SECTOR) as u64).to_le_bytes()), (12, &[marker as u8])]))?;
        self.append(bytes)
    }

    fn append_offsets(&mut self, marker: Marker, offsets: &[u32]) -> Result<u32> {
        self.append_marked(marker, &Vec::from_iter(offsets.iter().flat_map(|offset| offset.to_le_bytes())))
    }

    fn close_table(&mut self) -> Result<()> {
        if let Some((place, table)) = self.table.take() {
            self.directory[place] = self.append_offsets(Marker::Table, &table)?;
        }
        Ok(())
    }
}

impl Writer for VmdkWriter<'_> {
    fn encoder(&self) -> Option<Encoder> {
        Some(|grain, compresses| {
            let level = if compresses { Compression::new(2) } else { Compression::none() };
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
            encoder.write_all(grain).and_then(|()| encoder.finish())
        })
    }

    fn put(&mut self, grain: u64, stored: &[u8]) -> Result<()> {
        let (place, entry) = (grain as usize / TABLE_ENTRIES, grain as usize % TABLE_ENTRIES);
        if self.table.as_ref().is_some_and(|(open, _)| *open != place) {
            self.close_table()?;
        }
        let start = self.append(
            &[&(grain * GRAIN_SECTORS).to_le_bytes()[..], &(stored.len() as u32).to_le_bytes(), stored].concat(),
        )?;
        self.table.get_or_insert_with(|| (place, vec![0; TABLE_ENTRIES])).1[entry] = start;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.close_table()?;
        let directory = self.append_offsets(Marker::Directory, &self.directory.clone())?;
        self.append_marked(Marker::Footer, &self.header(directory.into()))?;
        self.append_marked(Marker::End, &[]).map(drop)
    }
}
