//! Compresses a frame's content to the very bytes that were signed.
//!
//! Another release of zstd may make other bytes. The new installer's own stub always has the one that packed it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::process::Stdio;

use anyhow::{Context, Result, bail};

use crate::archive::{Archive, Compressor, Frame, PackOptions, limits};
use crate::process::{self, Child, Command};

/// The stub's command for [`compress_frames`]. Earlier stubs call it in later ones.
pub const COMPRESS_FRAMES: &str = "compress-frames";

/// Answers each message on standard input with its frame on standard output.
pub fn compress_frames(level: i32) -> Result<()> {
    let mut compressor = Compressor::new(level)?;
    loop {
        match receive(&mut io::stdin()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            content => send(&mut io::stdout(), compressor.compress(&content?)?)?,
        }
    }
}

fn send(to: &mut dyn Write, message: &[u8]) -> io::Result<()> {
    to.write_all(&(message.len() as u32).to_le_bytes())?;
    to.write_all(message)?;
    to.flush()
}

fn receive(from: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = Some(u32::from_le_bytes(length)).filter(|length| u64::from(*length) <= 2 * limits::FRAME_BYTES);
    let mut message = vec![0; length.ok_or(ErrorKind::InvalidData)? as usize];
    from.read_exact(&mut message).map(|()| message)
}

/// One thread's compressors.
pub(super) struct Repacker<'a> {
    level: i32,
    own: Compressor,
    stub: Option<&'a [u8]>,
    helper: Option<Helper>,
}

impl<'a> Repacker<'a> {
    /// `trusted_stub` is run if need be, so it must match the statement, and the statement's signers must be trusted.
    pub fn new(archive: &Archive, trusted_stub: Option<&'a [u8]>) -> Result<Self> {
        let statement = &archive.seal().statement;
        let level = statement.get("zstd-level").and_then(|level| level.parse().ok());
        let level = level.unwrap_or(PackOptions::default().level);
        let stub = trusted_stub.filter(|_| statement.target().starts_with(std::env::consts::ARCH));
        Ok(Self { level, own: Compressor::new(level)?, stub, helper: None })
    }

    /// The frame's bytes, if a compressor at hand makes them.
    pub fn repack(&mut self, frame: &Frame, content: &[u8]) -> Result<Option<Vec<u8>>> {
        let helper = match (&mut self.helper, self.stub) {
            (Some(helper), _) => helper,
            (helper, stub) => match (self.own.compress(content)?, stub) {
                (packed, _) if frame.has_sha256(packed) => return Ok(Some(packed.to_vec())),
                (_, None) => return Ok(None),
                (_, Some(stub)) => helper.insert(Helper::start(stub, self.level).context(HELPER_FAILED)?),
            },
        };
        Ok(Some(helper.compress(content).context(HELPER_FAILED)?).filter(|packed| frame.has_sha256(packed)))
    }
}

const HELPER_FAILED: &str = "the new installer's stub was run from memory for its zstd, and failed";

struct Helper {
    input: File,
    output: File,
    _child: Child,
}

impl Helper {
    fn start(stub: &[u8], level: i32) -> Result<Self> {
        let (_file, path) = process::in_memory("knarr-stub", stub)?;
        let mut command = Command::new(path);
        command.args([COMPRESS_FRAMES, &level.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.share_process_group().spawn()?;
        let [Some(input), Some(output), _] = child.take_stdio() else { bail!("it has no pipes") };
        Ok(Self { input, output, _child: child })
    }

    fn compress(&mut self, content: &[u8]) -> Result<Vec<u8>> {
        send(&mut self.input, content)?;
        Ok(receive(&mut self.output)?)
    }
}
