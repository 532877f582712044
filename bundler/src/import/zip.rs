//! Reads a zip as `unzip` does, whether Linux, macOS or Windows made it.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::archive::{Entry, EntryKind, Stamp};
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod, CreatorSystem, FileReader, ZipArchive, ZipArchiveEntryWayfinder, ZipFileHeaderRecord};
use rustix::fs::FileType;

use super::file::{HEAD_BYTES, implied_mode, show};
use super::listing::{Listed, Listing, in_os_metadata};
use super::members::Members;

const BROKEN: &str = "the zip is truncated or damaged; make it or fetch it again";

/// Reads the whole archive once, which proves every checksum.
pub(super) fn open(path: &Path) -> Result<Listed> {
    let (file, mut buffer) = (fs_err::File::open(path)?.into_file(), vec![0; rawzip::RECOMMENDED_BUFFER_SIZE]);
    let stamp = Stamp::of(&file.metadata()?);
    let zip = Zip { archive: ZipArchive::from_file(file.try_clone()?, &mut buffer).context(BROKEN)?, file };
    let (mut listing, mut members) = (Listing::default(), Vec::new());
    let mut records = zip.archive.entries(&mut buffer);
    while let Some(record) = records.next_entry().context(BROKEN)? {
        let name = name_of(&record)?;
        if !in_os_metadata(&name) {
            let member = zip.describe(&record, &name).with_context(|| format!("cannot take {}", show(&name)))?;
            listing.add(members.len().try_into()?, member.entry.clone())?;
            members.push(member);
        }
    }
    Ok(listing.with(Reader { path: path.to_owned(), stamp, zip, members, data: Box::new(io::empty()), offset: 0 }))
}

fn is_from_unix(record: &ZipFileHeaderRecord) -> bool {
    [CreatorSystem::UNIX, CreatorSystem::MACOS].contains(&record.version_made_by().creator_system())
}

fn name_of(record: &ZipFileHeaderRecord) -> Result<Vec<u8>> {
    // This field has a version and a checksum before the name.
    let unicode = record.extra_fields().find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH);
    let name = unicode.and_then(|(_, field)| field.get(5..)).filter(|name| !name.is_empty());
    let name = name.unwrap_or(record.file_path().as_bytes());
    if is_from_unix(record) {
        return Ok(name.to_vec());
    }
    let text = str::from_utf8(name).ok().with_context(|| {
        format!("the name {} is in a code page that the zip does not state; make it with UTF-8 names", show(name))
    })?;
    // PowerShell writes backslashes.
    Ok(text.replace('\\', "/").into_bytes())
}

struct Member {
    entry: Entry,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
}

struct Zip {
    archive: ZipArchive<FileReader>,
    file: File,
}

impl Zip {
    fn describe(&self, record: &ZipFileHeaderRecord, name: &[u8]) -> Result<Member> {
        ensure!(!record.flags().is_encrypted(), "it has a password; unpack the zip, and name the folder");
        let (place, method, size) = (record.wayfinder(), record.compression_method(), record.uncompressed_size_hint());
        let mode = if is_from_unix(record) { record.external_attributes() >> 16 } else { 0 };
        let mut head = Vec::new();
        if size > 0 {
            let mut data = self.data(place, method)?;
            data.by_ref().take(HEAD_BYTES).read_to_end(&mut head).context(BROKEN)?;
            io::copy(&mut data, &mut io::sink()).context(BROKEN)?;
        }
        let (kind, implied) = match FileType::from_raw_mode(mode) {
            kind if kind == FileType::Directory || name.ends_with(b"/") => (EntryKind::Folder, 0o755),
            FileType::Symlink => (EntryKind::Symlink(head), 0o777),
            FileType::RegularFile | FileType::Unknown => (EntryKind::File { size, extents: None }, implied_mode(&head)),
            _ => bail!("it is a device or a pipe, which an installer cannot carry; leave it out"),
        };
        // A zip's files become root's, so set-user-ID would grant more than it did.
        let mode = if mode & 0o777 == 0 { implied } else { mode & 0o777 };
        Ok(Member { entry: Entry::new(name, kind, mode), place, method })
    }

    /// A member's content, which fails at its end unless it matches its checksum. One is read at a time.
    fn data(&self, place: ZipArchiveEntryWayfinder, method: CompressionMethod) -> Result<Box<dyn Read + Send>> {
        let entry = self.archive.get_entry(place).context(BROKEN)?;
        let ((start, end), mut file) = (entry.compressed_data_range(), self.file.try_clone()?);
        file.seek(SeekFrom::Start(start))?;
        let packed = BufReader::new(file.take(end - start));
        let plain: Box<dyn Read + Send> = match method {
            CompressionMethod::STORE => Box::new(packed),
            CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
            CompressionMethod::BZIP2 => Box::new(bzip2::bufread::BzDecoder::new(packed)),
            CompressionMethod::XZ => Box::new(lzma_rust2::XzReader::new(packed, false)),
            CompressionMethod::ZSTD => Box::new(zstd::Decoder::with_buffer(packed)?),
            _ => bail!("Knarr does not read its compression method, {method}; unpack the zip, and name the folder"),
        };
        Ok(Box::new(entry.verifying_reader(plain)))
    }
}

struct Reader {
    path: PathBuf,
    stamp: Stamp,
    zip: Zip,
    members: Vec<Member>,
    /// The rest of the latest member, from `offset` on.
    data: Box<dyn Read + Send>,
    offset: u64,
}

impl Members for Reader {
    fn go_to(&mut self, position: u32) -> Result<Entry> {
        let Member { entry, place, method } = &self.members[position as usize];
        if entry.size() > 0 {
            (self.data, self.offset) = (self.zip.data(*place, *method)?, 0);
        }
        Ok(entry.clone())
    }

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> Result<()> {
        let gap = offset.saturating_sub(self.offset);
        io::copy(&mut self.data.by_ref().take(gap), &mut io::sink()).context(BROKEN)?;
        self.offset = offset + buf.len() as u64;
        self.data.read_exact(buf).context(BROKEN)
    }

    fn check_unchanged(&self) -> Result<()> {
        self.stamp.check(&fs_err::metadata(&self.path)?, &self.path)
    }
}
