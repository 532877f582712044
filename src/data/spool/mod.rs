//! The snapshot that a backup is written from. Nothing is ever restored from it, so nothing of it is flushed.
//!
//! A copy of each file would cost several times what `tar` spends on it. So files go straight into compressed frames,
//! except for large ones that are in use or can be reflinked. Each pass over the data adds the frames of what has
//! changed, and an index of where every entry is now. The last pass is made while the app is stopped.
//! Where times cannot be trusted, that pass has to read everything, so the passes before it leave the small files to it.

mod export;
mod folder;
mod index;
mod pass;
mod reserve;
mod segments;
mod store;
#[cfg(test)]
mod tests;

pub(super) use export::export;
pub(super) use pass::Spooler;
pub(super) use reserve::NoRoom;
