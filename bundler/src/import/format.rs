//! Tells the forms of a bundle apart by their content.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use fs_err::os::unix::fs::FileExt;

use super::file::head;
use super::tar::Compression;

/// Sound files that Knarr does not read, by their first bytes.
const UNSUPPORTED: [(&[u8], &str); 10] = [
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"PK\x07\x08", "one piece of a split zip"),
    (b"\x04\x22\x4d\x18", "compressed with lz4"),
    (b"LZIP\x01", "compressed with lzip"),
    (b"\x89LZO\0", "compressed with lzop"),
    (b"\x1f\x9d", "compressed with compress"),
    (b"\x5d\0\0\x80\0\xff", "compressed with lzma"),
    (b"!<arch>\ndebian-binary", "a Debian package, which belongs in `packages`"),
    (b"\xed\xab\xee\xdb", "an rpm package, which belongs in `packages`"),
];

pub(super) enum Format {
    Folder,
    Tar(Compression),
    Zip,
    #[cfg(feature = "znippy")]
    Znippy,
}

impl Format {
    pub fn of(bundle: &Path) -> Result<Self> {
        let meta = fs_err::metadata(bundle)?;
        if meta.is_dir() {
            return Ok(Self::Folder);
        }
        ensure!(meta.is_file() && meta.len() > 0, "it is empty, or neither a folder nor a regular file");
        // A .znippy file starts with whatever it stores first, and is marked only at its end.
        let mut mark = [0; 8];
        if let Some(offset) = meta.len().checked_sub(16) {
            fs_err::File::open(bundle)?.read_exact_at(&mut mark, offset)?;
        }
        if mark == *b"ZNPYMIDX" || bundle.extension().is_some_and(|extension| extension == "znippy") {
            #[cfg(feature = "znippy")]
            return Ok(Self::Znippy);
            #[cfg(not(feature = "znippy"))]
            bail!("this knarr was built without its feature `znippy`; install it with its default features");
        }
        let head = head(bundle)?;
        if let Some((_, what)) = UNSUPPORTED.iter().find(|(magic, _)| head.starts_with(magic)) {
            bail!("it is {what}; Knarr reads tar and zip archives, so unpack this one and name the folder");
        }
        Ok(match head[..] {
            [0x1f, 0x8b, ..] => Self::Tar(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Tar(Compression::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Tar(Compression::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', ..] => Self::Tar(Compression::Bzip2),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            _ => Self::Tar(Compression::Plain),
        })
    }
}
