//! One member's headers. The `tar` crate decodes the fields; it does not know PAX's sparse files.

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::archive::{Entry, EntryKind, Extent, limits};
use tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::stream::Stream;
use crate::import::file::show;

const BLOCK: u64 = 512;
/// Bounds a long name, a PAX header, and the numbers in a map of holes.
const METADATA_BYTES: u64 = 16 << 20;
const NOT_TAR: &str =
    "it is not a folder, .tar (plain, gzip, zstd, xz or bzip2), .zip or .znippy; put a lone program into a folder";

/// PAX records in order: format 0.0 of sparse files repeats its keys.
#[derive(Clone, Default)]
pub(super) struct Records(Vec<(Vec<u8>, Vec<u8>)>);

impl Records {
    /// Values are binary, so only a record's length says where it ends.
    fn parse(&mut self, mut bytes: &[u8]) -> Option<()> {
        while bytes.first().is_some_and(|byte| *byte != 0) {
            let space = bytes.iter().position(|byte| *byte == b' ')?;
            let (record, rest) = bytes.split_at_checked(decimal(&bytes[..space]).ok()?.try_into().ok()?)?;
            let mut halves = record.get(space + 1..)?.strip_suffix(b"\n")?.splitn(2, |byte| *byte == b'=');
            self.0.push((halves.next()?.to_vec(), halves.next()?.to_vec()));
            bytes = rest;
        }
        Some(())
    }

    fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(found, _)| found == key.as_bytes()).map(|(_, value)| &value[..])
    }

    fn number(&self, key: &str) -> Result<Option<u64>> {
        self.get(key).map(decimal).transpose()
    }
}

fn decimal(digits: &[u8]) -> Result<u64> {
    str::from_utf8(digits).ok().and_then(|text| text.parse().ok()).context("a header holds a bad number")
}

/// Reads up to the next member's data. Returns the member, and where the header after it is.
pub(super) fn read(stream: &mut Stream, global: &mut Records) -> Result<Option<(Entry, u64)>> {
    let mut records = global.clone();
    while let Some(header) = read_header(stream)? {
        let flag = header.as_old().linkflag[0];
        if !b"LKxXgV".contains(&flag) {
            let name = records.get("GNU.sparse.name").or(records.get("path")).map_or(header.path_bytes(), Into::into);
            let member = describe(stream, &header, &records, &name);
            return member.map(Some).with_context(|| format!("cannot take {}", show(&name)));
        }
        let length = field(&header.as_old().size, || header.entry_size())?;
        ensure!(length <= METADATA_BYTES, "a header is longer than the limit of {METADATA_BYTES} bytes");
        let mut data = vec![0; length.next_multiple_of(BLOCK) as usize];
        stream.read(&mut data)?;
        let data = &data[..length as usize];
        let text = || data.split(|byte| *byte == 0).next().unwrap_or_default().to_vec();
        match flag {
            b'L' => records.0.push((b"path".to_vec(), text())),
            b'K' => records.0.push((b"linkpath".to_vec(), text())),
            b'V' => {}
            _ => records.parse(data).context("a PAX header is damaged")?,
        }
        if flag == b'g' {
            global.0.clear();
            global.parse(data);
            // Every later member gets a copy, so only what matters to one is kept.
            global.0.retain(|(key, _)| matches!(&key[..], b"uid" | b"gid" | b"path" | b"linkpath" | b"size"));
        }
    }
    Ok(None)
}

fn read_header(stream: &mut Stream) -> Result<Option<Header>> {
    let (offset, mut header) = (stream.offset(), Header::new_old());
    if offset > 0 && stream.is_at_end()? {
        return Ok(None);
    }
    if offset == 0 {
        ensure!(stream.read_start(header.as_mut_bytes())?, NOT_TAR);
    } else {
        stream.read(header.as_mut_bytes())?;
    }
    if *header.as_bytes() == [0; BLOCK as usize] {
        return Ok(None);
    }
    let mut summed = header.clone();
    summed.set_cksum();
    if header.cksum().ok() != summed.cksum().ok() {
        ensure!(offset > 0, NOT_TAR);
        bail!("the header at byte {offset} of the tar is damaged; make the archive or fetch it again");
    }
    Ok(Some(header))
}

/// A field that was left blank counts as 0.
fn field(bytes: &[u8], decode: impl FnOnce() -> std::io::Result<u64>) -> Result<u64> {
    Ok(if bytes.iter().all(|byte| matches!(byte, 0 | b' ')) { 0 } else { decode()? })
}

