//! An entry's tar header.
//!
//! Each entry has one spelling, and the reader accepts a header only if writing it again gives the same bytes. So no
//! header can mean one thing here and another to `tar` or to a scanner.

use super::entry::{Entry, EntryKind, Extent, join, within};
use super::limits;

pub(super) const BLOCK: usize = 512;
/// The latest time that the header's field holds.
pub(super) const LAST_MTIME: u64 = 0o777_7777_7777;

const NAME_BYTES: usize = 100;
const CAPABILITY: &str = "SCHILY.xattr.security.capability";

/// Appends all that precedes the entry's data: a PAX header if one is needed, the ustar header, and a map of holes.
pub(super) fn write(out: &mut Vec<u8>, part: &str, entry: &Entry, mtime: u64) {
    let mut name = join(part.as_bytes(), &entry.path);
    let (flag, link) = match &entry.kind {
        EntryKind::File { .. } => (b'0', Vec::new()),
        EntryKind::HardLink(to) => (b'1', join(part.as_bytes(), to)),
        EntryKind::Symlink(to) => (b'2', to.clone()),
        EntryKind::Folder => {
            name.push(b'/');
            (b'5', Vec::new())
        }
    };
    let (mut records, mut map) = (Vec::new(), Vec::new());
    if let Some(extents) = entry.extents() {
        record(&mut records, "GNU.sparse.major", b"1");
        record(&mut records, "GNU.sparse.minor", b"0");
        record(&mut records, "GNU.sparse.name", &name);
        record(&mut records, "GNU.sparse.realsize", entry.size().to_string().as_bytes());
        name = b"GNUSparseFile.0/data".to_vec();
        map = write_map(extents, entry.size());
    } else if name.len() > NAME_BYTES {
        record(&mut records, "path", &name);
    }
    if link.len() > NAME_BYTES {
        record(&mut records, "linkpath", &link);
    }
    if !entry.capability.is_empty() {
        record(&mut records, CAPABILITY, &entry.capability);
    }
    if !records.is_empty() {
        out.extend_from_slice(&block(b"PaxHeader", b'x', b"", [0o644, 0, 0, records.len() as u64, mtime]));
        records.resize(records.len().next_multiple_of(BLOCK), 0);
        out.append(&mut records);
    }
    let size = map.len() as u64 + entry.stored();
    out.extend_from_slice(&block(
        &name,
        flag,
        &link,
        [entry.mode.into(), entry.uid.into(), entry.gid.into(), size, mtime],
    ));
    out.append(&mut map);
}

/// Reads the header at the start of `tar`: the entry, its time, and the header's length.
pub(super) fn read(tar: &[u8], part: &str) -> Option<(Entry, u64, usize)> {
    let mut block = tar.first_chunk::<BLOCK>()?;
    let mut rest = &tar[BLOCK..];
    let mut records = Vec::new();
    if block[156] == b'x' {
        let length = usize::try_from(number(&block[124..136])?).ok().filter(|length| *length < 16 << 10)?;
        records = read_records(rest.get(..length)?)?;
        (block, rest) = rest.get(length.next_multiple_of(BLOCK)..)?.split_first_chunk()?;
    }
    let get = |key: &str| records.iter().find(|(found, _)| *found == key.as_bytes()).map(|(_, value)| *value);
    let name = get("GNU.sparse.name").or(get("path")).unwrap_or(text(&block[..100]));
    let link = get("linkpath").unwrap_or(text(&block[157..257]));
    let inside = |path: &[u8]| Some(within(path.strip_suffix(b"/").unwrap_or(path), part.as_bytes())?.to_vec());
    let kind = match (block[156], get("GNU.sparse.realsize")) {
        (b'0', None) => EntryKind::File { size: number(&block[124..136])?, extents: None },
        (b'0', Some(size)) => EntryKind::File { size: decimal(size)?, extents: Some(read_map(rest)?) },
        (b'1', _) => EntryKind::HardLink(inside(link)?),
        (b'2', _) => EntryKind::Symlink(link.to_vec()),
        (b'5', _) => EntryKind::Folder,
        _ => return None,
    };
    let small = |at: usize| u32::try_from(number(&block[at..at + 8])?).ok();
    let capability = get(CAPABILITY).unwrap_or_default().to_vec();
    let entry = Entry { path: inside(name)?, kind, mode: small(100)?, uid: small(108)?, gid: small(116)?, capability };
    let mtime = number(&block[136..148]).filter(|mtime| *mtime <= LAST_MTIME)?;
    let mut again = Vec::with_capacity(3 * BLOCK);
    write(&mut again, part, &entry, mtime);
    tar.starts_with(&again).then_some((entry, mtime, again.len()))
}

