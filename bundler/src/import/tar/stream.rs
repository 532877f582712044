//! The bytes of a tar, however it is compressed.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fs_err::File;

const BUFFER_BYTES: usize = 64 << 10;
const BROKEN: &str = "the archive is truncated or damaged; make it or fetch it again";

#[derive(Clone, Copy)]
pub enum Compression {
    Plain,
    Gzip,
    Zstd,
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
            Compression::Gzip => compressed(Box::new(Gzip(Some(flate2::bufread::GzDecoder::new(file))))),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(file)?;
                // As far as `zstd --long` goes.
                decoder.window_log_max(31)?;
                compressed(Box::new(decoder))
            }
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

/// One gzip member after another, up to the zeros with which macOS's tar pads what it writes to a pipe.
struct Gzip(Option<flate2::bufread::GzDecoder<BufReader<File>>>);

impl Read for Gzip {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buf)?;
            if count > 0 || buf.is_empty() {
                return Ok(count);
            }
            let more = member.get_mut().fill_buf()?.first().is_some_and(|byte| *byte != 0);
            self.0 = self.0.take().filter(|_| more).map(|done| flate2::bufread::GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
}
