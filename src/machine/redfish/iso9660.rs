//! The seed as a CD: ECMA-119, with Joliet's names, since `user-data` is no name in the standard's own alphabet.

const SECTOR: usize = 2048;
const LABEL: &str = "CIDATA";
/// The two volume descriptors and their terminator start here. Each volume then has two path tables and a folder.
const DESCRIPTORS: usize = 16;
const TABLES: usize = DESCRIPTORS + 3;
const DATA: usize = TABLES + 2 * 3;
/// Drives read ahead, and fail at the end of a disc that has no room to spare.
const PADDING: usize = 150;
/// 1970-01-01, as a folder's record has it.
const DATE: [u8; 7] = [70, 1, 1, 0, 0, 0, 0];

/// The image of a disc with the label that cloud-init looks for, and with a few files that have short ASCII names.
pub(super) fn volume(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut files = files.to_vec();
    files.sort();
    let mut image = vec![0; DATA * SECTOR];
    let mut extents = Vec::new();
    for (name, bytes) in files {
        extents.push((name, image.len() / SECTOR, bytes.len()));
        image.extend(bytes);
        image.resize(image.len().next_multiple_of(SECTOR), 0);
    }
    let sectors = image.len() / SECTOR + PADDING;
    image.resize(sectors * SECTOR, 0);

    let mut put = |sector: usize, bytes: &[u8]| image[sector * SECTOR..][..bytes.len()].copy_from_slice(bytes);
    for (index, joliet) in [false, true].into_iter().enumerate() {
        let (tables, root) = (TABLES + 3 * index, TABLES + 3 * index + 2);
        put(DESCRIPTORS + index, &descriptor(joliet, sectors, tables, root));
        put(tables, &[&[1, 0][..], &(root as u32).to_le_bytes(), &[1, 0, 0, 0]].concat());
        put(tables + 1, &[&[1, 0][..], &(root as u32).to_be_bytes(), &[0, 1, 0, 0]].concat());
        let mut folder = [record(&[0], root, SECTOR, true), record(&[1], root, SECTOR, true)].concat();
        for (name, sector, size) in &extents {
            let name = if joliet { name.to_string() } else { format!("{}.;1", name.to_uppercase().replace('-', "_")) };
            folder.extend(record(&encode(&name, joliet), *sector, *size, false));
        }
        put(root, &folder);
    }
    put(DESCRIPTORS + 2, b"\xffCD001\x01");
    image
}

fn encode(text: &str, joliet: bool) -> Vec<u8> {
    if joliet { text.encode_utf16().flat_map(u16::to_be_bytes).collect() } else { text.into() }
}

/// A number in both byte orders.
fn both(number: usize, width: usize) -> Vec<u8> {
    let little = &number.to_le_bytes()[..width];
    little.iter().chain(little.iter().rev()).copied().collect()
}

fn record(name: &[u8], sector: usize, size: usize, is_folder: bool) -> Vec<u8> {
    let flags = [if is_folder { 2 } else { 0 }, 0, 0];
    let mut record =
        [&[0, 0][..], &both(sector, 4), &both(size, 4), &DATE, &flags, &both(1, 2), &[name.len() as u8], name].concat();
    record.resize(record.len().next_multiple_of(2), 0);
    record[0] = record.len() as u8;
    record
}

fn descriptor(joliet: bool, sectors: usize, tables: usize, root: usize) -> Vec<u8> {
    let text = |text: &str, width: usize| encode(&format!("{text:width$}"), joliet)[..width].to_vec();
    let mut sector = vec![0; SECTOR];
    let mut put = |at: usize, bytes: &[u8]| sector[at..][..bytes.len()].copy_from_slice(bytes);
    put(0, if joliet { b"\x02CD001\x01" } else { b"\x01CD001\x01" });
    put(8, &text("", 32));
    put(40, &text(LABEL, 32));
    put(80, &both(sectors, 4));
    put(88, if joliet { b"%/E" } else { b"" });
    // One disc in the set, which is the first; the sector's size; the path table's.
    put(120, &[both(1, 2), both(1, 2), both(SECTOR, 2), both(10, 4)].concat());
    put(140, &(tables as u32).to_le_bytes());
    put(148, &(tables as u32 + 1).to_be_bytes());
    put(156, &record(&[0], root, SECTOR, true));
    put(190, &[text("", 4 * 128), text("", 37).repeat(3)].concat());
    put(813, &b"0000000000000000\0".repeat(4));
    put(881, &[1]);
    sector
}