/// `numbers` are the mode, the owner, the group, the size and the time.
fn block(name: &[u8], flag: u8, link: &[u8], numbers: [u64; 5]) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    for (at, text) in [(0, name), (157, link), (257, b"ustar\x0000")] {
        let length = text.len().min(NAME_BYTES);
        block[at..at + length].copy_from_slice(&text[..length]);
    }
    for (field, value) in [100..108, 108..116, 116..124, 124..136, 136..148].into_iter().zip(numbers) {
        write_number(&mut block[field], value);
    }
    block[148..156].fill(b' ');
    block[156] = flag;
    let sum: u32 = block[..265].iter().map(|byte| u32::from(*byte)).sum();
    write_number(&mut block[148..155], sum.into());
    block
}

/// Octal with a final NUL where that fits, and else GNU's base 256.
fn write_number(field: &mut [u8], value: u64) {
    let digits = field.len() - 1;
    if value >> (3 * digits) == 0 {
        for (place, digit) in field[..digits].iter_mut().rev().enumerate() {
            *digit = b'0' + (value >> (3 * place) & 7) as u8;
        }
        field[digits] = 0;
    } else {
        field[digits - 7..].copy_from_slice(&value.to_be_bytes());
        field[0] = 0x80;
    }
}

/// What is not a digit gives some number too, and is refused when the header is written again.
fn number(field: &[u8]) -> Option<u64> {
    match field {
        [0x80, bytes @ ..] => bytes.iter().try_fold(0u64, |sum, byte| Some(sum.checked_mul(256)? + u64::from(*byte))),
        _ => Some(field.split_last()?.1.iter().fold(0, |sum, digit| sum << 3 | u64::from(digit & 7))),
    }
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn text(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

fn record(out: &mut Vec<u8>, key: &str, value: &[u8]) {
    // The length counts its own digits.
    let digits = |length: usize| length.ilog10() as usize + 1;
    let rest = key.len() + value.len() + 3;
    out.extend(format!("{} {key}=", rest + digits(rest + digits(rest))).bytes());
    out.extend(value);
    out.push(b'\n');
}

fn read_records(mut bytes: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let space = memchr::memchr(b' ', bytes)?;
        let (record, rest) = bytes.split_at_checked(decimal(&bytes[..space])?.try_into().ok()?)?;
        let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
        let equals = memchr::memchr(b'=', pair)?;
        records.push((&pair[..equals], &pair[equals + 1..]));
        bytes = rest;
    }
    Some(records)
}

fn write_map(extents: &[Extent], size: u64) -> Vec<u8> {
    // An empty last run is what gives a file that ends in a hole its length.
    let last = extents.last().is_none_or(|run| run.end < size).then_some(size..size);
    let mut map = format!("{}\n", extents.len() + usize::from(last.is_some())).into_bytes();
    for run in extents.iter().chain(&last) {
        map.extend(format!("{}\n{}\n", run.start, run.end - run.start).bytes());
    }
    map.resize(map.len().next_multiple_of(BLOCK), 0);
    map
}

fn read_map(bytes: &[u8]) -> Option<Vec<Extent>> {
    let mut numbers = bytes.split(|byte| *byte == b'\n').map(decimal);
    let mut next = || numbers.next()?.filter(|number| *number <= limits::FILE_BYTES);
    let count = next().filter(|count| *count <= limits::EXTENTS as u64 + 1)?;
    let runs = (0..count).map(|_| next().and_then(|start| Some(start..start + next()?)));
    runs.filter(|run| !run.as_ref().is_some_and(Extent::is_empty)).collect()
}
