//! SHA-256 from `ring`. Unlike the `sha2` crate, it has assembly for ARM and for x86 without SHA instructions.

use std::io;

use ring::digest::{Context, SHA256};

#[derive(Clone)]
pub struct Sha256(Context);

impl Sha256 {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn digest(bytes: impl AsRef<[u8]>) -> [u8; 32] {
        let mut hash = Self::new();
        hash.update(bytes);
        hash.finalize()
    }

    pub fn update(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(bytes.as_ref());
    }

    pub fn finalize(self) -> [u8; 32] {
        let mut digest = [0; 32];
        digest.copy_from_slice(self.0.finish().as_ref());
        digest
    }
}

impl Default for Sha256 {
    fn default() -> Self {
        Self::new()
    }
}

impl io::Write for Sha256 {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A buffered writer that also takes the digest of what passes.
pub struct Hashing<W: io::Write> {
    out: io::BufWriter<W>,
    hash: Sha256,
}

impl<W: io::Write> Hashing<W> {
    pub fn new(out: W) -> Self {
        Self { out: io::BufWriter::with_capacity(1 << 18, out), hash: Sha256::new() }
    }

    pub fn finish(mut self) -> io::Result<[u8; 32]> {
        io::Write::flush(&mut self)?;
        Ok(self.hash.finalize())
    }
}

impl<W: io::Write> io::Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.hash.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
