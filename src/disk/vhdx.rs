//! Writes a dynamic VHDX, as Microsoft's MS-VHDX describes it. Each of its first three MiB has one thing: the headers, an
//! empty log, and the metadata. The table of blocks and the blocks follow.

use anyhow::Result;
use fs_err::File;
use fs_err::os::unix::fs::FileExt;

use super::writer::{GRAIN, SECTOR, Writer, record};

const MIB: u64 = 1 << 20;
/// The size that Microsoft recommends for a Linux guest.
const BLOCK: u64 = MIB;
const LOG: u64 = MIB;
const METADATA: u64 = 2 * MIB;
const TABLE: u64 = 3 * MIB;
/// After so many blocks, the table has an entry that only a differencing disk uses.
const CHUNK_RATIO: u64 = (1 << 23) * SECTOR as u64 / BLOCK;
const FULLY_PRESENT: u64 = 6;

pub struct VhdxWriter<'a> {
    file: &'a File,
    size: u64,
    table: Vec<u64>,
    end: u64,
}

/// The first three fields of a GUID are little-endian.
fn guid(number: u128) -> [u8; 16] {
    let mut bytes = number.to_be_bytes();
    [0..4, 4..6, 6..8].into_iter().for_each(|field| bytes[field].reverse());
    bytes
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    let checksum = crc32c::crc32c(&bytes);
    bytes[4..8].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

impl<'a> VhdxWriter<'a> {
    pub fn new(file: &'a File, size: u64) -> Self {
        let blocks = size.div_ceil(BLOCK);
        let table = vec![0; (blocks + blocks / CHUNK_RATIO) as usize];
        Self { file, size, end: TABLE + (table.len() as u64 * 8).next_multiple_of(MIB), table }
    }

    fn regions(&self) -> Vec<u8> {
        let region = |id: u128, offset: u64, length: u64| {
            record(32, &[(0, &guid(id)), (16, &offset.to_le_bytes()), (24, &(length as u32).to_le_bytes()), (28, &[1])])
        };
        let table =
            region(0x2DC27766_F623_4200_9D64_115E9BFD4A08, TABLE, (self.table.len() as u64 * 8).next_multiple_of(MIB));
        let metadata = region(0x8B7CA206_4790_4B9A_B8FE_575F050F886E, METADATA, MIB);
        with_checksum(record(64 << 10, &[(0, b"regi"), (8, &[2]), (16, &table), (48, &metadata)]))
    }

    fn metadata(&self) -> Vec<u8> {
        const REQUIRED: u8 = 4;
        const OF_DISK: u8 = REQUIRED | 2;
        let sector = (SECTOR as u32).to_le_bytes();
        // The size of a block, that of the disk, the disk's id, and the sizes of its logical and physical sectors.
        let items: [(u128, u8, &[u8]); 5] = [
            (0xCAA16737_FA36_4D43_B3B6_33F0AA44E76B, REQUIRED, &BLOCK.to_le_bytes()),
            (0x2FA54224_CD1B_4876_B211_5DBED83BF4B8, OF_DISK, &self.size.to_le_bytes()),
            (0xBECA12AB_B2E6_4523_93EF_C309E000C746, OF_DISK, &rand::random::<[u8; 16]>()),
            (0x8141BF1D_A96F_4709_BA47_F233A8FAAB5F, OF_DISK, &sector),
            (0xCDA348C7_445D_4471_9CC9_E9885251C556, OF_DISK, &sector),
        ];
        let mut bytes = record(64 << 10, &[(0, b"metadata"), (10, &[items.len() as u8])]);
        for ((id, flags, item), entry) in items.into_iter().zip(1..) {
            let place = [bytes.len(), item.len()].map(|number| (number as u32).to_le_bytes()).concat();
            bytes[32 * entry..][..32].copy_from_slice(&record(32, &[(0, &guid(id)), (16, &place), (24, &[flags])]));
            bytes.extend(item);
        }
        bytes
    }
}

impl Writer for VhdxWriter<'_> {
    fn put(&mut self, first: u64, mut stored: &[u8]) -> Result<()> {
        let mut offset = first * GRAIN as u64;
        while !stored.is_empty() {
            let (block, within) = (offset / BLOCK, offset % BLOCK);
            let entry = &mut self.table[(block + block / CHUNK_RATIO) as usize];
            if *entry == 0 {
                (*entry, self.end) = (self.end | FULLY_PRESENT, self.end + BLOCK);
            }
            let (now, later) = stored.split_at(stored.len().min((BLOCK - within) as usize));
            self.file.write_all_at(now, *entry - FULLY_PRESENT + within)?;
            (offset, stored) = (offset + now.len() as u64, later);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        const ZEROS: u64 = 2;
        let (ids, log) = (rand::random::<[u8; 32]>(), [&(MIB as u32).to_le_bytes()[..], &LOG.to_le_bytes()].concat());
        let header = |sequence: u8| {
            with_checksum(record(4096, &[(0, b"head"), (8, &[sequence]), (16, &ids), (66, &[1]), (68, &log)]))
        };
        let is_block = |index: u64| !(index + 1).is_multiple_of(CHUNK_RATIO + 1);
        let entries = self
            .table
            .iter()
            .zip(0..)
            .map(|(entry, index)| if *entry == 0 && is_block(index) { ZEROS } else { *entry });
        let creator = Vec::from_iter("Knarr".encode_utf16().flat_map(u16::to_le_bytes));
        for (offset, bytes) in [
            (0, [&b"vhdxfile"[..], &creator].concat()),
            (64 << 10, header(1)),
            (128 << 10, header(2)),
            (192 << 10, self.regions()),
            (256 << 10, self.regions()),
            (METADATA, self.metadata()),
            (TABLE, entries.flat_map(u64::to_le_bytes).collect()),
        ] {
            self.file.write_all_at(&bytes, offset)?;
        }
        Ok(self.file.set_len(self.end)?)
    }
}
