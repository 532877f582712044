//! The bytes of a tar, however it is compressed.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use fs_err::File;
use lzma_rust2::XzReader;

const BUFFER_BYTES: usize = 64 << 10;
const BROKEN: &str = "the archive is truncated or damaged; make it or fetch it again";

#[derive(Clone, Copy)]
pub enum Compression {
    Plain,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

enum Input {
    Plain { file: BufReader<File>, size: u64 },
    Compressed(BufReader<Box<dyn Read + Send>>),
}

pub(super) struct Stream {
    input: Input,
    offset: u64,
}

impl Stream {
    pub fn open(path: &Path, compression: Compression) -> Result<Self> {
        let file = File::open(path)?;
        let (size, file) = (file.metadata()?.len(), BufReader::with_capacity(BUFFER_BYTES, file));
        let compressed = |decoder| Input::Compressed(BufReader::with_capacity(BUFFER_BYTES, decoder));
        let input = match compression {
            Compression::Plain => Input::Plain { file, size },
            Compression::Gzip => compressed(Concatenated::<GzDecoder<Packed>>::open(file)?),
            Compression::Zstd => compressed(Concatenated::<zstd::Decoder<'static, Packed>>::open(file)?),
            Compression::Bzip2 => compressed(Concatenated::<BzDecoder<Packed>>::open(file)?),
            Compression::Xz => compressed(Concatenated::<XzReader<Packed>>::open(file)?),
        };
        Ok(Self { input, offset: 0 })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    fn input(&mut self) -> &mut dyn BufRead {
        match &mut self.input {
            Input::Plain { file, .. } => file,
            Input::Compressed(decoder) => decoder,
        }
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.input().fill_buf().context(BROKEN)?.is_empty())
    }

    pub fn read(&mut self, buf: &mut [u8]) -> Result<()> {
        self.offset += buf.len() as u64;
        self.input().read_exact(buf).context(BROKEN)
    }

    /// Fills `buf` from the start of the stream. Gives `false` if the stream is sound, but shorter than that.
    pub fn read_start(&mut self, buf: &mut [u8]) -> Result<bool> {
        let wanted = buf.len() as u64;
        self.offset = io::copy(&mut self.input().take(wanted), &mut &mut *buf).context(BROKEN)?;
        Ok(self.offset == wanted)
    }

    pub fn skip(&mut self, count: u64) -> Result<()> {
        self.offset += count;
        match &mut self.input {
            Input::Plain { file, size } => {
                ensure!(self.offset <= *size, BROKEN);
                file.seek_relative(count.try_into()?)?;
            }
            Input::Compressed(decoder) => {
                ensure!(io::copy(&mut decoder.take(count), &mut io::sink()).context(BROKEN)? == count, BROKEN);
            }
        }
        Ok(())
    }

    /// Reads a compressed archive to its end, where its checksum is.
    pub fn finish(self) -> Result<()> {
        if let Input::Compressed(mut decoder) = self.input {
            io::copy(&mut decoder, &mut io::sink()).context(BROKEN)?;
        }
        Ok(())
    }
}

type Packed = BufReader<File>;

/// Decodes one compressed stream, and leaves the file just after it.
trait Decoder: Read + Send + Sized + 'static {
    fn start(file: Packed) -> io::Result<Self>;

    fn end(self) -> Packed;
}

impl Decoder for GzDecoder<Packed> {
    fn start(file: Packed) -> io::Result<Self> {
        Ok(Self::new(file))
    }

    fn end(self) -> Packed {
        self.into_inner()
    }
}

impl Decoder for BzDecoder<Packed> {
    fn start(file: Packed) -> io::Result<Self> {
        Ok(Self::new(file))
    }

    fn end(self) -> Packed {
        self.into_inner()
    }
}

impl Decoder for XzReader<Packed> {
    fn start(file: Packed) -> io::Result<Self> {
        Ok(Self::new(file, false))
    }

    fn end(self) -> Packed {
        self.into_inner()
    }
}

impl Decoder for zstd::Decoder<'static, Packed> {
    fn start(file: Packed) -> io::Result<Self> {
        let mut decoder = Self::with_buffer(file)?.single_frame();
        // As far as `zstd --long` goes.
        decoder.window_log_max(31)?;
        Ok(decoder)
    }

    fn end(self) -> Packed {
        self.finish()
    }
}

/// One stream after another, as parallel compressors write them, up to the zeros with which macOS's tar pads what it
/// writes to a pipe.
struct Concatenated<D>(Option<D>);

impl<D: Decoder> Concatenated<D> {
    fn open(file: Packed) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Self(Some(D::start(file)?))))
    }
}

impl<D: Decoder> Read for Concatenated<D> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let count = decoder.read(buf)?;
            if count > 0 || buf.is_empty() {
                return Ok(count);
            }
            let Some(mut file) = self.0.take().map(D::end) else { break };
            if file.fill_buf()?.first().is_some_and(|byte| *byte != 0) {
                self.0 = Some(D::start(file)?);
            }
        }
        Ok(0)
    }
}