fn describe(stream: &mut Stream, header: &Header, records: &Records, name: &[u8]) -> Result<(Entry, u64)> {
    let old = header.as_old();
    let number = |key, bytes: &[u8], decode: fn(&Header) -> std::io::Result<u64>| match records.number(key)? {
        Some(number) => Ok(number),
        None => field(bytes, || decode(header)),
    };
    let link = || records.get("linkpath").map(Into::into).or(header.link_name_bytes()).unwrap_or_default().to_vec();
    let mut size = number("size", &old.size, Header::entry_size)?;
    ensure!(size <= limits::FILE_BYTES, "it is longer than the limit of {} bytes", limits::FILE_BYTES);
    let mut start = stream.offset();
    let kind = match old.linkflag[0] {
        b'1' => EntryKind::HardLink(link()),
        b'2' => EntryKind::Symlink(link()),
        b'5' | b'D' => EntryKind::Folder,
        b'0' | 0 if name.ends_with(b"/") => EntryKind::Folder,
        b'0' | b'7' | 0 => pax_file(stream, records, size)?,
        b'S' => {
            let (length, map) = gnu_map(stream, header)?;
            start = stream.offset();
            sparse(length, &map, size)?
        }
        b'3' | b'4' | b'6' => bail!("it is a device or a pipe, which an installer cannot carry; leave it out"),
        flag => bail!("its type {:?} is not a file, folder or link", char::from(flag)),
    };
    if b"125".contains(&old.linkflag[0]) {
        size = 0;
    }
    let entry = Entry {
        uid: number("uid", &old.uid, Header::uid)?.try_into()?,
        gid: number("gid", &old.gid, Header::gid)?.try_into()?,
        capability: records.get("SCHILY.xattr.security.capability").unwrap_or_default().to_vec(),
        ..Entry::new(name, kind, header.mode()? & 0o7777)
    };
    Ok((entry, start + size.next_multiple_of(BLOCK)))
}

fn pax_file(stream: &mut Stream, records: &Records, size: u64) -> Result<EntryKind> {
    let Some(length) = records.number("GNU.sparse.realsize")?.or(records.number("GNU.sparse.size")?) else {
        return Ok(EntryKind::File { size, extents: None });
    };
    let end = stream.offset() + size;
    let map = if records.number("GNU.sparse.major")? == Some(1) {
        map_in_data(stream, size.min(METADATA_BYTES))?
    } else if let Some(list) = records.get("GNU.sparse.map") {
        list.split(|byte| *byte == b',').map(decimal).collect::<Result<_>>()?
    } else {
        let pairs = records.0.iter().filter(|(key, _)| key == b"GNU.sparse.offset" || key == b"GNU.sparse.numbytes");
        pairs.map(|(_, value)| decimal(value)).collect::<Result<_>>()?
    };
    sparse(length, &map, end - stream.offset())
}

/// A count and then that many pairs, one number a line.
fn map_in_data(stream: &mut Stream, room: u64) -> Result<Vec<u64>> {
    let (mut numbers, mut line, mut block) = (Vec::<u64>::new(), Vec::new(), [0; BLOCK as usize]);
    for _ in 0..room / BLOCK {
        stream.read(&mut block)?;
        for byte in block {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            numbers.push(decimal(&std::mem::take(&mut line))?);
            if numbers[0].checked_mul(2) == Some(numbers.len() as u64 - 1) {
                return Ok(numbers.split_off(1));
            }
        }
    }
    bail!("its map of holes is damaged, or longer than the limit of {METADATA_BYTES} bytes")
}

fn gnu_map(stream: &mut Stream, header: &Header) -> Result<(u64, Vec<u64>)> {
    let gnu = header.as_gnu().context("its map of holes is not in GNU's form")?;
    let mut map = Vec::new();
    let mut add = |runs: &[GnuSparseHeader]| -> Result<()> {
        for run in runs.iter().take_while(|run| !run.is_empty()) {
            map.extend([run.offset()?, run.length()?]);
        }
        ensure!(map.len() as u64 * 8 <= METADATA_BYTES, "its map of holes is past the limit of {METADATA_BYTES} bytes");
        Ok(())
    };
    add(&gnu.sparse)?;
    let (mut more, mut extension) = (gnu.is_extended(), GnuExtSparseHeader::new());
    while more {
        stream.read(extension.as_mut_bytes())?;
        add(extension.sparse())?;
        more = extension.is_extended();
    }
    Ok((gnu.real_size()?, map))
}

/// `map` holds offsets and lengths by turns, for `stored` bytes of data.
fn sparse(size: u64, map: &[u64], stored: u64) -> Result<EntryKind> {
    let (pairs, odd) = map.as_chunks();
    let runs = pairs.iter().map(|[start, length]| *start..start.saturating_add(*length));
    let extents: Vec<Extent> = runs.filter(|run| !run.is_empty()).collect();
    ensure!(
        odd.is_empty()
            && extents.is_sorted_by(|earlier, later| earlier.end <= later.start)
            && extents.last().is_none_or(|run| run.end <= size)
            && extents.iter().map(|run| run.end - run.start).sum::<u64>() <= stored,
        "its map of holes is damaged"
    );
    Ok(EntryKind::File { size, extents: Some(extents) })
}
