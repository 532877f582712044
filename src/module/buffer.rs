//! A module's output or log, held in memory up to a limit.

use std::any::Any;
use std::io::IoSlice;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use wasmi_wasi::wasi_common::file::FileType;
use wasmi_wasi::{Error, WasiFile};

/// Clones share one buffer.
#[derive(Clone)]
pub struct OutputBuffer {
    name: &'static str,
    limit_mib: usize,
    bytes: Arc<Mutex<Vec<u8>>>,
}

impl OutputBuffer {
    pub fn new(name: &'static str, limit_mib: usize) -> Self {
        Self { name, limit_mib, bytes: Arc::default() }
    }

    pub fn push(&self, more: &[u8]) -> Result<()> {
        let (mut bytes, Self { name, limit_mib, .. }) = (self.lock(), self);
        ensure!(bytes.len() + more.len() <= limit_mib << 20, "its {name} passed the limit of {limit_mib} MiB");
        bytes.extend(more);
        Ok(())
    }

    /// Adds a line of Knarr's own, if there is room.
    pub fn note(&self, line: &str) {
        let _ = self.push(format!("knarr: {line}\n").as_bytes());
    }

    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.lock())
    }

    fn lock(&self) -> MutexGuard<'_, Vec<u8>> {
        self.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait::async_trait]
impl WasiFile for OutputBuffer {
    fn as_any(&self) -> &dyn Any {
        self
    }

    async fn get_filetype(&self) -> Result<FileType, Error> {
        Ok(FileType::Pipe)
    }

    async fn write_vectored<'a>(&self, pieces: &[IoSlice<'a>]) -> Result<u64, Error> {
        pieces.iter().try_for_each(|piece| self.push(piece)).map_err(Error::trap)?;
        Ok(pieces.iter().map(|piece| piece.len() as u64).sum())
    }
}
